pleat_library(PleatPlanGpu
  AttentionPlan.cpp
  CodedSums.cpp
  GroupPlan.cpp
  MapPlan.cpp
  Multiplies.cpp
  Planner.cpp
  ProductPlan.cpp
  RowPlan.cpp
  Tiles.cpp
  Tiling.cpp
  LINK PleatAlgorithms PleatDevice PleatLayout PleatPlan)

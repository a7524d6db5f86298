pleat_library(PleatPlanGpu
  GroupPlan.cpp
  MapPlan.cpp
  Planner.cpp
  ProductPlan.cpp
  RowPlan.cpp
  Tiling.cpp
  LINK PleatAlgorithms PleatPlan)

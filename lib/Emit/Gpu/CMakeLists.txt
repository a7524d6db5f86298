pleat_library(PleatEmitGpu
  Exchange.cpp
  Fold.cpp
  Grid.cpp
  Invocation.cpp
  Launch.cpp
  Maps.cpp
  ParallelLoops.cpp
  Products.cpp
  Rows.cpp
  Stretches.cpp
  TeamPlan.cpp
  Teams.cpp
  Tiling.cpp
  LINK PleatEmit PleatFusion)

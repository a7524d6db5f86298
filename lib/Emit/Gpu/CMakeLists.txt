pleat_library(PleatEmitGpu
  Cuts.cpp
  Exchange.cpp
  Grid.cpp
  Invocation.cpp
  Launch.cpp
  Maps.cpp
  ParallelLoops.cpp
  Products.cpp
  Rows.cpp
  LINK PleatEmit PleatFusion PleatPlanGpu)

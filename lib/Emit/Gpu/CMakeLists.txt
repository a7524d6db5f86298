pleat_library(PleatEmitGpu
  Attention.cpp
  Cuts.cpp
  Exchange.cpp
  Grid.cpp
  Invocation.cpp
  Launch.cpp
  Maps.cpp
  ParallelLoops.cpp
  Products.cpp
  Rows.cpp
  SharedTile.cpp
  TileSums.cpp
  LINK PleatEmit PleatFusion PleatPlanGpu)

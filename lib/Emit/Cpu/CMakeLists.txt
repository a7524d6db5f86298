pleat_library(PleatEmitCpu
  Bands.cpp
  Contraction.cpp
  Kernels.cpp
  MatrixTile.cpp
  Nest.cpp
  Prefetch.cpp
  Reductions.cpp
  RegisterTile.cpp
  Scans.cpp
  Tile.cpp
  LINK PleatEmit PleatFusion PleatPlanCpu)

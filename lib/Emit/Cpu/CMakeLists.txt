pleat_library(PleatEmitCpu
  CodedPanels.cpp
  CodedProduct.cpp
  MatrixTile.cpp
  Multiplies.cpp
  Nest.cpp
  Prefetch.cpp
  Product.cpp
  Program.cpp
  RegisterTile.cpp
  Scan.cpp
  Search.cpp
  Threads.cpp
  Tile.cpp
  LINK PleatEmit PleatPlanCpu)

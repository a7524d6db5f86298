pleat_library(PleatFusion
  Assertions.cpp
  Composites.cpp
  Decoders.cpp
  Fusion.cpp
  Group.cpp
  Normalize.cpp
  OpFormulas.cpp
  RaiseScan.cpp
  SharedProducts.cpp
  TensorOps.cpp
  LINK PleatFormula PleatWeights)

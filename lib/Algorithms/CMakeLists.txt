pleat_library(PleatAlgorithms
  DotProducts.cpp
  Epilogues.cpp
  Exponents.cpp
  Extremes.cpp
  IntegerProducts.cpp
  Invariants.cpp
  Merging.cpp
  Narrowing.cpp
  Padding.cpp
  Separable.cpp
  SharedRows.cpp
  Split.cpp
  TiledConvolution.cpp
  ToomCook.cpp
  Widening.cpp
  Winograd.cpp
  LINK PleatAnalysis)

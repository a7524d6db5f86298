pleat_library(PleatAlgorithms
  DotProducts.cpp
  Extremes.cpp
  Invariants.cpp
  Merging.cpp
  Narrowing.cpp
  Separable.cpp
  SharedRows.cpp
  Split.cpp
  Widening.cpp
  LINK PleatAnalysis)

pleat_library(PleatAlgorithms
  DotProducts.cpp
  Extremes.cpp
  Invariants.cpp
  Narrowing.cpp
  Separable.cpp
  Split.cpp
  Widening.cpp
  LINK PleatAnalysis)

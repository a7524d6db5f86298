pleat_library(PleatAlgorithms
  DotProducts.cpp
  Extremes.cpp
  Invariants.cpp
  Narrowing.cpp
  Widening.cpp
  LINK PleatAnalysis)

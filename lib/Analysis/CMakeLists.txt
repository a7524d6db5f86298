pleat_library(PleatAnalysis
  Contraction.cpp
  Lifetimes.cpp
  Reordering.cpp
  Search.cpp
  LINK PleatFormula)

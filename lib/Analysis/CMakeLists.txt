pleat_library(PleatAnalysis
  CodedProducts.cpp
  Codes.cpp
  Contraction.cpp
  Lifetimes.cpp
  Lookups.cpp
  Multiplies.cpp
  Ranges.cpp
  Reordering.cpp
  Search.cpp
  SharedLoops.cpp
  SoftmaxProducts.cpp
  Strides.cpp
  LINK PleatFormula)

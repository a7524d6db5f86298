pleat_library(PleatPlanCpu
  ContractionPlan.cpp
  Layouts.cpp
  Product.cpp
  TilePlan.cpp
  Windows.cpp
  LINK PleatAlgorithms PleatPlan)

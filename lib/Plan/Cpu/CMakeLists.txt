pleat_library(PleatPlanCpu
  Bands.cpp
  BlockPlanner.cpp
  CodedProduct.cpp
  Describe.cpp
  Groups.cpp
  Kernel.cpp
  Layouts.cpp
  Methods.cpp
  Nest.cpp
  NestCost.cpp
  Planning.cpp
  Prefetching.cpp
  Product.cpp
  ProductCost.cpp
  Scan.cpp
  LINK PleatAlgorithms PleatPlan)

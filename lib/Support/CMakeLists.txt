pleat_library(PleatSupport ParallelLoops.cpp Steps.cpp)

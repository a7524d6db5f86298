pleat_library(PleatSupport ParallelLoops.cpp Programs.cpp Steps.cpp)

pleat_library(PleatSupport ParallelLoops.cpp Programs.cpp Sizes.cpp Steps.cpp VectorLength.cpp)

pleat_library(PleatSupport ParallelLoops.cpp Placement.cpp Programs.cpp Sizes.cpp Steps.cpp
              VectorLength.cpp)

pleat_library(PleatSupport Elements.cpp ParallelLoops.cpp Placement.cpp Programs.cpp Sizes.cpp
              Steps.cpp VectorLength.cpp)

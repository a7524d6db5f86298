pleat_library(PleatSupport Atomics.cpp Elements.cpp LinalgLoops.cpp ParallelLoops.cpp Placement.cpp
              Programs.cpp Sizes.cpp Steps.cpp VectorLength.cpp LINK PleatUpstream)

pleat_library(PleatSupport Atomics.cpp Calls.cpp Elements.cpp LinalgLoops.cpp Memory.cpp ParallelLoops.cpp Placement.cpp
              Programs.cpp Sizes.cpp Steps.cpp VectorLength.cpp LINK PleatUpstream)

pleat_library(PleatSupport
  Atomics.cpp Calls.cpp Elements.cpp FoldingBuilder.cpp LinalgLoops.cpp Memory.cpp Ops.cpp
  ParallelLoops.cpp Placement.cpp Places.cpp Programs.cpp Steps.cpp VectorLength.cpp
  LINK PleatUpstream)

pleat_library(PleatBufferize
  Bufferize.cpp Claims.cpp Destinations.cpp Entries.cpp Memrefs.cpp Occupancy.cpp Places.cpp
  ProgramBuffers.cpp Recycle.cpp Reduce.cpp Returned.cpp Rewrite.cpp Sharing.cpp
  LINK PleatWeights PleatABI PleatShaped PleatSupport PleatTarget PleatUpstream)

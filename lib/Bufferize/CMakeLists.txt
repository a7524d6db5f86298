pleat_library(PleatBufferize Bufferize.cpp Deallocation.cpp Entries.cpp LINK PleatABI PleatShaped PleatTarget)

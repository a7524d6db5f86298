pleat_library(PleatBufferize Bufferize.cpp Copies.cpp Deallocation.cpp Entries.cpp
              LINK PleatABI PleatShaped PleatTarget)

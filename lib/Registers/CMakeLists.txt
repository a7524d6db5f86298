pleat_library(PleatRegisters Memory.cpp Reductions.cpp Registers.cpp Transpose.cpp
              LINK PleatLanes PleatSupport PleatTarget)

pleat_library(PleatEmulate Atomics.cpp Floats.cpp LINK PleatSupport)

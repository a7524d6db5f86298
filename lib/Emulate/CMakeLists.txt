pleat_library(PleatEmulate Floats.cpp LINK PleatSupport)

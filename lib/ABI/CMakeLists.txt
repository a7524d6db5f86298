pleat_library(PleatABI Header.cpp Signature.cpp LINK PleatSupport)

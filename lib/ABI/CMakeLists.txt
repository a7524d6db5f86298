pleat_library(PleatABI Header.cpp Json.cpp Signature.cpp LINK PleatSupport)

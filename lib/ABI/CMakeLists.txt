pleat_library(PleatABI Elements.cpp Header.cpp Json.cpp Signature.cpp LINK PleatSupport)

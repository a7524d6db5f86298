pleat_library(PleatABI Elements.cpp Header.cpp Json.cpp Parameters.cpp Signature.cpp LINK PleatSupport)

pleat_library(PleatLoad Bounds.cpp Exports.cpp Load.cpp LINK PleatABI PleatTarget)

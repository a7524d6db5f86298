pleat_library(PleatLoad Bounds.cpp Exports.cpp Load.cpp Memrefs.cpp Tensors.cpp LINK PleatLanes PleatABI PleatTarget)

pleat_library(PleatLoad Bounds.cpp Complex.cpp Exports.cpp Load.cpp Memrefs.cpp NoFloat.cpp
              Tensors.cpp
              LINK PleatABI PleatAbstractTransforms PleatCompute PleatLanes PleatTarget)

pleat_library(PleatLoad Bounds.cpp Complex.cpp Exports.cpp Folders.cpp Inlining.cpp Load.cpp
              Memrefs.cpp NoFloat.cpp Tensors.cpp
              LINK PleatABI PleatAbstractTransforms PleatCompute PleatLanes PleatTarget)

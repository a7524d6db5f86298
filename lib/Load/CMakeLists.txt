pleat_library(PleatLoad Bounds.cpp Counters.cpp Exports.cpp Inlining.cpp Load.cpp
              Memrefs.cpp NoFloat.cpp Resources.cpp Tensors.cpp Transfers.cpp
              LINK PleatABI PleatAbstractTransforms PleatCompute PleatLanes PleatTarget)

pleat_library(PleatLoad Bounds.cpp Complex.cpp Counters.cpp Exports.cpp Inlining.cpp Load.cpp
              Memrefs.cpp NoFloat.cpp Resources.cpp Tensors.cpp
              LINK PleatABI PleatAbstractTransforms PleatCompute PleatLanes PleatTarget)

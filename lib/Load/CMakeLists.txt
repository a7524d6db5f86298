pleat_library(PleatLoad Boundary.cpp Counters.cpp Exports.cpp Inlining.cpp Load.cpp
              Memrefs.cpp MultiplyAdds.cpp NoFloat.cpp Resources.cpp Tensors.cpp ToTensor.cpp
              Transfers.cpp
              LINK PleatABI PleatAbstractTransforms PleatChecks PleatCompute PleatLanes PleatTarget
                   PleatWeights)

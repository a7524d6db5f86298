pleat_library(PleatSpirv Access.cpp Arithmetic.cpp ExpandAccesses.cpp Formulas.cpp Instructions.cpp
              KernelBuilder.cpp ModuleWriter.cpp Serialize.cpp Spirv.cpp Structure.cpp Translate.cpp
              Views.cpp Windows.cpp LINK PleatSupport PleatTarget)

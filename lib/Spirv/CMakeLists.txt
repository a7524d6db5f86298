pleat_library(PleatSpirv KernelAccess.cpp Arithmetic.cpp Constants.cpp ExpandAccesses.cpp Formulas.cpp
              Instructions.cpp KernelBuilder.cpp ModuleWriter.cpp Serialize.cpp Spirv.cpp
              Structure.cpp Translate.cpp Views.cpp Windows.cpp Workspace.cpp
              LINK PleatDevice PleatSupport PleatTarget)

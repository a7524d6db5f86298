pleat_tablegen(PleatKernelOpsGen KernelOps.td
  KernelDialect.h.inc "-gen-dialect-decls"
  KernelDialect.cpp.inc "-gen-dialect-defs"
  KernelOps.h.inc "-gen-op-decls"
  KernelOps.cpp.inc "-gen-op-defs")

pleat_library(PleatFormula
  AssertedSizes.cpp
  Constants.cpp
  Cost.cpp
  Folding.cpp
  Index.cpp
  IndexBuilder.cpp
  KernelOps.cpp
  Loops.cpp
  Print.cpp
  Stage.cpp
  LINK PleatShaped PleatSupport PleatTarget PleatWeights
  DEPENDS PleatKernelOpsGen)

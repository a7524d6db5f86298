pleat_tablegen(PleatArrayGen ${PROJECT_SOURCE_DIR}/include/pleat/Dialect/Array/Array.td
  ArrayDialect.h.inc "-gen-dialect-decls" ArrayDialect.cpp.inc "-gen-dialect-defs"
  ArrayEnums.h.inc "-gen-enum-decls" ArrayEnums.cpp.inc "-gen-enum-defs"
  ArrayOps.h.inc "-gen-op-decls" ArrayOps.cpp.inc "-gen-op-defs")

pleat_library(PleatArray Ops.cpp LINK PleatAbstract DEPENDS PleatArrayGen)

pleat_library(PleatArrayLowering
  Lower/Attention.cpp Lower/Fft.cpp Lower/Lower.cpp Lower/Nonzero.cpp Lower/Routine.cpp
  Lower/Scan.cpp Lower/Scatter.cpp Lower/Sort.cpp Lower/Threefry.cpp
  LINK PleatArray PleatSupport PleatTarget)

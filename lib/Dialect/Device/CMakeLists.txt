pleat_tablegen(PleatDeviceOpsGen Ops.td
  Dialect.h.inc "-gen-dialect-decls"
  Dialect.cpp.inc "-gen-dialect-defs"
  Types.h.inc "-gen-typedef-decls"
  Types.cpp.inc "-gen-typedef-defs"
  Ops.h.inc "-gen-op-decls"
  Ops.cpp.inc "-gen-op-defs")

pleat_library(PleatDevice Ops.cpp DEPENDS PleatDeviceOpsGen)

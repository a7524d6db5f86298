pleat_tablegen(PleatRegistersGenerated
  ${PROJECT_SOURCE_DIR}/include/pleat/Dialect/Registers/RegistersOps.td
  RegistersDialect.h.inc "-gen-dialect-decls" RegistersDialect.cpp.inc "-gen-dialect-defs"
  RegistersAttrs.h.inc "-gen-attrdef-decls" RegistersAttrs.cpp.inc "-gen-attrdef-defs"
  RegistersOps.h.inc "-gen-op-decls" RegistersOps.cpp.inc "-gen-op-defs")

pleat_library(PleatRegistersDialect Registers.cpp LINK PleatLanes DEPENDS PleatRegistersGenerated)

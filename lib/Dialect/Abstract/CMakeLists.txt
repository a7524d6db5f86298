pleat_tablegen(PleatAbstractGen ${PROJECT_SOURCE_DIR}/include/pleat/Dialect/Abstract/Abstract.td
  AbstractDialect.h.inc "-gen-dialect-decls"
  AbstractDialect.cpp.inc "-gen-dialect-defs"
  AbstractOps.h.inc "-gen-op-decls"
  AbstractOps.cpp.inc "-gen-op-defs")

pleat_library(PleatAbstract Dialect.cpp Ops.cpp LINK PleatShaped DEPENDS PleatAbstractGen)

pleat_library(PleatAbstractTransforms
  Transforms/Evaluate.cpp Transforms/Lower.cpp Transforms/Passes.cpp Transforms/ShapeRules.cpp
  LINK PleatAbstract)

pleat_tablegen(PleatLanesGenerated ${PROJECT_SOURCE_DIR}/include/pleat/Dialect/Lanes/LanesOps.td
  LanesDialect.h.inc "-gen-dialect-decls" LanesDialect.cpp.inc "-gen-dialect-defs"
  LanesAttrs.h.inc "-gen-attrdef-decls" LanesAttrs.cpp.inc "-gen-attrdef-defs"
  LanesOps.h.inc "-gen-op-decls" LanesOps.cpp.inc "-gen-op-defs")

pleat_library(PleatLanes
  Canonicalize.cpp Compose.cpp Dimensions.cpp Elementwise.cpp Frames.cpp Lanes.cpp Memory.cpp
  Movement.cpp Passes.cpp Spelling.cpp ToVector.cpp Unroll.cpp Vectorize.cpp Verifiers.cpp
  Vscale.cpp
  LINK PleatLayout PleatSupport DEPENDS PleatLanesGenerated)

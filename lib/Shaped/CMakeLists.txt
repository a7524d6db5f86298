pleat_tablegen(PleatShapedGen ${PROJECT_SOURCE_DIR}/include/pleat/Shaped/Shaped.td
  Shaped.h.inc "-gen-type-interface-decls"
  Shaped.cpp.inc "-gen-type-interface-defs")

pleat_library(PleatShaped BuiltinModels.cpp Extent.cpp Shaped.cpp LINK PleatUpstream
              DEPENDS PleatShapedGen)

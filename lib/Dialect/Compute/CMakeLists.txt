set(table ${PROJECT_SOURCE_DIR}/ops/builtin.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
file(READ ${table} table_text)
file(CONFIGURE OUTPUT BuiltinTable.inc CONTENT "R\"yaml(@table_text@)yaml\"\n" @ONLY)

pleat_library(PleatCompute
  Dialect.cpp Formula.cpp Functions.cpp Lower.cpp Op.cpp OpTable.cpp ParseDefinition.cpp Passes.cpp
  Structure.cpp Tiling.cpp Yaml.cpp
  LINK PleatAbstract)

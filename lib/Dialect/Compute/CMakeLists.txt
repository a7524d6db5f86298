# In this order, as an entry may call earlier ones.
foreach(name builtin arithmetic activations special formats)
  set(table ${PROJECT_SOURCE_DIR}/ops/${name}.yaml)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
  file(READ ${table} text)
  string(APPEND tables "{R\"yaml(${text})yaml\", \"ops/${name}.yaml\"},\n")
endforeach()
file(CONFIGURE OUTPUT BuiltinTables.inc CONTENT "@tables@" @ONLY)

pleat_library(PleatCompute
  Dialect.cpp Formula.cpp Functions.cpp Lower.cpp Op.cpp OpTable.cpp ParseDefinition.cpp Passes.cpp
  Structure.cpp Tiling.cpp Yaml.cpp
  LINK PleatAbstract)

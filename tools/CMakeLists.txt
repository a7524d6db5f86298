pleat_objects(pleat-command-line CommandLine.cpp LINK PleatTune)
add_executable(pleat pleat.cpp)
target_link_libraries(pleat PRIVATE pleat-command-line)
add_subdirectory(standalone)

pleat_executable(pleat-opt pleat-opt.cpp LINK PleatDriver)
pleat_executable(pleat-lsp-server pleat-lsp-server.cpp LINK PleatDriver)

add_library(PleatPlugin MODULE PleatPlugin.cpp)
set_target_properties(PleatPlugin PROPERTIES PREFIX "")
target_precompile_headers(PleatPlugin REUSE_FROM PleatPrecompiled)
target_link_libraries(PleatPlugin PRIVATE PleatDriver)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/lib/Driver/Version.h
     CONTENT "#define PLEAT_VERSION \"@PROJECT_VERSION@\"\n" @ONLY)

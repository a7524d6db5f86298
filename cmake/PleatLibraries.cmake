# How every Pleat target is compiled and linked.

find_program(PLEAT_CCACHE ccache)
if(PLEAT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      ${PLEAT_CCACHE})
endif()

# With no build type: assertions on, and light optimization, as the time goes to LLVM anyway.
# Instrumented code builds much faster with none.
if(NOT CMAKE_BUILD_TYPE AND NOT PLEAT_SANITIZE)
  add_compile_options(-O1)
endif()
if(PLEAT_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -gline-tables-only)
  # With a shared run-time library, stock `mlir-opt` can load the plugin.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} --print-runtime-dir OUTPUT_VARIABLE runtime_dir
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  add_link_options(-fsanitize=address,undefined -shared-libsan LINKER:-rpath,${runtime_dir})
endif()
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
                    $<$<BOOL:${PLEAT_WERROR}>:-Werror>)
add_compile_options("$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
# As on x86, so that every host compiles a program alike.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-fsigned-char)
endif()
add_link_options(-fuse-ld=lld)
include_directories(${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/lib)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/lib
                    ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})

add_library(PleatPrecompiled OBJECT ${CMAKE_CURRENT_LIST_DIR}/Precompiled.cpp)
target_precompile_headers(PleatPrecompiled PRIVATE ${CMAKE_CURRENT_LIST_DIR}/Precompiled.h)

# Compiles together the sources of a target that share a folder and their using-directives.
function(pleat_join_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${PLEAT_UNITY} UNITY_BUILD_MODE GROUP)
  # A generated input does not exist yet.
  list(FILTER ARGN INCLUDE REGEX "cpp$")
  foreach(source ${ARGN})
    # A joined source would lose its dependence on the file that it embeds.
    file(STRINGS ${source} embeds REGEX incbin)
    if(embeds)
      continue()
    endif()
    file(STRINGS ${source} directives REGEX "^using namespace")
    get_filename_component(folder ${source} DIRECTORY)
    get_filename_component(folder "${folder}" NAME)
    string(REPLACE "using namespace" "" group "${folder}${directives}")
    string(MAKE_C_IDENTIFIER "${group}_" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# pleat_library(NAME source... [LINK library...] [DEPENDS generated-target...])
function(pleat_library name)
  cmake_parse_arguments(ARG "" "" "LINK;DEPENDS" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  pleat_join_sources(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_precompile_headers(${name} REUSE_FROM PleatPrecompiled)
  target_link_libraries(${name} PUBLIC ${ARG_LINK} MLIR LLVM)
  add_dependencies(${name} PleatPassesGen ${ARG_DEPENDS})
endfunction()

# pleat_objects(NAME source... [LINK library...])
# For an executable, because the precompiled header is built with -fPIC and not -fPIE.
function(pleat_objects name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} OBJECT ${ARG_UNPARSED_ARGUMENTS})
  pleat_join_sources(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_precompile_headers(${name} REUSE_FROM PleatPrecompiled)
  target_link_libraries(${name} PUBLIC ${ARG_LINK} MLIR LLVM)
endfunction()

# pleat_executable(NAME source... [LINK library...])
function(pleat_executable name)
  pleat_objects(${name}-objects ${ARGN})
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${name}-objects)
endfunction()

# Sets `variable` to `library`, and to each of Pleat's libraries that it links.
function(pleat_list_dependencies variable library)
  set(pending ${library})
  set(found)
  while(pending)
    list(POP_FRONT pending library)
    if(library MATCHES "^Pleat" AND NOT library IN_LIST found)
      list(APPEND found ${library})
      get_target_property(links ${library} LINK_LIBRARIES)
      list(APPEND pending ${links})
    endif()
  endwhile()
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# pleat_tablegen(TARGET FILE.td  OUTPUT "FLAGS" [OUTPUT "FLAGS"]...)
# Each OUTPUT appears in the build tree at the place that FILE.td has in the source tree.
function(pleat_tablegen target source)
  get_filename_component(source ${source} ABSOLUTE)
  get_filename_component(folder ${source} DIRECTORY)
  string(REPLACE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} folder ${folder})
  file(MAKE_DIRECTORY ${folder})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    add_custom_command(OUTPUT ${folder}/${output}
      COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${flags} ${includes}
              -I${PROJECT_SOURCE_DIR}/include ${source} --write-if-changed
              -o ${folder}/${output} -d ${folder}/${output}.d
      DEPENDS ${source} DEPFILE ${folder}/${output}.d VERBATIM)
    list(APPEND outputs ${folder}/${output})
  endwhile()
  add_custom_target(${target} DEPENDS ${outputs})
endfunction()

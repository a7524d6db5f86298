# pleat_add_kernel(NAME FILE.mlir [OPS TABLE.yaml...] [PLANS PLANS.json] [OPTIONS flag...])
#
# Makes NAME a static library of the file's public functions, declared in "NAME.h".
# OPTIONS go to `pleat compile`.
function(pleat_add_kernel name source)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "PLANS" "OPS;OPTIONS")
  if(ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "pleat_add_kernel takes one file, but also got ${ARG_UNPARSED_ARGUMENTS}")
  endif()
  get_filename_component(source "${source}" ABSOLUTE)
  set(inputs "${source}")
  foreach(table IN LISTS ARG_OPS)
    get_filename_component(table "${table}" ABSOLUTE)
    list(APPEND inputs "${table}")
    list(APPEND ARG_OPTIONS --ops "${table}")
  endforeach()
  if(ARG_PLANS)
    get_filename_component(plans "${ARG_PLANS}" ABSOLUTE)
    list(APPEND inputs "${plans}")
    list(APPEND ARG_OPTIONS --plans "${plans}")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.pleat")
  add_custom_command(OUTPUT "${folder}/${name}.o" "${folder}/${name}.h"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND Pleat::pleat compile "${source}" -o "${folder}/${name}.o" --header "${folder}/${name}.h"
            ${ARG_OPTIONS}
    DEPENDS ${inputs} Pleat::pleat
    COMMENT "Compiling the kernel ${name} with Pleat" VERBATIM COMMAND_EXPAND_LISTS)
  add_library(${name} STATIC "${folder}/${name}.o" "${folder}/${name}.h")

  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  list(FILTER languages INCLUDE REGEX "^(C|CXX)$")
  list(POP_FRONT languages language)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE ${language})
  target_include_directories(${name} INTERFACE "${folder}")
  target_link_libraries(${name} INTERFACE m pthread ${CMAKE_DL_LIBS})
endfunction()

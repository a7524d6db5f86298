# The compiler of the wheel: the objects of `pleat`, linked with the static MLIR, LLVM and lld.

set(PLEAT_STANDALONE_FLAGS "" CACHE STRING "A list of flags to link the wheel's files with")
set(llvm ${PLEAT_HOST_ROOT}${LLVM_LIBRARY_DIR})
set(system ${PLEAT_HOST_ROOT}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
find_file(PLEAT_LLD liblldELF.a PATHS ${llvm} NO_DEFAULT_PATH)
find_library(PLEAT_ZLIB libz.a HINTS ${system} ${llvm})
find_library(PLEAT_ZSTD libzstd.a HINTS ${system} ${llvm})
if(NOT (PLEAT_LLD AND PLEAT_ZLIB AND PLEAT_ZSTD))
  if(SKBUILD)
    message(FATAL_ERROR "The Python package needs the static lld, zlib and zstd; run scripts/setup")
  endif()
  return()
endif()

file(GLOB archives ${llvm}/libMLIR*.a ${llvm}/libLLVM*.a ${llvm}/liblldCommon.a)
set(unused ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused AArch64 RISCV X86)
foreach(backend IN LISTS unused)
  list(FILTER archives EXCLUDE REGEX "/libLLVM${backend}[A-Z][^/]*$")
  foreach(part Target TargetInfo TargetMC AsmParser AsmPrinter)
    list(APPEND skips LINKER:--defsym=LLVMInitialize${backend}${part}=pleatSkipBackend)
  endforeach()
endforeach()
# As targets, Pleat's libraries would bring the shared MLIR with them.
pleat_list_dependencies(libraries PleatTune)
list(TRANSFORM libraries REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE files)
set(flags ${PLEAT_STANDALONE_FLAGS} -s -static-libgcc)

add_executable(pleat-standalone EXCLUDE_FROM_ALL pleat.cpp OldLibc.c
               $<TARGET_OBJECTS:pleat-command-line>)
target_link_libraries(pleat-standalone PRIVATE ${files} ${archives} ${PLEAT_LLD} ${PLEAT_ZLIB}
                      ${PLEAT_ZSTD} dl pthread)
target_link_options(pleat-standalone PRIVATE ${flags} ${skips} -static-libstdc++
                    LINKER:--gc-sections,--build-id=sha1)
add_dependencies(pleat-standalone ${libraries} pleat_runner_utils)

add_library(pleat_runner_utils MODULE EXCLUDE_FROM_ALL
            ${PROJECT_SOURCE_DIR}/lib/Backend/RunnerUtilities.c)
target_compile_definitions(pleat_runner_utils PRIVATE PLEAT_EXPORTS_UTILITIES)
target_link_libraries(pleat_runner_utils PRIVATE m)
target_link_options(pleat_runner_utils PRIVATE ${flags})

pleat_vulkan_library(pleat_vulkan_standalone ${CMAKE_CURRENT_BINARY_DIR} EXCLUDE_FROM_ALL OldLibc.c)
target_link_options(pleat_vulkan_standalone PRIVATE ${flags} -static-libstdc++)
add_dependencies(pleat-standalone pleat_vulkan_standalone)

set(part COMPONENT Wheel EXCLUDE_FROM_ALL)
install(PROGRAMS $<TARGET_FILE:pleat-standalone> DESTINATION pleat/bin RENAME pleat ${part})
install(TARGETS pleat_runner_utils pleat_vulkan_standalone DESTINATION pleat/lib ${part})
# THIRD_PARTY.md says what each of these covers.
foreach(package llvm-${LLVM_VERSION_MAJOR}-dev libdlpack-dev libstdc++6 libvulkan-dev
                libvulkan-volk-dev libzstd-dev zlib1g-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION pleat/licenses RENAME ${package}.txt
          OPTIONAL ${part})
endforeach()
foreach(name Apache-2.0 GPL-3)
  install(FILES /usr/share/common-licenses/${name} DESTINATION pleat/licenses RENAME ${name}.txt
          OPTIONAL ${part})
endforeach()

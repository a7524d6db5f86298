# What `cmake --install`, `cpack` and `pip install` deliver; see docs/installing.md.

# MLIR's libraries lie outside the loader's own folders.
set_target_properties(pleat pleat-opt pleat-lsp-server PleatPlugin PROPERTIES
                      INSTALL_RPATH_USE_LINK_PATH ON)

if(SKBUILD)
  # One for the package to find wherever it lies, and one that starts without Python.
  install(TARGETS pleat DESTINATION pleat/bin)
  install(TARGETS pleat DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir lib/cmake/Pleat)

install(TARGETS pleat pleat-opt pleat-lsp-server PleatPlugin EXPORT PleatTools
        LIBRARY DESTINATION lib/pleat)
set_target_properties(PleatPlugin PROPERTIES EXPORT_NAME Plugin)

# The passes: PleatDriver, and all that it links.
set(pending PleatDriver)
while(pending)
  list(POP_FRONT pending library)
  if(library MATCHES "^Pleat(.+)" AND NOT library IN_LIST libraries)
    set_target_properties(${library} PROPERTIES EXPORT_NAME ${CMAKE_MATCH_1})
    target_compile_features(${library} INTERFACE cxx_std_20)
    list(APPEND libraries ${library})
    get_target_property(links ${library} LINK_LIBRARIES)
    list(APPEND pending ${links})
  endif()
endwhile()
install(TARGETS ${libraries} EXPORT PleatPasses ARCHIVE DESTINATION lib/pleat
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
install(DIRECTORY include/pleat ${PROJECT_BINARY_DIR}/include/pleat TYPE INCLUDE
        FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td)

foreach(export PleatTools PleatPasses)
  install(EXPORT ${export} NAMESPACE Pleat:: DESTINATION ${package_dir})
endforeach()
configure_file(cmake/PleatConfig.cmake.in package/PleatConfig.cmake @ONLY)
# A release keeps all that an earlier one had.
write_basic_package_version_file(package/PleatConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/PleatAddKernel.cmake ${PROJECT_BINARY_DIR}/package/PleatConfig.cmake
              ${PROJECT_BINARY_DIR}/package/PleatConfigVersion.cmake DESTINATION ${package_dir})

set(doc_dir ${CMAKE_INSTALL_DATAROOTDIR}/doc/pleat)
install(FILES README.md LICENSE DESTINATION ${doc_dir})
install(DIRECTORY docs examples DESTINATION ${doc_dir} PATTERN __pycache__ EXCLUDE)

# `pleat compile` links libraries with lld, and with the libgcc that was found here.
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-libgcc-file-name OUTPUT_VARIABLE libgcc)
string(REGEX MATCH "/([0-9]+)/libgcc.a" libgcc "${libgcc}")
set(gcc ${CMAKE_MATCH_1})
set(llvm ${LLVM_VERSION_MAJOR})
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    libc6 "libstdc++6 (>= ${gcc})" libgcc-${gcc}-dev libdlpack-dev lld-${llvm}
    "libllvm${llvm} (>= 1:${LLVM_PACKAGE_VERSION}~)" libmlir-${llvm})
list(JOIN CPACK_DEBIAN_PACKAGE_DEPENDS ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libmlir-${llvm}-dev, llvm-${llvm}-dev, mlir-${llvm}-tools")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "qemu-user, gcc-aarch64-linux-gnu, gcc-riscv64-linux-gnu, libvulkan1")
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME pleat)
set(CPACK_PACKAGE_CONTACT "Pleat's maintainers" CACHE STRING "The package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "compiler of MLIR tensor and vector programs")
set(CPACK_PACKAGE_DESCRIPTION "Pleat fuses, tiles, vectorizes and threads MLIR programs. This package
has its tools, its plugin for mlir-opt, its headers and its CMake package.")
set(CPACK_STRIP_FILES ON)
include(CPack)

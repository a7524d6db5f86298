# What `cmake --install` and `cpack` deliver. tools/standalone has the wheel's part.

# MLIR's libraries lie outside the loader's own folders.
set_target_properties(pleat pleat-opt pleat-lsp-server PleatPlugin PROPERTIES
                      INSTALL_RPATH_USE_LINK_PATH ON)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir lib/cmake/Pleat)

install(TARGETS pleat pleat-opt pleat-lsp-server PleatPlugin EXPORT PleatTools
        LIBRARY DESTINATION lib/pleat)
install(TARGETS pleat_vulkan DESTINATION lib/pleat)
set_target_properties(PleatPlugin PROPERTIES EXPORT_NAME Plugin)

# The passes: PleatDriver, and all that it links.
pleat_list_dependencies(libraries PleatDriver)
foreach(library IN LISTS libraries)
  string(REGEX REPLACE "^Pleat" "" name ${library})
  set_target_properties(${library} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(${library} INTERFACE cxx_std_20)
endforeach()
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

# The C++ library is that of the GCC which was found here.
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-libgcc-file-name OUTPUT_VARIABLE libgcc)
string(REGEX MATCH "/([0-9]+)/libgcc.a" libgcc "${libgcc}")
set(gcc ${CMAKE_MATCH_1})
set(llvm ${LLVM_VERSION_MAJOR})
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    libc6 "libstdc++6 (>= ${gcc})" libdlpack-dev lld-${llvm}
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

cmake_minimum_required(VERSION 3.25)

# The precompiled header needs Clang, and the headers are tested with their own release.
# Under pip, CXX is whatever Python was built with.
if(NOT DEFINED CMAKE_CXX_COMPILER AND (SKBUILD OR NOT DEFINED ENV{CXX}))
  find_program(CMAKE_C_COMPILER NAMES clang-22 clang REQUIRED)
  find_program(CMAKE_CXX_COMPILER NAMES clang++-22 clang++ REQUIRED)
endif()

# LLVM's package needs C to be enabled.
project(Pleat VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

option(PLEAT_WERROR "Treat compiler warnings as errors" ON)
option(PLEAT_UNITY "Compile many sources at once: faster from cold, slower after an edit" ON)
option(PLEAT_BUILD_TESTS "Build the tests and the examples, which needs GoogleTest" ON)
option(PLEAT_SANITIZE "Build with AddressSanitizer and UBSan; see scripts/sanitize" OFF)
set(PLEAT_HOST_ROOT "" CACHE PATH "When cross-compiling, where the host's Debian packages are unpacked")

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Pleat needs MLIR 22, but ${MLIR_DIR} is ${LLVM_PACKAGE_VERSION}")
endif()

include(cmake/PleatLibraries.cmake)

add_subdirectory(lib)
add_subdirectory(tools)
if(PLEAT_BUILD_TESTS)
  add_subdirectory(examples)
  add_subdirectory(test)
endif()

include(cmake/Install.cmake)

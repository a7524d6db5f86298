find_package(GTest REQUIRED)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*.cpp)
pleat_executable(pleat-unit-tests ${unit_tests} LINK PleatDriver GTest::gtest_main)
add_subdirectory(fuzz)

file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/llvm-tools-dir ${LLVM_TOOLS_BINARY_DIR})

find_package(GTest REQUIRED)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*.cpp)
# The public `Shape` of this test is not the one of lib/Layout.
set_source_files_properties(unit/ShapedTest.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
pleat_executable(pleat-unit-tests ${unit_tests} LINK PleatRuntime GTest::gtest_main)
pleat_executable(pleat-reference reference/pleat-reference.cpp LINK PleatRuntime)
add_subdirectory(fuzz)

file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/llvm-tools-dir ${LLVM_TOOLS_BINARY_DIR})

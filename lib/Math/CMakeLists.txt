pleat_library(PleatMath
  Circular.cpp Exact.cpp Expand.cpp Exponential.cpp Logarithmic.cpp Passes.cpp Power.cpp Real.cpp
  Wide.cpp
  LINK PleatTarget)

if(PLEAT_BUILD_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/benchmarks/math ${PROJECT_BINARY_DIR}/benchmarks/math)
endif()

pleat_library(PleatMath
  Circular.cpp Complex.cpp Exact.cpp Expand.cpp ExpandComplex.cpp Exponential.cpp Logarithmic.cpp
  Passes.cpp Power.cpp Real.cpp Wide.cpp
  LINK PleatTarget PleatUpstream)

if(PLEAT_BUILD_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/benchmarks/math ${PROJECT_BINARY_DIR}/benchmarks/math)
endif()

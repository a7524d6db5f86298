find_library(PLEAT_MPFR_LIBRARY mpfr)
find_library(PLEAT_SLEEF_LIBRARY sleef)
if(NOT PLEAT_MPFR_LIBRARY OR NOT PLEAT_SLEEF_LIBRARY)
  message(STATUS "Without MPFR and SLEEF, pleat-math-sweep and pleat-math-bench are not built")
  return()
endif()

# Both programs pass this machine's widest vectors to the libraries.
add_library(PleatMathKernels STATIC Kernels.cpp)
target_compile_options(PleatMathKernels PUBLIC -O2 -march=native)
target_compile_definitions(PleatMathKernels PUBLIC
  PLEAT_MPFR_LIBRARY="${PLEAT_MPFR_LIBRARY}"
  PLEAT_SLEEF_LIBRARY="${PLEAT_SLEEF_LIBRARY}")
target_link_libraries(PleatMathKernels PUBLIC LLVM ${CMAKE_DL_LIBS})

add_executable(pleat-math-sweep Oracle.cpp Screen.cpp Sweep.cpp)
target_link_libraries(pleat-math-sweep PRIVATE PleatMathKernels ${PLEAT_MPFR_LIBRARY})

add_executable(pleat-math-bench Bench.cpp)
target_link_libraries(pleat-math-bench PRIVATE PleatMathKernels)

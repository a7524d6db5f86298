# A project of your own, which uses an installed Pleat. See docs/using/installing.md.
cmake_minimum_required(VERSION 3.20)
project(Example LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)

find_package(Pleat 0.1 REQUIRED)

# A program with a kernel in it. It needs neither Pleat nor MLIR to run.
pleat_add_kernel(distances distances.mlir OPS ops.yaml OPTIONS --cpu x86-64-v2)
add_executable(nearest nearest.cpp)
target_link_libraries(nearest PRIVATE distances)

# An optimizer with Pleat's dialects and passes, and room for your own.
add_executable(example-opt example-opt.cpp)
target_link_libraries(example-opt PRIVATE Pleat::Driver)

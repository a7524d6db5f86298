# Every build compiles the target, which keeps it up to date; only a sanitized one needs libFuzzer.
pleat_library(PleatFuzzTarget Parsers.cpp LINK PleatCompute PleatRegistersDialect)
if(NOT PLEAT_SANITIZE)
  return()
endif()

# These sources come without their libraries, which would bring the whole compiler.
set(lib ${PROJECT_SOURCE_DIR}/lib)
pleat_executable(pleat-fuzz ${lib}/Driver/Parse.cpp ${lib}/Runtime/Array.cpp ${lib}/Runtime/Npy.cpp
                 LINK PleatFuzzTarget PleatABI)
target_link_options(pleat-fuzz PRIVATE -fsanitize=fuzzer)
foreach(target pleat-fuzz-objects PleatAbstract PleatCompute PleatLanes PleatLayout
               PleatRegistersDialect PleatShaped)
  target_compile_options(${target} PRIVATE
                         -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
endforeach()

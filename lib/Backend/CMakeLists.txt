# Support.c becomes bitcode inside the compiler, so it needs the Clang of the LLVM that reads it.
find_program(PLEAT_CLANG clang PATHS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)
set(support ${CMAKE_CURRENT_BINARY_DIR}/Support.bc)
add_custom_command(OUTPUT ${support}
  COMMAND ${PLEAT_CLANG} -std=gnu17 -Oz -Wall -Wextra -Werror -fPIC -fno-stack-protector
          -fno-asynchronous-unwind-tables -fno-ident -U_FORTIFY_SOURCE -emit-llvm
          -c ${CMAKE_CURRENT_SOURCE_DIR}/Support.c -o ${support}
  DEPENDS Support.c VERBATIM)

pleat_library(PleatBackend Atomics.cpp BFloats.cpp Codegen.cpp Constants.cpp Data.cpp Expand.cpp
              Failures.cpp Link.cpp Machines.cpp Masks.cpp Parallel.cpp Roaming.cpp Stack.cpp
              Streaming.cpp Symbols.cpp ToLLVM.cpp Wrappers.cpp ${support}
              LINK PleatABI PleatTarget ${CMAKE_DL_LIBS})

list(JOIN CMAKE_C_IMPLICIT_LINK_DIRECTORIES ":" system_library_dirs)
file(CONFIGURE OUTPUT Paths.h CONTENT [[
#define PLEAT_SUPPORT_BITCODE "@support@"
#define PLEAT_SME_ROUTINES "@CMAKE_CURRENT_SOURCE_DIR@/SmeRoutines.s"
#define PLEAT_RUNNER_SOURCE "@CMAKE_CURRENT_SOURCE_DIR@/RunnerUtilities.c"
#define PLEAT_LLVM_TOOLS_DIR "@LLVM_TOOLS_BINARY_DIR@"
#define PLEAT_LLVM_LIBRARY_DIR "@LLVM_LIBRARY_DIR@"
// Without the version, a library is in the package for development.
#define PLEAT_LLVM_SO ".so.@LLVM_VERSION_MAJOR@.@LLVM_VERSION_MINOR@"
#define PLEAT_SYSTEM_LIBRARY_DIRS "@system_library_dirs@"
]] @ONLY)
set_source_files_properties(Codegen.cpp PROPERTIES OBJECT_DEPENDS ${support})
set_source_files_properties(Link.cpp PROPERTIES
                            OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/RunnerUtilities.c)
set_source_files_properties(Streaming.cpp PROPERTIES
                            OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/SmeRoutines.s)

# The support routines become assembly inside the compiler, so they need the Clang of the LLVM that
# reads it. A file may call only those after it.
find_program(PLEAT_CLANG clang PATHS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)
find_path(PLEAT_DLPACK_DIR dlpack/dlpack.h REQUIRED)
set(support_files Calls Weights Features Failures Roaming Stack Imports Threads Pool Cpus Copies Print
                  BFloats Spares)
set(x86_64_flags -march=x86-64)
set(aarch64_flags -march=armv8-a -mno-outline-atomics)
set(riscv64_flags -march=rv64gc)
foreach(machine x86_64 aarch64 riscv64)
  foreach(name IN LISTS support_files)
    set(assembly ${CMAKE_CURRENT_BINARY_DIR}/${machine}-${name}.s)
    # With unique names, a static function cannot take the calls of a program's external one.
    add_custom_command(OUTPUT ${assembly}
      COMMAND ${PLEAT_CLANG} --target=${machine}-linux-gnu ${${machine}_flags} -std=gnu23 -Os -Wall
              -Wextra -Werror -ffreestanding -nostdlibinc -idirafter ${PLEAT_DLPACK_DIR} -fPIC
              -fno-stack-protector -fno-ident -fno-addrsig -fno-verbose-asm
              -funique-internal-linkage-names -MD -MF ${assembly}.d
              -S ${CMAKE_CURRENT_SOURCE_DIR}/Support/${name}.c -o ${assembly}
      DEPENDS Support/${name}.c DEPFILE ${assembly}.d VERBATIM)
    list(APPEND support ${assembly})
    string(APPEND support_list " EACH(\"${machine}\", \"${name}\", \"${assembly}\")")
  endforeach()
endforeach()

pleat_library(PleatBackend Atomics.cpp Batches.cpp BFloats.cpp Codegen.cpp Constants.cpp Data.cpp
              Effort.cpp Expand.cpp Externals.cpp Failures.cpp Features.cpp Frames.cpp Halves.cpp Launches.cpp
              Link.cpp Machines.cpp Masks.cpp
              MultiplyAdds.cpp Optimizer.cpp Parallel.cpp Poison.cpp Roaming.cpp Routines.cpp Stack.cpp
              Streaming.cpp Symbols.cpp ToLLVM.cpp Versions.cpp Weights.cpp Wrappers.cpp
              LINK PleatABI PleatTarget PleatWeights ${CMAKE_DL_LIBS})

# What a library for the host is linked with lies inside the compiler too.
set(host --target=${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
set(empty ${CMAKE_CURRENT_BINARY_DIR}/empty)
file(MAKE_DIRECTORY ${empty})
foreach(name libc.so.6 libdl.so.2 libm.so.6 libpthread.so.0)
  add_custom_command(OUTPUT ${empty}/${name}
    COMMAND ${PLEAT_CLANG} ${host} -shared -nostdlib -fuse-ld=lld -s -Wl,-soname,${name} -xc /dev/null
            -o ${empty}/${name} VERBATIM)
  list(APPEND embedded ${empty}/${name})
endforeach()
set(runtimes ${PLEAT_HOST_ROOT}${LLVM_LIBRARY_DIR}/clang/${LLVM_VERSION_MAJOR}/lib)
find_file(PLEAT_BUILTINS NAMES libclang_rt.builtins-${CMAKE_SYSTEM_PROCESSOR}.a libclang_rt.builtins.a
          PATHS ${runtimes}/linux ${runtimes}/${LLVM_HOST_TRIPLE} NO_DEFAULT_PATH REQUIRED)
list(APPEND embedded ${PLEAT_BUILTINS} ${CMAKE_CURRENT_SOURCE_DIR}/RunnerUtilities.c)

file(CONFIGURE OUTPUT Paths.h CONTENT [[
#define PLEAT_SUPPORT_FILES(EACH)@support_list@
#define PLEAT_SME_ROUTINES "@CMAKE_CURRENT_SOURCE_DIR@/SmeRoutines.s"
#define PLEAT_RUNNER_SOURCE "@CMAKE_CURRENT_SOURCE_DIR@/RunnerUtilities.c"
#define PLEAT_LLVM_TOOLS_DIR "@LLVM_TOOLS_BINARY_DIR@"
#define PLEAT_LLVM_LIBRARY_DIR "@LLVM_LIBRARY_DIR@"
// Without the version, a library is in the package for development.
#define PLEAT_LLVM_SO ".so.@LLVM_VERSION_MAJOR@.@LLVM_VERSION_MINOR@"
#define PLEAT_BUILTINS "@PLEAT_BUILTINS@"
#define PLEAT_EMPTY_LIBRARIES "@empty@"
]] @ONLY)
set_source_files_properties(Routines.cpp PROPERTIES OBJECT_DEPENDS "${support}")
set_source_files_properties(Link.cpp PROPERTIES OBJECT_DEPENDS "${embedded}")
set_source_files_properties(Streaming.cpp PROPERTIES
                            OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/SmeRoutines.s)

// The programs and libraries outside the compiler that it uses for the host.

#ifndef PLEAT_BACKEND_TOOLCHAIN_H
#define PLEAT_BACKEND_TOOLCHAIN_H

#include <string>
#include <vector>

namespace pleat {

struct Toolchain {
  /// The start of a command that runs lld.
  std::vector<std::string> linker;
  /// Where to look for `printMemrefF32` and its kin, in order. A file may be absent.
  std::vector<std::string> runnerUtilities;
};

/// It starts as that of the LLVM which Pleat was built with.
Toolchain &toolchain();

} // namespace pleat

#endif // PLEAT_BACKEND_TOOLCHAIN_H

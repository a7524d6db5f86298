// `pleat` as the wheel has it, with MLIR, LLVM and lld inside. To link, it runs itself as lld,
// which takes its process for its own.

#include "../CommandLine.h"
#include "Backend/Toolchain.h"

#include "lld/Common/Driver.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

LLD_HAS_DRIVER(elf)

using namespace llvm;

// lld names all of LLVM's back ends, and Polly, for optimizing as it links. Pleat has no use for
// that.
extern "C" void pleatSkipBackend() {}

PassPluginLibraryInfo getPollyPluginInfo() { // NOLINT(misc-use-internal-linkage)
  return {LLVM_PLUGIN_API_VERSION, "none", "", [](PassBuilder &) {}};
}

int main(int argc, char **argv) {
  if (argc > 1 && StringRef(argv[1]) == "-flavor")
    return lld::lldMain(SmallVector<const char *>(argv, argv + argc), outs(), errs(),
                        {{lld::Gnu, &lld::elf::link}})
        .retCode;
  std::string self = sys::fs::getMainExecutable(argv[0], nullptr);
  pleat::Toolchain &tools = pleat::toolchain();
  tools.linker = {self, "-flavor", "gnu"};
  StringRef root = sys::path::parent_path(sys::path::parent_path(self));
  tools.runnerUtilities.insert(tools.runnerUtilities.begin(),
                               (root + "/lib/libpleat_runner_utils.so").str());
  return pleat::runCommandLine(argc, argv);
}

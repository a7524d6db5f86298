#ifndef PLEAT_BACKEND_BACKEND_H
#define PLEAT_BACKEND_BACKEND_H

#include "ABI/Parameters.h"
#include "pleat/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

#include <memory>

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
} // namespace llvm

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace pleat {

/// Outlines parallel loops and converts everything to the LLVM dialect.
void buildLLVMPipeline(mlir::OpPassManager &pm, const CodegenOptions &options);

/// A function or global that the program uses and does not define.
struct External {
  std::string name;
  std::string place;
};

/// An external that one of the program's own shared libraries defines.
struct Import {
  std::string name;
  std::string library;
};

constexpr llvm::StringLiteral kAllocators[] = {"aligned_alloc", "calloc",         "free",
                                               "malloc",        "posix_memalign", "realloc"};

struct Adapters;
class WeightLinker;

/// What the machine code is for.
enum class Destination : uint8_t { Object, SharedLibrary, Jit };

/// One of the copies of a program that a library has for several CPUs. Its exported functions pass
/// a call on to the next copy's if this CPU lacks a feature, and only the first's are seen outside.
struct Version {
  /// Empty if there is only one.
  llvm::ArrayRef<Target> targets;
  size_t number = 0;
  /// Those of the first copy. All ask for them in the same order, and so read the same file.
  std::optional<Parameters> parameters;
};

/// A program as LLVM IR, with the wrappers of the calling convention.
class NativeModule {
public:
  /// `source` is the output of `buildLLVMPipeline`. Upstream's complaints go to its context.
  static llvm::Expected<std::unique_ptr<NativeModule>>
  translate(mlir::ModuleOp source, const Target &target, Destination destination,
            llvm::ArrayRef<std::string> libraries, Version version);
  ~NativeModule();

  /// Runs LLVM's optimizer, and adds the wrappers and the support routines that are still called.
  llvm::Error optimize(bool keepsMemory);
  std::string text();
  llvm::Expected<std::string> emit(bool assembly);

  llvm::ArrayRef<Signature> signatures() const { return exported; }
  /// Call after `optimize`.
  std::vector<External> externals() const;
  /// Likewise. Nothing for a program that declares none.
  std::optional<Parameters> parameters() const;

private:
  NativeModule();
  bool isEmulated() const;
  llvm::Expected<std::string> generate(llvm::Module &code, bool assembly);

  Target target;
  Destination destination = Destination::Object;
  Version version;
  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::TargetMachine> machine;
  std::unique_ptr<llvm::Module> module;
  std::vector<Signature> exported;
  std::vector<Adapters> adapters;
  std::unique_ptr<WeightLinker> weightLinker;
  std::vector<External> declared;
  /// Assembly.
  std::string support;
  /// What LLVM reported as errors, which it would otherwise exit on.
  std::string complaints;
};

/// Each goes to the first of `libraries` that itself defines it.
std::vector<Import> findImports(const Target &target, llvm::ArrayRef<External> externals,
                                llvm::ArrayRef<std::string> libraries);

/// The shared libraries beyond libc and libm that a program needs: `given`, and MLIR's runner
/// utilities if it calls them. Fails on an external that none of them defines.
llvm::Expected<std::vector<std::string>> findLibraries(const Target &target,
                                                       llvm::ArrayRef<External> externals,
                                                       llvm::ArrayRef<std::string> given);

/// Whether code for `target` needs a cross compiler to link it, and an emulator to run it.
bool isForeign(const Target &target);

/// Links `object` into `output` with the target's cross compiler, which also gets `arguments`.
llvm::Error linkForeign(const Target &target, llvm::StringRef object,
                        llvm::ArrayRef<std::string> arguments, llvm::StringRef output);

/// One object that holds all of these.
llvm::Expected<std::string> joinObjects(llvm::ArrayRef<std::string> objects);

/// The bytes of a shared library made of `object`. Unless the program `hasExternals` of its own, it
/// needs no particular version of the C library.
llvm::Expected<std::string> linkSharedLibrary(const Target &target, llvm::StringRef object,
                                              llvm::ArrayRef<std::string> libraries,
                                              bool hasExternals);

/// compiler-rt for the host: the conversions and the wide arithmetic that a CPU may lack.
llvm::StringRef builtinsArchive();

/// Orders the CPUs of one library as it tries them: those with the most features first.
void sortByFeatures(llvm::MutableArrayRef<Target> targets);

} // namespace pleat

#endif // PLEAT_BACKEND_BACKEND_H

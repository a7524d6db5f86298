#ifndef PLEAT_DRIVER_COMPILER_H
#define PLEAT_DRIVER_COMPILER_H

#include "ABI/Parameters.h"
#include "pleat/Dialect/Compute/OpTable.h"
#include "pleat/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SourceMgr.h"

namespace pleat {

struct Version;

struct CompilerOptions {
  CodegenOptions codegen;
  /// For an object or a library with code for several CPUs, each in the order in which it is tried.
  std::vector<Target> versions;
  /// The user's ops for the compute dialect.
  std::shared_ptr<const compute::OpTable> ops = std::make_shared<compute::OpTable>();
  /// Refuse a program that needs floating point.
  bool noFloat = false;
  /// Run the program's transform script first.
  bool applyTransforms = false;
  /// Libraries that define the program's external functions.
  std::vector<std::string> sharedLibraries;
  /// The stages after which the IR goes to the log.
  std::vector<std::string> printAfter;
  /// Verify the IR after every pass, to find a faulty one.
  bool verifyEach = false;
  /// If set, is shown the program as it is written, before its transform script runs.
  std::function<void(mlir::ModuleOp)> onParsed;
  /// Is told the name of each phase as it starts, and an empty name as it ends.
  std::function<void(llvm::StringRef)> onPhase = [](llvm::StringRef) {};
};

enum class Format : uint8_t { Mlir, LlvmIr, Assembly, Object, SharedLibrary, Jit, Spirv };

struct Artifact {
  /// For `Format::Jit`, an object file.
  std::string bytes;
  std::vector<Signature> functions;
  /// Nothing for a program that declares none.
  std::optional<Parameters> parameters;
  /// For `Format::Jit`, the libraries to load first.
  std::vector<std::string> libraries;
  /// Whether the program calls functions of its own choice, in those or in the C library.
  bool hasExternals = false;
  /// For a GPU, the JSON that tells a host how to run it, and the data that this points into.
  std::string description;
  std::string data;
};

/// MLIR's diagnostics, printed in full: each has its place, its severity and its line of source.
class DiagnosedError : public llvm::ErrorInfo<DiagnosedError, llvm::StringError> {
public:
  static char ID;
  explicit DiagnosedError(std::string text)
      : ErrorInfo(std::move(text), llvm::inconvertibleErrorCode(), /*PrintMsgOnly=*/true) {}
};

/// Takes one program from source to code. Errors come back as text with their places in the
/// source; warnings go to `log`.
class Compiler {
public:
  Compiler(CompilerOptions options, llvm::raw_ostream &log);
  ~Compiler();

  /// Reads MLIR text or bytecode from `file`, or from standard input for `-`.
  llvm::Error load(llvm::StringRef file);
  llvm::Error load(std::unique_ptr<llvm::MemoryBuffer> buffer);

  /// These may change between one compilation and the next.
  CodegenOptions &codegen() { return options.codegen; }

  /// Exports nothing but `name`, which defaults to the only public function, or else `main`.
  llvm::Expected<Signature> selectEntry(llvm::StringRef name);

  /// The program, as far as it has been compiled.
  mlir::ModuleOp program() { return *module; }

  /// The text or bytecode that `load` read.
  llvm::MemoryBufferRef source() const { return *sources.getMemoryBuffer(1); }

  /// Puts another program, of the same context, in the place of this one.
  void restart(mlir::OwningOpRef<mlir::ModuleOp> other) { module = std::move(other); }

  /// Call one of these once, after `load` or `restart`.
  llvm::Expected<Artifact> compile(Format format);
  llvm::Error runStages(llvm::function_ref<void(llvm::StringRef, mlir::ModuleOp)> afterEach = {},
                        llvm::StringRef last = "");

  /// The errors that were reported to the program's context.
  llvm::Error takeDiagnostics();

  /// A table of the time that each phase took.
  void printTimes(llvm::raw_ostream &os) const;

private:
  class Phase;

  llvm::Expected<Artifact> generateCode(Format format, const Version &version);
  llvm::Expected<Artifact> compileVersions(Format format);
  llvm::Expected<Artifact> compileUnlinked(Format format);
  llvm::Expected<Artifact> generateSpirv(Format format);

  CompilerOptions options;
  llvm::raw_ostream &log;
  llvm::SourceMgr sources;
  mlir::MLIRContext context;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::string path;
  std::string errors;
  /// The code for each further CPU would repeat the warnings.
  llvm::StringSet<> warnings;
  bool skipsRepeatedWarnings = false;
  std::vector<std::pair<std::string, double>> seconds;
};

} // namespace pleat

#endif // PLEAT_DRIVER_COMPILER_H

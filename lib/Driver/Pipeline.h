#ifndef PLEAT_DRIVER_PIPELINE_H
#define PLEAT_DRIVER_PIPELINE_H

#include "pleat/Target/Target.h"

#include "llvm/ADT/ArrayRef.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace pleat {

struct PipelineStage {
  enum class Targets : uint8_t { All, Cpus, Gpus };

  bool serves(const Target &target) const {
    return targets != (target.device ? Targets::Cpus : Targets::Gpus);
  }

  llvm::StringLiteral name;
  /// What holds of its output.
  llvm::StringLiteral summary;
  void (*build)(mlir::OpPassManager &, const CodegenOptions &);
  Targets targets = Targets::All;
};

/// The way of a program from its source to the LLVM or SPIR-V dialect.
llvm::ArrayRef<PipelineStage> pipeline();

/// Makes each stage available as `--pleat-NAME`.
void registerStages();

/// The most threads that code may use, and so the cap that is none.
constexpr int kMaxThreads = 1024;

} // namespace pleat

#endif // PLEAT_DRIVER_PIPELINE_H

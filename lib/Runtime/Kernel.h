#ifndef PLEAT_RUNTIME_KERNEL_H
#define PLEAT_RUNTIME_KERNEL_H

#include "Driver/Compiler.h"
#include "Runtime/Callee.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace pleat {

class WeightSource;

/// Fails if this machine lacks instructions that code for `target` may use.
llvm::Error checkRunsHere(const Target &target);

/// One compiled function, loaded into this process with its operands.
class Kernel final : public Callee {
public:
  /// Loads an artifact of `Format::Jit` with one function, and allocates its results if
  /// their sizes are known before it runs.
  static llvm::Expected<std::unique_ptr<Kernel>> load(const Artifact &artifact,
                                                      std::vector<Array> arguments,
                                                      const WeightSource *weights = nullptr);
  ~Kernel() override;

  llvm::Error call() override;
  llvm::Error rememberStates(const Signature &signature) override;
  llvm::Expected<double> time(int64_t calls) override;
  void swapOperands(Callee &callee) override;
  int64_t countThreads(int64_t most) const override;

private:
  /// An updated argument as it was, and where a call changes it, once that is known.
  struct Snapshot {
    size_t argument;
    Array original;
    std::optional<std::vector<size_t>> changedBlocks;
  };

  Kernel();
  void rewind();
  llvm::Error callAllocating();
  llvm::Error link(const Artifact &artifact);
  llvm::Error allocateResults(const Signature &signature);
  llvm::Error check(int status) const;

  std::unique_ptr<llvm::orc::LLJIT> jit;
  int (*function)(const DLTensor *, const DLTensor *) = nullptr;
  int (*shapes)(const DLTensor *, DLTensor *) = nullptr;
  /// Null unless the sizes of the results are found as it runs.
  int (*allocating)(const DLTensor *, DLTensor *) = nullptr;
  const char *(*error)() = nullptr;
  std::vector<Operand> resultTypes;
  std::vector<Snapshot> snapshots;
  bool hasRun = false;
  std::vector<DLTensor> argumentViews;
  std::vector<DLTensor> resultViews;
};

} // namespace pleat

#endif // PLEAT_RUNTIME_KERNEL_H

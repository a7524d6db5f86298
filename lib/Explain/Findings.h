// What `pleat explain` tells: the stages' reports, sorted by source and with no repeats.

#ifndef PLEAT_EXPLAIN_FINDINGS_H
#define PLEAT_EXPLAIN_FINDINGS_H

#include "Explain/Source.h"
#include "Registers/Report.h"
#include "pleat/Target/Target.h"

#include <set>

namespace pleat::explain {

/// Ops that are fused into one loop nest.
struct Nest {
  std::set<Mention> ops;
  std::string loops;
  std::vector<std::string> decisions;

  bool operator==(const Nest &) const = default;
};

/// Nests that run under the same outer loops.
struct FusionGroup {
  std::vector<Nest> stages;
  std::vector<std::string> decisions;
  /// How often the program has it, as when a function is inlined in several places.
  int copies = 1;
};

/// The values of one type that lie in registers in the same way.
struct SharedLayout {
  /// Such as `vector<2x3xf32> in 2 registers of 4 lanes`.
  std::string summarize() const;

  mlir::VectorType type;
  RegisterLayout layout;
  std::set<Mention> values;
};

struct Findings {
  /// Such as `x86_64 znver3, 256-bit vectors, up to 2 threads`.
  std::string machine;
  std::vector<FusionGroup> groups;
  /// Each op with the reason.
  std::set<std::pair<Mention, std::string>> scalars;
  std::vector<registers::Explanation::Item> movements;
  std::vector<SharedLayout> layouts;
};

/// Listens to one compilation.
class Recorder {
public:
  /// `program` is the source, before any stage has run.
  Recorder(mlir::ModuleOp program, const Source &source);

  void add(const MovementReport &report);
  void add(const ScheduleReport &report);
  Findings finish(const CodegenOptions &options);

private:
  void addDecision(const ScheduleReport &report);
  void addScalarNests(const Target &target);

  const Source &source;
  registers::Explanation movements;
  Findings findings;
  /// For each innermost loop of scalars in the source, that loop and those of scalars around it.
  std::map<Mention, std::set<Mention>> scalarNests;
  /// The stages of the current run of ops, and the one whose loops are being made.
  llvm::DenseMap<const void *, Nest> fused;
  llvm::DenseMap<const void *, mlir::Location> storedOps;
  const void *currentStage = nullptr;
  std::map<std::tuple<const void *, int64_t, std::vector<int64_t>>, size_t> layoutNumbers;
};

void printText(llvm::raw_ostream &os, const Findings &findings);
/// One HTML page, which refers to nothing outside itself.
void printPage(llvm::raw_ostream &os, const Findings &findings, const Source &source);

} // namespace pleat::explain

#endif // PLEAT_EXPLAIN_FINDINGS_H

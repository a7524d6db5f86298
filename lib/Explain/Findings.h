// What `pleat explain` tells: the stages' reports, ranked and with no repeats.

#ifndef PLEAT_EXPLAIN_FINDINGS_H
#define PLEAT_EXPLAIN_FINDINGS_H

#include "Explain/Source.h"
#include "Plan/Report.h"
#include "Registers/Report.h"

#include <set>

namespace pleat::explain {

/// The groups that have one formula and one plan, as a model's layers do.
struct FusionGroup {
  /// The first copy in the source, with the figures of all.
  GroupProfile whole;
  /// For each stage of the first copy.
  std::vector<std::set<Mention>> ops;
  /// The op that does most of the work, in each copy. An inlined function repeats its own.
  std::vector<Mention> copies;
  /// The ops of every copy.
  std::set<Mention> allOps;
  /// What the cost model expects of all its runs in one call.
  double cycles = 0;
  /// Of a call's time if there is a profile, and otherwise of all groups' cycles.
  double share = 0;

  /// Such as `%y = linalg.matmul +2`.
  std::string title() const;
  /// That of the stage with the op that does most of the work.
  llvm::StringRef instruction() const;
  /// Its rate over that of its roof, if both are known well.
  std::optional<double> shareOfRoof() const;
};

/// The values of one type that lie in registers in the same way.
struct SharedLayout {
  /// Such as `vector<2x3xf32> in 2 registers of 4 lanes`.
  std::string summarize() const;

  mlir::VectorType type;
  RegisterLayout layout;
  std::set<Mention> values;
};

struct Movement : registers::Explanation::Item {
  Mention op;
};

/// The groups whose main ops come from one layer of a model.
struct LayerCost {
  /// The costliest of those ops. Its layer is empty for the groups that have none.
  Mention op;
  double share = 0;
};

struct Findings {
  /// Such as `x86_64 znver3, 256-bit vectors, up to 2 threads`.
  std::string machine;
  /// As plans name it.
  std::string target;
  /// The costliest first.
  std::vector<FusionGroup> groups;
  /// Likewise. Empty if no op names a layer.
  std::vector<LayerCost> layers;
  /// Its groups are not to be used: those above have their figures.
  std::optional<Profile> profile;
  double secondsOutside = 0;
  /// Each op with the reason.
  std::set<std::pair<Mention, std::string>> scalars;
  std::vector<Movement> movements;
  std::vector<SharedLayout> layouts;
};

/// Listens to one compilation.
class Recorder {
public:
  /// `program` is the source, before any stage has run.
  Recorder(mlir::ModuleOp program, const Source &source);

  void add(const MovementReport &report);
  void add(const GroupReport &report);
  /// The groups of `profile` are those that were added.
  Findings finish(const CodegenOptions &options, std::optional<Profile> profile);

private:
  double estimateRuns(mlir::Operation *parent);
  void addScalarNests(const Target &target);
  void foldGroups();
  void shareCosts();
  void rankLayers();

  const Source &source;
  registers::Explanation movements;
  Findings findings;
  /// For each innermost loop of scalars in the source, that loop and those of scalars around it.
  std::map<Mention, std::set<Mention>> scalarNests;
  /// How often each function is expected to run, by its name.
  llvm::DenseMap<mlir::Attribute, double> functionRuns;
  std::map<std::tuple<const void *, int64_t, std::vector<int64_t>>, size_t> layoutNumbers;
};

/// Such as `2 registers`.
std::string count(int64_t number, llvm::StringRef noun);
std::string describeTile(const TileReport &tile);
std::string formatTime(double seconds);

/// The groups in their order, as the text and the page show them.
struct Ranking {
  /// After `mostGroups`, one row stands for the rest.
  Ranking(const Findings &findings, size_t mostGroups);
  /// The same for the layers.
  static Ranking ofLayers(const Findings &findings, size_t mostLayers);

  std::string caption;
  /// The first has the headings, and those of the groups follow. Each ends with an op and a place.
  std::vector<std::vector<std::string>> rows;
  /// How many columns, from the left, hold numbers.
  size_t figures = 0;
  std::string note;

private:
  Ranking() = default;
};

/// The entry that gives the group its plan, in a file of plans.
std::string printPlanEntry(const FusionGroup &group, const Findings &findings);

/// Unless `printsAll`, each list is cut after its most important items.
void printRanking(llvm::raw_ostream &os, const Findings &findings, bool printsAll);
void printText(llvm::raw_ostream &os, const Findings &findings, bool printsAll);
void printJson(llvm::raw_ostream &os, const Findings &findings);
/// One HTML page, which refers to nothing outside itself.
void printPage(llvm::raw_ostream &os, const Findings &findings, const Source &source,
               llvm::StringRef heading);

} // namespace pleat::explain

#endif // PLEAT_EXPLAIN_FINDINGS_H

// How a planner decides. For each setting in turn it lists what is legal and what that would cost:
//
//     bool packs = choices.pick("left", {{"in place", 900}, {"packed", 1200}}) == 1;
//     int64_t depth = choices.pickNumber("depth", {.most = 4096}, {{256, 900}, {128, 950}});
//
// The answer is the cheapest, or what a given plan says, or a random one. So that one description
// serves for the default plan, the check of a user's plan, the tuner's candidates and the tests.
// An answer is always legal: a planner has no failures to handle.

#ifndef PLEAT_LIB_PLAN_CHOICES_H
#define PLEAT_LIB_PLAN_CHOICES_H

#include "Plan/Plan.h"

#include "mlir/IR/Location.h"

#include <limits>

namespace pleat {

/// The cost of what is legal, but never worth choosing or timing.
constexpr double kNever = std::numeric_limits<double>::infinity();

struct Candidate {
  llvm::json::Value value;
  /// Only the ratios among the candidates of one setting matter.
  double cost;
};

/// The multiples of `unit` from `least` to `most`.
struct Numbers {
  int64_t least = 1, most, unit = 1;
};

/// The cheapest plans that one compilation has found, as a model's layers repeat.
struct PlanMemory {
  llvm::StringMap<Plan> plans;
};

class Choices {
public:
  /// Takes the cheapest everywhere, as when a planner asks what an option would cost.
  Choices() = default;

  /// `candidates` are all that is legal, and the first wins a tie. Gives the position of the
  /// answer. A setting with one candidate is left out of the plan.
  size_t pick(llvm::StringRef name, llvm::ArrayRef<Candidate> candidates);
  /// The candidates are the few of the `legal` numbers that are worth a thought.
  int64_t pickNumber(llvm::StringRef name, Numbers legal, llvm::ArrayRef<Candidate> candidates);
  /// The same for a list, with a number from each of `legal`. Their product is at most
  /// `mostProduct`.
  llvm::SmallVector<int64_t> pickNumbers(llvm::StringRef name, llvm::ArrayRef<Numbers> legal,
                                         int64_t mostProduct, llvm::ArrayRef<Candidate> candidates);
  /// Any order of `names` is legal, and the candidates are some. Gives positions in `names`.
  llvm::SmallVector<size_t> pickOrder(llvm::StringRef name, llvm::ArrayRef<llvm::StringRef> names,
                                      llvm::ArrayRef<Candidate> candidates);
  /// Decides the next of the plan's parts.
  void inPart(llvm::function_ref<void(Choices &)> planner);

  /// Runs `planner`, whose cheapest plan follows from `key`. If that is wanted and `memory` has it,
  /// the answers come from there.
  void recall(PlanMemory &memory, llvm::StringRef key, llvm::function_ref<void(Choices &)> planner);
  /// Whether they do, so that the planner need not work out any cost.
  bool isRecalled() const { return recalls; }

  /// Lets a given plan have the setting `name`, which has no effect here.
  void ignore(llvm::StringRef name) { asked.push_back(name.str()); }
  /// Says that the other values of `name` would take the same time in this build.
  void dropAlternatives(llvm::StringRef name);

private:
  /// Says what is wrong with a value, or nothing.
  using Check = llvm::function_ref<std::string(const llvm::json::Value &)>;

  llvm::json::Value decide(llvm::StringRef name, llvm::ArrayRef<Candidate> candidates,
                           bool isOnlyOne, Check check,
                           llvm::function_ref<llvm::json::Value()> draw);
  int64_t drawNumber(Numbers legal);
  void refuse(FilePlace place, const llvm::Twine &why);
  void refuseLeftovers();

  friend mlir::FailureOr<Plan> choosePlan(const CodegenOptions &, llvm::StringRef, mlir::Location,
                                          llvm::function_ref<void(Choices &)>);

  const Plan *given = nullptr;
  std::mt19937_64 *random = nullptr;
  bool recalls = false;
  Plan made;
  llvm::SmallVector<std::string> asked;
  std::optional<std::pair<FilePlace, std::string>> fault;
};

/// Runs `planner` for the group at `place` whose formula has `key`, with the plan that `options`
/// have for it. If that is illegal, emits an error at its place in its file.
mlir::FailureOr<Plan> choosePlan(const CodegenOptions &options, llvm::StringRef key,
                                 mlir::Location place, llvm::function_ref<void(Choices &)> planner);

} // namespace pleat

#endif // PLEAT_LIB_PLAN_CHOICES_H

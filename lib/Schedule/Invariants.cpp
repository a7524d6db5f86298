#include "Schedule/Invariants.h"

#include "Schedule/Cost.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr int kMinCost = 8;
constexpr int64_t kMinRepeats = 8;

/// Whether `node` may be computed earlier, and even if the stage has no points.
bool isMovable(const Node *node, const Stage &stage) {
  return llvm::all_of(reachableFrom(node), [&](const Node *part) {
    return part->kind != Node::Accumulator && !part->canTrap() && part->guards.empty() &&
           (part->kind != Node::Load ||
            (part->operands.empty() &&
             llvm::all_of(stage.parallel, [](Var var) { return var->extent.getRange().low > 0; })));
  });
}

} // namespace

void tabulateInvariants(Program &program) {
  std::vector<Stage> stages;
  for (const Stage &stage : program.stages) {
    if (stage.parallel.size() < 2 || !stage.reduction.empty() || stage.isEmpty()) {
      stages.push_back(stage);
      continue;
    }
    auto tabulate = [&](const Node *node) -> const Node * {
      if (!node->dependsOn(stage.parallel.back()) ||
          estimatePoints(node->vars) * kMinRepeats > estimatePoints(stage.parallel) ||
          costOf(node) < kMinCost || !isMovable(node, stage))
        return nullptr;
      auto loops =
          llvm::filter_to_vector(stage.parallel, [&](Var var) { return node->dependsOn(var); });
      Indices place(loops.begin(), loops.end());
      Buffer *table = program.makeBuffer(node->type, extentsOf(loops));
      Stage fill{.parallel = {loops.begin(), loops.end()}, .stores = {{table, place, node}}};
      // A loop variable belongs to one stage.
      for (Var var : loops) {
        Var own = program.makeLoop(var->extent);
        fill = program.replaceVar(fill, var, own, own);
      }
      stages.push_back(fill);
      return program.load(table, place);
    };
    Stage rest = program.rewrite(stage, {.replace = tabulate});
    stages.push_back(rest);
  }
  program.stages = std::move(stages);
}

} // namespace pleat::schedule

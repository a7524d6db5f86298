#include "Analysis/Contraction.h"

#include "Analysis/Reordering.h"

using namespace mlir;

namespace pleat::schedule {

std::optional<Contraction> findContraction(const Stage &stage, const CodegenOptions &options) {
  if (stage.accumulators.size() != 1 || stage.reduction.empty())
    return std::nullopt;
  auto [self, init, update] = stage.accumulators.front();
  if (!update->name || update->operands.size() != 2 || !llvm::is_contained(update->operands, self))
    return std::nullopt;
  const Node *term = update->operands[update->operands[0] == self];
  if (!term->name || term->operands.size() != 2 || term->canTrap() || update->canTrap() ||
      llvm::is_contained(reachableFrom(term), self))
    return std::nullopt;

  Contraction found{term};
  for (int side : {0, 1}) {
    found.ownLoops[side] = llvm::filter_to_vector(stage.parallel, [&](Var var) {
      return found.factor(side)->dependsOn(var) && !found.factor(1 - side)->dependsOn(var);
    });
    if (found.ownLoops[side].empty())
      return std::nullopt;
  }
  std::optional<Combiner> sum = matchCombiner(stage, stage.accumulators.front(), options);
  found.isSumOfProducts = sum && sum->kind == vector::CombiningKind::ADD &&
                          term->is<arith::MulFOp, arith::MulIOp>() && !term->type.isInteger(1);
  constexpr int64_t kLeastSide = 5, kLeastDepth = 10;
  found.isWide = found.isSumOfProducts && estimatePoints(stage.reduction) >= kLeastDepth &&
                 estimatePoints(found.ownLoops[0]) >= kLeastSide &&
                 estimatePoints(found.ownLoops[1]) >= kLeastSide;
  return found;
}

} // namespace pleat::schedule

#include "Plan/Cpu/Layouts.h"

#include "Analysis/Strides.h"
#include "Plan/Cpu/Product.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// A dimension this long makes good use of the lanes, whatever is left over.
constexpr int64_t kAmpleExtent = 32;

/// Quotients cancel in the address only if the dimensions that they split stay in order.
bool dependsOnOrder(const Access &access) {
  return llvm::any_of(access.indices, [](const Index &index) {
    return llvm::any_of(index.getTerms(), [](Index::Term term) {
      return term.atom->kind == Atom::Quotient && !term.atom->vars.empty();
    });
  });
}

} // namespace

void placeInnermost(Program &program, Stage &stage, Buffer &result, Var var) {
  ArrayRef<Index> indices = stage.stores.front().indices;
  result.innermost = llvm::find(indices, Index(var)) - indices.begin();
  program.setDenseStrides(result);
  llvm::erase(stage.parallel, var);
  stage.parallel.push_back(var);
}

void chooseLayouts(const Planning &planning, ArrayRef<StageFacts> facts) {
  Program &program = planning.program;
  DenseSet<Buffer *> fixed, written;
  for (const StageFacts &each : facts)
    for (const Access &access : each.accesses)
      if (access.buffer->memory || access.buffer->innermost || dependsOnOrder(access) ||
          (!access.load && !written.insert(access.buffer).second))
        fixed.insert(access.buffer);

  for (auto [stage, known] : llvm::zip_equal(program.stages, facts)) {
    const Store &store = stage.stores.front();
    if (stage.stores.size() != 1 || stage.isEmpty() || fixed.contains(store.buffer))
      continue;
    Var var =
        known.contraction && known.contraction->isWide
            ? sketchProduct(planning, stage, *known.contraction, /*mayChooseLayout=*/true).second
            : followSources(program, stage, stage.parallel);
    if (var && var != stage.parallel.back() && llvm::is_contained(store.indices, Index(var)) &&
        estimate(var->extent) >= std::min(estimate(stage.parallel.back()->extent), kAmpleExtent))
      placeInnermost(program, stage, *store.buffer, var);
  }
}

} // namespace pleat::schedule

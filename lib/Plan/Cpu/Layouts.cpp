#include "Plan/Cpu/Layouts.h"

#include "Formula/Cost.h"
#include "Plan/Cpu/ContractionPlan.h"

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

void placeInnermost(Program &program, Stage &stage, Var var) {
  const Store &store = stage.stores.front();
  const Index *index = llvm::find(store.indices, Index(var));
  int64_t now = estimate(stage.parallel.back()->extent);
  if (index == store.indices.end() || var == stage.parallel.back() ||
      estimate(var->extent) < std::min(now, kAmpleExtent))
    return;
  store.buffer->innermost = index - store.indices.begin();
  program.setDenseStrides(*store.buffer);
  llvm::erase(stage.parallel, var);
  stage.parallel.push_back(var);
}

} // namespace

Var followSources(Program &program, const Stage &stage, ArrayRef<Var> loops) {
  Var best = nullptr;
  int64_t most = 0;
  for (const Access &load : loadsUnder(stage.getRoots())) {
    int64_t bytes = estimatePoints(load.load->vars) * bytesOf(load.buffer->element);
    if (bytes <= most)
      continue;
    Index address = program.addressOf(load);
    const Var *along = llvm::find_if(loops, [&](Var var) { return address.strideOf(var) == 1; });
    best = along == loops.end() ? nullptr : *along;
    most = bytes;
  }
  return best;
}

void chooseLayouts(Program &program, const CodegenOptions &options) {
  DenseSet<Buffer *> fixed, written;
  for (const Stage &stage : program.stages)
    for (const Access &access : accessesOf(stage))
      if (access.buffer->memory || access.buffer->innermost || dependsOnOrder(access) ||
          (!access.load && !written.insert(access.buffer).second))
        fixed.insert(access.buffer);

  for (Stage &stage : program.stages) {
    if (stage.stores.size() != 1 || fixed.contains(stage.stores.front().buffer))
      continue;
    std::optional<Contraction> plan =
        matchContraction(program, stage, options, {.mayChooseLayout = true});
    if (Var var = plan ? plan->column : followSources(program, stage, stage.parallel))
      placeInnermost(program, stage, var);
  }
}

} // namespace pleat::schedule

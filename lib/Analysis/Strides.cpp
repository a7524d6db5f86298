#include "Analysis/Strides.h"

#include "Support/Elements.h"

#include <set>

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Stands for a stride that is known only at run time.
constexpr int64_t kFarStride = int64_t(1) << 40;

} // namespace

int64_t AccessPattern::strideOf(Program &program, Var var) const {
  if (!address.dependsOn(var))
    return kNoStride;
  Index step = program.substitute(address, {{var, 1}}) - program.substitute(address, {{var, 0}});
  if (std::optional<int64_t> known = step.getConstant())
    return std::max<int64_t>(std::abs(*known), 1);
  // Under a quotient, a step is not always the same. A product of more sizes is the larger.
  if (!program.slope(address, var))
    return 2;
  int64_t sizes = 0;
  for (const Atom *atom = step.getTerms().back().atom; atom->kind == Atom::Product; ++sizes)
    atom = atom->right.getTerms().back().atom;
  return kFarStride + sizes;
}

SmallVector<Var> AccessPattern::sort(Program &program, ArrayRef<Var> loops) const {
  std::multimap<int64_t, Var, std::greater<>> byStride;
  for (Var var : loops)
    byStride.emplace(strideOf(program, var), var);
  return llvm::to_vector(llvm::make_second_range(byStride));
}

Var AccessPattern::fastestOf(Program &program, ArrayRef<Var> loops) const {
  SmallVector<Var> sorted = sort(program, loops);
  return !sorted.empty() && address.dependsOn(sorted.back()) ? sorted.back() : nullptr;
}

AccessPattern patternOf(Program &program, const Store &store) {
  return {store.buffer->element, program.addressOf(*store.buffer, store.indices)};
}

AccessPattern largestLoad(Program &program, ArrayRef<const Node *> roots) {
  AccessPattern largest{roots.front()->type, 0};
  int64_t most = 0;
  for (const Access &load : loadsUnder(roots)) {
    Index address = program.addressOf(load);
    SmallVector<Var> vars;
    address.collectVars(vars);
    if (!load.load->operands.empty())
      vars.assign(load.load->vars);
    if (int64_t bytes = estimatePoints(vars) * bytesOf(load.buffer->element); bytes > most) {
      most = bytes;
      largest = {load.buffer->element, address};
    }
  }
  return largest;
}

Var followSources(Program &program, const Stage &stage, ArrayRef<Var> loops) {
  Index address = largestLoad(program, stage.getRoots()).address;
  const Var *along = llvm::find_if(loops, [&](Var var) { return address.strideOf(var) == 1; });
  return along == loops.end() ? nullptr : *along;
}

double shareOfLoads(Program &program, ArrayRef<Access> loads, Var var, int64_t copies) {
  std::set<std::pair<Buffer *, Index>> distinct;
  for (const Access &load : loads)
    for (int64_t copy : llvm::seq(copies))
      distinct.emplace(load.buffer,
                       program.substitute(program.addressOf(load), {{var, Index(var) + copy}}));
  int64_t extent = estimate(var->extent);
  return static_cast<double>(distinct.size()) *
         static_cast<double>(llvm::divideCeilSigned(extent, copies)) / static_cast<double>(extent) /
         static_cast<double>(loads.size());
}

} // namespace pleat::schedule

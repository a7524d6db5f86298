#include "Formula/Loops.h"

#include "Formula/Constants.h"
#include "Formula/Cost.h"

#include <numeric>

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Each split removes a division or gives up on it, but may expose another.
constexpr int kMaxSplits = 12;
constexpr int64_t kMaxUnrolledCost = 128;

/// Every index that the emitted code evaluates.
SmallVector<Index> indicesOf(Program &program, const Stage &stage) {
  SmallVector<Index> indices;
  for (const Access &access : accessesOf(stage))
    indices.push_back(program.addressOf(access));
  for (const Node *node : reachableFrom(stage.getRoots())) {
    indices.append(node->guards);
    if (node->kind == Node::Position)
      indices.push_back(node->indices[0]);
  }
  for (const Store &store : stage.stores)
    indices.append(store.guards);
  return indices;
}

struct Split {
  Var var;
  int64_t inner;
};

std::optional<Split> findSplit(const Stage &stage, const Index &index) {
  for (Index::Term outer : index.getTerms()) {
    if (outer.atom->kind != Atom::Quotient && outer.atom->kind != Atom::Product)
      continue;
    const Index &dividend = outer.atom->left;
    for (const Index &part : {dividend, outer.atom->right})
      if (std::optional<Split> nested = findSplit(stage, part))
        return nested;
    if (outer.atom->kind == Atom::Product)
      continue;
    int64_t divisor = outer.atom->right.getOffset();
    for (auto [var, factor] : dividend.getTerms()) {
      int64_t inner = divisor / std::gcd(factor % divisor, divisor);
      if (var->kind != Atom::Loop || var->range.high < inner)
        continue;
      // An uneven split needs a guard, which a reduction has no place for.
      if (var->extent.isMultipleOf(inner) ||
          (dividend == Index(var) && llvm::is_contained(stage.parallel, var)))
        return Split{var, inner};
    }
  }
  return std::nullopt;
}

/// Whether each point of `stage` takes another element by `load`, and only after its reduction.
bool isReadOnce(const Node *load, const Stage &stage) {
  return llvm::is_contained(reachableFrom(llvm::map_to_vector(
                                stage.stores, [](const Store &store) { return store.value; })),
                            load) &&
         llvm::all_of(stage.parallel,
                      [&](Var var) { return llvm::is_contained(load->indices, var); });
}

/// Whether the stage has other loops inside `var`, and its sums share no operand along that.
bool isBatchLoop(const Stage &stage, Var var) {
  return (var != stage.parallel.back() || !stage.reduction.empty()) &&
         llvm::all_of(stage.accumulators, [&](const Accumulator &sum) {
           return llvm::all_of(loadsUnder(sum.update),
                               [&](const Access &load) { return load.load->dependsOn(var); });
         });
}

} // namespace

std::optional<Stage> storingWhatIsLoaded(Program &program, const Stage &stage, const Node *node) {
  const Store &store = stage.stores.front();
  if (node->buffer != store.buffer || !node->operands.empty() || !node->guards.empty())
    return std::nullopt;
  Substitution place;
  for (auto [stored, loaded] : llvm::zip_equal(store.indices, node->indices))
    if (!stored.getConstant())
      place[stored.getTerms().front().atom] = loaded;
  return program.rewrite(stage, {place});
}

bool fillsBuffer(const Stage &stage) {
  const Store &store = stage.stores.front();
  return llvm::all_of(llvm::zip_equal(store.indices, store.buffer->shape), [&](auto pair) {
    const Index &index = std::get<0>(pair), &size = std::get<1>(pair);
    return size == 1 ? index == 0 : llvm::any_of(stage.parallel, [&](Var var) {
      return index == var && size == var->extent;
    });
  });
}

Stage splitDividedLoops(Program &program, Stage stage) {
  for (int round = 0; round < kMaxSplits; ++round) {
    std::optional<Split> split;
    for (const Index &index : indicesOf(program, stage))
      if (!split)
        split = findSplit(stage, index);
    if (!split)
      break;
    auto [var, size] = *split;
    Var outer = program.makeLoop(program.ceilDiv(var->extent, size));
    Var inner = program.makeLoop(size);
    Index whole = Index(outer) * size + inner;
    stage = program.replaceVar(stage, var, whole, {outer, inner});
    if (!var->extent.isMultipleOf(size))
      stage = program.rewrite(stage, {.protect = var->extent - 1 - whole});
  }
  return stage;
}

void splitLikeReaders(Program &program) {
  DenseMap<std::pair<Buffer *, size_t>, int64_t> inners;
  for (Stage &stage : llvm::reverse(program.stages)) {
    // Splits start at sums, and go back through the stages that they reach.
    bool passesOn = !stage.reduction.empty();
    for (size_t dim : llvm::seq(stage.stores.size() == 1 ? stage.stores[0].indices.size() : 0)) {
      int64_t size = inners.lookup({stage.stores[0].buffer, dim});
      const Var *var = llvm::find(stage.parallel, stage.stores[0].indices[dim]);
      if (size == 0 || stage.isCodedProduct || var == stage.parallel.end() ||
          !(*var)->extent.isMultipleOf(size) || !isBatchLoop(stage, *var))
        continue;
      Var outer = program.makeLoop(program.floorDiv((*var)->extent, size));
      Var inner = program.makeLoop(size);
      stage = program.replaceVar(stage, *var, Index(outer) * size + inner, {outer, inner});
      passesOn = true;
    }
    for (const Access &load : loadsUnder(stage.getRoots()))
      for (size_t dim = 0; passesOn && dim + 1 < load.indices.size(); ++dim)
        for (size_t place = 1; place < stage.parallel.size(); ++place)
          if (int64_t size = stage.parallel[place]->extent.getConstant().value_or(0);
              size > 1 &&
              load.indices[dim] == Index(stage.parallel[place - 1]) * size + stage.parallel[place])
            inners[{load.buffer, dim}] = size;
  }
}

Stage mergeLoops(Program &program, const Stage &stage, Var &outer, Var inner) {
  int64_t size = inner->extent.getOffset();
  Var old = std::exchange(outer, program.makeLoop(outer->extent * size, inner->name));
  return program.replaceVar(program.replaceVar(stage, old, program.floorDiv(outer, size), outer),
                            inner, program.mod(outer, size));
}

Stage mergeContiguousLoops(Program &program, Stage stage) {
  for (auto loops : {&Stage::parallel, &Stage::reduction}) {
    for (size_t place = (stage.*loops).size(); place-- > 1;) {
      Var outer = (stage.*loops)[place - 1], inner = (stage.*loops)[place];
      const Index &size = inner->extent;
      if (size.getRange().high <= 0 ||
          (!size.getConstant() &&
           std::min(size.getRange().low, outer->extent.getRange().low) < 0) ||
          !llvm::all_of(indicesOf(program, stage), [&](const Index &index) {
            std::optional<Index> coarse = program.slope(index, outer),
                                 fine = program.slope(index, inner);
            return coarse && fine && !fine->dependsOn(outer) &&
                   *coarse == program.multiply(*fine, size);
          }))
        continue;
      if (size.getConstant()) {
        stage = mergeLoops(program, stage, outer, inner);
        continue;
      }
      // An index cannot be divided by an unknown size, so the inner one runs past its dimension.
      Var both = program.makeLoop(program.multiply(outer->extent, size), inner->name);
      stage = program.replaceVar(program.replaceVar(stage, outer, 0), inner, both, both);
    }
  }
  return stage;
}

int64_t levelStep(const Index &extent, int64_t limit, int64_t unit, int threads) {
  int64_t units = std::max<int64_t>(limit / unit, 1);
  if (extent.getRange().high == Range::kUnbounded)
    return units * unit;
  int64_t all = llvm::divideCeilSigned(std::max<int64_t>(estimate(extent), 1), unit);
  int64_t blocks = llvm::divideCeilSigned(llvm::divideCeilSigned(all, units), threads) * threads;
  return llvm::divideCeilSigned(all, blocks) * unit;
}

Stage withOwnLoops(Program &program, Stage stage) {
  Rewrite change;
  for (Var &var : llvm::concat<Var>(stage.parallel, stage.reduction)) {
    Var old = std::exchange(var, program.makeLoop(var->extent, var->name));
    change.substitution[old] = var;
  }
  return program.rewrite(stage, change);
}

Rewrite withAccumulators(const Stage &stage, ArrayRef<const Node *> values) {
  llvm::SmallDenseMap<const Node *, const Node *, 2> replacements;
  for (auto [accumulator, value] : llvm::zip_equal(stage.accumulators, values))
    replacements[accumulator.self] = value;
  return {.replace = [replacements](const Node *node) { return replacements.lookup(node); }};
}

Stage epilogueOf(Program &program, const Stage &stage, ArrayRef<const Node *> finals) {
  return program.rewrite(
      Stage{.parallel = stage.parallel, .stores = stage.stores, .ops = stage.ops},
      withAccumulators(stage, finals));
}

Stage unrollSmallReduction(Program &program, Stage stage) {
  int64_t points = estimatePoints(stage.reduction);
  auto updates = llvm::map_to_vector(stage.accumulators, [](auto &each) { return each.update; });
  if (stage.accumulators.empty() || points > kMaxUnrolledPoints ||
      (points > 1 && points * costOf(updates) > kMaxUnrolledCost) ||
      llvm::any_of(stage.reduction, [](Var var) { return !var->extent.getConstant(); }))
    return stage;

  auto values = llvm::map_to_vector(stage.accumulators, [](auto &each) { return each.init; });
  for (int64_t point = 0; point < points; ++point) {
    Rewrite step = withAccumulators(stage, values);
    int64_t rest = point;
    for (Var var : llvm::reverse(stage.reduction)) {
      step.substitution[var] = rest % var->extent.getOffset();
      rest /= var->extent.getOffset();
    }
    values = llvm::map_to_vector(updates, [&](auto *node) { return program.rewrite(node, step); });
  }
  return program.rewrite(epilogueOf(program, stage, values),
                         {.replace = [&](const Node *node) { return foldLoad(program, node); }});
}

void fuseSmallReductions(Program &program) {
  DenseMap<Buffer *, int> accesses;
  // A read cannot be put off past a stage that overwrites what it reads.
  DenseSet<Buffer *> overwritten;
  for (const Stage &stage : program.stages) {
    for (const Store &store : stage.stores)
      if (accesses.contains(store.buffer))
        overwritten.insert(store.buffer);
    for (const Access &access : accessesOf(stage))
      ++accesses[access.buffer];
  }
  auto readsOverwritten = [&](const Stage &stage) {
    return llvm::any_of(accessesOf(stage), [&](const Access &access) {
      return access.buffer->memory && overwritten.contains(access.buffer);
    });
  };

  // Readers find their producers here, which are then left without stores.
  DenseMap<Buffer *, std::pair<Stage *, Stage>> producers;
  for (Stage &stage : program.stages) {
    Stage flat = unrollSmallReduction(program, stage);
    if (stage.reduction.empty() || !flat.reduction.empty())
      continue;
    int cost = costOf(flat.getRoots());
    SmallVector<Location> ops(stage.ops);
    auto absorb = [&](const Node *load) -> const Node * {
      auto found = producers.find(load->buffer);
      if (found == producers.end() || !load->operands.empty() || !load->guards.empty() ||
          !isReadOnce(load, stage))
        return nullptr;
      auto &[original, formula] = found->second;
      const Store &store = formula.stores.front();
      if (cost + costOf(store.value) > kMaxUnrolledCost)
        return nullptr;
      cost += costOf(store.value);
      original->stores.clear();
      llvm::append_range(ops, original->ops);
      Rewrite place;
      for (auto [own, index] : llvm::zip_equal(store.indices, load->indices))
        if (!own.getConstant())
          place.substitution[own.getTerms().front().atom] = index;
      return program.rewrite(store.value, place);
    };
    Stage fused = program.rewrite(flat, {.replace = absorb});
    fused.ops = program.keep(ops);
    if (fused.getRoots() != flat.getRoots())
      stage = fused;
    Buffer *result = stage.stores.front().buffer;
    if (stage.stores.size() == 1 && !result->memory && accesses[result] == 2 &&
        fillsBuffer(stage) && !readsOverwritten(stage))
      producers.try_emplace(result, &stage, fused);
  }
  std::erase_if(program.stages, [](const Stage &stage) { return stage.stores.empty(); });
}

} // namespace pleat::schedule

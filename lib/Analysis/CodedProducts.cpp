#include "Analysis/CodedProducts.h"

#include "Analysis/Ranges.h"
#include "Analysis/Reordering.h"
#include "Formula/Constants.h"
#include "Formula/Loops.h"
#include "Target/VectorUnit.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Wider weights gain too little, and so many times the source's size would be no decoding.
constexpr double kMostBits = 20, kMostGrowth = 6;
constexpr int kMostLeftBits = 16;

/// The two factors of the stage's sum in f32, the weights last.
std::optional<std::array<const Node *, 2>> findFactors(const Stage &stage,
                                                       const CodegenOptions &options) {
  if (stage.accumulators.size() != 1 || stage.reduction.empty() || stage.isEmpty())
    return std::nullopt;
  const Accumulator &sum = stage.accumulators.front();
  std::optional<Combiner> combiner = matchCombiner(stage, sum, options);
  if (!combiner || !sum.update->is<arith::AddFOp>() || !sum.self->type.isF32() ||
      !combiner->term->is<arith::MulFOp>())
    return std::nullopt;
  ArrayRef<const Node *> factors = combiner->term->operands;
  for (int side : {1, 0})
    if (canPrepare(factors[side]) && readsWeights(factors[side]))
      return std::array{factors[1 - side], factors[side]};
  return std::nullopt;
}

bool isConstant(Var var) { return var->extent.getConstant().has_value(); }

/// Makes one loop of the last of `loops`, as far as their extents allow, and takes them off.
Var mergeLast(Program &program, Stage &stage, SmallVector<Var> &loops) {
  Var merged = loops.pop_back_val();
  while (!loops.empty() && isConstant(merged)) {
    Var inner = std::exchange(merged, loops.pop_back_val());
    stage = mergeLoops(program, stage, merged, inner);
  }
  return merged;
}

/// A window, or an image whose channels lie apart, is better read by the product method.
bool liesAlongDepth(Program &program, const Stage &stage, const Node *left) {
  return llvm::all_of(loadsUnder(left), [&](const Access &load) {
    bool slides = llvm::any_of(load.indices, [&](const Index &index) {
      auto moves = [&](Var var) { return index.strideOf(var) == 1; };
      return llvm::any_of(stage.parallel, moves) && llvm::any_of(stage.reduction, moves);
    });
    std::optional<int64_t> stride = program.addressOf(load).strideOf(stage.reduction.back());
    return !slides && (!stride || *stride == 0 || *stride == 1);
  });
}

double countSourceBits(const Node *weights) {
  DenseSet<Buffer *> sources;
  double bits = 0;
  for (const Access &load : loadsUnder(weights))
    if (sources.insert(load.buffer).second)
      bits += 8.0 * static_cast<double>(load.buffer->bytes.size());
  return bits;
}

std::optional<CodedForm::Scaled> findScaled(Program &program, const CodedForm &form) {
  if (!form.right.packed)
    return std::nullopt;
  std::optional<Linear> left =
      findLinear(program, exposeIntegers(program, form.left, form.group, form.within), form.within);
  std::optional<Linear> right =
      findLinear(program, form.right.formula, form.within, form.right.getNumber());
  if (!left || !right || left->offset ||
      IntegerRanges()(left->number).getMinSignedBits() > kMostLeftBits)
    return std::nullopt;
  return CodedForm::Scaled{*left, *right};
}

/// Tries each size of group. Summing integers gains most, and then the fewest bits.
std::optional<CodedForm> chooseGroups(Program &program, CodedForm form, Var depth,
                                      const CodegenOptions &options) {
  std::array<const Node *, 2> factors = *findFactors(form.stage, options);
  bool mayLookUp = options.target.vectorUnit->blockLookups.contains(options.target.vectorBits);
  std::optional<CodedForm> best;
  for (int64_t size : {32, 16, 8}) {
    if (!depth->extent.isMultipleOf(size))
      continue;
    form.group = program.makeLoop(program.floorDiv(depth->extent, size));
    form.within = program.makeLoop(size);
    Rewrite split{{{depth, Index(form.group) * size + form.within}}};
    form.left = program.rewrite(factors[0], split);
    const Node *weights =
        exposeIntegers(program, program.rewrite(factors[1], split), form.group, form.within);
    std::optional<CodedFactor> right =
        findCodes(program, weights, form.group, form.within, mayLookUp);
    if (!right || right->bits > kMostBits ||
        (right->packed && !depth->extent.isMultipleOf(kCodesPerStep)))
      continue;
    form.right = *right;
    form.scaled = findScaled(program, form);
    if (!best || std::pair(!form.scaled, right->bits) < std::pair(!best->scaled, best->right.bits))
      best = form;
    if (form.scaled)
      break;
  }
  return best;
}

} // namespace

std::optional<CodedForm> findCodedForm(Program &program, const Stage &given,
                                       const CodegenOptions &options) {
  std::optional<std::array<const Node *, 2>> factors = findFactors(given, options);
  if (!factors || !llvm::all_of(given.reduction, isConstant) ||
      llvm::all_of(loadsUnder((*factors)[1]),
                   [](const Access &load) { return load.buffer->element.isF32(); }) ||
      !liesAlongDepth(program, given, (*factors)[0]))
    return std::nullopt;

  CodedForm form{mergeContiguousLoops(program, given)};
  Stage &stage = form.stage;
  const Node *left = (*findFactors(stage, options))[0], *right = (*findFactors(stage, options))[1];
  SmallVector<Var> columns, depths = stage.reduction;
  for (Var var : stage.parallel)
    (right->dependsOn(var) ? columns : form.outer).push_back(var);
  if (columns.empty() ||
      llvm::any_of(columns, [&](Var var) { return !isConstant(var) || left->dependsOn(var); }) ||
      estimatePoints(columns) < options.target.vectorBits / kWordBits ||
      estimatePoints(depths) < kCodesPerStep)
    return std::nullopt;
  form.column = mergeLast(program, stage, columns);
  form.row = form.outer.empty() ? program.makeLoop(1) : mergeLast(program, stage, form.outer);
  Var depth = mergeLast(program, stage, depths);
  stage.isCodedProduct = true;
  if (!isVectorizable(stage, form.column) || !isVectorizable(stage, depth))
    return std::nullopt;
  std::optional<CodedForm> best = chooseGroups(program, form, depth, options);
  double elements = static_cast<double>(estimatePoints({form.column, depth}));
  return best && best->right.bits * elements <= kMostGrowth * countSourceBits(right) ? best
                                                                                     : std::nullopt;
}

} // namespace pleat::schedule

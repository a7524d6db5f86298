#include "Algorithms/IntegerProducts.h"

#include "Analysis/Contraction.h"
#include "Analysis/Ranges.h"
#include "Formula/Constants.h"
#include "Formula/Loops.h"
#include "Target/Core.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr unsigned kSumBits = 32, kByteBits = 8;

template <typename Op>
const Node *convertTo(Program &program, const Node *value, unsigned bits) {
  return program.convert(Op::getOperationName(), value,
                         IntegerType::get(value->type.getContext(), bits));
}

/// Each reader then sees the range of what it loads.
void narrowTemporaries(Program &program, const CodegenOptions &options) {
  DenseMap<Buffer *, int> writers;
  DenseSet<Buffer *> factors;
  for (const Stage &stage : program.stages) {
    for (const Store &store : stage.stores)
      ++writers[store.buffer];
    if (std::optional<Contraction> product = findContraction(stage, options))
      for (const Access &load : loadsUnder(product->term))
        factors.insert(load.buffer);
  }
  struct Narrow {
    Buffer *buffer;
    bool isSigned;
  };
  DenseMap<Buffer *, Narrow> narrowed;
  Rewrite widen;
  widen.replace = [&](const Node *node) -> const Node * {
    auto found = narrowed.find(node->buffer);
    if (found == narrowed.end())
      return nullptr;
    Node load = *node;
    load.buffer = found->second.buffer;
    load.type = load.buffer->element;
    for (const Node *&operand : load.operands)
      operand = program.rewrite(operand, widen);
    auto extend = found->second.isSigned ? convertTo<arith::ExtSIOp> : convertTo<arith::ExtUIOp>;
    return extend(program, program.make(std::move(load)), node->type.getIntOrFloatBitWidth());
  };
  for (Stage &stage : program.stages) {
    if (!narrowed.empty())
      stage = program.rewrite(stage, widen);
    for (Store &store : stage.stores) {
      Buffer *wide = store.buffer;
      if (wide->memory || !wide->element.isSignlessInteger() || writers[wide] > 1 ||
          !factors.contains(wide))
        continue;
      llvm::ConstantRange range = IntegerRanges()(store.value);
      bool isSigned = range.getActiveBits() > range.getMinSignedBits();
      unsigned bits = std::max(
          llvm::bit_ceil(isSigned ? range.getMinSignedBits() : range.getActiveBits()), kByteBits);
      if (bits >= std::min(range.getBitWidth(), kSumBits))
        continue;
      store.value = convertTo<arith::TruncIOp>(program, store.value, bits);
      store.buffer = program.makeBuffer(store.value->type, {});
      *store.buffer = *wide;
      store.buffer->element = store.value->type;
      narrowed[wide] = {store.buffer, isSigned};
    }
  }
}

Stage narrowSum(Program &program, Stage stage, const Contraction &product) {
  Accumulator wide = stage.accumulators.front();
  unsigned bits = wide.self->type.getIntOrFloatBitWidth();
  IntegerRanges ranges;
  auto terms = llvm::ConstantRange::getNonEmpty(APInt(bits, 0), APInt(bits, 2));
  for (Var var : stage.reduction)
    terms = terms.multiply(llvm::ConstantRange(APInt(bits, var->extent.getRange().high)));
  if (terms.getActiveBits() >= kSumBits ||
      terms.multiply(ranges(product.term)).getMinSignedBits() > kSumBits)
    return stage;
  const Node *term =
      program.apply(arith::MulIOp::getOperationName(),
                    convertTo<arith::TruncIOp>(program, product.factor(0), kSumBits),
                    convertTo<arith::TruncIOp>(program, product.factor(1), kSumBits));
  const Node *self = program.fresh(Node::Accumulator, term->type);
  stage.stores = epilogueOf(program, stage,
                            program.apply(arith::AddIOp::getOperationName(), wide.init,
                                          convertTo<arith::ExtSIOp>(program, self, bits)))
                     .stores;
  stage.accumulators = {{self, program.zero(term->type),
                         program.apply(arith::AddIOp::getOperationName(), self, term)}};
  return stage;
}

/// A factor as `bytes - zero`, where `zero` is the same throughout the sum, or null.
struct Offset {
  const Node *bytes, *zero = nullptr;
};

/// None if the factor is wider.
std::optional<Offset> findOffset(Program &program, const Stage &stage, const Node *factor,
                                 NumberKind::Kind kind) {
  IntegerRanges ranges;
  auto fits = [&](const Node *node, NumberKind::Kind as) {
    return (as == NumberKind::Signed ? ranges(node).getMinSignedBits()
                                     : ranges(node).getActiveBits()) <= kByteBits;
  };
  auto isByte = [&](const Node *node) {
    return fits(node, NumberKind::Signed) || fits(node, NumberKind::Unsigned);
  };
  Offset offset{factor};
  if (!isByte(factor) && factor->is<arith::SubIOp>() &&
      llvm::none_of(stage.reduction, [&](Var var) { return factor->operands[1]->dependsOn(var); }))
    offset = {factor->operands[0], factor->operands[1]};
  if (!isByte(offset.bytes))
    return std::nullopt;
  if (fits(offset.bytes, kind))
    return offset;
  const Node *shift =
      program.constant(IntegerAttr::get(factor->type, kind == NumberKind::Signed ? -128 : 128));
  auto move = [&](const Node *node) {
    return node ? program.apply(arith::AddIOp::getOperationName(), node, shift) : shift;
  };
  return Offset{move(offset.bytes), move(offset.zero)};
}

/// Adds a stage that sums `term` as `stage` does its product, and loads the result.
const Node *sumAlone(Program &program, const Stage &stage, const Node *term) {
  auto loops =
      llvm::filter_to_vector(stage.parallel, [&](Var var) { return term->dependsOn(var); });
  Indices place(loops.begin(), loops.end());
  Buffer *sums = program.makeBuffer(term->type, extentsOf(loops));
  const Node *self = program.fresh(Node::Accumulator, term->type);
  Stage added = withOwnLoops(
      program, {.parallel = loops,
                .reduction = stage.reduction,
                .accumulators = {{self, program.zero(term->type),
                                  program.apply(arith::AddIOp::getOperationName(), self, term)}},
                .stores = {{sums, place, self}},
                .ops = stage.ops});
  if (!tryToPrepare(program, added))
    program.stages.push_back(added);
  return program.load(sums, place);
}

/// The offsets of the two factors that leave the least to do in each call.
std::optional<std::array<Offset, 2>> chooseOffsets(Program &program, const Stage &stage,
                                                   std::array<const Node *, 2> factors,
                                                   const Target &target) {
  std::optional<std::array<Offset, 2>> best;
  auto price = [](const std::array<Offset, 2> &each) {
    return !!each[0].zero + 2 * !!each[1].zero;
  };
  for (const MultiplyInstruction &row : target.core->multiplies) {
    if (std::cmp_not_equal(row.first.bits, kByteBits) ||
        (row.saturatesAt && !canPrepare(factors[1])) ||
        (row.registerBits == kScalableRegister) != (program.vscale != 1))
      continue;
    for (bool isSwapped : {false, !row.saturatesAt}) {
      std::optional<Offset> data =
          findOffset(program, stage, factors[0], (isSwapped ? row.second : row.first).kind);
      std::optional<Offset> weight =
          findOffset(program, stage, factors[1], (isSwapped ? row.first : row.second).kind);
      if (data && weight && (!best || price({*data, *weight}) < price(*best)))
        best = {*data, *weight};
    }
  }
  return best;
}

Stage removeZeroPoints(Program &program, Stage stage, const Contraction &product,
                       const Target &target) {
  bool isSwapped = canPrepare(product.factor(0));
  std::array factors{product.factor(isSwapped), product.factor(!isSwapped)};
  std::optional<std::array<Offset, 2>> offsets = chooseOffsets(program, stage, factors, target);
  if (!offsets)
    return stage;
  auto [data, weight] = *offsets;
  auto multiply = [&](const Node *left, const Node *right) {
    return program.apply(arith::MulIOp::getOperationName(), left, right);
  };
  Accumulator sum = stage.accumulators.front();
  const Node *total = sum.self;
  for (auto [zero, other] : {std::pair(weight.zero, data.bytes), std::pair(data.zero, factors[1])})
    if (zero)
      total = program.apply(arith::SubIOp::getOperationName(), total,
                            multiply(zero, sumAlone(program, stage, other)));
  if (total == sum.self)
    return stage;
  stage.stores = epilogueOf(program, stage, total).stores;
  stage.accumulators.front().update = program.apply(arith::AddIOp::getOperationName(), sum.self,
                                                    multiply(data.bytes, weight.bytes));
  return stage;
}

} // namespace

void narrowIntegerProducts(Program &program, const CodegenOptions &options) {
  narrowTemporaries(program, options);
  for (Stage &stage : std::exchange(program.stages, {})) {
    auto findProductOf = [&](unsigned bits) {
      std::optional<Contraction> product = findContraction(stage, options);
      return product && product->isWide && product->term->type.isInteger(bits) && !stage.isEmpty()
                 ? product
                 : std::nullopt;
    };
    if (std::optional<Contraction> product = findProductOf(2 * kSumBits))
      stage = narrowSum(program, stage, *product);
    if (std::optional<Contraction> product = findProductOf(kSumBits))
      stage = removeZeroPoints(program, stage, *product, options.target);
    program.stages.push_back(std::move(stage));
  }
}

} // namespace pleat::schedule

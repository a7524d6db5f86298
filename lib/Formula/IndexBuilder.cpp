#include "Formula/IndexBuilder.h"

#include "Formula/AssertedSizes.h"
#include "Formula/Constants.h"
#include "Upstream/Fold.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule {

/// A larger bound is more likely a limit, and says nothing of the usual size.
static constexpr int64_t kLargestTile = 4096;

/// What a size cannot exceed, if it is that of a tile, which only the last trip cuts short.
static int64_t boundOfSize(Value size, int depth = 3) {
  if (std::optional<int64_t> known = getConstantIntValue(size))
    return *known <= kLargestTile ? std::max<int64_t>(*known, 0) : Range::kUnbounded;
  Operation *op = size.getDefiningOp();
  if (depth == 0 || !isa_and_present<arith::MinSIOp, arith::MaxSIOp>(op))
    return Range::kUnbounded;
  auto [low, high] = std::minmax(
      {boundOfSize(op->getOperand(0), depth - 1), boundOfSize(op->getOperand(1), depth - 1)});
  return isa<arith::MinSIOp>(op) ? low : high;
}

static Index makeSize(IndexBuilder &indexer, Value size, Range range) {
  if (std::optional<int64_t> known = getConstantIntValue(size))
    return *known;
  auto [value, asserted] = findAssertedSize(size, indexer.builder);
  if (asserted.high <= kLargestTile && asserted.high >= range.low)
    range.high = std::min(range.high, asserted.high);
  if (asserted.low <= range.high)
    range.low = std::max(range.low, asserted.low);
  return indexer.program.makeSymbol(value, range);
}

/// Sums and multiples of sizes are spelled out, to equal those that pads and reshapes derive.
static std::optional<Index> spellSize(IndexBuilder &indexer, Value size, int depth = 6) {
  constexpr int64_t kLargestFactor = 1 << 10;
  if (std::optional<int64_t> known = getConstantIntValue(size))
    return llvm::AbsoluteValue(*known) <= kLargestFactor ? std::optional<Index>(*known)
                                                         : std::nullopt;
  if (auto dim = size.getDefiningOp<memref::DimOp>())
    if (std::optional<int64_t> position = dim.getConstantIndex())
      if (auto type = dyn_cast<MemRefType>(dim.getSource().getType());
          type && *position >= 0 && *position < type.getRank())
        return indexer.sizeOf(dim.getSource(), *position);
  Operation *op = size.getDefiningOp();
  if (depth == 0 || !isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return std::nullopt;
  std::optional<Index> left = spellSize(indexer, op->getOperand(0), depth - 1);
  std::optional<Index> right = left ? spellSize(indexer, op->getOperand(1), depth - 1) : left;
  if (!right || (isa<arith::MulIOp>(op) && !left->getConstant() && !right->getConstant()))
    return std::nullopt;
  Index spelled = isa<arith::AddIOp>(op)   ? *left + *right
                  : isa<arith::SubIOp>(op) ? *left - *right
                                           : indexer.program.multiply(*left, *right);
  // With sizes of at most 48 bits, such a sum cannot wrap around.
  auto isSmall = [](int64_t number) { return llvm::AbsoluteValue(number) <= kLargestFactor; };
  bool fits = spelled.getTerms().size() <= 8 && isSmall(spelled.getOffset()) &&
              llvm::all_of(spelled.getTerms(), [&](Index::Term t) { return isSmall(t.factor); });
  return fits ? std::optional(spelled) : std::nullopt;
}

IndexBuilder::IndexBuilder(Operation *before, Program &program, const CodegenOptions &options)
    : builder(before->getLoc(), before), program(program), options(options),
      entry(&before->getParentWithTrait<OpTrait::IsIsolatedFromAbove>()->getRegion(0).front()) {
  if (options.target.scalableBits)
    program.vscale = readVscale();
}

Index IndexBuilder::readVscale() {
  return program.makeSymbol(vector::VectorScaleOp::create(builder), {1, options.target.maxVscale});
}

Value IndexBuilder::constant(TypedAttr value) {
  Value &result = scalars[value];
  if (!result) {
    OpBuilder atEntry = OpBuilder::atBlockBegin(entry);
    result = arith::ConstantOp::create(atEntry, builder.getLoc(), value);
  }
  return result;
}

bool IndexBuilder::isAvailable(Value value) const {
  Operation *definition = value.getDefiningOp();
  return !definition ||
         runsBefore(definition, builder.getInsertionBlock(), builder.getInsertionPoint());
}

Value IndexBuilder::valueOf(const Atom *atom) {
  assert(atom->kind != Atom::Loop && "loop variables are substituted before emission");
  if (atom->kind == Atom::Symbol)
    return atom->value;
  Value left = valueOf(atom->left), right = valueOf(atom->right);
  if (atom->kind == Atom::Product)
    return arith::MulIOp::create(builder, left, right);
  if (atom->kind == Atom::Minimum)
    return arith::MinSIOp::create(builder, left, right);
  if (atom->kind == Atom::Maximum)
    return arith::MaxSIOp::create(builder, left, right);
  if (atom->left.getRange().low >= 0)
    return arith::DivUIOp::create(builder, left, right);
  return arith::FloorDivSIOp::create(builder, left, right);
}

Value IndexBuilder::valueOf(const Index &index) {
  if (std::optional<int64_t> known = index.getConstant())
    return constant(builder.getIndexAttr(*known));
  if (auto found = indexValues.find(index);
      found != indexValues.end() && isAvailable(found->second))
    return found->second;

  // The constant is added last, and older atoms first, so that partial sums are shared and
  // loop-invariant.
  auto [atom, factor] = index.getTerms().back();
  Index last = index.getOffset() ? Index(index.getOffset()) : Index(atom) * factor;
  Value value;
  if (last != index) {
    Value rest = valueOf(index - last);
    value = arith::AddIOp::create(builder, rest, valueOf(last));
  } else if (factor != 1) {
    Value unscaled = valueOf(Index(atom));
    value = arith::MulIOp::create(builder, unscaled, valueOf(Index(factor)));
  } else {
    value = valueOf(atom);
  }
  return indexValues[index] = value;
}

Value IndexBuilder::allHold(ArrayRef<Index> guards) {
  if (llvm::any_of(guards, [](const Index &guard) { return guard.getRange().high < 0; }))
    return constant(builder.getBoolAttr(false));
  Value all;
  for (const Index &guard : guards) {
    if (guard.getRange().low >= 0)
      continue;
    Value left = valueOf(guard - guard.getOffset());
    Value holds = folded<arith::CmpIOp>(builder, arith::CmpIPredicate::sge, left,
                                        valueOf(Index(-guard.getOffset())));
    all = all ? arith::AndIOp::create(builder, all, holds) : holds;
  }
  return all;
}

Index IndexBuilder::compute(const Index &index) {
  for (Index::Term term : index.getTerms())
    if (term.atom->kind == Atom::Minimum || term.atom->kind == Atom::Maximum)
      valueOf(Index(term.atom));
  return index;
}

Index IndexBuilder::select(const Index &guard, const Index &then, const Index &otherwise) {
  if (then == otherwise || guard.getRange().low >= 0)
    return then;
  if (guard.getRange().high < 0)
    return otherwise;
  Range t = then.getRange(), o = otherwise.getRange();
  Values operands{allHold(guard), valueOf(then), valueOf(otherwise)};
  return program.makeSymbol(arith::SelectOp::create(builder, operands),
                            {std::min(t.low, o.low), std::max(t.high, o.high)});
}

Index IndexBuilder::floorDiv(const Index &index, const Index &divisor) {
  if (std::optional<int64_t> known = divisor.getConstant())
    return program.floorDiv(index, std::max<int64_t>(*known, 1));
  if (std::optional<int64_t> ratio = index.ratioTo(divisor))
    return *ratio;
  int64_t most = index.getRange().high;
  if (most != Range::kUnbounded)
    most /= std::max<int64_t>(divisor.getRange().low, 1);
  if (most <= 0)
    return 0;
  Value dividend = valueOf(index);
  return program.makeSymbol(arith::DivUIOp::create(builder, dividend, valueOf(divisor)), {0, most});
}

Index IndexBuilder::sizeOf(Value shaped, unsigned dim) {
  if (auto known = sizes.find({shaped, dim}); known != sizes.end())
    return known->second;
  Value size = createDimOp(builder, builder.getLoc(), shaped, dim);
  Value given = size;
  if (auto slice = shaped.getDefiningOp<memref::SubViewOp>();
      slice && slice.getType().isDynamicDim(dim))
    given = slice.getSizes()[slice.getType().getDynamicDimIndex(dim)];
  // A buffer that was allocated has the size that it was asked for.
  auto own = size.getDefiningOp<memref::DimOp>();
  std::optional<Index> spelled =
      own && own.getSource() == shaped ? std::nullopt : spellSize(*this, size);
  Index found = spelled ? *spelled : makeSize(*this, size, {0, boundOfSize(given)});
  return sizes[{shaped, dim}] = found;
}

Index IndexBuilder::indexOf(Value scalar) {
  // Sizes are looked up by their source, so that equal sizes are equal indices.
  std::optional<Index> spelled = spellSize(*this, scalar);
  return spelled ? *spelled : makeSize(*this, scalar, {.high = boundOfSize(scalar)});
}

Buffer *IndexBuilder::wrap(Value memref) {
  auto type = cast<MemRefType>(memref.getType());
  Indices shape;
  for (int64_t dim : llvm::seq(type.getRank()))
    shape.push_back(sizeOf(memref, dim));
  Buffer *buffer = program.makeBuffer(type.getElementType(), shape);
  if (symbols)
    buffer->bytes = contentsOf(memref, *symbols);
  auto metadata = memref::ExtractStridedMetadataOp::create(builder, memref);
  if (!type.getLayout().isIdentity()) {
    auto [strides, offset] = type.getStridesAndOffset();
    auto choose = [&](int64_t known, Value dynamic) {
      return ShapedType::isDynamic(known) ? program.makeSymbol(dynamic) : Index(known);
    };
    for (auto [dim, stride] : llvm::enumerate(strides))
      buffer->strides[dim] = choose(stride, metadata.getStrides()[dim]);
    buffer->offset = choose(offset, metadata.getOffset());
  }
  Index last = buffer->offset;
  for (auto [size, stride] : llvm::zip_equal(shape, buffer->strides))
    last = last + max(program.multiply(size - 1, stride), 0);
  auto flat = MemRefType::get({ShapedType::kDynamic}, buffer->element, MemRefLayoutAttrInterface(),
                              type.getMemorySpace());
  buffer->memory = memref::ReinterpretCastOp::create(
      builder, flat, metadata.getBaseBuffer(), builder.getIndexAttr(0),
      ArrayRef<OpFoldResult>{valueOf(last + 1)}, ArrayRef<OpFoldResult>{builder.getIndexAttr(1)});
  return buffer;
}

} // namespace pleat::schedule

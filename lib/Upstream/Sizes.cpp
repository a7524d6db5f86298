#include "Upstream/Sizes.h"

#include "Upstream/Fold.h"
#include "Upstream/Rules.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat {
namespace {

bool isRanked(Value value) { return isa<RankedTensorType, MemRefType>(value.getType()); }

/// Looks through casts, as long as the rank is unknown.
Value findRanked(Value shaped) {
  while (!isRanked(shaped) &&
         isa_and_present<tensor::CastOp, memref::CastOp>(shaped.getDefiningOp()))
    shaped = shaped.getDefiningOp()->getOperand(0);
  return isRanked(shaped) ? shaped : Value();
}

/// A dimension of a ranked tensor or memref.
using Dimension = std::pair<Value, int64_t>;

std::optional<Dimension> findDimension(Operation *dim) {
  Value shaped = findRanked(dim->getOperand(0));
  std::optional<int64_t> number = getConstantIntValue(dim->getOperand(1));
  if (!shaped || !number || *number < 0 || *number >= cast<ShapedType>(shaped.getType()).getRank())
    return std::nullopt;
  return Dimension(shaped, *number);
}

OpFoldResult findGivenSize(Value shaped, int64_t dim) {
  auto type = cast<ShapedType>(shaped.getType());
  if (!type.isDynamicDim(dim))
    return Builder(type.getContext()).getIndexAttr(type.getDimSize(dim));
  if (!shaped.getDefiningOp())
    return nullptr;
  unsigned place = type.getDynamicDimIndex(dim);
  return TypeSwitch<Operation *, OpFoldResult>(shaped.getDefiningOp())
      .Case<tensor::EmptyOp, tensor::SplatOp, memref::AllocOp, memref::AllocaOp>(
          [&](auto op) { return op.getDynamicSizes()[place]; })
      .Case([&](bufferization::AllocTensorOp op) {
        return op.getCopy() ? OpFoldResult() : op.getDynamicSizes()[place];
      })
      .Case([&](tensor::GenerateOp op) { return op.getDynamicExtents()[place]; })
      .Case([&](memref::ViewOp op) { return op.getSizes()[place]; })
      .Case([&](memref::ReallocOp op) { return op.getDynamicResultSize(); })
      .Case([&](memref::ReinterpretCastOp op) { return op.getMixedSizes()[dim]; })
      .Case<tensor::ExtractSliceOp, memref::SubViewOp>([&](auto op) {
        llvm::SmallBitVector kept = ~droppedDims(op, type);
        return op.getMixedSizes()[*std::next(kept.set_bits_begin(), dim)];
      })
      .Case<tensor::ExpandShapeOp, memref::ExpandShapeOp>([&](auto op) {
        return getMixedValues(op.getStaticOutputShape(), op.getOutputShape(), op.getContext())[dim];
      })
      .Default(OpFoldResult());
}

/// The operand whose shape `result` has by definition, or null.
Value findModel(OpResult result) {
  Operation *op = result.getOwner();
  if (auto mask = dyn_cast<vector::MaskOp>(op); mask && mask.getMaskableOp())
    op = mask.getMaskableOp();
  Value model;
  if (auto tied = dyn_cast<DestinationStyleOpInterface>(op))
    model = tied.getDpsInits()[result.getResultNumber()];
  else if (auto alloc = dyn_cast<bufferization::AllocTensorOp>(op))
    model = alloc.getCopy();
  else if (auto scatter = dyn_cast<tensor::ScatterOp>(op))
    model = scatter.getDest();
  else if (isa<bufferization::CloneOp, bufferization::ToBufferOp, bufferization::ToTensorOp,
               memref::AssumeAlignmentOp, memref::CastOp, tensor::BitcastOp, tensor::CastOp>(op))
    model = op->getOperand(0);
  return model && isRanked(model) ? model : Value();
}

/// A size of `result`, from those that `sizeOf` gives for its op's operands.
Value applySizeRule(OpBuilder &b, OpResult result, int64_t dim,
                    function_ref<Value(Value, int64_t)> sizeOf) {
  Location loc = result.getLoc();
  auto valueOf = [&](OpFoldResult size) { return getValueOrCreateConstantIndexOp(b, loc, size); };
  auto add = [&](Value left, Value right) { return folded<arith::AddIOp>(b, loc, left, right); };
  if (OpFoldResult given = findGivenSize(result, dim))
    return valueOf(given);
  if (Value model = findModel(result))
    return sizeOf(model, dim);
  return TypeSwitch<Operation *, Value>(result.getOwner())
      .Case([&](tensor::PadOp op) {
        Value size = sizeOf(op.getSource(), dim);
        size = add(size, valueOf(op.getMixedLowPad()[dim]));
        return add(size, valueOf(op.getMixedHighPad()[dim]));
      })
      .Case([&](tensor::ConcatOp op) {
        Value size = sizeOf(op.getInputs().front(), dim);
        if (std::cmp_equal(dim, op.getDim()))
          for (Value input : op.getInputs().drop_front())
            size = add(size, sizeOf(input, dim));
        return size;
      })
      .Case<tensor::CollapseShapeOp, memref::CollapseShapeOp>([&](auto op) {
        Value size;
        for (SmallVector<ReassociationIndices, 4> groups = op.getReassociationIndices();
             int64_t part : groups[dim]) {
          Value factor = sizeOf(op.getSrc(), part);
          size = size ? folded<arith::MulIOp>(b, loc, size, factor) : factor;
        }
        return size;
      })
      .Case([&](memref::TransposeOp op) {
        return sizeOf(op.getIn(), op.getPermutation().getDimPosition(dim));
      })
      .Case([&](tensor::ReshapeOp op) {
        Value size = folded<tensor::ExtractOp>(b, loc, op.getShape(), valueOf(b.getIndexAttr(dim)));
        return size.getType().isIndex()
                   ? size
                   : folded<arith::IndexCastOp>(b, loc, b.getIndexType(), size);
      })
      .Default(Value());
}

Value createDim(OpBuilder &b, Location loc, Value shaped, int64_t dim) {
  if (isa<TensorType>(shaped.getType()))
    return tensor::DimOp::create(b, loc, shaped, dim);
  return memref::DimOp::create(b, loc, shaped, dim);
}

/// Works out each size once, however long the chain of ops and however many ask. A size is first
/// a question: a new `dim` op just after its tensor, which is answered by more questions.
class SizeTracer {
public:
  explicit SizeTracer(RewriterBase &rewriter) : rewriter(rewriter) {}

  bool trace(ArrayRef<Operation *> dims) {
    SmallVector<Operation *> asked;
    for (Operation *dim : dims) {
      if (std::optional<Dimension> place = findDimension(dim)) {
        asked.push_back(dim);
        answers[dim->getResult(0)] = ask(place->first, place->second);
      }
    }
    while (!open.empty())
      answer(open.pop_back_val());
    for (Value question : llvm::make_second_range(questions))
      if (Value size = settle(question); size != question)
        rewriter.replaceAllUsesWith(question, size);
    for (Operation *dim : asked)
      rewriter.replaceAllUsesWith(dim->getResult(0), settle(dim->getResult(0)));
    for (Operation *dim : asked)
      rewriter.eraseOp(dim);
    return answers.size() > asked.size();
  }

private:
  Value ask(Value shaped, int64_t dim) {
    Value &question = questions[{shaped, dim}];
    if (!question) {
      OpBuilder::InsertionGuard guard(rewriter);
      rewriter.setInsertionPointAfterValue(shaped);
      question = createDim(rewriter, shaped.getLoc(), shaped, dim);
      open.emplace_back(shaped, dim);
    }
    return question;
  }

  void answer(Dimension place) {
    auto [shaped, dim] = place;
    Value question = questions[place];
    rewriter.setInsertionPoint(question.getDefiningOp());
    Value size;
    if (OpFoldResult given = findGivenSize(shaped, dim))
      size = getValueOrCreateConstantIndexOp(rewriter, shaped.getLoc(), given);
    else if (Value start = findStart(shaped))
      size = ask(start, dim);
    else if (auto result = dyn_cast<OpResult>(shaped))
      size = applySizeRule(rewriter, result, dim,
                           [&](Value operand, int64_t part) { return ask(operand, part); });
    if (size)
      answers[question] = size;
  }

  Value settle(Value question) {
    Value size = question;
    while (Value next = answers.lookup(size))
      size = next;
    while (question != size)
      question = std::exchange(answers[question], size);
    return size;
  }

  /// The initial value of what a loop carries, if the shape never changes.
  Value findStart(Value carried) {
    auto argument = dyn_cast<BlockArgument>(carried);
    Operation *owner = argument ? argument.getOwner()->getParentOp() : carried.getDefiningOp();
    if (auto forall = dyn_cast<scf::ForallOp>(owner); forall && argument)
      return forall.getTiedOpOperand(argument)->get();
    auto loop = dyn_cast<scf::ForOp>(owner);
    if (!loop)
      return nullptr;
    if (!argument)
      argument = loop.getRegionIterArg(cast<OpResult>(carried).getResultNumber());
    if (auto found = starts.find(argument); found != starts.end())
      return found->second;
    Value next = loop.getTiedLoopYieldedValue(argument)->get();
    while (next && isa<OpResult>(next) && next.getParentBlock() == loop.getBody())
      next = next.getDefiningOp<scf::ForOp>() ? findStart(next) : findModel(cast<OpResult>(next));
    return starts[argument] = next == argument ? loop.getTiedLoopInit(argument)->get() : Value();
  }

  RewriterBase &rewriter;
  llvm::MapVector<Dimension, Value> questions;
  SmallVector<Dimension> open;
  DenseMap<Value, Value> answers;
  DenseMap<Value, Value> starts;
};

} // namespace

llvm::SmallBitVector droppedDims(OffsetSizeAndStrideOpInterface slice, ShapedType part) {
  ArrayRef<int64_t> left = part.getShape();
  llvm::SmallBitVector dropped(slice.getStaticSizes().size());
  for (size_t dim : llvm::reverse(llvm::seq(dropped.size()))) {
    if (slice.getStaticSizes()[dim] == 1 && (left.empty() || left.back() != 1))
      dropped.set(dim);
    else
      left = left.drop_back();
  }
  return dropped;
}

std::optional<uint64_t> tripCount(LoopLikeOpInterface loop) {
  auto lowers = loop.getLoopLowerBounds(), uppers = loop.getLoopUpperBounds();
  auto steps = loop.getLoopSteps();
  if (!lowers || !uppers || !steps || lowers->size() != 1)
    return std::nullopt;
  if (lowers->front() == uppers->front())
    return 0;
  auto counted = dyn_cast<scf::ForOp>(loop.getOperation());
  bool isUnsigned = counted && counted.getUnsignedCmp();
  SmallVector<APInt> numbers;
  for (OpFoldResult bound : {lowers->front(), uppers->front(), steps->front()}) {
    APInt &number = numbers.emplace_back();
    if (isa<Value>(bound) ? !matchPattern(cast<Value>(bound), m_ConstantInt(&number))
                          : !matchPattern(cast<Attribute>(bound), m_ConstantInt(&number)))
      return std::nullopt;
    // Wide enough for the span, with its sign.
    unsigned width = std::max(number.getBitWidth(), 64U) + 2;
    number = isUnsigned ? number.zext(width) : number.sext(width);
  }
  APInt span = numbers[1] - numbers[0];
  if (!span.isStrictlyPositive())
    return 0;
  if (!numbers[2].isStrictlyPositive())
    return std::nullopt;
  return ((span - 1).udiv(numbers[2]) + 1).getLimitedValue();
}

Value deriveSize(OpBuilder &b, OpResult result, int64_t dim) {
  Operation *op = result.getOwner();
  // Pleat's own ops give their sizes without upstream's folders.
  if (auto own = dyn_cast<ReifyRankedShapedTypeOpInterface>(op); own && upstream::isOwnOp(op)) {
    ReifiedRankedShapedTypeDims shapes;
    if (failed(own.reifyResultShapes(b, shapes)))
      return nullptr;
    return getValueOrCreateConstantIndexOp(b, op->getLoc(), shapes[result.getResultNumber()][dim]);
  }
  return applySizeRule(b, result, dim, [&](Value operand, int64_t part) {
    return foldedSize(b, op->getLoc(), operand, part);
  });
}

Value upstream::takeGivenSize(Operation *dim, OpBuilder &b) {
  std::optional<Dimension> place = findDimension(dim);
  if (!place)
    return nullptr;
  auto [shaped, number] = *place;
  OpFoldResult size = findGivenSize(shaped, number);
  if (!size && isa_and_present<tensor::CastOp, memref::CastOp>(shaped.getDefiningOp()))
    if (Value model = findModel(cast<OpResult>(shaped)))
      size = findGivenSize(model, number);
  return size ? getValueOrCreateConstantIndexOp(b, dim->getLoc(), size) : Value();
}

Value upstream::takeRank(Operation *rank, OpBuilder &b) {
  Value shaped = findRanked(rank->getOperand(0));
  if (!shaped)
    return nullptr;
  return arith::ConstantIndexOp::create(b, rank->getLoc(),
                                        cast<ShapedType>(shaped.getType()).getRank());
}

bool upstream::traceSizes(ArrayRef<Operation *> dims, RewriterBase &rewriter) {
  return SizeTracer(rewriter).trace(dims);
}

} // namespace pleat

#include "Registers/Registers.h"

#include "Support/Steps.h"

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat {
namespace {

/// The op to replace and its mask: the `vector.mask` around `op`, if there is one.
std::pair<Operation *, Value> unmask(Operation *op) {
  if (auto masking = dyn_cast<MaskOp>(op->getParentOp()))
    return {masking, masking.getMask()};
  return {op, nullptr};
}

Value permute(ImplicitLocOpBuilder &b, Value vector, ArrayRef<int64_t> order) {
  return isIdentityPermutation(order) ? vector : b.createOrFold<TransposeOp>(vector, order);
}

/// Folds `terms` into `accumulator` in row-major order of its first `reduced` dimensions.
/// Lanes that `mask` disables keep the accumulator's value.
Value foldInOrder(ImplicitLocOpBuilder &b, ArrayRef<int64_t> reduced, Value mask, Value accumulator,
                  function_ref<Value(ArrayRef<int64_t>, Value)> combine) {
  SmallVector<int64_t> strides = computeStrides(reduced);
  for (int64_t step : llvm::seq(llvm::product_of(reduced))) {
    SmallVector<int64_t> position = delinearize(step, strides);
    Value next = combine(position, accumulator);
    accumulator = mask ? arith::SelectOp::create(b, b.createOrFold<ExtractOp>(mask, position), next,
                                                 accumulator)
                       : next;
  }
  return accumulator;
}

/// Spreads an operand of a contraction over all its loops, which are taken in `order`.
Value spread(ImplicitLocOpBuilder &b, Value operand, AffineMap map, ArrayRef<int64_t> order,
             ArrayRef<int64_t> bounds) {
  SmallVector<int64_t> permutation;
  SmallVector<int64_t> shape;
  for (int64_t loop : order) {
    std::optional<unsigned> dim = map.getResultPosition(b.getAffineDimExpr(loop));
    if (dim)
      permutation.push_back(*dim);
    shape.push_back(dim ? bounds[loop] : 1);
  }
  auto type = cast<VectorType>(operand.getType());
  return b.createOrFold<ShapeCastOp>(withShape(type, shape), permute(b, operand, permutation));
}

/// One multiply-add of the whole accumulator for each step of the reduced loops. This takes any
/// maps, kind, mask and mix of types, and keeps the source's order.
LogicalResult lowerContraction(ContractionOp op, PatternRewriter &rewriter, bool strict) {
  auto [root, mask] = unmask(op);
  rewriter.setInsertionPoint(root);
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  SmallVector<int64_t> bounds;
  op.getIterationBounds(bounds);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<int64_t> order;
  SmallVector<int64_t> reduced;
  for (auto [loop, bound] : llvm::enumerate(bounds)) {
    if (!maps[2].isFunctionOfDim(loop)) {
      order.push_back(static_cast<int64_t>(loop));
      reduced.push_back(bound);
    }
  }
  for (unsigned dim = 0; dim < maps[2].getNumResults(); ++dim)
    order.push_back(maps[2].getDimPosition(dim));

  Type type = op.getAccType();
  Type element = getElementTypeOrSelf(type);
  bool isFloat = isa<FloatType>(element);
  auto prepare = [&](TypedValue<VectorType> operand, AffineMap map) {
    Value wide = operand;
    if (VectorType to = operand.getType().clone(element); to != operand.getType())
      wide = isFloat ? arith::ExtFOp::create(b, to, operand).getResult()
                     : arith::ExtSIOp::create(b, to, operand).getResult();
    return spread(b, wide, map, order, bounds);
  };
  Value lhs = prepare(op.getLhs(), maps[0]);
  Value rhs = prepare(op.getRhs(), maps[1]);
  if (mask)
    mask = permute(b, mask, order);

  auto flags = strict ? arith::FastMathFlags::none : arith::FastMathFlags::contract;
  // With nothing to broadcast, the products come all at once, and are then reduced as a vector.
  if (!strict && !mask && !isa<VectorType>(type) && lhs.getType() == rhs.getType()) {
    Value products = isFloat ? arith::MulFOp::create(b, lhs, rhs, flags).getResult()
                             : arith::MulIOp::create(b, lhs, rhs).getResult();
    rewriter.replaceOpWithNewOp<MultiDimReductionOp>(
        op, products, op.getAcc(), SmallVector<bool>(order.size(), true), op.getKind());
    return success();
  }
  auto factor = [&](Value operand, ArrayRef<int64_t> position) {
    ArrayRef<int64_t> shape = cast<VectorType>(operand.getType()).getShape();
    SmallVector<int64_t> clamped;
    for (auto [index, extent] : llvm::zip(position, shape))
      clamped.push_back(extent == 1 ? 0 : index);
    Value slice = b.createOrFold<ExtractOp>(operand, clamped);
    return slice.getType() == type ? slice : b.createOrFold<BroadcastOp>(type, slice);
  };
  Value result =
      foldInOrder(b, reduced, mask, op.getAcc(), [&](ArrayRef<int64_t> position, Value sum) {
        Value left = factor(lhs, position);
        Value right = factor(rhs, position);
        Value product = isFloat ? arith::MulFOp::create(b, left, right, flags).getResult()
                                : arith::MulIOp::create(b, left, right).getResult();
        return makeArithReduction(b, b.getLoc(), op.getKind(), product, sum,
                                  arith::FastMathFlagsAttr::get(b.getContext(), flags));
      });
  rewriter.replaceOp(root, result);
  return success();
}

/// Reduces `source` over `dims` with elementwise ops, in the source's order.
Value reduceInOrder(ImplicitLocOpBuilder &b, CombiningKind kind, Value source, Value mask,
                    Value accumulator, ArrayRef<int64_t> dims) {
  auto type = cast<VectorType>(source.getType());
  SmallVector<int64_t> order = llvm::to_vector(dims);
  llvm::sort(order);
  llvm::copy_if(llvm::seq(type.getRank()), std::back_inserter(order),
                [&](int64_t dim) { return !llvm::is_contained(dims, dim); });
  source = permute(b, source, order);
  if (mask)
    mask = permute(b, mask, order);
  ArrayRef<int64_t> reduced = cast<VectorType>(source.getType()).getShape().take_front(dims.size());
  return foldInOrder(b, reduced, mask, accumulator, [&](ArrayRef<int64_t> position, Value sum) {
    return makeArithReduction(b, b.getLoc(), kind, b.createOrFold<ExtractOp>(source, position), sum);
  });
}

/// Reduces the last dimension with `vector.reduction`, and the others elementwise.
Value reduceRows(ImplicitLocOpBuilder &b, MultiDimReductionOp op, Value source, Value mask,
                 bool strict) {
  auto type = cast<VectorType>(source.getType());
  SmallVector<bool> isReduced = op.getReductionMask();
  ArrayRef<int64_t> outer = type.getShape().drop_back();
  SmallVector<int64_t> strides = computeStrides(outer);
  // The rows that go to each element of the result, in order.
  std::map<SmallVector<int64_t>, SmallVector<SmallVector<int64_t>>> rowsOf;
  for (int64_t row : llvm::seq(llvm::product_of(outer))) {
    SmallVector<int64_t> position = delinearize(row, strides);
    SmallVector<int64_t> kept;
    for (auto [index, reduced] : llvm::zip(position, isReduced))
      if (!reduced)
        kept.push_back(index);
    rowsOf[kept].push_back(position);
  }
  Value result = op.getAcc();
  bool isScalar = !isa<VectorType>(result.getType());
  for (const auto &[kept, positions] : rowsOf) {
    Value sum = isScalar ? op.getAcc() : b.createOrFold<ExtractOp>(op.getAcc(), kept);
    Value rows;
    for (const SmallVector<int64_t> &position : positions) {
      Value row = position.empty() ? source : b.createOrFold<ExtractOp>(source, position);
      if (strict || mask) {
        Operation *reduction = ReductionOp::create(b, op.getKind(), row, sum);
        if (mask)
          reduction = maskOperation(b, reduction,
                                    position.empty() ? mask : ExtractOp::create(b, mask, position));
        sum = reduction->getResult(0);
      } else {
        rows = rows ? makeArithReduction(b, b.getLoc(), op.getKind(), row, rows) : row;
      }
    }
    if (rows)
      sum = ReductionOp::create(b, op.getKind(), rows, sum);
    result = isScalar ? sum : InsertOp::create(b, sum, result, kept);
  }
  return result;
}

LogicalResult lowerMultiReduction(MultiDimReductionOp op, PatternRewriter &rewriter, bool strict) {
  auto [root, mask] = unmask(op);
  rewriter.setInsertionPoint(root);
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  int64_t rank = op.getSourceVectorType().getRank();
  rewriter.replaceOp(root, rank > 0 && op.isReducedDim(rank - 1)
                               ? reduceRows(b, op, op.getSource(), mask, strict)
                               : reduceInOrder(b, op.getKind(), op.getSource(), mask, op.getAcc(),
                                               op.getReductionDims()));
  return success();
}

/// Runs `lower` on each op of one type, telling it whether to keep the source's order.
template <typename Op>
struct OrderedPattern : OpRewritePattern<Op> {
  using Lowering = LogicalResult (*)(Op, PatternRewriter &, bool);

  OrderedPattern(MLIRContext *context, Lowering lower, bool strict)
      : OpRewritePattern<Op>(context), lower(lower), strict(strict) {}

  LogicalResult matchAndRewrite(Op op, PatternRewriter &rewriter) const override {
    return lower(op, rewriter, strict);
  }

  Lowering lower;
  bool strict;
};

LogicalResult allowReordering(ReductionOp op, PatternRewriter &rewriter) {
  arith::FastMathFlags flags = op.getFastmath() | arith::FastMathFlags::reassoc;
  if (!isa<FloatType>(op.getType()) || flags == op.getFastmath())
    return failure();
  rewriter.modifyOpInPlace(op, [&] { op.setFastmath(flags); });
  return success();
}

} // namespace

void populateReductionPatterns(RewritePatternSet &patterns, const CodegenOptions &options) {
  MLIRContext *context = patterns.getContext();
  patterns.add<OrderedPattern<ContractionOp>>(context, lowerContraction, options.strictFP);
  patterns.add<OrderedPattern<MultiDimReductionOp>>(context, lowerMultiReduction, options.strictFP);
  if (!options.strictFP)
    patterns.add(allowReordering);
}

} // namespace pleat

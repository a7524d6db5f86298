// A ranked abstract tensor becomes its dynamic sizes, and an unranked one a `tensor<?xindex>`.

#include "Upstream/Rewrite.h"
#include "pleat/Dialect/Abstract/Abstract.h"
#include "pleat/Dialect/Abstract/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace pleat::abstract {
namespace {

using Values = SmallVector<Value>;

RankedTensorType sizeListType(MLIRContext *context) {
  return RankedTensorType::get({ShapedType::kDynamic}, IndexType::get(context));
}

Value constant(ImplicitLocOpBuilder &b, int64_t n) { return arith::ConstantIndexOp::create(b, n); }

/// An abstract tensor after the conversion.
struct Lowered {
  Type type;
  ValueRange values;

  /// Every size, given a ranked type that the value is known to have.
  Values sizes(ImplicitLocOpBuilder &b, RankedType known) const {
    auto ranked = dyn_cast<RankedType>(type);
    Values all;
    size_t next = 0;
    for (int64_t dim : llvm::seq(known.getRank())) {
      if (!ranked)
        all.push_back(tensor::ExtractOp::create(b, values[0], constant(b, dim)));
      else if (std::optional<int64_t> size = ranked.getDimSize(dim).tryGetSize())
        all.push_back(constant(b, *size));
      else
        all.push_back(values[next++]);
    }
    return all;
  }

  Value sizeList(ImplicitLocOpBuilder &b) const {
    auto ranked = dyn_cast<RankedType>(type);
    if (!ranked)
      return values[0];
    Value list = tensor::FromElementsOp::create(
        b, RankedTensorType::get({ranked.getRank()}, b.getIndexType()), sizes(b, ranked));
    return tensor::CastOp::create(b, sizeListType(b.getContext()), list);
  }
};

Values lower(ImplicitLocOpBuilder &, MakeOp, ArrayRef<ValueRange> operands) {
  return llvm::map_to_vector<6>(operands, [](ValueRange size) { return size[0]; });
}

Values lower(ImplicitLocOpBuilder &b, LikeOp, ArrayRef<ValueRange> operands) {
  Value source = operands[0][0];
  if (auto ranked = dyn_cast<TypedValue<RankedShaped>>(source))
    return createDynamicSizes(b, b.getLoc(), ranked);
  Value rank = createRankOp(b, b.getLoc(), source);
  Value empty = tensor::EmptyOp::create(b, sizeListType(b.getContext()), rank);
  return scf::ForOp::create(b, constant(b, 0), rank, constant(b, 1), empty,
                            [&](OpBuilder &body, Location loc, Value dim, ValueRange list) {
                              Value size = createDimOp(body, loc, source, dim);
                              Value next = tensor::InsertOp::create(body, loc, size, list[0], dim);
                              scf::YieldOp::create(body, loc, next);
                            })
      .getResults();
}

Values lower(ImplicitLocOpBuilder &b, DimOp op, ArrayRef<ValueRange> operands) {
  Lowered source{op.getSource().getType(), operands[0]};
  auto ranked = dyn_cast<RankedType>(source.type);
  std::optional<int64_t> dim = getConstantIntValue(operands[1][0]);
  if (ranked && dim && *dim >= 0 && *dim < ranked.getRank())
    return {source.sizes(b, ranked)[*dim]};
  return {tensor::ExtractOp::create(b, source.sizeList(b), operands[1])};
}

Values lower(ImplicitLocOpBuilder &b, RankOp op, ArrayRef<ValueRange> operands) {
  if (auto ranked = dyn_cast<RankedType>(op.getSource().getType()))
    return {constant(b, ranked.getRank())};
  return {createDimOp(b, b.getLoc(), operands[0][0], 0)};
}

Values lower(ImplicitLocOpBuilder &b, CastOp op, ArrayRef<ValueRange> operands) {
  Lowered source{op.getSource().getType(), operands[0]};
  auto ranked = dyn_cast<RankedType>(op.getType());
  if (!ranked)
    return {source.sizeList(b)};
  Values dynamicSizes;
  for (auto [extent, size] : llvm::zip_equal(ranked.getShape(), source.sizes(b, ranked)))
    if (extent.isDynamic())
      dynamicSizes.push_back(size);
  return dynamicSizes;
}

Values lower(ImplicitLocOpBuilder &b, MaterializeOp op, ArrayRef<ValueRange> operands) {
  if (isa<RankedTensorType>(op.getType()))
    return {tensor::EmptyOp::create(b, op.getType(), operands[0])};
  Value list = operands[0][0];
  Value one = constant(b, 1);
  auto count =
      scf::ForOp::create(b, constant(b, 0), createDimOp(b, b.getLoc(), list, 0), one, one,
                         [&](OpBuilder &body, Location loc, Value dim, ValueRange product) {
                           Value size = tensor::ExtractOp::create(body, loc, list, dim);
                           Value next = arith::MulIOp::create(body, loc, product[0], size);
                           scf::YieldOp::create(body, loc, next);
                         });
  Value flat =
      tensor::EmptyOp::create(b, op.getType().clone({ShapedType::kDynamic}), count.getResults());
  return {tensor::ReshapeOp::create(b, op.getType(), flat, list)};
}

Values lower(ImplicitLocOpBuilder &b, arith::SelectOp, ArrayRef<ValueRange> operands) {
  Values selected;
  for (auto [yes, no] : llvm::zip_equal(operands[1], operands[2]))
    selected.push_back(arith::SelectOp::create(b, operands[0][0], yes, no));
  return selected;
}

template <typename Op>
struct Lower : OpConversionPattern<Op> {
  using OpConversionPattern<Op>::OpConversionPattern;

  LogicalResult matchAndRewrite(Op op, OpConversionPattern<Op>::OneToNOpAdaptor adaptor,
                                ConversionPatternRewriter &rewriter) const override {
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    rewriter.replaceOpWithMultiple(op, SmallVector<Values>{lower(b, op, adaptor.getOperands())});
    return success();
  }
};

bool mentionsAbstract(Operation *op) {
  auto any = [](TypeRange types) { return llvm::any_of(types, isAbstract); };
  auto function = dyn_cast<func::FuncOp>(op);
  return any(op->getOperandTypes()) || any(op->getResultTypes()) ||
         (function && (any(function.getArgumentTypes()) || any(function.getResultTypes())));
}

} // namespace

LogicalResult lowerAbstractTensors(ModuleOp module) {
  // Only the functions that need it, as the conversion would also walk the others.
  SmallVector<Operation *> roots;
  for (Operation &root : module.getOps())
    if (root.walk([](Operation *op) { return WalkResult(failure(mentionsAbstract(op))); })
            .wasInterrupted())
      roots.push_back(&root);
  if (roots.empty())
    return success();

  MLIRContext *context = module.getContext();
  TypeConverter converter;
  converter.addConversion([](Type type) { return type; });
  converter.addConversion([&](UnrankedType) { return sizeListType(context); });
  converter.addConversion([&](RankedType type, SmallVectorImpl<Type> &sizes) {
    sizes.append(llvm::count(type.getShape(), Extent::dynamic()), IndexType::get(context));
    return success();
  });

  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *op) { return !mentionsAbstract(op); });
  RewritePatternSet patterns(context);
  patterns.add<Lower<MakeOp>, Lower<LikeOp>, Lower<DimOp>, Lower<RankOp>, Lower<CastOp>,
               Lower<MaterializeOp>, Lower<arith::SelectOp>>(converter, context);
  upstream::addCallRetyping(converter, patterns);
  upstream::addLoopRetyping(converter, patterns, target);
  return upstream::convert(roots, target, std::move(patterns));
}

} // namespace pleat::abstract

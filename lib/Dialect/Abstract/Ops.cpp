#include "pleat/Dialect/Abstract/Abstract.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/PatternMatch.h"

#define GET_OP_CLASSES
#include "pleat/Dialect/Abstract/AbstractOps.cpp.inc"

using namespace mlir;

namespace pleat::abstract {
namespace {

int64_t countDynamic(ArrayRef<Extent> shape) { return llvm::count(shape, Extent::dynamic()); }

/// The index of `op`, if it is a constant within a known rank.
std::optional<int64_t> getValidIndex(DimOp op) {
  auto type = dyn_cast<RankedType>(op.getSource().getType());
  std::optional<int64_t> index = getConstantIntValue(op.getIndex());
  return type && index && *index >= 0 && *index < type.getRank() ? index : std::nullopt;
}

/// Whether `query` can ask the operand of the cast that makes its source. That operand's type may
/// say less, but its value has the same shape.
template <typename Query>
bool skipCast(Query query) {
  auto cast = query.getSource().template getDefiningOp<CastOp>();
  if (cast)
    query.getSourceMutable().assign(cast.getSource());
  return cast;
}

LogicalResult askDimBeforeMaterializing(tensor::DimOp op, PatternRewriter &rewriter) {
  auto source = op.getSource().getDefiningOp<MaterializeOp>();
  if (!source)
    return failure();
  rewriter.replaceOp(op, createDimOp(rewriter, op.getLoc(), source.getSource(), op.getIndex()));
  return success();
}

LogicalResult askRankBeforeMaterializing(tensor::RankOp op, PatternRewriter &rewriter) {
  auto source = op.getTensor().getDefiningOp<MaterializeOp>();
  if (!source)
    return failure();
  rewriter.replaceOp(op, createRankOp(rewriter, op.getLoc(), source.getSource()));
  return success();
}

} // namespace

void MakeOp::build(OpBuilder &builder, OperationState &state, ArrayRef<OpFoldResult> sizes,
                   Type elementType) {
  auto [staticSizes, dynamicSizes] = decomposeMixedValues(sizes);
  build(builder, state, RankedType::get(fromBuiltinShape(staticSizes), elementType), dynamicSizes);
}

LogicalResult MakeOp::verify() {
  int64_t needed = countDynamic(getType().getShape());
  if (std::cmp_not_equal(needed, getDynamicSizes().size()))
    return emitOpError() << "takes one size for each '?' of its type: expected " << needed
                         << ", but got " << getDynamicSizes().size();
  return success();
}

OpFoldResult LikeOp::fold(FoldAdaptor) {
  auto source = getSource().getDefiningOp<MaterializeOp>();
  return source ? source.getSource() : OpFoldResult();
}

Speculation::Speculatability DimOp::getSpeculatability() {
  return getValidIndex(*this) ? Speculation::Speculatable : Speculation::NotSpeculatable;
}

OpFoldResult DimOp::fold(FoldAdaptor) {
  if (std::optional<int64_t> index = getValidIndex(*this)) {
    Shape shape = *getSource().getType().tryGetShape();
    if (std::optional<int64_t> size = shape[*index].tryGetSize())
      return Builder(getContext()).getIndexAttr(*size);
    if (auto make = getSource().getDefiningOp<MakeOp>())
      return make.getDynamicSizes()[countDynamic(ArrayRef(shape).take_front(*index))];
  }
  if (!skipCast(*this))
    return {};
  OpFoldResult further = fold(FoldAdaptor({}, *this));
  return further ? further : getResult();
}

LogicalResult DimOp::canonicalize(DimOp op, PatternRewriter &rewriter) {
  auto like = op.getSource().getDefiningOp<LikeOp>();
  // The dialect of a memref's dim op may not be loaded, and a pattern must not load one.
  if (!like || !isa<TensorType>(like.getSource().getType()))
    return failure();
  rewriter.replaceOp(op, createDimOp(rewriter, op.getLoc(), like.getSource(), op.getIndex()));
  return success();
}

OpFoldResult RankOp::fold(FoldAdaptor) {
  bool changed = false;
  while (!isa<RankedType>(getSource().getType()) && skipCast(*this))
    changed = true;
  if (auto ranked = dyn_cast<RankedType>(getSource().getType()))
    return Builder(getContext()).getIndexAttr(ranked.getRank());
  return changed ? getResult() : OpFoldResult();
}

LogicalResult RankOp::canonicalize(RankOp op, PatternRewriter &rewriter) {
  auto like = op.getSource().getDefiningOp<LikeOp>();
  if (!like || !isa<TensorType>(like.getSource().getType()))
    return failure();
  rewriter.replaceOp(op, createRankOp(rewriter, op.getLoc(), like.getSource()));
  return success();
}

bool CastOp::areCastCompatible(TypeRange inputs, TypeRange outputs) {
  if (inputs.size() != 1 || outputs.size() != 1 || !isAbstract(inputs[0]) ||
      !isAbstract(outputs[0]))
    return false;
  auto from = cast<Shaped>(inputs[0]);
  auto to = cast<Shaped>(outputs[0]);
  return from.getElementType() == to.getElementType() && haveCompatibleShapes(from, to);
}

OpFoldResult CastOp::fold(FoldAdaptor) {
  if (getSource().getType() == getType())
    return getSource();
  auto inner = getSource().getDefiningOp<CastOp>();
  return inner && inner.getSource().getType() == getType() ? inner.getSource() : OpFoldResult();
}

LogicalResult MaterializeOp::reifyResultShapes(OpBuilder &builder,
                                               ReifiedRankedShapedTypeDims &shapes) {
  auto source = dyn_cast<TypedValue<RankedShaped>>(Value(getSource()));
  if (!source)
    return failure();
  SmallVector<Value> dynamicSizes = createDynamicSizes(builder, getLoc(), source);
  shapes.push_back(getMixedValues(getType().getShape(), dynamicSizes, builder));
  return success();
}

void MaterializeOp::getCanonicalizationPatterns(RewritePatternSet &results, MLIRContext *) {
  results.add(askDimBeforeMaterializing).add(askRankBeforeMaterializing);
}

} // namespace pleat::abstract

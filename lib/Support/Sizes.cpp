#include "Support/Sizes.h"

#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat {
namespace {

/// Upstream derives a result's size from the op's loops. That is wrong where they cover only part
/// of it, and rewrites its way down a whole chain of ops for each of them.
LogicalResult takeSizeFromInit(tensor::DimOp dim, PatternRewriter &rewriter) {
  Value source = dim.getSource();
  while (auto op = source.getDefiningOp<DestinationStyleOpInterface>())
    source = op.getTiedOpOperand(cast<OpResult>(source))->get();
  if (source == dim.getSource())
    return failure();
  rewriter.modifyOpInPlace(dim, [&] { dim.getSourceMutable().set(source); });
  return success();
}

} // namespace

void populateSizePatterns(RewritePatternSet &patterns) {
  patterns.add(takeSizeFromInit, /*benefit=*/2);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  memref::populateResolveShapedTypeResultDimsPatterns(patterns);
  tensor::DimOp::getCanonicalizationPatterns(patterns, patterns.getContext());
}

Value createVectorSize(ImplicitLocOpBuilder &b, VectorType type, size_t dim) {
  Value size = arith::ConstantIndexOp::create(b, type.getDimSize(dim));
  if (!type.getScalableDims()[dim])
    return size;
  return arith::MulIOp::create(b, vector::VectorScaleOp::create(b), size);
}

} // namespace pleat

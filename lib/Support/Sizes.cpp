#include "Support/Sizes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat {

Value createVectorSize(ImplicitLocOpBuilder &b, VectorType type, size_t dim) {
  Value size = arith::ConstantIndexOp::create(b, type.getDimSize(dim));
  if (!type.getScalableDims()[dim])
    return size;
  return arith::MulIOp::create(b, vector::VectorScaleOp::create(b), size);
}

} // namespace pleat

#include "Support/LinalgLoops.h"

#include "Upstream/Fold.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace pleat {
namespace {

void buildPoint(ImplicitLocOpBuilder &b, linalg::LinalgOp op, ValueRange point) {
  auto indicesOf = [&](OpOperand &operand) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    SmallVector<Value> indices;
    for (auto [dim, expr] : llvm::enumerate(map.getResults())) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      indices.push_back(loop ? point[loop.getPosition()]
                             : affine::AffineApplyOp::create(b, map.getSubMap(dim), point));
    }
    return indices;
  };
  IRMapping mapping;
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
    Value element = operand->get();
    if (isa<MemRefType>(element.getType()) && op.payloadUsesValueFromOperand(operand))
      element = memref::LoadOp::create(b, element, indicesOf(*operand));
    mapping.map(op.getMatchingBlockArgument(operand), element);
  }
  for (Operation &inner : op.getBlock()->without_terminator())
    b.clone(inner, mapping);
  for (auto [init, value] :
       llvm::zip_equal(op.getDpsInitsMutable(), op.getBlock()->getTerminator()->getOperands()))
    memref::StoreOp::create(b, mapping.lookupOrDefault(value), init.get(), indicesOf(init));
  op.getBlock()->walk([&](linalg::IndexOp index) {
    Operation *copy = mapping.lookup(index.getResult()).getDefiningOp();
    if (index->getParentOfType<linalg::LinalgOp>() != op)
      return;
    copy->getResult(0).replaceAllUsesWith(point[index.getDim()]);
    copy->erase();
  });
}

} // namespace

SmallVector<Operation *> buildLinalgLoops(OpBuilder builder, linalg::LinalgOp op, bool inParallel) {
  ImplicitLocOpBuilder b(op.getLoc(), builder);
  SmallVector<Value> ends = getValueOrCreateConstantIndexOp(b, op.getLoc(), foldedLoopSizes(b, op));
  SmallVector<Value> zeros(ends.size(), arith::ConstantIndexOp::create(b, 0));
  SmallVector<Value> ones(ends.size(), arith::ConstantIndexOp::create(b, 1));
  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  SmallVector<Operation *> loops;
  SmallVector<Value> point;
  while (point.size() < ends.size()) {
    size_t first = point.size();
    size_t run = ArrayRef(iterators)
                     .drop_front(first)
                     .take_while([&](auto kind) {
                       return inParallel && kind == utils::IteratorType::parallel;
                     })
                     .size();
    auto take = [&](ArrayRef<Value> values) { return ValueRange(values.slice(first, run)); };
    loops.push_back(
        run ? scf::ParallelOp::create(b, take(zeros), take(ends), take(ones)).getOperation()
            : scf::ForOp::create(b, zeros[first], ends[first], ones[first]));
    Block &body = loops.back()->getRegion(0).front();
    llvm::append_range(point, body.getArguments());
    b.setInsertionPointToStart(&body);
  }
  buildPoint(b, op, point);
  return loops;
}

} // namespace pleat

#include "Fusion/Decoders.h"

#include "Fusion/TensorOps.h"
#include "Support/Memory.h"
#include "Support/Steps.h"
#include "Weights/Table.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr size_t kMostDecodingOps = 48;

class Chain {
public:
  /// Adds the ops that make `value`, and tells whether all are decoders or read nothing.
  bool add(Value value) {
    Operation *op = value.getDefiningOp();
    if (!isa<TensorType>(value.getType()) || ops.contains(op))
      return true;
    if (Attribute literal; matchPattern(value, m_Constant(&literal))) {
      readsWeights |= weights::isWeight(literal);
      return true;
    }
    auto map = dyn_cast_if_present<linalg::LinalgOp>(op);
    bool isMap = map && isComputation(op) && map.getNumReductionLoops() == 0 &&
                 op->getNumResults() == 1 && map.getBlock()->getOps<tensor::ExtractOp>().empty();
    if (!op || ++visits > kMostDecodingOps || !(isMap || isView(op) || isFreeSource(op)) ||
        !llvm::all_of(op->getOpOperands(),
                      [&](OpOperand &use) { return !readsElements(use) || add(use.get()); }))
      return false;
    computes |= isMap && !map.getBlock()->without_terminator().empty();
    return ops.insert(op);
  }

  /// Each after its operands.
  SetVector<Operation *> ops;
  bool readsWeights = false, computes = false;

private:
  size_t visits = 0;
};

} // namespace

bool sinkDecoders(Operation *root) {
  bool found = false;
  for (linalg::LinalgOp sum : collect<linalg::LinalgOp>(root)) {
    if (sum.getNumReductionLoops() == 0 || sum.getNumDpsInputs() < 2 || !isComputation(sum))
      continue;
    for (OpOperand *use : sum.getDpsInputOperands()) {
      Chain chain;
      if (!chain.add(use->get()) || !chain.readsWeights || !chain.computes)
        continue;
      OpBuilder builder(sum);
      IRMapping copies;
      for (Operation *op : chain.ops)
        builder.clone(*op, copies)->setDiscardableAttr(kDecoderTag, builder.getUnitAttr());
      use->set(copies.lookup(use->get()));
      found = true;
    }
  }
  return found;
}

} // namespace pleat::schedule

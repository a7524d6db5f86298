// A sum that a product is fused into sees it unrounded, and any other reader sees it rounded: the
// largest of some products, taken from that very product, need not leave zero. So a product is
// fused only into its one reader. That is settled here on the source, as the scheduler may later
// compute a product once for each reader; after this, `contract` on both ops means that they are
// fused.

#include "Fusion/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pleat::schedule {

#define GEN_PASS_DEF_ROUNDSHAREDPRODUCTSPASS
#include "pleat/Passes.h.inc"

namespace {

/// Null unless just one use looks at the elements.
OpOperand *findOnlyReader(Value value) {
  OpOperand *reader = nullptr;
  for (OpOperand &use : value.getUses()) {
    auto structured = dyn_cast<linalg::LinalgOp>(use.getOwner());
    if (isa<tensor::DimOp>(use.getOwner()) ||
        (structured && !structured.payloadUsesValueFromOperand(&use)))
      continue;
    if (reader)
      return nullptr;
    reader = &use;
  }
  return reader;
}

/// Where the elements that `use` takes turn up unchanged, if its op only moves them.
Value followMovement(OpOperand &use) {
  Operation *op = use.getOwner();
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return structured.isDpsInput(&use) ? structured.getMatchingBlockArgument(&use) : Value();
  if (isa<linalg::YieldOp>(op)) {
    auto parent = dyn_cast<linalg::LinalgOp>(op->getParentOp());
    return parent && parent.hasPureTensorSemantics() && parent.getNumReductionLoops() == 0
               ? parent->getResult(use.getOperandNumber())
               : Value();
  }
  bool moves =
      isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ExtractOp,
          tensor::ExtractSliceOp, vector::BroadcastOp, vector::ExtractOp,
          vector::ExtractStridedSliceOp, vector::ShapeCastOp, vector::TransposeOp>(op) ||
      op->getName().getStringRef() == "lanes.view";
  return moves ? op->getResult(0) : Value();
}

bool isOnlySummed(Value value) {
  for (OpOperand *use; value && (use = findOnlyReader(value)); value = followMovement(*use))
    if (isa<arith::AddFOp, arith::SubFOp, vector::MultiDimReductionOp, vector::ReductionOp>(
            use->getOwner()))
      return true;
  return false;
}

/// The same for factors that are one tensor or one number, in whichever bodies they stand.
const void *identifyFactor(Value factor) {
  if (auto argument = dyn_cast<BlockArgument>(factor))
    if (auto op = dyn_cast<linalg::LinalgOp>(argument.getOwner()->getParentOp()))
      factor = op.getMatchingOpOperand(argument)->get();
  Attribute number;
  if (!matchPattern(factor, m_Constant(&number)))
    return factor.getAsOpaquePointer();
  auto splat = dyn_cast<SplatElementsAttr>(number);
  return (splat ? splat.getSplatValue<Attribute>() : number).getAsOpaquePointer();
}

struct RoundSharedProductsPass : impl::RoundSharedProductsPassBase<RoundSharedProductsPass> {
  void runOnOperation() override {
    // The source, too, may spell one product out for each of its readers.
    DenseMap<std::pair<const void *, const void *>, SmallVector<arith::MulFOp, 1>> spellings;
    getOperation().walk([&](arith::MulFOp product) {
      const void *left = identifyFactor(product.getLhs()),
                 *right = identifyFactor(product.getRhs());
      spellings[std::minmax(left, right, std::less())].push_back(product);
    });
    for (auto &[factors, products] : spellings)
      if (!llvm::all_of(products, isOnlySummed))
        for (arith::MulFOp product : products)
          product.setFastmath(bitEnumClear(product.getFastmath(), arith::FastMathFlags::contract));
  }
};

} // namespace

} // namespace pleat::schedule

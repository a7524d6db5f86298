// The fewer buffers, loops and branches the host has to mind, the fewer and larger are the kernels.

#include "Dispatch/Aliases.h"
#include "Dispatch/Buffers.h"
#include "Dispatch/Steps.h"
#include "Support/DeadOps.h"
#include "Support/Steps.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pleat::dispatch {
namespace {

/// Folds the host's arithmetic and control flow, and leaves buffers and views as they are.
void foldHostOps(func::FuncOp function) {
  auto isOnHost = [](Operation *op) {
    return !isInLaunch(op) && llvm::none_of(op->getResultTypes(), llvm::IsaPred<VectorType>) &&
           isa<affine::AffineDialect, arith::ArithDialect, cf::ControlFlowDialect, scf::SCFDialect>(
               op->getDialect());
  };
  upstream::expand(function, {upstream::Expansion::Affine, upstream::Expansion::RoundedDivisions},
                   isOnHost);
  upstream::simplify(function, isOnHost);
  upstream::mergeEqualOps(function);
  eraseDeadOps(function);
}

/// Removes a buffer that only holds scalars at known places, as that of the result sizes does.
void forwardStores(memref::AllocOp alloc) {
  SmallVector<Operation *> users(alloc->getUsers());
  auto positionOf = [](Operation *op) { return getConstantIntValue(op->getOperands().back()); };
  if (!llvm::all_of(users, [&](Operation *user) {
        return isa<memref::LoadOp, memref::StoreOp>(user) &&
               user->getBlock() == alloc->getBlock() && positionOf(user);
      }))
    return;
  llvm::sort(users, [](Operation *left, Operation *right) { return left->isBeforeInBlock(right); });
  std::map<int64_t, Value> stored;
  for (Operation *user : users) {
    Value &value = stored[*positionOf(user)];
    if (auto store = dyn_cast<memref::StoreOp>(user))
      value = store.getValue();
    else if (value)
      user->getResult(0).replaceAllUsesWith(value);
    else
      continue;
    user->erase();
  }
}

bool holdsLaunch(Operation *op) {
  return anyOp(op, [](gpu::LaunchOp) { return true; });
}

/// Takes an allocation out of the loops and branches that could otherwise run on the device.
void hoist(memref::AllocOp alloc) {
  if (llvm::any_of(alloc->getUsers(), passesOn))
    return;
  for (Operation *parent = alloc->getParentOp(); !isa<func::FuncOp>(parent) && !holdsLaunch(parent);
       parent = alloc->getParentOp()) {
    Value count = alloc.getDynamicSizes().front();
    if (getConstantIntValue(count)) {
      alloc->setOperands(OpBuilder(parent).clone(*count.getDefiningOp())->getResults());
    } else {
      // A branch, or a loop's count of trips, may be what keeps the size sensible.
      auto loop = dyn_cast<scf::ForOp>(parent);
      if (!loop || loop.getUnsignedCmp())
        return;
      upstream::hoistInvariants(loop);
      if (!loop.isDefinedOutsideOfLoop(count))
        return;
      FoldingBuilder b(alloc.getLoc(), loop);
      Value runs = b.is(loop.getLowerBound(), IntTest::slt, loop.getUpperBound());
      alloc->setOperand(0, b.select(runs, count, b.index(0)));
    }
    alloc->moveBefore(parent);
  }
}

} // namespace

void simplifyHost(func::FuncOp function) {
  foldHostOps(function);
  for (memref::AllocOp alloc : collect<memref::AllocOp>(function))
    forwardStores(alloc);
  foldHostOps(function);
  for (memref::AllocOp alloc : collect<memref::AllocOp>(function))
    hoist(alloc);
}

} // namespace pleat::dispatch

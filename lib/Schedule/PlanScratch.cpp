// Takes temporaries off the hot path: each is allocated outside every loop that its size does not
// depend on. Nothing leaves a threaded loop, in which each thread needs memory of its own.

#include "Schedule/Passes.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pleat::schedule {

#define GEN_PASS_DEF_PLANSCRATCHPASS
#include "pleat/Passes.h.inc"

namespace {

/// Whether `memref` or a view of it may outlive the block, or be freed under another name.
bool mayEscape(Value memref, Operation *release) {
  return llvm::any_of(memref.getUsers(), [&](Operation *user) {
    if (user == release)
      return false;
    if (isa<ViewLikeOpInterface, memref::ExtractStridedMetadataOp>(user))
      return mayEscape(user->getResult(0), release);
    return user->hasTrait<OpTrait::IsTerminator>() ||
           isa<memref::DeallocOp, memref::ReallocOp>(user) ||
           llvm::any_of(user->getResultTypes(), llvm::IsaPred<BaseMemRefType>);
  });
}

/// The dealloc that ends the life of `alloc` in its own block.
Operation *findRelease(memref::AllocOp alloc) {
  for (Operation *user : alloc->getUsers())
    if (isa<memref::DeallocOp>(user) && user->getBlock() == alloc->getBlock())
      return mayEscape(alloc, user) ? nullptr : user;
  return nullptr;
}

void hoist(memref::AllocOp alloc, Operation *release) {
  Operation *outermost = nullptr;
  for (Operation *parent = alloc->getParentOp(); isa<scf::ForOp, scf::WhileOp, scf::IfOp>(parent);
       parent = parent->getParentOp()) {
    // A branch may be what keeps a computed size sensible.
    if (llvm::any_of(alloc->getOperands(), [&](Value size) {
          return parent->isAncestor(size.getParentBlock()->getParentOp()) || isa<scf::IfOp>(parent);
        }))
      break;
    if (!isa<scf::IfOp>(parent))
      outermost = parent;
  }
  if (outermost) {
    alloc->moveBefore(outermost);
    release->moveAfter(outermost);
    // Where the loop has no trips, the size may be negative.
    ImplicitLocOpBuilder builder(alloc.getLoc(), alloc);
    for (OpOperand &size : alloc.getDynamicSizesMutable())
      size.set(
          arith::MaxSIOp::create(builder, size.get(), arith::ConstantIndexOp::create(builder, 0)));
  }
}

struct PlanScratchPass : impl::PlanScratchPassBase<PlanScratchPass> {
  void runOnOperation() override {
    SmallVector<memref::AllocOp> allocs;
    getOperation().walk([&](memref::AllocOp alloc) { allocs.push_back(alloc); });
    for (memref::AllocOp alloc : allocs) {
      Operation *release = findRelease(alloc);
      if (!release)
        continue;
      // The arithmetic that gives its size has to leave the loops first.
      if (!alloc->getOperands().empty())
        for (auto loop = alloc->getParentOfType<scf::ForOp>(); loop;
             loop = loop->getParentOfType<scf::ForOp>())
          upstream::hoistInvariants(loop);
      hoist(alloc, release);
    }
  }
};

} // namespace

} // namespace pleat::schedule

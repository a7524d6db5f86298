// A loop that computes each state from the last one would allocate and free a buffer in every trip.
// It carries the freed one along instead, so that two buffers change places.

#include "Bufferize/Steps.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pleat::bufferize {
namespace {

/// `alloc` is passed on by the trip that ends a carried buffer with `free`.
struct Turnover {
  memref::AllocOp alloc;
  memref::DeallocOp free;
};

/// Uses `spare` in place of `alloc`, unless its sizes turn out to be others.
void reuse(memref::AllocOp alloc, Value spare) {
  FoldingBuilder b(alloc);
  Value fits;
  for (auto [dim, size] : llvm::enumerate(alloc.getMixedSizes())) {
    if (auto dynamic = dyn_cast<Value>(size)) {
      Value given = foldedSize(b, b.getLoc(), spare, static_cast<int64_t>(dim));
      fits = b.both(fits, b.is(dynamic, IntTest::eq, given));
    }
  }
  auto keep = [&](OpBuilder &inner, Location loc) { scf::YieldOp::create(inner, loc, spare); };
  auto renew = [&](OpBuilder &inner, Location loc) {
    memref::DeallocOp::create(inner, loc, spare);
    scf::YieldOp::create(inner, loc, inner.clone(*alloc)->getResults());
  };
  replaceOp(alloc, fits ? scf::IfOp::create(b, fits, keep, renew).getResult(0) : spare);
}

void recycle(Operation *loop, ArrayRef<Turnover> turnovers) {
  FoldingBuilder b(loop);
  SmallVector<Value> operands(loop->getOperands());
  SmallVector<Type> types(loop->getResultTypes());
  for (auto [alloc, free] : turnovers) {
    SmallVector<Value> sizes(alloc.getDynamicSizes().size(), b.index(0));
    operands.push_back(
        memref::AllocOp::create(b, alloc.getType(), sizes, alloc.getAlignmentAttr()));
    types.push_back(alloc.getType());
    for (Region &region : loop->getRegions()) {
      Value spare = region.addArgument(types.back(), b.getLoc()), next = spare;
      if (free->getParentRegion() == &region) {
        next = free.getMemref();
        reuse(alloc, spare);
      }
      Operation *end = region.front().getTerminator();
      end->insertOperands(end->getNumOperands(), next);
    }
    free.erase();
  }
  Operation *longer = rebuild(loop, operands, types);
  for (Value spare : longer->getResults().take_back(turnovers.size()))
    memref::DeallocOp::create(b, spare);
  replaceOp(loop, longer->getResults().drop_back(turnovers.size()));
}

} // namespace

void recycleCarriedBuffers(const TensorBuffers &buffers) {
  llvm::MapVector<Operation *, SmallVector<Turnover>> loops;
  DenseSet<Operation *> unpaired = buffers.allocations;
  for (memref::DeallocOp free : buffers.frees) {
    Block *block = free->getBlock();
    if (!isa<scf::ForOp, scf::WhileOp>(block->getParentOp()) ||
        !llvm::is_contained(block->getArguments(), free.getMemref()))
      continue;
    for (Value passed : block->getTerminator()->getOperands()) {
      auto alloc = passed.getDefiningOp<memref::AllocOp>();
      if (alloc && alloc->getBlock() == block && alloc.getType() == free.getMemref().getType() &&
          unpaired.erase(alloc)) {
        loops[block->getParentOp()].push_back({alloc, free});
        break;
      }
    }
  }
  for (auto &[loop, turnovers] : loops)
    recycle(loop, turnovers);
}

} // namespace pleat::bufferize

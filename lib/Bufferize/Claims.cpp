#include "Bufferize/Claims.h"

#include "Bufferize/Steps.h"
#include "Support/Memory.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pleat::bufferize {
namespace {

/// This many slices of unknown size are taken to be less to copy than the tensor that they are of.
constexpr int64_t kFewSlices = 4;

/// A buffer is freed after `last`, but not after a terminator. With no op, as `block` begins.
struct Release {
  Value buffer;
  Block *block;
  Operation *last;
};

void planRelease(const Buffer &buffer, Block *block, ArrayRef<Operation *> users,
                 SmallVectorImpl<Release> &releases) {
  SmallVector<Operation *> inside;
  Operation *last = nullptr;
  for (Operation *user : users) {
    Operation *op = block->findAncestorOpInBlock(*user);
    if (!op)
      continue;
    inside.push_back(user);
    if (!last || last->isBeforeInBlock(op))
      last = op;
  }
  if (!last && block == Value(buffer.origin).getParentBlock())
    last = buffer.origin.getDefiningOp();
  if (last && llvm::is_contained(buffer.heirs, last))
    return;
  if (!last || llvm::none_of(buffer.heirs, [&](Operation *op) { return last->isAncestor(op); })) {
    releases.push_back({buffer.origin, block, last});
    return;
  }
  // Some branch of `last` hands the buffer over, so each of the others frees it.
  for (Region &region : last->getRegions()) {
    if (region.empty()) {
      OpBuilder b(last);
      scf::IfOp::ensureTerminator(region, b, last->getLoc());
    }
    planRelease(buffer, &region.front(), inside, releases);
  }
}

} // namespace

Buffer *Claims::localBuffer(const Site &site) const {
  Buffer *buffer = site.soleBuffer();
  return buffer && buffer->birth >= repeatingSince ? buffer : nullptr;
}

Value Claims::makeCopy(Value tensor, Operation *before, bool keepsElements) {
  FoldingBuilder b(before->getLoc(), withItsMask(before));
  Values sizes = keepsElements ? Values() : b.dynamicSizesOf(tensor);
  Value copy = bufferization::AllocTensorOp::create(b, TypeRange(tensor.getType()), sizes,
                                                    keepsElements ? tensor : Value(),
                                                    /*size_hint=*/Value(), Attribute());
  own(occupancy.allocate(copy));
  return copy;
}

void Claims::copy(OpOperand &use, Operation *before) {
  Value copy = makeCopy(use.get(), before ? before : use.getOwner(), readsElements(use));
  occupancy.retire(use, copy.getDefiningOp());
  use.set(copy);
  occupancy.expect(use);
}

/// Where only a few slices are in the way of a tensor's update, it is they that are copied.
LogicalResult Claims::moveAside(ArrayRef<Tensor *> victims, OpOperand &use) {
  Site &site = occupancy.siteOf(use.get());
  auto type = cast<TensorType>(use.get().getType());
  int64_t whole = type.hasStaticShape() ? type.getNumElements() : kFewSlices, moved = 0;
  SetVector<Site *> parts;
  for (Tensor *victim : victims)
    parts.insert(&victim->site->unshapedSite());
  for (Site *part : parts) {
    auto partType = cast<TensorType>(part->origin.getType());
    bool isMeasured = type.hasStaticShape() && partType.hasStaticShape();
    moved += isMeasured ? partType.getNumElements() : whole / kFewSlices;
    bool holdsTarget = false;
    for (Site *outer = &site; outer; outer = outer->outer())
      holdsTarget |= outer == part;
    if (moved > whole || holdsTarget || part->isPinned || !(part->window || part->isChoice) ||
        (!isMeasured && std::max(part->depth, 1) <= site.unshaped().depth))
      return failure();
  }
  for (Site *part : parts) {
    snapshots.insert(part->origin);
    own(occupancy.detach(*part));
  }
  return success();
}

void Claims::write(OpOperand &use, std::optional<Window> part) {
  const Site &site = occupancy.siteOf(use.get());
  Buffer *buffer = localBuffer(site);
  std::optional<SmallVector<Tensor *>> victims;
  if (buffer && buffer->isWritable)
    victims = part ? occupancy.findVictims(use, site.slice(*part, use.get()))
                   : occupancy.findVictims(use, site);
  if (victims && (victims->empty() || (readsElements(use) && succeeded(moveAside(*victims, use)))))
    buffer->isWritten = true;
  else
    copy(use);
}

void Claims::take(OpOperand &use) {
  const Site &site = occupancy.siteOf(use.get());
  Buffer *buffer = localBuffer(site);
  if (!buffer || buffer->memref || !buffer->isWritable || site.unshaped().parent ||
      !occupancy.isLastUse(use))
    copy(use);
  occupancy.siteOf(use.get()).soleBuffer()->heirs.push_back(use.getOwner());
}

void Claims::freeBuffers() {
  // Each new op would make its block number its ops again.
  SmallVector<Release> releases;
  for (Buffer *buffer : owned)
    if (!buffer->memref)
      planRelease(*buffer, buffer->origin.getParentBlock(), buffer->users, releases);
  for (auto [buffer, block, last] : releases) {
    auto b = OpBuilder::atBlockBegin(block);
    if (last && last == block->getTerminator())
      b.setInsertionPoint(last);
    else if (last)
      b.setInsertionPointAfter(last);
    bufferization::DeallocTensorOp::create(b, buffer.getLoc(), buffer);
  }
}

} // namespace pleat::bufferize

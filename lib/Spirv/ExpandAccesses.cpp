// The accesses for which SPIR-V has no instruction.

#include "Spirv/KernelAccess.h"
#include "Spirv/KernelBuilder.h"
#include "Spirv/Steps.h"
#include "Support/Steps.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat::vulkan {
namespace {

void expandCopy(memref::CopyOp op) {
  auto type = dyn_cast<MemRefType>(op.getSource().getType());
  if (!type || !isa<MemRefType>(op.getTarget().getType()))
    return;
  KernelBuilder b(op);
  Values sizes = llvm::map_to_vector(llvm::seq(type.getRank()), [&](int64_t dim) -> Value {
    return memref::DimOp::create(b, op.getSource(), dim);
  });
  Values at = llvm::map_to_vector(sizes, [&](Value size) { return b.enterLoop(size); });
  memref::StoreOp::create(b, memref::LoadOp::create(b, op.getSource(), at), op.getTarget(), at);
  op.erase();
}

/// `data` is what is stored, or what a lane that is not loaded gets.
template <typename Op>
void expandByLanes(Op op, Value data, bool stores) {
  constexpr bool kIsIndexed = llvm::is_one_of<Op, GatherOp, ScatterOp>::value;
  constexpr bool kIsPacked = llvm::is_one_of<Op, ExpandLoadOp, CompressStoreOp>::value;
  KernelBuilder b(op);
  Values origin;
  Values offsets;
  if constexpr (kIsIndexed) {
    origin = op.getOffsets();
    offsets = b.lanesOf(op.getIndices());
  } else {
    origin = op.getIndices();
  }
  Values lanes = b.lanesOf(data);
  Value next = b.index(0);
  for (auto [lane, enabled] : llvm::enumerate(b.lanesOf(op.getMask()))) {
    Values at = origin;
    Value offset = kIsIndexed ? b.resize(offsets[lane], b.getIndexType(), /*isSigned=*/true) : next;
    if (!at.empty())
      at.back() = b.plus(at.back(), offset);
    Value &element = lanes[lane];
    if (stores)
      b.branch(
          enabled, {},
          [&] {
            memref::StoreOp::create(b, element, op.getBase(), at);
            return Values();
          },
          [] { return Values(); });
    else
      element = b.branch(
          enabled, element.getType(),
          [&] { return Values{memref::LoadOp::create(b, op.getBase(), at)}; },
          [&] { return Values{element}; })[0];
    next = b.plus(next, kIsPacked ? b.resize(enabled, next.getType()) : b.index(1));
  }
  replaceOp(op, stores ? Values() : Values{b.join(lanes, data.getType())});
}

/// An index takes two words of memory, so four of them are more than a vector holds.
void expandIndices(const KernelAccess &access) {
  auto type = dyn_cast<VectorType>(access.type);
  if (!type || !type.getElementType().isIndex())
    return;
  KernelBuilder b(access.op);
  Values at = llvm::to_vector(OperandRange(access.indices));
  Values lanes = access.stored ? b.lanesOf(access.stored) : Values(type.getNumElements());
  for (Value &lane : lanes) {
    if (access.stored)
      memref::StoreOp::create(b, lane, access.memory->get(), at);
    else
      lane = memref::LoadOp::create(b, access.memory->get(), at);
    if (!at.empty())
      at.back() = b.with<arith::AddIOp>(at.back(), 1);
  }
  replaceOp(access.op, access.stored ? Values() : Values{b.join(lanes, type)});
}

} // namespace

void expandAccesses(func::FuncOp function) {
  for (Operation *each : collect<Operation *>(function))
    TypeSwitch<Operation *>(each)
        .Case(expandCopy)
        .Case<LoadOp, StoreOp>([](Operation *op) { expandIndices(*KernelAccess::of(op)); })
        .Case<MaskedLoadOp, GatherOp, ExpandLoadOp>(
            [](auto op) { expandByLanes(op, op.getPassThru(), /*stores=*/false); })
        .Case<MaskedStoreOp, ScatterOp, CompressStoreOp>(
            [](auto op) { expandByLanes(op, op.getValueToStore(), /*stores=*/true); });
}

} // namespace pleat::vulkan

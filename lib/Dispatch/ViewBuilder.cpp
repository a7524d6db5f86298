#include "Dispatch/ViewBuilder.h"

#include "Dispatch/Buffers.h"
#include "Support/Steps.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::dispatch {
namespace {

/// Inside a loop or branch, a copy of more elements than this is left to the host.
constexpr int64_t kMaxCopyInKernel = 4096;

/// The host's checks for overlap tell buffers apart only if their addresses lie far apart. But only
/// a kernel can store an address, as `bufferization.dealloc` does, and it has 32 bits for it.
int64_t chooseAddressStep(func::FuncOp function) {
  bool storesAddresses = llvm::any_of(collect<memref::StoreOp>(function), [](memref::StoreOp op) {
    return op.getValue().getDefiningOp<memref::ExtractAlignedPointerAsIndexOp>() != nullptr;
  });
  return (int64_t{1} << (storesAddresses ? 20 : 40)) + 64;
}

/// Whether `op` may look at the size of a 1-D memref.
bool needsSize(Operation *op) {
  if (auto transfer = dyn_cast<VectorTransferOpInterface>(op))
    return transfer.hasOutOfBoundsDim();
  return !isa<vector::LoadOp, vector::StoreOp, vector::MaskedLoadOp, vector::MaskedStoreOp,
              vector::GatherOp, vector::ScatterOp, vector::ExpandLoadOp, vector::CompressStoreOp,
              memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(op);
}

} // namespace

ViewBuilder::ViewBuilder(func::FuncOp function)
    : FoldingBuilder(function.getLoc(), function.getContext()),
      addressStep(chooseAddressStep(function)) {}

bool ViewBuilder::isInLaunch() const {
  return getInsertionBlock()->getParent()->getParentOfType<gpu::LaunchOp>();
}

View ViewBuilder::whole(Value buffer, ArrayRef<Value> sizes) {
  lastAddress += addressStep;
  return {buffer, index(lastAddress), index(0), Placement::dense(*this, sizes)};
}

FailureOr<View> ViewBuilder::allocate(Type element, ArrayRef<Value> sizes) {
  // Saturating, so that a size which is negative or overflows is too large.
  Value most = index(kTooManyElements);
  Value count = index(countScalars(element));
  for (Value size : sizes) {
    Value factor = folded<arith::MinUIOp>(*this, size, most);
    count =
        isOneInteger(count) ? factor : folded<arith::MinUIOp>(*this, times(count, factor), most);
  }
  if (!isInLaunch())
    return whole(memref::AllocOp::create(*this, bufferOf(scalarOf(element)), count), sizes);
  std::optional<int64_t> known = getConstantIntValue(count);
  if (!known)
    return emitError("a kernel cannot allocate a buffer of dynamic size");
  return whole(memref::AllocaOp::create(*this, MemRefType::get({*known}, scalarOf(element))),
               sizes);
}

Value ViewBuilder::retype(Value buffer, Type element) {
  Type type = bufferOf(scalarOf(element));
  if (buffer.getType() == type)
    return buffer;
  // In a loop, the cast would keep that on the host. In a kernel, it would keep the buffer from
  // being packed.
  InsertionGuard guard(*this);
  setInsertionPointAfterValue(buffer);
  return relabel(type, buffer);
}

View ViewBuilder::viewBytes(const View &view, Value shift, Type element, ArrayRef<Value> sizes) {
  Value bytes = plus(view.start, shift);
  Value unit = index(bytesOf(scalarOf(element)));
  Value isAligned = is(folded<arith::RemSIOp>(*this, bytes, unit), IntTest::eq, index(0));
  cf::AssertOp::create(*this, isAligned,
                       "on a device, a view must begin at a multiple of its element's size");
  return {retype(view.buffer, element), view.address, folded<arith::DivSIOp>(*this, bytes, unit),
          Placement::dense(*this, sizes)};
}

Value ViewBuilder::positionOf(const View &view, Type element, ValueRange indices) {
  return plus(view.start,
              with<arith::MulIOp>(view.placement.locate(*this, indices), countScalars(element)));
}

Value ViewBuilder::addressOf(const View &view, Type element) {
  return plus(view.address, with<arith::MulIOp>(view.start, bytesOf(scalarOf(element))));
}

Value ViewBuilder::load(const View &view, Type element, ValueRange indices) {
  return loadElement(*this, element, view.buffer, positionOf(view, element, indices));
}

void ViewBuilder::store(Value element, const View &view, ValueRange indices) {
  storeElement(*this, element, view.buffer, positionOf(view, element.getType(), indices));
}

void ViewBuilder::copy(Type element, const View &from, const View &to, bool areDense) {
  ArrayRef<Value> sizes = from.placement.sizes;
  Value count = with<arith::MulIOp>(multiplyAll(*this, sizes), countScalars(element));
  bool isSmall = getConstantIntValue(count).value_or(kTooManyElements) <= kMaxCopyInKernel;
  if (areDense && !isInLaunch() &&
      (!isSmall || isa<func::FuncOp>(getInsertionBlock()->getParentOp()))) {
    Value source = takeRange(*this, from.buffer, from.start, count);
    memref::CopyOp::create(*this, source, takeRange(*this, to.buffer, to.start, count));
    return;
  }
  InsertionGuard guard(*this);
  Values at = llvm::map_to_vector(sizes, [&](Value size) { return enterLoop(size); });
  store(load(from, element, at), to, at);
}

Value ViewBuilder::castFor(Operation *access, const View &view, MemRefType type) {
  const Placement &placement = view.placement;
  Value offset = plus(view.start, placement.offset);
  auto flat = cast<MemRefType>(view.buffer.getType());
  if (type.getRank() == 1 && isZeroInteger(offset) && isOneInteger(placement.strides.front()) &&
      (type.hasStaticShape() ? type.getShape() == flat.getShape() : !needsSize(access)))
    return view.buffer;
  auto knownOf = [](ValueRange values) {
    return decomposeMixedValues(getAsOpFoldResult(values)).first;
  };
  auto layout =
      StridedLayoutAttr::get(getContext(), knownOf(offset).front(), knownOf(placement.strides));
  auto shown = MemRefType::get(knownOf(placement.sizes), type.getElementType(), layout,
                               flat.getMemorySpace());
  return memref::ReinterpretCastOp::create(
      *this, shown.canonicalizeStridedLayout(), view.buffer, getAsOpFoldResult(offset),
      getAsOpFoldResult(placement.sizes), getAsOpFoldResult(placement.strides));
}

} // namespace pleat::dispatch

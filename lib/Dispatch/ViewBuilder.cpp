#include "Dispatch/ViewBuilder.h"

#include "Dispatch/Buffers.h"
#include "Support/Steps.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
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
    : ImplicitLocOpBuilder(function.getLoc(), function.getContext()),
      addressStep(chooseAddressStep(function)) {}

Value ViewBuilder::index(int64_t number) { return arith::ConstantIndexOp::create(*this, number); }

Value ViewBuilder::scale(Value value, int64_t factor) {
  return folded<arith::MulIOp>(*this, value, index(factor));
}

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
    count = isOneInteger(count)
                ? factor
                : folded<arith::MinUIOp>(*this, folded<arith::MulIOp>(*this, count, factor), most);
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
  return UnrealizedConversionCastOp::create(*this, type, buffer).getResult(0);
}

View ViewBuilder::viewBytes(const View &view, Value shift, Type element, ArrayRef<Value> sizes) {
  Value bytes = folded<arith::AddIOp>(*this, view.start, shift);
  Value unit = index(bytesOf(scalarOf(element)));
  Value isAligned = folded<arith::CmpIOp>(*this, arith::CmpIPredicate::eq,
                                          folded<arith::RemSIOp>(*this, bytes, unit), index(0));
  cf::AssertOp::create(*this, isAligned,
                       "on a device, a view must begin at a multiple of its element's size");
  return {retype(view.buffer, element), view.address, folded<arith::DivSIOp>(*this, bytes, unit),
          Placement::dense(*this, sizes)};
}

Value ViewBuilder::positionOf(const View &view, Type element, ValueRange indices) {
  return folded<arith::AddIOp>(*this, view.start,
                               scale(view.placement.locate(*this, indices), countScalars(element)));
}

Value ViewBuilder::addressOf(const View &view, Type element) {
  return folded<arith::AddIOp>(*this, view.address, scale(view.start, bytesOf(scalarOf(element))));
}

Value ViewBuilder::load(const View &view, Type element, ValueRange indices) {
  return loadElement(*this, element, view.buffer, positionOf(view, element, indices));
}

void ViewBuilder::store(Value element, const View &view, ValueRange indices) {
  storeElement(*this, element, view.buffer, positionOf(view, element.getType(), indices));
}

void ViewBuilder::copy(Type element, const View &from, const View &to, bool areDense) {
  ArrayRef<Value> sizes = from.placement.sizes;
  Value count = scale(multiplyAll(*this, sizes), countScalars(element));
  bool isSmall = getConstantIntValue(count).value_or(kTooManyElements) <= kMaxCopyInKernel;
  if (areDense && !isInLaunch() &&
      (!isSmall || isa<func::FuncOp>(getInsertionBlock()->getParentOp()))) {
    Value source = takeRange(*this, from.buffer, from.start, count);
    memref::CopyOp::create(*this, source, takeRange(*this, to.buffer, to.start, count));
    return;
  }
  SmallVector<Value> zeros(sizes.size(), index(0)), ones(sizes.size(), index(1));
  scf::buildLoopNest(
      *this, getLoc(), zeros, sizes, ones,
      [&](OpBuilder &, Location, ValueRange at) { store(load(from, element, at), to, at); });
}

Value ViewBuilder::castFor(Operation *access, const View &view, MemRefType type) {
  const Placement &placement = view.placement;
  Value offset = folded<arith::AddIOp>(*this, view.start, placement.offset);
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

// Memory ops on vectors with one scalable dimension, and memrefs of such vectors.

#include "Registers/Scalable/Lowering.h"
#include "Registers/Steps.h"
#include "Support/Steps.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat::registers {
namespace scalable {

/// Whether the scalable dimension and those after it lie side by side in memory.
static bool isContiguous(const VectorAccess &access) {
  SmallVector<int64_t> strides =
      cast<MemRefType>(access.memory.getType()).getStridesAndOffset().first;
  size_t along = getScalableDim(access.type);
  int64_t expected = 1;
  for (size_t dim = access.dims.size(); dim-- > along;) {
    int64_t size = access.type.getDimSize(dim);
    if ((size != 1 || dim == along) && strides[access.dims[dim]] != expected)
      return false;
    expected *= size;
  }
  return true;
}

/// Where each line of `cut` begins. `isFlat` says that its lanes lie side by side.
static SmallVector<Address> getAddresses(LineBuilder &b, const VectorAccess &access, Cut cut,
                                         bool isFlat) {
  unsigned along = access.dims[getScalableDim(access.type)];
  bool isRow = isFlat && along + 1 == access.indices.size();
  Value flat;
  SmallVector<Value> strides;
  if (!isRow)
    std::tie(flat, strides) = flatten(b, access.memory, access.indices);
  return llvm::map_to_vector(llvm::seq(cut.countLines()), [&](int64_t number) {
    Address address = isRow ? Address{access.memory, access.indices}
                            : Address{flat, {b.index(0)}, isFlat ? Value() : strides[along]};
    Sizes origin = getLineOrigin(access.type, number * Cut::of(access.type).inner / cut.inner);
    for (auto [dim, coordinate] : llvm::zip_equal(access.dims, origin)) {
      if (isRow)
        address.indices[dim] = b.add(address.indices[dim], coordinate);
      else if (coordinate != 0)
        address.indices[0] = b.plus(b.times(strides[dim], b.index(coordinate)), address.indices[0]);
    }
    return address;
  });
}

bool Lowering::masksWholeRecords(LineBuilder &b, const VectorAccess &access) {
  Cut own = Cut::of(access.type);
  if (!access.mask || held.at(access.mask).uniform || getCut(access.mask) != own ||
      !b.hasStructuredAccess(lineType(own.size, access.type.getElementType()), own.inner))
    return false;
  Lines masks = getLines(access.mask);
  return llvm::all_of(llvm::seq(own.countLines()), [&](int64_t number) {
    return masks[number].value == masks[number - number % own.inner].value;
  });
}

void Lowering::lowerAccess(LineBuilder &b, const VectorAccess &access) {
  Cut own = Cut::of(access.type);
  bool isFlat = isContiguous(access);
  bool byRecords = isFlat && masksWholeRecords(b, access);
  Cut cut = isFlat && !byRecords ? own.flat() : own;
  VectorType type = lineType(cut.size, access.type.getElementType());
  Lines masks = access.mask ? getLines(access.mask, cut) : Lines(cut.countLines());
  Lines values(cut.countLines());
  if (Value given = access.stored ? access.stored : access.passThrough;
      given && hasLines(given.getType()))
    values = getLines(given, cut);
  else if (given && access.mask)
    values.assign(values.size(), b.fill(given, type));

  int64_t together = byRecords ? own.inner : 1;
  for (auto [number, address] :
       llvm::enumerate(getAddresses(b, access, isFlat ? own.flat() : own, isFlat))) {
    MutableArrayRef<Line> lines = MutableArrayRef(values).slice(number * together, together);
    Line mask = masks[number * together];
    if (byRecords && access.stored)
      b.storeRecords(address, lines, mask);
    else if (byRecords)
      for (auto [line, field] :
           llvm::zip_equal(lines, b.loadRecords(address, type, together, mask)))
        line = b.select(mask.value, field, line);
    else if (access.stored)
      b.store(address, lines[0], mask);
    else
      lines[0] = b.load(address, type, mask, lines[0]);
  }
  if (!access.stored)
    hold(access.op->getResult(0), cut, values);
}

void Lowering::lowerGather(LineBuilder &b, GatherOp op) {
  Cut cut = chooseCut({op.getIndices(), op.getMask(), op.getPassThru()});
  Lines lines = getLines(op.getPassThru(), cut);
  for (auto [line, offsets, mask] :
       llvm::zip_equal(lines, getLines(op.getIndices(), cut), getLines(op.getMask(), cut)))
    line = b.gather({op.getBase(), op.getOffsets()}, offsets, line.type, mask, line);
  hold(op, cut, lines);
}

void Lowering::lowerScatter(LineBuilder &b, ScatterOp op) {
  // Of two lanes with one address, the later wins.
  Cut cut = Cut::of(op.getVectorType()).flat();
  for (auto [line, offsets, mask] :
       llvm::zip_equal(getLines(op.getValueToStore(), cut), getLines(op.getIndices(), cut),
                       getLines(op.getMask(), cut)))
    b.scatter({op.getBase(), op.getOffsets()}, offsets, line, mask);
}

} // namespace scalable

/// What LLVM allocates for `element`, a scalable vector in a memref.
static VectorType getStorageType(VectorType element) {
  int bits = getLaneBits(element);
  return scalable::lineType(countStoredElements(element) * std::max(1, bits / 64),
                            IntegerType::get(element.getContext(), std::min(bits, 64)));
}

/// Checks what LLVM cannot place in memory, and keeps it from aligning a slot to its whole size.
static LogicalResult checkAllocation(Operation *op) {
  constexpr uint64_t kStackAlignment = 16;
  if (auto global = dyn_cast<memref::GlobalOp>(op);
      global && isScalable(global.getType().getElementType()))
    return op->emitError("cannot compile a global of ")
           << global.getType() << ": its size is not known before the program runs";
  auto slot = dyn_cast<memref::AllocaOp>(op);
  if (!slot || !isScalable(slot.getType().getElementType()))
    return success();
  if (slot.getAlignment() > kStackAlignment)
    return op->emitError("cannot align scalable vectors on the stack to more than ")
           << kStackAlignment << " bytes; memref.alloc can";
  slot.setAlignment(kStackAlignment);
  return success();
}

LogicalResult flattenScalableElements(ModuleOp module) {
  if (anyOp(module, [](Operation *op) { return failed(checkAllocation(op)); }))
    return failure();
  for (TypeCastOp op : collect<TypeCastOp>(module)) {
    Type from = op.getMemRefType().getElementType();
    auto to = cast<VectorType>(op.getType().getElementType());
    if (!scalable::hasLines(from) && !scalable::hasLines(to))
      continue;
    auto isDense = [](Type type) {
      return scalable::hasLines(type) &&
             countStoredElements(cast<VectorType>(type)) % countElements(type) == 0;
    };
    // The vectors of higher rank may be padded as a whole, if there is only one.
    if (!scalable::hasLines(from) || !isDense(to) || countElements(to) == 1 ||
        (!isDense(from) && op.getMemRefType().getNumElements() > 1))
      return op.emitError("cannot compile a cast from ")
             << op.getMemRefType() << " to " << op.getType()
             << ": both must hold scalable vectors whose sizes are powers of two";
    VectorBuilder b(op);
    Value start =
        b.relabel(MemRefType::get({}, to),
                  memref::ExtractStridedMetadataOp::create(b, op.getMemref()).getBaseBuffer());
    replaceOp(op,
              memref::ReinterpretCastOp::create(b, op.getType(), start, 0, op.getType().getShape(),
                                                op.getType().getStridesAndOffset().first)
                  .getResult());
  }
  AttrTypeReplacer replacer;
  replacer.addReplacement([](BaseMemRefType type) -> std::pair<Type, WalkResult> {
    Type element = type.getElementType();
    return {scalable::hasLines(element)
                ? type.cloneWith(std::nullopt, getStorageType(cast<VectorType>(element)))
                : type,
            WalkResult::skip()};
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  return success();
}

} // namespace pleat::registers

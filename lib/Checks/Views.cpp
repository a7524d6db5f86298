// The ops that see a buffer's memory in a layout of their own choice.

#include "Checks/Checker.h"
#include "Support/Elements.h"
#include "Support/Steps.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat::checks {
namespace {

/// In elements.
struct Strided {
  Polynomial offset;
  Polynomials sizes, strides;
};

Strided findLayout(Checker &checker, Value buffer) {
  Knowledge &known = checker.known;
  auto type = cast<MemRefType>(buffer.getType());
  Strided layout{.sizes = known.sizesOf(buffer)};
  if (type.getLayout().isIdentity()) {
    for (size_t dim : llvm::seq(layout.sizes.size()))
      layout.strides.push_back(known.product(ArrayRef(layout.sizes).drop_front(dim + 1)));
    return layout;
  }
  auto [strides, offset] = type.getStridesAndOffset();
  memref::ExtractStridedMetadataOp metadata;
  auto ask = [&] {
    return metadata ? metadata
                    : metadata = memref::ExtractStridedMetadataOp::create(checker.b, buffer);
  };
  layout.offset = ShapedType::isStatic(offset) ? offset : known.exact(ask().getOffset());
  for (auto [dim, stride] : llvm::enumerate(strides))
    layout.strides.push_back(ShapedType::isStatic(stride) ? stride
                                                          : known.exact(ask().getStrides()[dim]));
  return layout;
}

/// The positions of the first and the last element in memory, if there are any.
std::pair<Polynomial, Polynomial> findEnds(Knowledge &known, const Strided &layout) {
  Polynomial first = layout.offset, last = layout.offset;
  for (auto [size, stride] : llvm::zip_equal(layout.sizes, layout.strides)) {
    first = first + known.product({size - 1, known.least(stride, 0)});
    last = last + known.product({size - 1, known.most(stride, 0)});
  }
  return {first, last};
}

Polynomials hasElements(const Polynomials &sizes) {
  return llvm::map_to_vector<2>(sizes, [](const Polynomial &size) { return size - 1; });
}

/// The earliest buffer that has the base address of `buffer`.
Value findBase(Value buffer) {
  while (isa_and_present<memref::CastOp, memref::CollapseShapeOp, memref::ExpandShapeOp,
                         memref::ExtractStridedMetadataOp, memref::ReinterpretCastOp,
                         memref::ReshapeOp, memref::SubViewOp, memref::TransposeOp>(
      buffer.getDefiningOp()))
    buffer = buffer.getDefiningOp()->getOperand(0);
  return buffer;
}

/// The new view counts from the base address. All from there to a buffer's elements is its own.
void reinterpret(Checker &checker, memref::ReinterpretCastOp op) {
  Knowledge &known = checker.known;
  Strided view{known.wrapping(op.getMixedOffsets().front()), known.wrapping(op.getMixedSizes()),
               known.wrapping(op.getMixedStrides())};
  checkNewSizes(checker, op, view.sizes);
  auto [first, last] = findEnds(known, view);
  Value base = findBase(op.getSource());
  Polynomials claims{first, countElements(checker, base) - 1 - last};
  if (auto type = dyn_cast<MemRefType>(base.getType()); type && !type.getLayout().isIdentity()) {
    Strided own = findLayout(checker, base);
    auto [lowest, highest] = findEnds(known, own);
    claims = hasElements(own.sizes);
    claims.append({first - known.least(lowest, 0), highest - last});
  }
  checker.require(
      claims, [&] { return "reaches outside " + spell(base.getType()); }, hasElements(view.sizes));
}

void viewBytes(Checker &checker, memref::ViewOp op) {
  Knowledge &known = checker.known;
  Polynomials sizes =
      known.wrapping(getMixedValues(op.getType().getShape(), op.getSizes(), checker.b));
  checkNewSizes(checker, op, sizes);
  Type element = op.getType().getElementType();
  Polynomial shift = known.wrapping(op.getByteShift());
  Polynomial end = shift + known.product(sizes) * bytesOf(element);
  checker.require(
      {shift, known.sizesOf(op.getSource()).front() - end},
      [&] { return "reaches outside " + spell(op.getSource().getType()); }, hasElements(sizes));
}

/// The strides and the offset that the new type states must be the real ones.
void castLayout(Checker &checker, memref::CastOp op) {
  Knowledge &known = checker.known;
  auto type = dyn_cast<MemRefType>(op.getType());
  if (!type)
    return;
  Value source = op.getSource();
  auto from = dyn_cast<MemRefType>(source.getType());
  auto fault = [&] { return "is given a value that is no " + spell(type); };
  if (!from) {
    checker.requireEqual(known.exact(memref::RankOp::create(checker.b, source).getResult()),
                         type.getRank(), fault);
    SmallVector<int64_t> unknown(type.getRank(), ShapedType::kDynamic);
    from = MemRefType::get(unknown, type.getElementType(),
                           StridedLayoutAttr::get(op.getContext(), ShapedType::kDynamic, unknown));
    source = memref::CastOp::create(checker.b, from, source);
  }
  auto [strides, offset] = type.getStridesAndOffset();
  bool isDense = type.getLayout().isIdentity();
  if (from.getLayout() == type.getLayout() ||
      (!isDense && ShapedType::isDynamic(offset) && llvm::all_of(strides, ShapedType::isDynamic)))
    return;
  Strided real = findLayout(checker, source);
  auto require = [&](const Polynomial &gap, const Polynomial &condition) {
    Polynomials conditions = hasElements(real.sizes);
    conditions.push_back(condition);
    checker.require({gap, 0 - gap}, fault, conditions);
  };
  if (ShapedType::isStatic(offset))
    require(real.offset - offset, 0);
  for (auto [dim, stride] : llvm::enumerate(strides))
    if (isDense || ShapedType::isStatic(stride))
      require(real.strides[dim] -
                  (isDense ? known.product(ArrayRef(real.sizes).drop_front(dim + 1)) : stride),
              real.sizes[dim] - 2);
}

/// The dimensions that are joined must follow each other in memory.
void joinDimensions(Checker &checker, memref::CollapseShapeOp op) {
  if (op.getSrcType().getLayout().isIdentity())
    return;
  Strided layout = findLayout(checker, op.getSrc());
  for (ReassociationIndices group : op.getReassociationIndices()) {
    llvm::erase_if(group, [&](int64_t dim) { return op.getSrcType().getDimSize(dim) == 1; });
    for (int64_t dim : ArrayRef(group).drop_back(group.empty() ? 0 : 1)) {
      Polynomials factors(ArrayRef(layout.sizes).slice(dim + 1, group.back() - dim));
      factors.push_back(layout.strides[group.back()]);
      Polynomial gap = layout.strides[dim] - checker.known.product(factors);
      Polynomials conditions = hasElements(layout.sizes);
      conditions.push_back(layout.sizes[dim] - 2);
      checker.require(
          {gap, 0 - gap}, [] { return "is given dimensions that are not contiguous"; }, conditions);
    }
  }
}

/// A memref of vectors pads their rows, and packs elements of odd widths. Only an access to the
/// result itself is compiled to one of the source.
void castToVector(Checker &checker, vector::TypeCastOp op) {
  auto type = cast<VectorType>(op.getResultMemRefType().getElementType());
  Type element = type.getElementType();
  bool isPadded = bytesOf(type) != type.getNumElements() * bytesOf(element);
  bool differs =
      (isPadded && type.getNumElements() != type.getShape().back()) ||
      (element.isIntOrFloat() && element.getIntOrFloatBitWidth() != 8 * bytesOf(element));
  auto isSafe = [&](Operation *user) {
    return isa<memref::LoadOp, memref::StoreOp, memref::DeallocOp, vector::LoadOp, vector::StoreOp,
               VectorTransferOpInterface>(user) ||
           (!differs && !(isPadded && isa<memref::CopyOp>(user)));
  };
  if (op.getMemRefType().getElementType() == element && !llvm::all_of(op->getUsers(), isSafe))
    checker.require({-1}, [&] {
      return "gives a memref of " + spell(type) + ", which can only be loaded and stored";
    });
}

} // namespace

void checkView(Checker &checker) {
  llvm::TypeSwitch<Operation *>(checker.op)
      .Case([&](memref::ReinterpretCastOp op) { reinterpret(checker, op); })
      .Case([&](memref::ViewOp op) { viewBytes(checker, op); })
      .Case([&](vector::TypeCastOp op) { castToVector(checker, op); })
      .Case([&](memref::CastOp op) { castLayout(checker, op); })
      .Case([&](memref::CollapseShapeOp op) { joinDimensions(checker, op); });
}

} // namespace pleat::checks

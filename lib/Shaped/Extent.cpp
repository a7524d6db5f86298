#include "pleat/Shaped/Extent.h"

#include "mlir/IR/BuiltinTypeInterfaces.h"
#include "llvm/Support/raw_ostream.h"

using namespace mlir;

namespace pleat {

raw_ostream &operator<<(raw_ostream &os, Extent extent) {
  if (std::optional<int64_t> size = extent.tryGetSize())
    return os << *size;
  if (std::optional<int64_t> multiplier = extent.tryGetMultiplier())
    return os << '[' << *multiplier << ']';
  return os << '?';
}

Shape fromBuiltinShape(ArrayRef<int64_t> sizes, ArrayRef<bool> scalable) {
  Shape shape;
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    if (ShapedType::isDynamic(size))
      shape.push_back(Extent::dynamic());
    else if (dim < scalable.size() && scalable[dim])
      shape.push_back(Extent::scalable(size));
    else
      shape.push_back(Extent::fixed(size));
  }
  return shape;
}

std::optional<SmallVector<int64_t>> toBuiltinShape(ArrayRef<Extent> shape) {
  SmallVector<int64_t> sizes;
  for (Extent extent : shape) {
    if (extent.isScalable())
      return std::nullopt;
    sizes.push_back(extent.tryGetSize().value_or(ShapedType::kDynamic));
  }
  return sizes;
}

} // namespace pleat

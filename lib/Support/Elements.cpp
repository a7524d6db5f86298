#include "Support/Elements.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace pleat {

int64_t bytesOf(Type element) {
  if (auto complex = dyn_cast<ComplexType>(element))
    return 2 * bytesOf(complex.getElementType());
  if (auto vector = dyn_cast<VectorType>(element)) {
    int64_t row = vector.getRank() == 0 ? 1 : vector.getShape().back();
    return vector.getNumElements() / row * static_cast<int64_t>(llvm::PowerOf2Ceil(row)) *
           bytesOf(vector.getElementType());
  }
  return element.isIntOrFloat() ? std::max(8U, llvm::bit_ceil(element.getIntOrFloatBitWidth())) / 8
                                : 8;
}

LogicalResult appendElements(ElementsAttr elements, std::string &data) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements)) {
    data.append(resource.getData().data(), resource.getData().size());
    return success();
  }
  auto complex = dyn_cast<ComplexType>(elements.getElementType());
  Type scalar = complex ? complex.getElementType() : elements.getElementType();
  int64_t bytes = bytesOf(scalar);
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(elements);
  if (dense && (scalar.isIndex() || scalar.getIntOrFloatBitWidth() == 8 * bytes)) {
    data.append(dense.getRawData().data(), dense.getRawData().size());
    return success();
  }
  auto append = [&](const APInt &bits) {
    data.resize(data.size() + bytes);
    llvm::StoreIntToMemory(bits.zext(8 * bytes),
                           reinterpret_cast<uint8_t *>(&data[data.size() - bytes]), bytes);
  };
  int64_t count = elements.isSplat() ? 1 : elements.getNumElements();
  if (auto integers = scalar.isIntOrIndex() ? elements.try_value_begin<APInt>() : std::nullopt)
    std::for_each_n(*integers, count, append);
  else if (auto floats = elements.try_value_begin<APFloat>())
    std::for_each_n(*floats, count, [&](const APFloat &value) { append(value.bitcastToAPInt()); });
  else
    return failure();
  return success();
}

} // namespace pleat

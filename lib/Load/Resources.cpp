// Constants whose data lies in a resource.

#include "Load/Load.h"
#include "Support/Elements.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace pleat {

void unpackResources(Operation *op) {
  for (NamedAttribute attribute : op->getAttrDictionary()) {
    auto resource = dyn_cast<DenseResourceElementsAttr>(attribute.getValue());
    Type element = resource ? resource.getElementType() : nullptr;
    if (!element || !element.isIntOrFloat() ||
        element.getIntOrFloatBitWidth() == 8 * bytesOf(element))
      continue;
    unsigned width = element.getIntOrFloatBitWidth();
    unsigned bytes = llvm::divideCeil(width, 8);
    SmallVector<APInt> numbers;
    ArrayRef<char> data = resource.getData();
    if (std::ssize(data) != resource.getNumElements() * bytes)
      continue;
    for (; !data.empty(); data = data.drop_front(bytes)) {
      APInt number(8 * bytes, 0);
      llvm::LoadIntFromMemory(number, reinterpret_cast<const uint8_t *>(data.data()), bytes);
      numbers.push_back(number.trunc(width));
    }
    ShapedType integers = resource.getType().clone(IntegerType::get(op->getContext(), width));
    op->setAttr(attribute.getName(), DenseElementsAttr::get(integers, numbers).bitcast(element));
  }
}

} // namespace pleat

#include "Dispatch/Buffers.h"
#include "Dispatch/Steps.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace pleat::dispatch {
namespace {

/// Appends the elements as they lie in a buffer; of a splat, only one.
LogicalResult appendElements(ElementsAttr elements, int64_t scalarBytes, std::string &data) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements)) {
    data.append(resource.getData().data(), resource.getData().size());
    return success();
  }
  Type scalar = scalarOf(elements.getElementType());
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(elements);
  if (dense && (scalar.isIndex() || scalar.getIntOrFloatBitWidth() == 8 * scalarBytes)) {
    data.append(dense.getRawData().data(), dense.getRawData().size());
    return success();
  }
  auto append = [&](const APInt &bits) {
    data.resize(data.size() + scalarBytes);
    llvm::StoreIntToMemory(bits.zext(8 * scalarBytes),
                           reinterpret_cast<uint8_t *>(&data[data.size() - scalarBytes]),
                           scalarBytes);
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

} // namespace

FailureOr<std::string> Globals::use(memref::GetGlobalOp op) {
  auto global = symbols.lookup<memref::GlobalOp>(op.getName());
  if (auto found = names.find(global); found != names.end())
    return found->second;
  if (global.isExternal())
    return refuse(op) << "reach the external global @" << op.getName();
  Type element = global.getType().getElementType();
  int64_t count = global.getType().getNumElements() * countScalars(element);
  int64_t scalarBytes = bytesOf(scalarOf(element));
  if (failed(checkFits(op.getLoc(), count, scalarBytes, device)))
    return failure();
  size_t offset = data.size();
  auto elements = dyn_cast<ElementsAttr>(*global.getInitialValue());
  if (elements && count > 0 && failed(appendElements(elements, scalarBytes, data)))
    return emitError(global.getLoc(), "cannot lay out these elements for a device");
  std::string name = "global" + std::to_string(names.size());
  described.push_back(llvm::json::Object{{"buffer", name},
                                         {"bytes", count * scalarBytes},
                                         {"dataOffset", offset},
                                         {"dataBytes", data.size() - offset},
                                         {"writable", !global.getConstant()}});
  return names[global] = name;
}

} // namespace pleat::dispatch

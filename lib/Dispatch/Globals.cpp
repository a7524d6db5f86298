#include "Dispatch/Buffers.h"
#include "Dispatch/Steps.h"

using namespace mlir;

namespace pleat::dispatch {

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
  if (auto indices = dyn_cast_if_present<DenseIntElementsAttr>(elements);
      indices && scalarOf(element).isIndex() &&
      !llvm::all_of(indices, [](const APInt &index) { return index.isSignedIntN(32); }))
    return refuse(op) << "hold an index of more than 32 bits";
  if (elements && count > 0 && failed(appendElements(elements, data)))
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

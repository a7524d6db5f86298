#include "ABI/Json.h"
#include "Dispatch/Buffers.h"
#include "Dispatch/Steps.h"

using namespace mlir;

namespace pleat::dispatch {

static std::string nameWeight(size_t position) { return "weight" + std::to_string(position); }

Globals::Globals(SymbolTable &symbols, const Device &device, const weights::Layout &layout)
    : symbols(symbols), device(device), layout(layout) {
  for (auto [position, placed] : llvm::enumerate(layout.order))
    for (Attribute symbol : placed.weight.symbols)
      if (Operation *global = symbols.lookup(cast<StringAttr>(symbol)))
        names[global] = nameWeight(position);
}

llvm::json::Array Globals::describeWeights(const DenseMap<int64_t, int64_t> &preparations) const {
  llvm::json::Array all;
  for (auto [position, placed] : llvm::enumerate(layout.order)) {
    const weights::Weight &weight = placed.weight;
    llvm::json::Object one{{"buffer", nameWeight(position)},
                           {"bytes", placed.bytes},
                           {"kept", !weight.symbols.empty()},
                           {"writable", weight.isWritten}};
    if (weight.parameter) {
      one["parameter"] = asUnicode(weight.parameter);
    } else {
      one["preparation"] = preparations.at(weight.step);
      one["inputs"] = llvm::json::Array(llvm::map_range(weight.inputs, nameWeight));
    }
    all.push_back(std::move(one));
  }
  return all;
}

FailureOr<std::string> Globals::use(memref::GetGlobalOp op) {
  auto global = symbols.lookup<memref::GlobalOp>(op.getName());
  Type element = global.getType().getElementType();
  int64_t count = global.getType().getNumElements() * countScalars(element);
  int64_t scalarBytes = bytesOf(scalarOf(element));
  if (failed(checkFits(op.getLoc(), count, scalarBytes, device)))
    return failure();
  if (auto found = names.find(global); found != names.end())
    return found->second;
  if (global.isExternal())
    return refuse(op) << "reach the external global @" << op.getName();
  size_t offset = data.size();
  auto elements = dyn_cast<ElementsAttr>(*global.getInitialValue());
  if (auto indices = dyn_cast_if_present<DenseIntElementsAttr>(elements);
      indices && scalarOf(element).isIndex() &&
      !llvm::all_of(indices, [](const APInt &index) { return index.isSignedIntN(32); }))
    return refuse(op) << "hold an index of more than 32 bits";
  if (elements && count > 0 && failed(appendElements(elements, data)))
    return emitError(global.getLoc(), "cannot lay out these elements for a device");
  std::string name = "global" + std::to_string(described.size());
  described.push_back(llvm::json::Object{{"buffer", name},
                                         {"bytes", count * scalarBytes},
                                         {"dataOffset", offset},
                                         {"dataBytes", data.size() - offset},
                                         {"writable", !global.getConstant()}});
  return names[global] = name;
}

} // namespace pleat::dispatch

#include "Weights/Layout.h"

#include "Support/Sorting.h"

using namespace mlir;

namespace pleat::weights {

Layout::Layout(ModuleOp module, ArrayRef<Parameter> first) {
  Table table(module);
  std::vector<Weight> &all = table.weights;
  std::vector<bool> needed = table.findNeeded();
  std::vector<SmallVector<int32_t, 1>> readers(all.size());
  // The bytes of the largest weight on the way to each.
  std::vector<int64_t> largest(all.size());
  SmallVector<int32_t> kept;
  for (auto [number, weight] : llvm::enumerate(all)) {
    largest[number] = bytesOfStatic(weight.value.getType());
    for (int32_t input : weight.inputs) {
      largest[number] = std::max(largest[number], largest[input]);
      if (needed[number])
        readers[input].push_back(static_cast<int32_t>(number));
    }
    if (!weight.symbols.empty())
      kept.push_back(static_cast<int32_t>(number));
  }
  // The block takes memory only as it is written, so large sources are best held while it is empty.
  sortBy(kept, [&](int32_t number) { return -largest[number]; });

  std::vector<int32_t> positions(all.size(), -1);
  auto isMissing = [&](int32_t number) { return positions[number] < 0; };
  SmallVector<int32_t> pending(llvm::reverse(kept));
  llvm::StringMap<int32_t> named;
  for (auto [number, weight] : llvm::enumerate(all))
    if (weight.parameter)
      named[weight.parameter] = static_cast<int32_t>(number);
  for (const Parameter &parameter : llvm::reverse(first))
    if (auto found = named.find(parameter.name); found != named.end())
      pending.push_back(found->second);
  while (!pending.empty()) {
    int32_t number = pending.back();
    if (auto *input = llvm::find_if(all[number].inputs, isMissing);
        input != all[number].inputs.end()) {
      pending.push_back(*input);
      continue;
    }
    pending.pop_back();
    if (!isMissing(number))
      continue;
    int32_t position = positions[number] = static_cast<int32_t>(order.size());
    Placed placed{all[number], bytesOfStatic(all[number].value.getType()), -1, position};
    for (int32_t &input : placed.weight.inputs)
      order[input = positions[input]].lastReader = position;
    if (!placed.weight.symbols.empty()) {
      placed.offset = blockBytes;
      blockBytes += static_cast<int64_t>(llvm::alignTo(placed.bytes, kWeightAlignment));
    }
    order.push_back(std::move(placed));
    // What can be made now is, so that its inputs may go.
    for (int32_t reader : readers[number])
      if (llvm::none_of(all[reader].inputs, isMissing))
        pending.push_back(reader);
  }
}

Parameters Layout::listParameters() const {
  Parameters parameters;
  for (const Placed &placed : order)
    if (placed.weight.parameter)
      parameters.list.push_back(llvm::cantFail(
          Parameter::describe(placed.weight.parameter, placed.weight.value.getType())));
  return parameters;
}

} // namespace pleat::weights

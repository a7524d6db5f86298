// LLVM builds and prints an array of numbers one element at a time, and an array of bytes at once.
// For a model's weights that is the difference between seconds and milliseconds.

#include "Backend/Steps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace pleat {
namespace {

/// A smaller constant stays readable in assembly.
constexpr int64_t kMinElements = 1024;
constexpr uint64_t kAlignment = 64;

} // namespace

void spellLargeConstantsAsBytes(ModuleOp module) {
  Builder builder(module);
  for (auto global : module.getOps<LLVM::GlobalOp>()) {
    auto value = dyn_cast_if_present<ElementsAttr>(global.getValueOrNull());
    if (!value || value.getNumElements() < kMinElements || !value.getElementType().isIntOrFloat() ||
        !llvm::is_contained({8, 16, 32, 64}, value.getElementType().getIntOrFloatBitWidth()))
      continue;
    int64_t size = value.getNumElements() * value.getElementType().getIntOrFloatBitWidth() / 8;
    if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value); dense && !dense.isSplat())
      global.setValueAttr(builder.getStringAttr(StringRef(dense.getRawData().data(), size)));
    else if (auto blob = dyn_cast<DenseResourceElementsAttr>(value);
             blob && std::ssize(blob.getData()) == size)
      global.setValueAttr(DenseResourceElementsAttr::get(
          RankedTensorType::get({size}, builder.getI8Type()), blob.getRawHandle()));
    else
      continue;
    global.setGlobalType(LLVM::LLVMArrayType::get(builder.getI8Type(), size));
    global.setAlignment(std::max(global.getAlignment().value_or(0), kAlignment));
  }
}

} // namespace pleat

// Drivers take long to compile a large private array, and some cannot hold it. So a kernel gets one
// more buffer, for its large constants and, if it is a single invocation, its large arrays.

#include "Spirv/KernelAccess.h"
#include "Spirv/KernelBuilder.h"
#include "Spirv/Steps.h"
#include "Support/Kernels.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace pleat::vulkan {
namespace {

/// Of the widest vector.
constexpr int64_t kAlignment = 32;

/// Makes the accesses of `memory` go to the bytes of `buffer` from `offset` on.
void redirect(Value memory, Value buffer, int64_t offset) {
  int64_t position = offset / bytesOf(cast<MemRefType>(memory.getType()).getElementType());
  for (Operation *flat : memory.getUsers()) {
    for (Operation *user : flat->getUsers()) {
      OpOperand &index = KernelAccess::of(user)->indices[0];
      index.set(KernelBuilder(user).with<arith::AddIOp>(index.get(), position));
    }
  }
  memory.replaceAllUsesWith(buffer);
}

} // namespace

int64_t bytesOfArray(Value memory) {
  auto type = cast<MemRefType>(memory.getType());
  return type.getNumElements() * bytesOf(type.getElementType());
}

std::string layOutConstant(Operation *op) {
  auto global = SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(
      op, cast<memref::GetGlobalOp>(op).getNameAttr());
  auto value = cast<ElementsAttr>(global.getConstantInitValue());
  std::string bytes;
  (void)appendElements(value, bytes);
  for (std::string splat = bytes; std::ssize(bytes) < bytesOfArray(op->getResult(0));)
    bytes += splat;
  return bytes;
}

Workspace makeWorkspace(Kernel &kernel, const Device &device) {
  Block &entry = kernel.function.front();
  Workspace workspace;
  if (llvm::count_if(entry.getArgumentTypes(), llvm::IsaPred<MemRefType>) >= device.maxBindings)
    return workspace;
  Value buffer;
  auto take = [&](Value memory) {
    int64_t bytes = bytesOfArray(memory), offset = llvm::alignTo(workspace.bytes, kAlignment);
    if (bytes <= kMaxPrivateBytes || offset + bytes > device.maxBufferBytes)
      return false;
    if (!buffer)
      buffer = entry.addArgument(
          MemRefType::get(ShapedType::kDynamic, IntegerType::get(memory.getContext(), 8)),
          memory.getLoc());
    redirect(memory, buffer, offset);
    workspace.bytes = offset + bytes;
    return true;
  };
  for (auto constant : entry.getOps<memref::GetGlobalOp>()) {
    if (!take(constant))
      continue;
    workspace.data.resize(workspace.bytes - bytesOfArray(constant));
    workspace.data += layOutConstant(constant);
  }
  if (kernel.isOneInvocation)
    for (Operation &op : entry)
      if (isa<memref::AllocOp, memref::AllocaOp>(op))
        take(op.getResult(0));
  return workspace;
}

} // namespace pleat::vulkan

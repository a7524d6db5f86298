// The `dispatch` stage has left only structured control flow. This takes out the calls that later
// stages add, and the ops that are mere shorthand for arithmetic.

#include "Spirv/KernelBuilder.h"
#include "Spirv/Steps.h"
#include "Support/Kernels.h"
#include "Support/Steps.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pleat::vulkan {
namespace {

/// Attributions become allocations, in their memory spaces.
Kernel makeFunction(gpu::GPUFuncOp source) {
  KernelBuilder b(source);
  Kernel kernel{func::FuncOp::create(b, source.getName(), source.getFunctionType()),
                llvm::to_vector<3>(*source.getKnownBlockSize()), source->hasAttr(kMayAliasTag)};
  kernel.isOneInvocation = llvm::product_of(kernel.blockSize) == 1 && source.getKnownGridSize() &&
                           llvm::product_of(*source.getKnownGridSize()) == 1;
  kernel.function.getBody().takeBody(source.getBody());
  Block &entry = kernel.function.front();
  b.setInsertionPointToStart(&entry);
  unsigned count = kernel.function.getNumArguments();
  for (BlockArgument memory : entry.getArguments().drop_front(count))
    memory.replaceAllUsesWith(memref::AllocaOp::create(b, cast<MemRefType>(memory.getType())));
  entry.eraseArguments(count, entry.getNumArguments() - count);
  for (gpu::ReturnOp exit : collect<gpu::ReturnOp>(kernel.function)) {
    b.setInsertionPoint(exit);
    func::ReturnOp::create(b, exit.getOperands());
    exit.erase();
  }
  source.erase();
  return kernel;
}

LogicalResult inlineCalls(func::FuncOp function, const SymbolTable &symbols,
                          DenseSet<Operation *> &callers) {
  callers.insert(function);
  for (func::CallOp call : collect<func::CallOp>(function)) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!callee || callee.isExternal())
      return refuse(call, "a kernel cannot call the external function @" + call.getCallee());
    if (callers.contains(callee))
      return refuse(call, "@" + call.getCallee() + " is recursive");
    if (!callee.getBody().hasOneBlock())
      return refuse(call, "@" + call.getCallee() + " has unstructured branches");
    if (failed(inlineCalls(callee, symbols, callers)))
      return failure();
    replaceOp(call, KernelBuilder(call).cloneBlock(callee.front(), call.getOperands()));
  }
  callers.erase(function);
  return success();
}

/// The counter of a loop must fill its register.
void widenCounter(scf::ForOp loop) {
  Value counter = loop.getInductionVar();
  Type narrow = counter.getType();
  unsigned width = std::max(32U, llvm::bit_ceil(widthOf(narrow)));
  if (width == widthOf(narrow))
    return;
  KernelBuilder b(loop);
  Type wide = b.getIntegerType(width);
  for (OpOperand &bound : loop->getOpOperands().take_front(loop.getNumControlOperands()))
    bound.set(b.resize(bound.get(), wide, !loop.getUnsignedCmp()));
  counter.setType(wide);
  b.setInsertionPointToStart(loop.getBody());
  auto truncated = arith::TruncIOp::create(b, narrow, counter);
  counter.replaceAllUsesExcept(truncated, truncated);
}

} // namespace

FailureOr<std::vector<Kernel>> structureKernels(Operation *module) {
  std::vector<Kernel> kernels;
  for (gpu::GPUFuncOp source : collect<gpu::GPUFuncOp>(module)) {
    if (!source.isKernel() || !source.getKnownBlockSize())
      return refuse(source, "it must be a kernel with a known_block_size");
    kernels.push_back(makeFunction(source));
  }
  using enum upstream::Expansion;
  // Each may make ops that the other expands.
  upstream::expand(module, {Affine, RoundedDivisions});
  llvm::for_each(collect<scf::ForOp>(module), widenCounter);
  upstream::expand(module, {Affine, RoundedDivisions});
  SymbolTable symbols(module);
  DenseSet<Operation *> callers;
  for (Kernel &kernel : kernels)
    if (failed(inlineCalls(kernel.function, symbols, callers)))
      return failure();
  return kernels;
}

} // namespace pleat::vulkan

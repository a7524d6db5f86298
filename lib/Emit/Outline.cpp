#include "Emit/Outline.h"

#include "Formula/KernelOps.h"
#include "Support/DeadOps.h"
#include "Support/VectorLength.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// How many kernels one function keeps in its own body.
constexpr int kMaxInlineKernels = 32;

/// LLVM may inline the others, and then knows more about their operands.
void keepApart(func::FuncOp function) {
  function->setAttr("passthrough", Builder(function).getStrArrayAttr({"noinline"}));
}

/// Without its size, which the kernel does not need and which may differ between callers.
Value forgetSize(OpBuilder &builder, Value value) {
  auto type = dyn_cast<MemRefType>(value.getType());
  if (!type || type.getRank() != 1 || !type.hasStaticShape())
    return value;
  MemRefType unsized = MemRefType::Builder(type).setShape({ShapedType::kDynamic});
  return memref::CastOp::create(builder, value.getLoc(), unsized, value);
}

} // namespace

func::FuncOp Outliner::intern(func::FuncOp function, Operation *caller) {
  llvm::hash_code hash = hash_value(function.getFunctionType());
  function.getBody().walk([&](Operation *op) {
    hash = llvm::hash_combine(
        hash, OperationEquivalence::computeHash(op, OperationEquivalence::ignoreHashValue,
                                                OperationEquivalence::ignoreHashValue,
                                                OperationEquivalence::IgnoreLocations));
  });
  for (func::FuncOp earlier : functions[hash]) {
    if (OperationEquivalence::isRegionEquivalentTo(&earlier.getBody(), &function.getBody(),
                                                   OperationEquivalence::IgnoreLocations)) {
      function.erase();
      keepApart(earlier);
      return earlier;
    }
  }
  function.setName("pleat.kernel." + std::to_string(count++));
  function.setPrivate();
  if (kernelCounts.lookup(caller) > kMaxInlineKernels)
    keepApart(function);
  symbols.insert(function);
  return functions[hash].emplace_back(function);
}

bool Outliner::isCrowded(Block *block) {
  Operation *function = block->getParentOp();
  if (!isa<func::FuncOp>(function))
    function = function->getParentOfType<func::FuncOp>();
  auto [count, isFirst] = kernelCounts.try_emplace(function);
  if (isFirst) {
    int ops = 0;
    function->walk<WalkOrder::PreOrder>([&](Operation *op) {
      bool isKernel = isa<kernel::GroupOp, linalg::LinalgOp, memref::CopyOp>(op);
      ops += isKernel;
      return isKernel ? WalkResult::skip() : WalkResult::advance();
    });
    // Otherwise that shows only as groups turn out to have many stages.
    if (ops > kMaxInlineKernels)
      count->second = ops;
  }
  return ++count->second > kMaxInlineKernels;
}

void Outliner::outlineWithOffsets(scf::ExecuteRegionOp kernel) {
  // A cast keeps a constant outside, until the kernel is gone.
  SmallVector<Operation *> casts;
  OpBuilder outside(kernel);
  kernel.walk([&](Operation *op) {
    if (!isa<arith::AddIOp, memref::LoadOp, memref::StoreOp, vector::LoadOp, vector::MaskedLoadOp,
             vector::MaskedStoreOp, vector::StoreOp>(op))
      return;
    for (OpOperand &use : op->getOpOperands()) {
      if (auto offset = use.get().getDefiningOp<arith::ConstantIndexOp>()) {
        casts.push_back(UnrealizedConversionCastOp::create(outside, op->getLoc(), offset.getType(),
                                                           outside.clone(*offset)->getResults()));
        use.set(casts.back()->getResult(0));
      }
    }
  });
  outline(kernel);
  for (Operation *cast : casts) {
    cast->replaceAllUsesWith(cast->getOperands());
    cast->erase();
  }
}

void Outliner::outline(scf::ExecuteRegionOp kernel, bool isStreaming) {
  eraseDeadOps(kernel);
  // Layers differ in their weights.
  kernel.walk([&](memref::GetGlobalOp global) { global->moveBefore(kernel); });
  SetVector<Value> used;
  getUsedValuesDefinedAbove(kernel.getRegion(), used);
  OpBuilder outside(kernel);
  auto function = func::FuncOp::create(kernel.getLoc(), "", outside.getFunctionType({}, {}));
  function.getBody().takeBody(kernel.getRegion());
  Block &body = function.front();
  OpBuilder inside(body.getTerminator());
  func::ReturnOp::create(inside, kernel.getLoc());
  std::prev(body.end())->erase();

  inside.setInsertionPointToStart(&body);
  SmallVector<Value> operands;
  IRMapping mapping;
  for (Value value : used) {
    if (matchPattern(value, m_Constant()) ||
        (!isStreaming && value.getDefiningOp<vector::VectorScaleOp>())) {
      inside.clone(*value.getDefiningOp(), mapping);
      continue;
    }
    operands.push_back(forgetSize(outside, value));
    mapping.map(value, body.addArgument(operands.back().getType(), value.getLoc()));
  }
  function.walk([&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      operand.set(mapping.lookupOrDefault(operand.get()));
  });
  function.setType(outside.getFunctionType(body.getArgumentTypes(), {}));
  if (isStreaming)
    function->setAttr(kStreamingTag, outside.getUnitAttr());
  func::CallOp::create(outside, kernel.getLoc(),
                       intern(function, kernel->getParentOfType<func::FuncOp>()), operands);
  kernel.erase();
}

} // namespace pleat::schedule

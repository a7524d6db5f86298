#include "Schedule/KernelOps.h"

#include "Schedule/TensorOps.h"

#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

#include "Schedule/KernelDialect.cpp.inc"

#define GET_OP_CLASSES
#include "Schedule/KernelOps.cpp.inc"

namespace pleat::kernel {
namespace {

struct GroupBufferization
    : bufferization::DstBufferizableOpInterfaceExternalModel<GroupBufferization, GroupOp> {
  bool bufferizesToMemoryRead(Operation *op, OpOperand &operand,
                              const bufferization::AnalysisState &) const {
    return cast<GroupOp>(op).reads(operand);
  }

  /// The body's tensors do not count. Upstream's driver would reject a finished group that happens
  /// to lie at the address of an op it has erased.
  bool hasTensorSemantics(Operation *op) const {
    return llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>);
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const bufferization::BufferizationOptions &options,
                          bufferization::BufferizationState &state) const {
    auto group = cast<GroupOp>(op);
    SmallVector<Value> operands = group.getOperands();
    for (Value &operand : operands) {
      if (!isa<TensorType>(operand.getType()))
        continue;
      FailureOr<Value> buffer = bufferization::getBuffer(rewriter, operand, options, state);
      if (failed(buffer))
        return failure();
      operand = *buffer;
    }
    ValueRange outputs = ValueRange(operands).take_back(group.getNumResults());
    auto onBuffers = GroupOp::create(rewriter, op->getLoc(), TypeRange(),
                                     ValueRange(operands).drop_back(outputs.size()), outputs);
    onBuffers.getRegion().takeBody(group.getRegion());
    bufferization::replaceOpWithBufferizedValues(rewriter, op, outputs);
    return success();
  }
};

} // namespace

void KernelDialect::initialize() {
  addOperations<CheckedOp, GroupOp, YieldOp>();
  GroupOp::attachInterface<GroupBufferization>(*getContext());
}

bool GroupOp::reads(OpOperand &operand) {
  return llvm::any_of(getBody()->getArgument(operand.getOperandNumber()).getUses(),
                      schedule::readsElements);
}

void GroupOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : getOperation()->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    if (reads(operand))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
    if (isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
  }
}

LogicalResult GroupOp::verify() {
  if (getBody()->getNumArguments() != getNumOperands())
    return emitOpError("needs one block argument for each operand");
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  if (!yield || yield.getNumOperands() != getOutputs().size())
    return emitOpError("must yield one tensor for each output");
  return success();
}

} // namespace pleat::kernel

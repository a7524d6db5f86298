#include "Formula/KernelOps.h"

#include "Support/Memory.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;

#include "Formula/KernelDialect.cpp.inc"

#define GET_OP_CLASSES
#include "Formula/KernelOps.cpp.inc"

namespace pleat::kernel {

void KernelDialect::initialize() { addOperations<CheckedOp, GroupOp, YieldOp>(); }

void GroupOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : getOperation()->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    if (readsElements(operand))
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

// LLVM fuses a product into a sum wherever that happens to pay: in one copy of a loop, say, and not
// in another. The two would then disagree on one value, so every fusion is made here instead.

#include "Backend/Steps.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace pleat {
namespace {

bool mayFuseAs(const Value *value, unsigned opcode) {
  const auto *instruction = dyn_cast<Instruction>(value);
  return instruction && instruction->getOpcode() == opcode && instruction->hasAllowContract();
}

void fuseIntoSum(Instruction &sum) {
  bool subtracts = mayFuseAs(&sum, Instruction::FSub);
  if (!subtracts && !mayFuseAs(&sum, Instruction::FAdd))
    return;
  unsigned side = mayFuseAs(sum.getOperand(0), Instruction::FMul) ? 0 : 1;
  if (!mayFuseAs(sum.getOperand(side), Instruction::FMul))
    return;
  auto *product = cast<Instruction>(sum.getOperand(side));
  IRBuilder<> b(&sum);
  b.setFastMathFlags(sum.getFastMathFlags() & product->getFastMathFlags());
  Value *operands[] = {product->getOperand(0), product->getOperand(1), sum.getOperand(1 - side)};
  if (Value *&negated = operands[side == 0 ? 2 : 0]; subtracts)
    negated = b.CreateFNeg(negated);
  sum.replaceAllUsesWith(b.CreateIntrinsic(Intrinsic::fmuladd, sum.getType(), operands));
  sum.eraseFromParent();
}

} // namespace

void fuseMultiplyAdds(Module &module) {
  for (Function &function : module) {
    for (Instruction &instruction : make_early_inc_range(instructions(function)))
      fuseIntoSum(instruction);
    for (Instruction &instruction : instructions(function))
      if (isa<FPMathOperator>(instruction))
        instruction.setHasAllowContract(false);
  }
}

} // namespace pleat

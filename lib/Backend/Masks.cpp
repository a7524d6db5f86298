// Without AVX-512, LLVM 22 may find that a piece of a wider mask is constant only after it has cut
// the piece off. It then drops that mask, and loads the lanes that are off.

#include "Backend/Steps.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace pleat {

/// Whether `mask` is plainly made at its own length, of comparisons and constants.
static bool isUncut(const Value *mask, int depth = 4) {
  if (isa<BinaryOperator>(mask) && depth > 0)
    return all_of(cast<User>(mask)->operands(),
                  [&](const Value *operand) { return isUncut(operand, depth - 1); });
  return isa<CmpInst, Constant, PHINode>(mask);
}

void hideCutMasks(Module &module, const Target &target) {
  for (Function &function : module) {
    for (Instruction &instruction : instructions(function)) {
      auto *load = dyn_cast<IntrinsicInst>(&instruction);
      if (!load || load->getIntrinsicID() != Intrinsic::masked_load)
        continue;
      Use &mask = load->getArgOperandUse(1);
      uint64_t bits = module.getDataLayout().getTypeSizeInBits(load->getType());
      if (isa<Constant>(mask) || (std::cmp_less_equal(bits, target.vectorBits) && isUncut(mask)))
        continue;
      IRBuilder<> b(&*function.front().getFirstNonPHIOrDbgOrAlloca());
      Value *off = b.CreateVectorSplat(cast<VectorType>(mask->getType())->getElementCount(),
                                       hideInteger(b, b.getFalse()));
      mask.set(IRBuilder<>(load).CreateXor(mask, off));
    }
  }
}

} // namespace pleat

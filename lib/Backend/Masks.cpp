#include "Backend/Steps.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/KnownBits.h"

using namespace llvm;

namespace pleat {

void spellKnownMasks(Module &module) {
  for (Function &function : module) {
    for (Instruction &instruction : instructions(function)) {
      auto *load = dyn_cast<IntrinsicInst>(&instruction);
      if (!load || load->getIntrinsicID() != Intrinsic::masked_load)
        continue;
      Use &mask = load->getArgOperandUse(1);
      unsigned count = cast<FixedVectorType>(mask->getType())->getNumElements();
      SmallVector<Constant *> lanes;
      for (unsigned lane = 0; lane < count; ++lane) {
        KnownBits bit =
            computeKnownBits(mask, APInt::getOneBitSet(count, lane), module.getDataLayout());
        if (bit.isConstant())
          lanes.push_back(ConstantInt::getBool(module.getContext(), bit.isAllOnes()));
      }
      if (lanes.size() == count)
        mask.set(ConstantVector::get(lanes));
    }
  }
}

} // namespace pleat

// In streaming mode, LLVM 22 has no instruction for a masked access to a fixed vector of bf16.

#include "Backend/Steps.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace pleat {

void maskBFloatsAsIntegers(Module &module) {
  for (Function &function : module) {
    for (Instruction &instruction : make_early_inc_range(instructions(function))) {
      auto *call = dyn_cast<IntrinsicInst>(&instruction);
      Intrinsic::ID kind = call ? call->getIntrinsicID() : Intrinsic::not_intrinsic;
      bool loads = kind == Intrinsic::masked_load;
      if (!loads && kind != Intrinsic::masked_store)
        continue;
      Value *data = call->getArgOperand(loads ? 2 : 0);
      auto *type = dyn_cast<FixedVectorType>(data->getType());
      if (!type || !type->getElementType()->isBFloatTy())
        continue;
      IRBuilder<> b(call);
      unsigned place = loads ? 0 : 1;
      Value *pointer = call->getArgOperand(place), *mask = call->getArgOperand(place + 1);
      Align alignment = call->getParamAlign(place).valueOrOne();
      Value *bits = b.CreateBitCast(data, VectorType::getInteger(type));
      if (loads)
        call->replaceAllUsesWith(b.CreateBitCast(
            b.CreateMaskedLoad(bits->getType(), pointer, alignment, mask, bits), type));
      else
        b.CreateMaskedStore(bits, pointer, alignment, mask);
      call->eraseFromParent();
    }
  }
}

} // namespace pleat

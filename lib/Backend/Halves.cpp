// No support library converts between f16 or bf16 and integers of more than 64 bits.

#include "Backend/Steps.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace pleat {

// Nothing is rounded twice. An f32 holds each integer that f16 rounds to a finite number, and those
// for bf16 have been shortened to fit.
void convertHalvesThroughFloats(Module &module) {
  auto isWide = [](Type *type) { return type->getScalarSizeInBits() > 64; };
  for (Function &function : module) {
    for (Instruction &old : make_early_inc_range(instructions(function))) {
      auto *call = dyn_cast<IntrinsicInst>(&old);
      bool saturates = call && is_contained({Intrinsic::fptosi_sat, Intrinsic::fptoui_sat},
                                            call->getIntrinsicID());
      if (!saturates && !isa<FPToSIInst, FPToUIInst, SIToFPInst, UIToFPInst>(old))
        continue;
      IRBuilder<> b(&old);
      Value *source = old.getOperand(0);
      Type *to = old.getType(), *floats = to->getWithNewType(b.getFloatTy());
      auto kind = static_cast<Instruction::CastOps>(old.getOpcode());
      if (to->getScalarType()->is16bitFPTy() && isWide(source->getType())) {
        old.replaceAllUsesWith(
            b.CreateFPTrunc(b.CreateFreeze(b.CreateCast(kind, source, floats)), to));
      } else if (source->getType()->getScalarType()->is16bitFPTy() && isWide(to)) {
        source = b.CreateFreeze(b.CreateFPExt(source, floats));
        old.replaceAllUsesWith(saturates ? b.CreateIntrinsic(to, call->getIntrinsicID(), source)
                                         : b.CreateCast(kind, source, to));
      } else {
        continue;
      }
      old.eraseFromParent();
    }
  }
}

} // namespace pleat

// LLVM's poison and undefined values may differ at each use, and spread through arithmetic. An
// index could then pass its test, or a mask, and still be out of range. So every value that decides
// an address, a branch or a division is traced back, and frozen where it could become undefined.

#include "Backend/Steps.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace pleat {
namespace {

bool mayMakePoison(Instruction &instruction) {
  if (auto *shuffle = dyn_cast<ShuffleVectorInst>(&instruction))
    return is_contained(shuffle->getShuffleMask(), PoisonMaskElem);
  if (instruction.isShift()) {
    auto *amount = dyn_cast<Constant>(instruction.getOperand(1));
    if (amount && amount->getType()->isVectorTy())
      amount = amount->getSplatValue();
    auto *number = dyn_cast_if_present<ConstantInt>(amount);
    return !number || number->getValue().uge(number->getBitWidth());
  }
  // Memory may be uninitialized, and floats have ways of their own to be poison.
  return instruction.mayReadFromMemory() || any_of(instruction.operands(), [](Use &use) {
           return use->getType()->isFPOrFPVectorTy();
         });
}

bool decidesByOperands(Instruction &instruction) {
  return isa<AllocaInst, BranchInst, GetElementPtrInst, SwitchInst>(instruction) ||
         instruction.isIntDivRem() ||
         (isa<CallInst>(instruction) && instruction.mayReadOrWriteMemory() &&
          (!cast<CallInst>(instruction).getCalledFunction() ||
           cast<CallInst>(instruction).getCalledFunction()->isDeclaration()));
}

class Tracer {
public:
  void follow(Use &use) {
    Type *type = use->getType();
    if (!type->isIntOrIntVectorTy() && !type->isAggregateType())
      return;
    if (isa<Argument, Instruction>(use.get()))
      traced.insert(use.get());
    else if (isa<UndefValue>(use.get()) && type->isIntegerTy())
      use.set(Constant::getNullValue(type));
  }

  void freeze() {
    // The list grows as the loop runs.
    for (size_t next = 0; next < traced.size();) {
      Value *value = traced[next++];
      if (auto *argument = dyn_cast<Argument>(value))
        followCallers(*argument);
      else if (auto *call = dyn_cast<CallInst>(value); call && !isa<IntrinsicInst>(call))
        followReturns(call->getCalledFunction());
      else if (auto *instruction = cast<Instruction>(value);
               !value->getType()->isAggregateType() && mayMakePoison(*instruction))
        sources.push_back(instruction);
      else if (!isa<FreezeInst>(instruction))
        for (Use &operand : instruction->operands())
          follow(operand);
    }
    for (Instruction *source : sources) {
      auto *frozen = new FreezeInst(source, "", std::next(source->getIterator()));
      source->replaceUsesWithIf(frozen, [&](Use &use) { return use.getUser() != frozen; });
    }
  }

private:
  void followReturns(Function *callee) {
    if (callee && callees.insert(callee).second)
      for (BasicBlock &block : *callee)
        if (auto *end = dyn_cast<ReturnInst>(block.getTerminator()))
          follow(end->getOperandUse(0));
  }

  void followCallers(Argument &argument) {
    for (User *user : argument.getParent()->users())
      if (auto *call = dyn_cast<CallInst>(user);
          call && call->getCalledFunction() == argument.getParent())
        follow(call->getArgOperandUse(argument.getArgNo()));
  }

  SetVector<Value *> traced;
  DenseSet<Function *> callees;
  SmallVector<Instruction *> sources;
};

} // namespace

void freezeDecisions(Module &module) {
  Tracer tracer;
  for (Function &function : module) {
    for (Instruction &instruction : instructions(function)) {
      if (!decidesByOperands(instruction))
        continue;
      // Of the vectors that an intrinsic takes, only its mask decides what it touches.
      for (Use &operand : instruction.operands())
        if (!isa<CallInst>(instruction) || !operand->getType()->isVectorTy() ||
            operand->getType()->isIntOrIntVectorTy(1))
          tracer.follow(operand);
    }
  }
  tracer.freeze();
}

} // namespace pleat

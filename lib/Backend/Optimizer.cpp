// Steps around the faults of LLVM's optimizer.

#include "Backend/Steps.h"

#include "llvm/IR/Function.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PassInstrumentation.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace pleat {

static void moveBehindOperands(BasicBlock &block) {
  for (Instruction *user : to_vector(make_pointer_range(block))) {
    if (isa<PHINode>(user))
      continue;
    for (Value *operand : user->operand_values())
      if (auto *source = dyn_cast<Instruction>(operand);
          source && source->getParent() == &block && user->comesBefore(source))
        user->moveAfter(source);
  }
}

// Where vector stores fill a variable that is then loaded whole, SROA joins them by shuffles. It
// puts those at the store with the highest address, though another's value may come later.
void orderMergedStores(PassInstrumentationCallbacks &callbacks) {
  callbacks.registerAfterPassCallback(
      [](StringRef pass, const Any &unit, const PreservedAnalyses &) {
        if (pass == "SROAPass")
          for (BasicBlock &block : *const_cast<Function *>(any_cast<const Function *>(unit)))
            moveBehindOperands(block);
      });
}

// Constant propagation does not look again at a call that changes what it knows of the call's own
// operands. It leaves alone the arguments of a function that has another use.
void hideRecursiveArguments(Module &module) {
  SmallVector<GlobalValue *> recursive;
  for (Function &function : module) {
    if (any_of(function.users(), [&](User *user) {
          return isa<CallInst>(user) && cast<CallInst>(user)->getFunction() == &function;
        }))
      recursive.push_back(&function);
  }
  if (!recursive.empty())
    appendToCompilerUsed(module, recursive);
}

} // namespace pleat

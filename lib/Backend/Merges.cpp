// Where vector stores fill a variable that is then loaded whole, LLVM's SROA joins them by
// shuffles. It puts those at the store with the highest address, though another's value may come
// later.

#include "Backend/Steps.h"

#include "llvm/IR/Function.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/PassInstrumentation.h"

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

void orderMergedStores(PassInstrumentationCallbacks &callbacks) {
  callbacks.registerAfterPassCallback(
      [](StringRef pass, const Any &unit, const PreservedAnalyses &) {
        if (pass == "SROAPass")
          for (BasicBlock &block : *const_cast<Function *>(any_cast<const Function *>(unit)))
            moveBehindOperands(block);
      });
}

} // namespace pleat

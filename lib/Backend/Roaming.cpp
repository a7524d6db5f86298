// A buffer *roams* if no single `free` is known to end it: a loop carries it, a branch chooses it
// or a function returns it. Which of those are live at a failure is known only at run time, so each
// thread keeps a list of them (see Support/Roaming.c).

#include "Backend/Steps.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace pleat {
namespace {

/// Where one allocation may go.
class Journey {
public:
  /// Fails if the buffer may be kept or freed where the list would not learn of it.
  bool follow(CallInst *allocation) {
    reach(allocation, /*isLent=*/false);
    // NOLINTNEXTLINE(modernize-loop-convert): the visits add to the list.
    for (size_t next = 0; next < values.size(); ++next) {
      Stop stop = values[next];
      if (!all_of(stop.getPointer()->uses(), [&](Use &use) { return visit(use, stop.getInt()); }))
        return false;
    }
    return !frees.empty();
  }

  SmallSetVector<CallInst *, 4> frees;
  SmallSetVector<Function *, 4> owners;

private:
  /// A value that may hold the buffer, and whether its function only has it from a caller.
  using Stop = PointerIntPair<Value *, 1, bool>;

  void reach(Value *value, bool isLent) {
    values.insert({value, isLent});
    if (!isLent)
      owners.insert(cast<Instruction>(value)->getFunction());
  }

  bool visit(Use &use, bool isLent) {
    auto *user = cast<Instruction>(use.getUser());
    if (auto *call = dyn_cast<CallInst>(user))
      return visitCall(call, use, isLent);
    if (isa<ReturnInst>(user))
      return all_of(user->getFunction()->uses(), [&](Use &site) {
        auto *call = dyn_cast<CallInst>(site.getUser());
        if (!call || !call->isCallee(&site))
          return false;
        reach(call, /*isLent=*/false);
        return true;
      });
    if (isa<PHINode, SelectInst, InsertValueInst, ExtractValueInst>(user) &&
        (user->getType()->isPointerTy() || user->getType()->isAggregateType()))
      reach(user, isLent);
    return !isa<StoreInst>(user) || use.getOperandNo() == StoreInst::getPointerOperandIndex();
  }

  bool visitCall(CallInst *call, Use &use, bool isLent) {
    Function *callee = call->getCalledFunction();
    if (!callee || callee->isVarArg())
      return false;
    if (callee->getName() == "free") {
      frees.insert(call);
      // A callee may run on another thread, which has another list.
      return !isLent;
    }
    if (callee->isDeclaration())
      return callee->isIntrinsic();
    reach(callee->getArg(call->getArgOperandNo(&use)), /*isLent=*/true);
    return true;
  }

  SetVector<Stop> values;
};

} // namespace

DenseSet<Function *> listRoamingBuffers(ArrayRef<CallInst *> allocations) {
  DenseSet<Function *> owners;
  SetVector<CallInst *> frees;
  SmallVector<CallInst *> listed;
  for (CallInst *allocation : allocations) {
    if (Journey journey; journey.follow(allocation)) {
      listed.push_back(allocation);
      frees.insert_range(journey.frees);
      owners.insert_range(journey.owners);
    }
  }
  auto tell = [](StringRef routine, Value *buffer, Instruction *before) {
    IRBuilder<> b(before);
    b.CreateCall(before->getModule()->getOrInsertFunction(routine, b.getVoidTy(), b.getPtrTy()),
                 buffer);
  };
  for (CallInst *allocation : listed)
    tell("__pleat_list", allocation, allocation->getNextNode());
  for (CallInst *free : frees)
    tell("__pleat_unlist", free->getArgOperand(0), free);
  return owners;
}

} // namespace pleat

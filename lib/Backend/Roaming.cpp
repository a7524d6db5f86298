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
    reach(allocation, 0);
    // NOLINTNEXTLINE(modernize-loop-convert): the visits add to the list.
    for (size_t next = 0; next < values.size(); ++next) {
      auto [value, how] = values[next];
      if (!all_of(value->uses(), [&](Use &use) { return visit(use, how); }))
        return false;
    }
    return !frees.empty();
  }

  SmallSetVector<CallInst *, 4> frees;
  SmallSetVector<Function *, 4> owners;

private:
  /// How a value has the buffer.
  enum How : uint8_t {
    kLent = 1,     ///< From a caller.
    kShared = 2,   ///< From a caller on another thread, which has another list.
    kIndirect = 4, ///< It points to a slot on the stack that does, as an unranked memref does.
  };
  using Stop = std::pair<Value *, unsigned>;

  void reach(Value *value, unsigned how) {
    values.insert({value, how});
    if (!(how & kLent))
      owners.insert(cast<Instruction>(value)->getFunction());
  }

  bool visit(Use &use, unsigned how) {
    auto *user = cast<Instruction>(use.getUser());
    if (auto *call = dyn_cast<CallInst>(user))
      return visitCall(call, use, how);
    if (isa<ReturnInst>(user))
      return all_of(user->getFunction()->uses(), [&](Use &site) {
        auto *call = dyn_cast<CallInst>(site.getUser());
        if (!call || !call->isCallee(&site))
          return false;
        reach(call, how & ~kLent);
        return true;
      });
    if (auto *store = dyn_cast<StoreInst>(user); store && use.get() == store->getValueOperand()) {
      if (how & kIndirect || !isa<AllocaInst>(store->getPointerOperand()))
        return false;
      reach(store->getPointerOperand(), how | kIndirect);
      return true;
    }
    if (!user->getType()->isPointerTy() && !user->getType()->isAggregateType())
      return true;
    if (isa<PHINode, SelectInst, InsertValueInst, ExtractValueInst>(user) ||
        (how & kIndirect && isa<GetElementPtrInst>(user)))
      reach(user, how);
    else if (how & kIndirect && isa<LoadInst>(user))
      reach(user, how & ~kIndirect);
    return true;
  }

  bool visitCall(CallInst *call, Use &use, unsigned how) {
    Function *callee = call->getCalledFunction();
    if (!callee || callee->isVarArg())
      return false;
    if (callee->getName() == "free") {
      frees.insert(call);
      return !(how & kShared);
    }
    if (callee->isDeclaration())
      return callee->isIntrinsic() && !(how & kIndirect);
    reach(callee->getArg(call->getArgOperandNo(&use)),
          how | kLent | (callee->getName().contains(kParallelSuffix) ? kShared : 0));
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

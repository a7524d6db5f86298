// Structured control flow cannot leave a function early, so until here a failure is only a call of
// `kCheckFunction`. In LLVM IR it becomes a branch to a block that frees the function's buffers and
// returns, and each caller does the same after the call.

#include "Backend/Steps.h"

#include "llvm/ADT/DepthFirstIterator.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/PostDominators.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/CallPromotionUtils.h"

using namespace llvm;

namespace pleat {
namespace {

SmallVector<CallInst *> callsIn(Function &function) {
  SmallVector<CallInst *> calls;
  for (Instruction &instruction : instructions(function))
    if (auto *call = dyn_cast<CallInst>(&instruction))
      calls.push_back(call);
  return calls;
}

bool isCallOf(const Value *value, StringRef name) {
  const auto *call = dyn_cast_if_present<CallInst>(value);
  return call && call->getCalledFunction() && call->getCalledFunction()->getName() == name;
}

/// Calls through pointers test for `callee`, and then call it by name.
void exposeIndirectCalls(Function *callee) {
  for (Function &function : *callee->getParent())
    for (CallInst *call : callsIn(function))
      if (call->isIndirectCall() && call->getFunctionType() == callee->getFunctionType())
        promoteCallWithIfThenElse(*call, callee);
}

/// `check` and all that calls it, however indirectly.
SetVector<Function *> findFallible(Function *check) {
  SetVector<Function *> fallible;
  fallible.insert(check);
  for (size_t next = 0; next < fallible.size(); ++next) {
    Function *callee = fallible[next];
    if (callee->hasAddressTaken())
      exposeIndirectCalls(callee);
    for (User *user : callee->users())
      if (auto *call = dyn_cast<CallInst>(user); call && call->getCalledFunction() == callee)
        fallible.insert(call->getFunction());
  }
  return fallible;
}

Function *moveToVariant(Function *original) {
  FunctionType *type = original->getFunctionType();
  SmallVector<Type *> parameters(type->params());
  parameters.push_back(PointerType::getUnqual(original->getContext()));
  Function *variant = Function::Create(FunctionType::get(type->getReturnType(), parameters, false),
                                       GlobalValue::InternalLinkage,
                                       original->getName() + ".fallible", original->getParent());
  variant->setAttributes(original->getAttributes());
  variant->addParamAttr(type->getNumParams(), Attribute::NoAlias);
  variant->splice(variant->begin(), original);
  for (auto [from, to] : zip(original->args(), variant->args()))
    from.replaceAllUsesWith(&to);
  return variant;
}

void abortOnFailure(Function *original, Function *variant) {
  IRBuilder<> b(BasicBlock::Create(original->getContext(), "", original));
  Value *slot = b.CreateAlloca(b.getPtrTy());
  b.CreateStore(Constant::getNullValue(b.getPtrTy()), slot);
  SmallVector<Value *> arguments(make_pointer_range(original->args()));
  arguments.push_back(slot);
  Value *result = b.CreateCall(variant, arguments);
  Value *failure = b.CreateLoad(b.getPtrTy(), slot);
  Value *hasFailed = b.CreateIsNotNull(failure);
  Instruction *ret = result->getType()->isVoidTy() ? b.CreateRetVoid() : b.CreateRet(result);
  b.SetInsertPoint(SplitBlockAndInsertIfThen(hasFailed, ret, /*Unreachable=*/true));
  b.CreateCall(
      original->getParent()->getOrInsertFunction("__pleat_abort", b.getVoidTy(), b.getPtrTy()),
      failure);
}

/// Whether a loop can come back to `allocation` without passing `release`. That turn's buffer is
/// then freed somewhere else.
bool mayRepeatBefore(CallInst *allocation, CallInst *release) {
  BasicBlock *start = allocation->getParent();
  df_iterator_default_set<BasicBlock *> seen;
  seen.insert(release->getParent());
  return any_of(depth_first_ext(start, seen),
                [&](BasicBlock *block) { return is_contained(successors(block), start); });
}

/// Pairs of a `malloc` and the `free` that it is sure to reach unless the function fails.
using OwnedBuffers = SmallVector<std::pair<CallInst *, CallInst *>>;

OwnedBuffers findOwnedBuffers(Function &function) {
  PostDominatorTree postDominance(function);
  OwnedBuffers owned;
  for (CallInst *call : callsIn(function)) {
    if (!isCallOf(call, "free"))
      continue;
    Value *pointer = call->getArgOperand(0);
    while (auto *field = dyn_cast_if_present<ExtractValueInst>(pointer))
      pointer = FindInsertedValue(field->getAggregateOperand(), field->getIndices());
    if (!isCallOf(pointer, "malloc"))
      continue;
    auto *allocation = cast<CallInst>(pointer);
    if (postDominance.dominates(call->getParent(), allocation->getParent()) &&
        !mayRepeatBefore(allocation, call))
      owned.emplace_back(allocation, call);
  }
  return owned;
}

/// The block through which `function` leaves on failure. It frees the buffers that are live.
BasicBlock *addEarlyExit(Function &function, const OwnedBuffers &owned, bool ownsRoaming) {
  Module &module = *function.getParent();
  BasicBlock *exit = BasicBlock::Create(function.getContext(), "failed", &function);
  IRBuilder<> b(&function.getEntryBlock(), function.getEntryBlock().begin());
  if (ownsRoaming) {
    Value *start = b.CreateCall(module.getOrInsertFunction("__pleat_listings", b.getInt64Ty()));
    IRBuilder<>(exit).CreateCall(
        module.getOrInsertFunction("__pleat_free_listed", b.getVoidTy(), b.getInt64Ty()), start);
  }
  if (!owned.empty()) {
    auto *type = ArrayType::get(b.getPtrTy(), owned.size());
    Value *live = b.CreateAlloca(type);
    b.CreateMemSet(live, b.getInt8(0), function.getDataLayout().getTypeAllocSize(type), Align(1));
    for (auto [index, calls] : enumerate(owned)) {
      b.SetInsertPoint(calls.first->getNextNode());
      b.CreateStore(calls.first, b.CreateConstGEP1_64(b.getPtrTy(), live, index));
      b.SetInsertPoint(calls.second);
      b.CreateStore(Constant::getNullValue(b.getPtrTy()),
                    b.CreateConstGEP1_64(b.getPtrTy(), live, index));
    }
    b.SetInsertPoint(exit);
    b.CreateCall(
        module.getOrInsertFunction("__pleat_free_all", b.getVoidTy(), b.getPtrTy(), b.getInt64Ty()),
        {live, b.getInt64(owned.size())});
  }
  b.SetInsertPoint(exit);
  Type *result = function.getReturnType();
  result->isVoidTy() ? b.CreateRetVoid() : b.CreateRet(PoisonValue::get(result));
  return exit;
}

/// Leaves through `exit` before `at` if `hasFailed`. Gives the branch, on the failing path.
Instruction *leaveIf(Value *hasFailed, Instruction *at, BasicBlock *exit) {
  Instruction *branch =
      SplitBlockAndInsertIfThen(hasFailed, at, /*Unreachable=*/false,
                                MDBuilder(at->getContext()).createUnlikelyBranchWeights());
  branch->setSuccessor(0, exit);
  return branch;
}

void lowerChecks(Function &function, BasicBlock *exit, const FallibleVariants &variants) {
  Value *slot = function.getArg(function.arg_size() - 1);
  // Last first, as splitting a block moves all that follows.
  SmallVector<CallInst *> calls = callsIn(function);
  for (CallInst *call : reverse(calls)) {
    IRBuilder<> b(call);
    if (isCallOf(call, kCheckFunction)) {
      b.SetInsertPoint(leaveIf(b.CreateNot(call->getArgOperand(0)), call, exit));
      b.CreateStore(call->getArgOperand(1), slot);
    } else if (Function *variant = variants.lookup(call->getCalledFunction())) {
      SmallVector<Value *> arguments(call->args());
      arguments.push_back(slot);
      call->replaceAllUsesWith(b.CreateCall(variant, arguments));
      leaveIf(b.CreateIsNotNull(b.CreateLoad(b.getPtrTy(), slot)), call, exit);
    } else {
      continue;
    }
    call->eraseFromParent();
  }
}

} // namespace

FallibleVariants propagateFailures(Module &module) {
  FallibleVariants variants;
  Function *check = module.getFunction(kCheckFunction);
  if (!check)
    return variants;
  SetVector<Function *> fallible = findFallible(check);
  fallible.remove(check);
  DenseMap<Function *, OwnedBuffers> owned;
  SmallVector<CallInst *> roaming;
  for (Function *function : fallible) {
    owned[function] = findOwnedBuffers(*function);
    DenseSet<CallInst *> settled(from_range, make_first_range(owned[function]));
    for (CallInst *call : callsIn(*function))
      if (isCallOf(call, "malloc") && !settled.contains(call))
        roaming.push_back(call);
  }
  DenseSet<Function *> owners = listRoamingBuffers(roaming);
  for (Function *original : fallible)
    variants[original] = moveToVariant(original);
  for (Function *original : fallible) {
    Function &variant = *variants[original];
    lowerChecks(variant, addEarlyExit(variant, owned[original], owners.contains(original)),
                variants);
    abortOnFailure(original, &variant);
  }
  check->eraseFromParent();
  return variants;
}

} // namespace pleat

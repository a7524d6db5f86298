// Each check is a branch, and several of LLVM's passes take quadratic time in a long row of
// branches. So where a function has many, a run of checks shares one. Until that branch, a failed
// check is only noted, and sends the accesses after it to a place where they do no harm.

#include "Backend/Steps.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace pleat {
namespace {

constexpr int kManyChecksInFunction = 64;
constexpr int kManyChecksInBlock = 8;
constexpr int kChecksPerBranch = 48;
/// The size and the alignment of the harmless place.
constexpr uint64_t kSinkBytes = 256;

class Batch {
public:
  Batch(Function *check, GlobalVariable *&sink) : check(check), sink(sink) {}

  void visit(Instruction &instruction) {
    IRBuilder<> b(&instruction);
    if (auto *call = dyn_cast<CallInst>(&instruction); call && call->getCalledFunction() == check) {
      Value *holds = call->getArgOperand(0), *own = call->getArgOperand(1);
      message = isFine ? b.CreateSelect(isFine, own, message) : own;
      isFine = isFine ? b.CreateLogicalAnd(isFine, holds) : holds;
      if (++count == kChecksPerBranch)
        finish(b);
      call->eraseFromParent();
      return;
    }
    if (isFine && !isSafeToSpeculativelyExecute(&instruction))
      makeHarmless(b, instruction);
    visited.insert(&instruction);
    computed.push_back(&instruction);
  }

private:
  void makeHarmless(IRBuilder<> &b, Instruction &instruction) {
    if (instruction.isIntDivRem()) {
      divert(b, instruction.getOperandUse(1), ConstantInt::get(instruction.getType(), 1));
    } else if (fitsSink(instruction)) {
      // A variable of the function's own is in range, and must stay in sight to become a register.
      Use &address = instruction.getOperandUse(isa<StoreInst>(instruction) ? 1 : 0);
      if (!isa<AllocaInst>(address))
        divert(b, address, getSink());
    } else {
      finish(b);
    }
  }

  static bool fitsSink(Instruction &access) {
    if (!isa<LoadInst, StoreInst>(access))
      return false;
    TypeSize bytes = access.getDataLayout().getTypeStoreSize(getLoadStoreType(&access));
    return bytes.isFixed() && bytes <= kSinkBytes && getLoadStoreAlignment(&access) <= kSinkBytes;
  }

  GlobalVariable *getSink() {
    if (!sink) {
      auto *type = ArrayType::get(Type::getInt8Ty(check->getContext()), kSinkBytes);
      sink = new GlobalVariable(*check->getParent(), type, /*isConstant=*/false,
                                GlobalValue::PrivateLinkage, Constant::getNullValue(type),
                                "pleat.sink");
      sink->setAlignment(Align(kSinkBytes));
    }
    return sink;
  }

  void divert(IRBuilder<> &b, Use &use, Value *harmless) {
    use.set(b.CreateSelect(isFine, use.get(), harmless));
  }

  /// LLVM would sink a long chain of results past every branch, and hold all its inputs until then.
  void keepAboveBranch(IRBuilder<> &b) {
    for (Instruction *each : std::exchange(computed, {})) {
      Type *type = each->getType();
      bool isPlain =
          type->isFloatTy() || type->isDoubleTy() || type->isIntegerTy(32) || type->isIntegerTy(64);
      if (isPlain && any_of(each->users(), [&](User *user) { return !visited.contains(user); }))
        b.CreateIntrinsic(Intrinsic::fake_use, {each});
    }
    b.CreateIntrinsic(Intrinsic::sideeffect, {});
  }

  void finish(IRBuilder<> &b) {
    keepAboveBranch(b);
    b.CreateCall(check, {isFine, message});
    isFine = nullptr;
    count = 0;
  }

  Function *check;
  GlobalVariable *&sink;
  /// Whether all checks since the last branch hold, and if not, the first one's message.
  Value *isFine = nullptr, *message = nullptr;
  int count = 0;
  DenseSet<User *> visited;
  /// Since the last branch.
  SmallVector<Instruction *> computed;
};

} // namespace

void batchChecks(Module &module) {
  Function *check = module.getFunction(kCheckFunction);
  if (!check)
    return;
  DenseMap<Value *, int> counts;
  for (User *call : check->users()) {
    ++counts[cast<Instruction>(call)->getParent()];
    ++counts[cast<Instruction>(call)->getFunction()];
  }
  GlobalVariable *sink = nullptr;
  for (Function &function : module) {
    for (BasicBlock &block : function) {
      if (counts.lookup(&function) < kManyChecksInFunction ||
          counts.lookup(&block) < kManyChecksInBlock)
        continue;
      Batch batch(check, sink);
      for (Instruction &instruction : make_early_inc_range(block))
        batch.visit(instruction);
    }
  }
}

} // namespace pleat

// SME's tiles work only in streaming mode, where vectors have the tiles' length and some of SVE's
// instructions are missing. LLVM switches modes and saves the tiles, as attributes tell it to.

#include "Backend/Paths.h"
#include "Backend/Steps.h"
#include "Support/VectorLength.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

asm(".section .rodata\n"
    "kSmeRoutines: .incbin \"" PLEAT_SME_ROUTINES "\"\n"
    ".byte 0\n"
    ".previous");
extern "C" __attribute__((visibility("hidden"))) const char kSmeRoutines[];

using namespace llvm;

namespace pleat {
namespace {

/// The caller switches modes. LLVM 22 can also have the callee do so, but then saves registers of
/// one length in slots of the other.
constexpr StringLiteral kStreams = "aarch64_pstate_sm_enabled";

bool isCallOf(const Instruction &instruction, StringRef prefix) {
  const auto *call = dyn_cast<IntrinsicInst>(&instruction);
  return call && call->getCalledFunction()->getName().starts_with(prefix);
}

bool usesTiles(const Instruction &instruction) {
  return isCallOf(instruction, kTileIntrinsicPrefix);
}

bool dependsOnLength(const Instruction &instruction) {
  if (const auto *address = dyn_cast<GetElementPtrInst>(&instruction);
      address && address->getSourceElementType()->isScalableTy())
    return true;
  if (const auto *slot = dyn_cast<AllocaInst>(&instruction))
    return slot->getAllocatedType()->isScalableTy();
  return isCallOf(instruction, "llvm.vscale") || usesTiles(instruction) ||
         instruction.getType()->isScalableTy() ||
         any_of(instruction.operands(),
                [](const Use &use) { return use->getType()->isScalableTy(); });
}

bool passesScalable(const FunctionType *type) {
  return any_of(type->subtypes(), [](const Type *each) { return each->isScalableTy(); });
}

/// Whoever takes the address of `function` gets an ordinary function that calls it.
void hideAddress(Function &function) {
  Function *ordinary = Function::Create(function.getFunctionType(), GlobalValue::InternalLinkage,
                                        function.getName() + ".ordinary", function.getParent());
  ordinary->copyAttributesFrom(&function);
  function.replaceUsesWithIf(ordinary, [](Use &use) {
    const auto *call = dyn_cast<CallInst>(use.getUser());
    return !call || !call->isCallee(&use);
  });
  IRBuilder<> b(BasicBlock::Create(function.getContext(), "", ordinary));
  Value *result =
      b.CreateCall(&function, SmallVector<Value *>(make_pointer_range(ordinary->args())));
  b.CreateRet(result->getType()->isVoidTy() ? nullptr : result);
}

void stream(Function &function) {
  // A scalable vector cannot cross a change of length, so who passes one streams already.
  if (!passesScalable(function.getFunctionType())) {
    if (none_of(instructions(function), dependsOnLength))
      return;
    if (function.hasAddressTaken())
      hideAddress(function);
    function.addFnAttr(Attribute::NoInline);
  }
  function.addFnAttr(kStreams);
  if (any_of(instructions(function), usesTiles))
    function.addFnAttr("aarch64_new_za");
  for (Instruction &instruction : instructions(function))
    if (auto *call = dyn_cast<CallInst>(&instruction);
        call && call->isIndirectCall() && passesScalable(call->getFunctionType()))
      call->addFnAttr(Attribute::get(function.getContext(), kStreams));
}

} // namespace

void chooseStreamingModes(Module &module) {
  for (Function &function : module) {
    if (!function.hasFnAttribute(kStreamingTag))
      continue;
    function.removeFnAttr(kStreamingTag);
    stream(function);
  }
}

void addStreamingRoutines(Module &module) {
  if (any_of(module, [](const Function &each) { return each.hasFnAttribute(kStreams); }))
    module.appendModuleInlineAsm(kSmeRoutines);
}

} // namespace pleat

// SME's tiles work only in streaming mode, where vectors have the tiles' length and some of SVE's
// instructions are missing. LLVM switches modes and saves the tiles, as attributes tell it to.

#include "Backend/Paths.h"
#include "Backend/Steps.h"
#include "Support/VectorLength.h"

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

constexpr StringLiteral kEnters = "aarch64_pstate_sm_body";
constexpr StringLiteral kExpects = "aarch64_pstate_sm_enabled";

bool isCallOf(const Instruction &instruction, StringRef prefix) {
  const auto *call = dyn_cast<IntrinsicInst>(&instruction);
  return call && call->getCalledFunction()->getName().starts_with(prefix);
}

bool usesTiles(const Instruction &instruction) {
  return isCallOf(instruction, "llvm.aarch64.sme.");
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

bool mayStream(const Function &function) {
  return function.hasFnAttribute(kEnters) || function.hasFnAttribute(kExpects);
}

} // namespace

void chooseStreamingModes(Module &module) {
  if (none_of(module, [](const Function &each) { return each.hasFnAttribute(kStreamingTag); }))
    return;
  for (Function &function : module) {
    bool isTagged = function.hasFnAttribute(kStreamingTag);
    function.removeFnAttr(kStreamingTag);
    if (function.isDeclaration())
      continue;
    bool hasTiles = any_of(instructions(function), usesTiles);
    if (hasTiles)
      function.addFnAttr("aarch64_new_za");
    // A scalable vector cannot cross a change of length.
    if (isTagged && passesScalable(function.getFunctionType())) {
      function.addFnAttr(kExpects);
    } else if (isTagged && any_of(instructions(function), dependsOnLength)) {
      function.addFnAttr(kEnters);
      function.addFnAttr(Attribute::NoInline);
    }
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallInst>(&instruction);
          call && isTagged && call->isIndirectCall() && passesScalable(call->getFunctionType()))
        call->addFnAttr(Attribute::get(module.getContext(), kExpects));
  }
}

void addStreamingRoutines(Module &module) {
  if (any_of(module, mayStream))
    module.appendModuleInlineAsm(kSmeRoutines);
}

} // namespace pleat

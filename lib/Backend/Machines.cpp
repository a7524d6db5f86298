// What LLVM must be told, or kept from assuming, on the machines with scalable vectors.

#include "Backend/Steps.h"
#include "Support/VectorLength.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace pleat {
namespace {

/// RISC-V passes every 32-bit integer sign-extended, and C code relies on it.
template <typename Callable>
void signExtendWords(Callable &callable) {
  FunctionType *type = callable.getFunctionType();
  if (type->getReturnType()->isIntegerTy(32))
    callable.addRetAttr(Attribute::SExt);
  for (auto [index, parameter] : enumerate(type->params()))
    if (parameter->isIntegerTy(32))
      callable.addParamAttr(index, Attribute::SExt);
}

void describeRiscV(Module &module, const Target &target) {
  LLVMContext &context = module.getContext();
  module.setModuleFlag(Module::Error, "target-abi", MDString::get(context, kRiscVAbi));
  for (Function &function : module) {
    if (function.isIntrinsic())
      continue;
    signExtendWords(function);
    if (!function.isDeclaration())
      function.addFnAttr(Attribute::getWithVScaleRangeArgs(
          context, target.vectorBits / target.scalableBits, target.maxVscale));
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallInst>(&instruction); call && call->isIndirectCall())
        signExtendWords(*call);
  }
}

/// LLVM takes `vscale` for a constant, and would move it, or a call of a function that does no more
/// than read it, across a call that changes it.
void keepFunctionsApart(Module &module) {
  if (none_of(kLengthSetters, [&](StringRef name) { return module.getFunction(name); }))
    return;
  for (Function &function : module) {
    if (function.isDeclaration() || function.hasFnAttribute(Attribute::AlwaysInline))
      continue;
    function.addFnAttr(Attribute::NoInline);
    IRBuilder<>(&*function.front().getFirstNonPHIOrDbgOrAlloca())
        .CreateIntrinsic(Intrinsic::sideeffect, {});
  }
}

bool isVscale(const Instruction &instruction) {
  const auto *call = dyn_cast<IntrinsicInst>(&instruction);
  return call && call->getIntrinsicID() == Intrinsic::vscale;
}

void hide(Use &operand) {
  IRBuilder<> b(cast<Instruction>(operand.getUser()));
  operand.set(hideInteger(b, operand));
}

} // namespace

Value *hideInteger(IRBuilderBase &b, Value *integer) {
  auto *identity = InlineAsm::get(FunctionType::get(b.getInt64Ty(), b.getInt64Ty(), false), "",
                                  "=r,0", /*hasSideEffects=*/false);
  CallInst *hidden = b.CreateCall(identity, b.CreateZExt(integer, b.getInt64Ty()));
  hidden->setDoesNotAccessMemory();
  return b.CreateTrunc(hidden, integer->getType());
}

std::string avoidTruncatingConversions(StringRef assembly) {
  std::string macros;
  for (StringRef family : {"vfcvt", "vfwcvt", "vfncvt"})
    for (StringRef result : {"x", "xu"})
      macros += formatv(R"(.macro {0}.rtz.{1}.f.{2} operands:vararg
  addi sp, sp, -16
  sd t0, 0(sp)
  fsrmi t0, 1
  {0}.{1}.f.{2} \operands
  fsrm t0
  ld t0, 0(sp)
  addi sp, sp, 16
.endm
)",
                        family, result, family == "vfncvt" ? "w" : "v");
  return macros + assembly.str();
}

void describeMachine(Module &module, const Target &target) {
  if (module.getTargetTriple().isRISCV())
    describeRiscV(module, target);
  // SVE gets no `vscale_range`, which would promise a power of two.
  if (module.getTargetTriple().isAArch64() && target.scalableBits) {
    keepFunctionsApart(module);
    // With this, assembly needs no flags.
    module.appendModuleInlineAsm(target.hasMatrixTiles ? ".arch_extension sve2\n.arch_extension sme"
                                                       : ".arch_extension sve");
  }
}

void keepProloguesAtEntry(Module &module) {
  // No other attribute turns off shrink-wrapping, and this one does nothing else by now.
  for (Function &function : module)
    if (!function.isDeclaration())
      function.addFnAttr(Attribute::SanitizeThread);
}

void hideDivisorsOfVscale(Module &module) {
  for (Function &function : module) {
    if (none_of(instructions(function), isVscale))
      continue;
    for (Instruction &division : instructions(function)) {
      Type *type = division.getType();
      if (!division.isIntDivRem() || !type->isIntegerTy() || type->getIntegerBitWidth() > 64 ||
          isa<Constant>(division.getOperand(1)))
        continue;
      hide(division.getOperandUse(1));
    }
  }
}

void hideOuterExtremes(Module &module) {
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    DominatorTree dominators(function);
    LoopInfo loops(dominators);
    for (Instruction &extreme : make_early_inc_range(instructions(function))) {
      const Loop *loop = loops.getLoopFor(extreme.getParent());
      if (!isa<MinMaxIntrinsic>(extreme) || !extreme.getType()->isIntegerTy() || !loop ||
          loop->isInnermost())
        continue;
      auto *frozen = new FreezeInst(&extreme, "", std::next(extreme.getIterator()));
      extreme.replaceUsesWithIf(frozen, [&](Use &use) { return use.getUser() != frozen; });
    }
  }
}

void hideSliceIndices(Module &module) {
  for (Function &intrinsic : module) {
    if (!intrinsic.getName().starts_with(kTileIntrinsicPrefix))
      continue;
    for (const Argument &parameter : intrinsic.args())
      if (parameter.getType()->isIntegerTy(32) && !parameter.hasAttribute(Attribute::ImmArg))
        for (User *call : intrinsic.users())
          hide(call->getOperandUse(parameter.getArgNo()));
  }
}

void spellAlternatingMasks(Module &module) {
  using namespace PatternMatch;
  for (Function &function : module) {
    for (Instruction &instruction : instructions(function)) {
      for (Use &operand : instruction.operands()) {
        const APInt *pair = nullptr;
        auto *type = dyn_cast<ScalableVectorType>(operand->getType());
        if (!type || !match(operand.get(), m_BitCast(m_APInt(pair))) || pair->getBitWidth() != 2)
          continue;
        IRBuilder<> b(&*function.front().getFirstNonPHIOrDbgOrAlloca());
        Type *half = VectorType::getHalfElementsVectorType(type);
        operand.set(b.CreateVectorInterleave(
            {ConstantInt::getBool(half, (*pair)[0]), ConstantInt::getBool(half, (*pair)[1])}));
      }
    }
  }
}

} // namespace pleat

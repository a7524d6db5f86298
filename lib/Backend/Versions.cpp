// Chains the copies of a program that a library has for several CPUs.

#include "Backend/Backend.h"
#include "Backend/Rows.h"
#include "Backend/Steps.h"

using namespace llvm;

namespace pleat {
namespace {

std::string nameInVersion(StringRef name, size_t number) {
  return number == 0 ? name.str() : (name + ".cpu" + Twine(number)).str();
}

/// Puts a function in the place of `own` that calls it, or else the next version's.
Function *defineChoice(Function *own, StringRef name, const Version &version) {
  RowBuilder b(*own->getParent());
  auto declare = [&](GlobalValue::LinkageTypes linkage, const std::string &symbol) {
    Function *function = Function::Create(own->getFunctionType(), linkage, symbol, b.module);
    function->setAttributes(own->getAttributes().removeFnAttributes(b.getContext()));
    return function;
  };
  Function *next = declare(GlobalValue::ExternalLinkage, nameInVersion(name, version.number + 1));
  next->setVisibility(GlobalValue::HiddenVisibility);
  Function *choice = declare(own->getLinkage(), "");
  // It runs before the CPU is known.
  choice->addFnAttr("target-cpu", version.targets.back().cpu);
  choice->addFnAttr("target-features", version.targets.back().features);
  choice->addFnAttr(Attribute::NoUnwind);
  own->replaceUsesWithIf(choice, [](Use &use) { return isa<GlobalAlias>(use.getUser()); });
  own->setName(name + ".own");
  own->setLinkage(GlobalValue::InternalLinkage);

  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", choice));
  FunctionCallee ask = b.module.getOrInsertFunction("__pleat_missing_feature", b.getPtrTy());
  cast<Function>(ask.getCallee())->setVisibility(GlobalValue::HiddenVisibility);
  Value *callee = b.CreateSelect(b.CreateIsNull(b.CreateCall(ask)), own, next);
  CallInst *call = b.CreateCall(own->getFunctionType(), callee,
                                SmallVector<Value *>(make_pointer_range(choice->args())));
  call->setAttributes(choice->getAttributes().removeFnAttributes(b.getContext()));
  call->setTailCallKind(CallInst::TCK_MustTail);
  call->getType()->isVoidTy() ? b.CreateRetVoid() : b.CreateRet(call);
  return choice;
}

} // namespace

Error chainVersions(Module &module, const Version &version) {
  if (module.getNamedGlobal("llvm.global_ctors") || module.getNamedGlobal("llvm.global_dtors"))
    return createStringError("a program with constructors or destructors takes only one --cpu");
  if (version.number > 0)
    for (GlobalAlias &alias : make_early_inc_range(module.aliases()))
      if (!alias.hasLocalLinkage())
        alias.eraseFromParent();
  auto isExported = [](Function *each) {
    return !each->isDeclaration() && !each->hasLocalLinkage();
  };
  for (Function *function : filter_to_vector(make_pointer_range(module), isExported)) {
    std::string name = function->getName().str();
    if (version.number + 1 < version.targets.size())
      function = defineChoice(function, name, version);
    function->setName(nameInVersion(name, version.number));
    if (version.number > 0)
      function->setVisibility(GlobalValue::HiddenVisibility);
  }
  return Error::success();
}

} // namespace pleat

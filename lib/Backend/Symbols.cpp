#include "Backend/Backend.h"
#include "Backend/Rows.h"
#include "Backend/Steps.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace pleat {

void hideDefinitions(Module &module, const DenseSet<GlobalValue *> &exported) {
  for (GlobalValue &symbol : module.global_values()) {
    if (symbol.isDeclaration() || exported.contains(&symbol) ||
        symbol.getName().starts_with("llvm."))
      continue;
    if (!symbol.hasLocalLinkage())
      symbol.setLinkage(GlobalValue::InternalLinkage);
    // Even a local symbol would take the calls that LLVM and the support routines make of libc.
    if (!symbol.getName().contains('.'))
      symbol.setName(symbol.getName() + ".local");
  }
}

void callThroughAddresses(Module &module, ArrayRef<Import> imports) {
  if (imports.empty())
    return;
  RowBuilder b(module);
  SmallVector<Constant *> rows;
  for (const Import &import : imports) {
    GlobalValue *symbol = module.getNamedValue(import.name);
    if (symbol->isThreadLocal())
      continue;
    GlobalVariable *address = b.define(import.name + ".address", symbol);
    address->setConstant(false);
    convertUsersOfConstantsToInstructions(symbol);
    for (Use &use : make_early_inc_range(symbol->uses())) {
      auto *user = dyn_cast<Instruction>(use.getUser());
      if (!user)
        continue;
      auto *merge = dyn_cast<PHINode>(user);
      b.SetInsertPoint(merge ? merge->getIncomingBlock(use)->getTerminator() : user);
      use.set(b.CreateLoad(b.getPtrTy(), address));
    }
    rows.push_back(b.row({b.string(import.library), b.string(import.name), address, b.null()}));
  }
  GlobalVariable *table = b.defineList<support::ImportRow>("__pleat_imports", rows);
  table->setConstant(false);
  Value *reader = module.getOrInsertFunction("__pleat_open_imports", b.getVoidTy()).getCallee();
  appendToCompilerUsed(module, {table, cast<GlobalValue>(reader)});
}

void spellSymbols(Module &module, bool forAssembler) {
  auto isPlain = [](char c) { return isAlnum(c) || c == '_' || c == '.'; };
  // Assemblers disagree on the escapes within a quoted name.
  auto needsEscape = [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; };
  for (GlobalValue &symbol : module.global_values()) {
    StringRef name = symbol.getName();
    bool startsAsNumber = !name.empty() && isDigit(name.front());
    if (symbol.isDeclaration() || (all_of(name, isPlain) && !startsAsNumber))
      continue;
    if (forAssembler && (startsAsNumber || any_of(name, needsEscape)))
      symbol.setLinkage(GlobalValue::InternalLinkage);
    if (symbol.hasLocalLinkage())
      symbol.setName("_" + asIdentifier(name));
  }
}

} // namespace pleat

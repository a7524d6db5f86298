#include "Backend/Steps.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace pleat {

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

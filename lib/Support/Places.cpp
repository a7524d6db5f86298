#include "Support/Places.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/JSON.h"

using namespace mlir;

namespace pleat {

std::string asPlainText(StringRef name) {
  constexpr unsigned char kDelete = 0x7f;
  bool isUnicode = llvm::json::isUTF8(name);
  std::string text;
  llvm::raw_string_ostream os(text);
  for (unsigned char byte : name.bytes()) {
    if (byte < ' ' || byte == kDelete || (byte > kDelete && !isUnicode))
      os << llvm::format("\\x%02X", byte);
    else
      os << byte;
  }
  return text;
}

std::string findLayer(Location loc) {
  auto named = loc->findInstanceOf<NameLoc>();
  return named ? asPlainText(named.getName()) : "";
}

FileLineColLoc findLine(Location loc) {
  auto named = loc->findInstanceOf<NameLoc>();
  auto own = named ? named.getChildLoc()->findInstanceOf<FileLineColLoc>() : nullptr;
  // The line of an inlined helper says nothing of the layer that called it.
  if (own || (named && loc->findInstanceOf<CallSiteLoc>()))
    return own;
  return loc->findInstanceOf<FileLineColLoc>();
}

} // namespace pleat

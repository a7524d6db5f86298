// Picks from the assembly of the support routines (see Support/Support.h) what a program needs.

#include "Backend/Paths.h"
#include "Backend/Rows.h"
#include "Backend/Steps.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

// For each file, its machine, its name and its text, as C strings. A file calls only later ones.
#define PLEAT_EMBED(machine, name, path)                                                           \
  ".asciz \"" machine "\", \"" name "\"\n.incbin \"" path "\"\n.byte 0\n"
asm(".section .rodata\n"
    "kSupportFiles:\n" PLEAT_SUPPORT_FILES(PLEAT_EMBED) ".byte 0\n"
                                                        ".previous");
extern "C" __attribute__((visibility("hidden"))) const char kSupportFiles[];

using namespace llvm;

namespace pleat {
namespace {

struct SupportFile {
  StringRef name;
  SmallVector<StringRef, 0> lines;
  SmallVector<StringRef> defined;
};

SmallVector<SupportFile, 0> supportFilesOf(const Triple &triple) {
  SmallVector<SupportFile, 0> files;
  const char *next = kSupportFiles;
  auto read = [&] {
    StringRef text = next;
    next += text.size() + 1;
    return text;
  };
  for (StringRef machine = read(); !machine.empty(); machine = read()) {
    SupportFile file{read()};
    StringRef text = read();
    if (machine != Triple::getArchTypeName(triple.getArch()))
      continue;
    text.split(file.lines, '\n', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
    for (StringRef line : file.lines)
      if (line.consume_front("\t.globl\t"))
        file.defined.push_back(line);
    files.push_back(std::move(file));
  }
  return files;
}

/// Appends the file without what only a whole object may say, and with labels of its own.
void appendFile(std::string &assembly, const SupportFile &file, bool keepsGlobals) {
  for (StringRef line : file.lines) {
    if (line.starts_with("\t.file") || line.starts_with("\t.attribute") ||
        (line.starts_with("\t.globl") && !keepsGlobals))
      continue;
    assembly += join(split(line, ".L"), (".L" + file.name + ".").str()) + "\n";
  }
}

/// Defines a function that gives the address of the calling thread's own `bytes`.
Function *defineThreadLocal(RowBuilder &b, StringRef name, size_t bytes) {
  auto *storage =
      new GlobalVariable(b.module, b.words(bytes), /*isConstant=*/false,
                         GlobalValue::InternalLinkage, Constant::getNullValue(b.words(bytes)),
                         name + ".storage", nullptr, GlobalValue::LocalDynamicTLSModel);
  Function *function = Function::Create(FunctionType::get(b.getPtrTy(), /*isVarArg=*/false),
                                        GlobalValue::InternalLinkage, name, b.module);
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", function));
  b.CreateRet(b.CreateThreadLocalAddress(storage));
  return function;
}

} // namespace

std::string pickSupport(Module &module, size_t exports, bool keepsGlobals) {
  std::string assembly;
  auto isWanted = [&](StringRef name) {
    const GlobalValue *symbol = module.getNamedValue(name);
    return (symbol && symbol->isDeclaration()) || StringRef(assembly).contains(name);
  };
  for (const SupportFile &file : supportFilesOf(module.getTargetTriple())) {
    if (none_of(file.defined, isWanted))
      continue;
    appendFile(assembly, file, keepsGlobals);
    for (StringRef name : file.defined)
      if (GlobalValue *symbol = module.getNamedValue(name))
        symbol->setVisibility(GlobalValue::HiddenVisibility);
  }

  RowBuilder b(module);
  const std::pair<StringRef, size_t> threadLocals[] = {
      {"__pleat_messages", exports * sizeof(support::Message)},
      {"__pleat_roaming_list", sizeof(support::RoamingList)},
      {"__pleat_stack_bounds", sizeof(support::StackBounds)},
      {"__pleat_cpus", sizeof(support::Cpus)}};
  for (auto [name, bytes] : threadLocals)
    if (isWanted(name))
      defineThreadLocal(b, name, bytes);
  // LLVM does not see that the assembly uses these.
  SmallVector<GlobalValue *> used;
  for (GlobalValue &symbol : module.global_values())
    if (symbol.hasLocalLinkage() && symbol.getName().starts_with("__pleat_"))
      used.push_back(&symbol);
  appendToCompilerUsed(module, used);
  return assembly;
}

} // namespace pleat

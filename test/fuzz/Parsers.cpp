// libFuzzer's target for each parser that Pleat has of its own; see docs/internals/testing.md.
// libFuzzer leaves arguments that start with `--` alone, so `--npy`, `--syntax` or `--table`
// chooses one.

#include "Driver/Parse.h"
#include "Runtime/Array.h"
#include "Support/Steps.h"
#include "pleat/Dialect/Abstract/Abstract.h"
#include "pleat/Dialect/Compute/Compute.h"
#include "pleat/Dialect/Compute/OpTable.h"
#include "pleat/Dialect/Compute/Passes.h"
#include "pleat/Dialect/Registers/RegistersOps.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SourceMgr.h"

#include <random>

using namespace mlir;

namespace pleat {
namespace {

/// In an input of `--table`, a program that uses the table may follow this.
constexpr StringLiteral kProgramMark = "\n# program\n";

void require(bool holds, StringRef promise) {
  if (!holds)
    llvm::reportFatalInternalError("it is not true that " + promise);
}

void requireMessage(llvm::Error error) {
  require(!llvm::toString(std::move(error)).empty(), "a refusal has a message");
}

void readNpy(StringRef input) {
  llvm::Expected<Array> array = parseNpy(input);
  if (!array)
    return requireMessage(array.takeError());
  std::string written;
  llvm::raw_string_ostream os(written);
  writeNpy(*array, os);
  Array again = llvm::cantFail(parseNpy(written));
  require(again.describe() == array->describe() && again.bytes() == array->bytes(),
          "an array reads back as it was written");
}

/// A context with Pleat's dialects, and of upstream's only `func` and those that they load.
class Programs {
public:
  explicit Programs(const std::shared_ptr<const compute::OpTable> &table) {
    DialectRegistry registry;
    registry.insert<abstract::AbstractDialect, compute::ComputeDialect, func::FuncDialect,
                    lanes::LanesDialect, registers::RegistersDialect>();
    registerShapedModels(registry);
    compute::registerOpTable(registry, table);
    context.appendDialectRegistry(registry);
    context.getDiagEngine().registerHandler([this](Diagnostic &) { hasMessage = true; });
  }

  void read(StringRef text) {
    // Bytecode has only upstream's reader; our types and attributes lie in it as text.
    if (isBytecode(llvm::MemoryBufferRef(text, "")))
      return;
    hasMessage = false;
    OwningOpRef<ModuleOp> module = parse(text);
    if (!module)
      return require(hasMessage, "a refusal has a message");
    std::string printed = spell(*module);
    std::string bytecode;
    llvm::raw_string_ostream os(bytecode);
    require(succeeded(writeBytecodeToFile(*module, os)), "a program can be written as bytecode");
    for (StringRef stored : {printed, bytecode}) {
      OwningOpRef<ModuleOp> again = parse(stored);
      require(again && spell(*again) == printed, "a program reads back as it was written");
    }
    PassManager pm(&context);
    pm.addPass(compute::createLowerComputePass());
    require(succeeded(pm.run(*module)), "a `compute` op that verifies can be lowered");
  }

private:
  OwningOpRef<ModuleOp> parse(StringRef bytes) {
    llvm::SourceMgr sources;
    return parseProgram(llvm::MemoryBuffer::getMemBufferCopy(bytes), sources, context);
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  bool hasMessage = false;
};

void readSyntax(StringRef input) {
  // A context is slow to make, and never frees a type.
  constexpr int kInputsForEachContext = 5000;
  static std::optional<Programs> programs;
  static int inputs = 0;
  if (inputs++ % kInputsForEachContext == 0)
    programs.emplace(std::make_shared<compute::OpTable>());
  programs->read(input);
}

void readTable(StringRef input) {
  auto [yaml, program] = input.split(kProgramMark);
  auto table = std::make_shared<compute::OpTable>();
  if (llvm::Error error = table->add(*llvm::MemoryBuffer::getMemBufferCopy(yaml, "table")))
    return requireMessage(std::move(error));
  if (!program.empty())
    Programs(table).read(program);
}

/// The numbers and the words of `text`, such as `4`, `x` and `f32` in `4xf32`.
SmallVector<StringRef> findTokens(StringRef text) {
  SmallVector<StringRef> tokens;
  while (!(text = text.drop_until(llvm::isAlnum)).empty()) {
    tokens.push_back(llvm::isDigit(text[0]) ? text.take_while(llvm::isDigit)
                     : text[0] == 'x'       ? text.take_front()
                                            : text.take_while(llvm::isAlnum));
    text = text.drop_front(tokens.back().size());
  }
  return tokens;
}

/// Replaces one token, or it and its twins, by another of its kind. Unlike a change of bytes, that
/// most often leaves something for the verifiers to look at.
std::string replaceToken(StringRef text, unsigned seed) {
  constexpr StringLiteral kNumbers[] = {
      "0", "1", "2", "3", "64", "65536", "?", "[4]", "-1", "4294967296", "9223372036854775807"};
  constexpr StringLiteral kTypes[] = {"i1",   "i8",  "ui8", "i128",         "index",
                                      "bf16", "f64", "f80", "complex<f32>", "vector<2xf32>"};
  SmallVector<StringRef> tokens = findTokens(text);
  if (tokens.empty())
    return text.str();
  std::mt19937 random(seed);
  auto pick = [&](const auto &items) -> StringRef { return items[random() % std::size(items)]; };
  StringRef old = pick(tokens);
  StringRef replacement = llvm::isDigit(old.front())  ? pick(kNumbers)
                          : llvm::isDigit(old.back()) ? pick(kTypes)
                                                      : pick(tokens);
  bool withTwins = random() % 2 == 0;
  std::string result = text.str();
  for (StringRef token : llvm::reverse(tokens))
    if (withTwins ? token == old : token.data() == old.data())
      result.replace(token.data() - text.data(), token.size(), replacement);
  return result;
}

using Reader = void (*)(StringRef);
constexpr std::pair<StringLiteral, Reader> kReaders[] = {
    {"--npy", readNpy}, {"--syntax", readSyntax}, {"--table", readTable}};
Reader chosen = nullptr;

} // namespace

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer declares it so.
extern "C" int LLVMFuzzerInitialize(int *count, char ***arguments) {
  for (auto [flag, reader] : kReaders)
    if (llvm::is_contained(ArrayRef(*arguments, *count), flag))
      chosen = reader;
  if (!chosen)
    llvm::reportFatalUsageError("choose a parser: --npy, --syntax or --table");
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t room, unsigned seed) {
  if (seed % 2 == 0)
    return LLVMFuzzerMutate(data, size, room);
  return replaceToken({data, size}, seed).copy(data, room);
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  chosen({data, size});
  return 0;
}

} // namespace pleat

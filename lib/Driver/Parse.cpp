#include "Driver/Parse.h"

#include "pleat/Shaped/Shaped.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace pleat {
namespace {

constexpr StringLiteral kByteOrderMark = "\xEF\xBB\xBF";

LogicalResult refuseNesting(Location loc) {
  return emitError(loc) << "the program is nested more than " << kMaxNesting << " levels deep";
}

/// The position of the quote that ends the string which opens at `start`, or the end of the text.
size_t endOfString(StringRef text, size_t start) {
  size_t at = text.find_first_of("\"\\\n", start + 1);
  while (at != StringRef::npos && text[at] == '\\')
    at = text.find_first_of("\"\\\n", at + 2);
  return std::min(at, text.size());
}

/// The parser recurses at each bracket, so this runs before it. Gives the first bracket too deep.
std::optional<size_t> findDeepBracket(StringRef text) {
  SmallVector<char> open;
  for (size_t at = 0; at < text.size(); ++at) {
    char c = text[at];
    if (c == '"') {
      at = endOfString(text, at);
    } else if (text.substr(at).starts_with("//")) {
      at = std::min(text.find_first_of("\r\n", at), text.size());
    } else if (text.substr(at).starts_with("->")) {
      ++at;
    } else if (StringRef("([{<").contains(c)) {
      open.push_back(c);
      if (open.size() > kMaxNesting)
        return at;
    } else if (c == '>' && !open.empty() && open.back() == '<') {
      open.pop_back();
    } else if (StringRef(")]}").contains(c)) {
      // A `<` that is still open was a comparison.
      while (!open.empty() && open.pop_back_val() == '<') {
      }
    }
  }
  return std::nullopt;
}

/// Says which limit `type` exceeds, if any.
std::string findExcess(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type); integer && integer.getWidth() > kMaxIntegerBits)
    return "an integer has at most " + std::to_string(kMaxIntegerBits) + " bits";
  if (type.isInteger(0))
    return "an integer has at least 1 bit";
  auto shaped = dyn_cast<RankedShaped>(type);
  if (!shaped)
    return "";
  if (shaped.getRank() > kMaxRank)
    return "a type has at most " + std::to_string(kMaxRank) + " dimensions";
  bool isVector = isa<VectorType>(type);
  uint64_t limit = isVector ? kMaxVectorElements : kMaxStaticElements;
  uint64_t elements = 1;
  for (Extent extent : shaped.getShape()) {
    int64_t size = extent.tryGetSize().value_or(extent.tryGetMultiplier().value_or(1));
    elements = llvm::SaturatingMultiply<uint64_t>(elements, std::max<int64_t>(size, 1));
  }
  if (elements > limit)
    return (isVector ? "a vector has at most " : "a tensor or memref has at most ") +
           std::to_string(limit) + " elements";
  return "";
}

/// Walks without recursion, as bytecode has had no check of its depth.
LogicalResult checkLimits(ModuleOp module) {
  std::string excess;
  AttrTypeWalker walker;
  walker.addWalk([&](Type type) {
    excess = findExcess(type);
    return excess.empty() ? WalkResult::advance() : WalkResult::interrupt();
  });
  SmallVector<std::pair<Operation *, int>> pending{{module, 0}};
  while (!pending.empty()) {
    auto [op, depth] = pending.pop_back_val();
    if (depth > kMaxNesting)
      return refuseNesting(op->getLoc());
    SmallVector<Type> types(op->getResultTypes());
    for (Region &region : op->getRegions()) {
      for (Block &block : region) {
        llvm::append_range(types, block.getArgumentTypes());
        for (Operation &inner : llvm::reverse(block))
          pending.emplace_back(&inner, depth + 1);
      }
    }
    if (llvm::any_of(types, [&](Type type) { return walker.walk(type).wasInterrupted(); }) ||
        walker.walk(op->getAttrDictionary()).wasInterrupted())
      return emitError(op->getLoc()) << "'" << op->getName() << "' is past a limit: " << excess;
  }
  return success();
}

/// Upstream's verifier reads out of bounds on a transposition of no dimensions, which is a copy.
void respellEmptyTranspose(linalg::TransposeOp op) {
  DenseI64ArrayAttr permutation = op.getPermutationAttr();
  if (!permutation || !permutation.empty() || op->getNumOperands() != 2 ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<ShapedType>) ||
      getElementTypeOrSelf(op->getOperand(0)) != getElementTypeOrSelf(op->getOperand(1)))
    return;
  IRRewriter rewriter(op);
  rewriter.replaceOpWithNewOp<linalg::CopyOp>(op, op->getResultTypes(), op->getOperand(0),
                                              op->getOperand(1));
}

} // namespace

OwningOpRef<ModuleOp> parseProgram(std::unique_ptr<llvm::MemoryBuffer> buffer,
                                   llvm::SourceMgr &sources, MLIRContext &context) {
  StringRef text = buffer->getBuffer();
  if (text.consume_front(kByteOrderMark))
    buffer = llvm::MemoryBuffer::getMemBufferCopy(text, buffer->getBufferIdentifier());
  const llvm::MemoryBuffer &source = *buffer;
  sources.AddNewSourceBuffer(std::move(buffer), llvm::SMLoc());

  std::optional<size_t> deep =
      isBytecode(source) ? std::nullopt : findDeepBracket(source.getBuffer());
  if (deep) {
    auto [line, column] =
        sources.getLineAndColumn(llvm::SMLoc::getFromPointer(source.getBufferStart() + *deep));
    (void)refuseNesting(FileLineColLoc::get(&context, source.getBufferIdentifier(), line, column));
    return nullptr;
  }
  OwningOpRef<ModuleOp> module =
      parseSourceFile<ModuleOp>(sources, ParserConfig(&context, /*verifyAfterParse=*/false));
  if (!module || failed(checkLimits(*module)))
    return nullptr;
  module->walk(respellEmptyTranspose);
  if (failed(verify(*module)))
    return nullptr;
  return module;
}

} // namespace pleat

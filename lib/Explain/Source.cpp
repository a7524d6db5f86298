#include "Explain/Source.h"

#include "Support/Places.h"
#include "Support/Steps.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Interfaces/TilingInterface.h"
#include "mlir/Transforms/LocationSnapshot.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace pleat::explain {
namespace {

constexpr int64_t kMaxPrintedElements = 16;

/// What tells the ops of the source apart. Those of a layer may share one.
Attribute keyOf(Location loc) {
  auto named = loc->findInstanceOf<NameLoc>();
  return named ? Attribute(named) : findLine(loc);
}

/// The value that is defined at `column`: the parser points behind `%x =`, and the printer before.
StringRef findValueName(StringRef line, unsigned column) {
  StringRef before = line.take_front(std::max(column, 1U) - 1);
  StringRef name = line.substr(before.size()).ltrim();
  before = before.rtrim();
  if (before.consume_back("="))
    name = before.substr(before.rfind('%'));
  if (!name.starts_with("%"))
    return "";
  return name.take_while([](char c) { return llvm::isAlnum(c) || StringRef("%$._-").contains(c); });
}

/// Contractions come before other reductions, and those before maps, fills and views. Then size
/// counts.
unsigned weigh(Operation *op) {
  constexpr unsigned kReduction = 100;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (isa<linalg::SoftmaxOp>(op) || op->getName().getDialectNamespace() == "array")
    return 2 * kReduction;
  if (auto tiled = dyn_cast<TilingInterface>(op);
      tiled && !structured &&
      llvm::is_contained(tiled.getLoopIteratorTypes(), utils::IteratorType::reduction))
    return kReduction * (op->getNumOperands() > 2 ? 3 : 1);
  if (!structured && op->getName().getDialectNamespace() != "compute" &&
      !(op->hasTrait<OpTrait::Elementwise>() && isa<TensorType>(op->getResult(0).getType())))
    return isa<linalg::PackOp, linalg::UnPackOp>(op);
  if (!structured || structured.getNumReductionLoops() == 0)
    return isa<linalg::FillOp, linalg::TransposeOp, linalg::BroadcastOp>(op) ? 2 : 3;
  unsigned doublings = 0;
  for (int64_t size : structured.getStaticLoopRanges())
    doublings +=
        llvm::Log2_64_Ceil(ShapedType::isDynamic(size) ? 1024 : std::max<int64_t>(size, 1));
  return kReduction * (structured.getNumDpsInputs() > 1 ? 3 : 1) +
         std::min(doublings, kReduction - 1);
}

} // namespace

Source::Source(ModuleOp program, llvm::MemoryBufferRef file, bool mustShow)
    : name(file.getBufferIdentifier()) {
  StringRef text = isBytecode(file) ? "" : file.getBuffer();
  auto findStray = [&](Operation *op) {
    // The body of a named op, and the module around a file, are not written down.
    if (isa<ModuleOp>(op) || contains(op->getLoc()))
      return isa<linalg::LinalgOp>(op) ? WalkResult::skip() : WalkResult::advance();
    return WalkResult::interrupt();
  };
  if (isImported(program)) {
    listLayers(program);
    text = printed;
  } else if (mustShow &&
             (text.empty() || program.walk<WalkOrder::PreOrder>(findStray).wasInterrupted())) {
    name += " (as printed)";
    llvm::raw_string_ostream os(printed);
    generateLocationsFromIR(
        os, name, program,
        OpPrintingFlags().elideLargeElementsAttrs(kMaxPrintedElements).elideLargeResourceString(0));
    text = printed;
  }
  llvm::append_range(lines, llvm::split(text.rtrim(), '\n'));
  program.walk<WalkOrder::PreOrder>([&](Operation *op) {
    Type type = op->getNumResults() == 1 ? op->getResult(0).getType() : Type();
    // The loops and slices that an op was tiled with have its place.
    Op found{op->getName().getStringRef(), dyn_cast_or_null<VectorType>(type), weigh(op)};
    if (Attribute key = keyOf(op->getLoc()))
      if (Op &known = ops[key]; known.name.empty() || found.weight > known.weight)
        known = found;
  });
}

bool Source::isImported(ModuleOp program) const {
  int64_t lead = 0;
  program.walk([&](Operation *op) {
    if (op->getNumResults() > 0)
      lead += contains(op->getLoc()) ? -1 : op->getLoc()->findInstanceOf<NameLoc>() ? 1 : 0;
  });
  return lead > 0;
}

/// A line for each layer, with its costliest op and the line that it came from.
void Source::listLayers(ModuleOp program) {
  listsLayers = true;
  SmallVector<Operation *> mainOps;
  program.walk<WalkOrder::PreOrder>([&](Operation *op) {
    std::string layer = findLayer(op->getLoc());
    if (layer.empty() || op->hasTrait<OpTrait::ConstantLike>())
      return;
    auto [line, isNew] = layerLines.try_emplace(layer, mainOps.size() + 1);
    if (isNew)
      mainOps.push_back(op);
    else if (weigh(op) > weigh(mainOps[line->second - 1]))
      mainOps[line->second - 1] = op;
  });
  for (Operation *op : mainOps)
    printed += describePlace(op->getLoc()) + op->getName().getStringRef().str() + "\n";
}

bool Source::contains(Location loc) const {
  FileLineColLoc place = findLine(loc);
  return place && place.getFilename() == name && place.getLine() > 0;
}

Mention Source::mention(Location loc) const {
  Mention mention{.place = describePlace(loc), .layer = findLayer(loc)};
  FileLineColLoc place = findLine(loc);
  StringRef value;
  if (listsLayers) {
    mention.line = layerLines.lookup(mention.layer);
  } else if (contains(loc) && place.getLine() <= lines.size()) {
    mention.line = place.getLine();
    mention.column = place.getColumn();
    value = findValueName(lines[mention.line - 1], mention.column);
  }
  StringRef op = ops.lookup(keyOf(loc)).name;
  mention.weight = ops.lookup(keyOf(loc)).weight;
  mention.label = (value + (value.empty() || op.empty() ? "" : " = ") + op).str();
  if (mention.label.empty())
    mention.label = "(no op of the source)";
  return mention;
}

VectorType Source::vectorAt(Location loc) const { return ops.lookup(keyOf(loc)).vector; }

} // namespace pleat::explain

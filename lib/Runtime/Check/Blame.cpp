// Finds the op at fault. The values at the top of the entry become further results, which shows
// their exact bits on any target. Within the loop or the call that is then to blame, each value is
// printed, every time that it is computed.
//
// A value that is exposed cannot be fused away or overwritten, which may hide the fault. The search
// then exposes each half of the values by itself, the earlier one first.

#include "Runtime/Check/Trial.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::check {
namespace {

constexpr int kMostCompilations = 32;
/// Printing inside loops may multiply the work.
constexpr int64_t kMostPrintingSteps = 20'000'000;

/// A result of `op`, or a memref as `op` leaves it.
struct Probe {
  Operation *op;
  Value value;
};

bool canCross(Type type) {
  auto function = FunctionType::get(type.getContext(), {}, type);
  return !errorToBool(Signature::describe("", function).takeError());
}

bool holdsStatements(Operation *op) {
  return isa<scf::SCFDialect, affine::AffineDialect>(op->getDialect())
             ? op->getNumRegions() > 0 && !op->hasTrait<OpTrait::IsTerminator>()
             : isa<func::FuncOp, memref::AllocaScopeOp>(op);
}

void addProbes(Operation *op, bool withMemory, SmallVectorImpl<Probe> &probes) {
  if (op->hasTrait<OpTrait::ConstantLike>() || op->hasTrait<OpTrait::IsTerminator>() ||
      isa<tensor::EmptyOp, bufferization::ToTensorOp, memref::ExtractAlignedPointerAsIndexOp,
          memref::ExtractStridedMetadataOp>(op))
    return;
  for (Value result : op->getResults())
    if (!isa<MemRefType>(result.getType()) && canCross(result.getType()))
      probes.push_back({op, result});
  if (!withMemory)
    return;
  SetVector<Value> written;
  op->walk([&](Operation *inner) {
    for (Value operand : inner->getOperands())
      if (isa<MemRefType>(operand.getType()) && canCross(operand.getType()) &&
          operand.getParentRegion()->isAncestor(op->getParentRegion()) &&
          (isa<CallOpInterface>(inner) || hasEffect<MemoryEffects::Write>(inner, operand)))
        written.insert(operand);
  });
  for (Value buffer : written)
    probes.push_back({op, buffer});
}

/// Those inside `op`, and inside the functions that it calls.
void addInnerProbes(Operation *op, DenseSet<Operation *> &seen, SmallVectorImpl<Probe> &probes) {
  if (auto call = dyn_cast<func::CallOp>(op))
    op = SymbolTable::lookupNearestSymbolFrom(op, call.getCalleeAttr());
  if (!holdsStatements(op) || !seen.insert(op).second)
    return;
  for (Region &region : op->getRegions()) {
    for (Operation &inner : region.getOps()) {
      addInnerProbes(&inner, seen, probes);
      // The store of one element is not worth the print of a buffer.
      addProbes(&inner, isa<DestinationStyleOpInterface, memref::CopyOp>(inner), probes);
    }
  }
}

SmallVector<Value> sizesOfProbe(ImplicitLocOpBuilder &b, Value value) {
  SmallVector<Value> sizes;
  for (int64_t dim : llvm::seq(cast<ShapedType>(value.getType()).getRank()))
    sizes.push_back(isa<TensorType>(value.getType()) ? Value(tensor::DimOp::create(b, value, dim))
                                                     : Value(memref::DimOp::create(b, value, dim)));
  return sizes;
}

Value snapshot(ImplicitLocOpBuilder &b, Value value) {
  auto type = dyn_cast<MemRefType>(value.getType());
  if (!type)
    return value;
  SmallVector<Value> dynamic;
  for (auto [size, stated] : llvm::zip_equal(sizesOfProbe(b, value), type.getShape()))
    if (ShapedType::isDynamic(stated))
      dynamic.push_back(size);
  Value copy =
      memref::AllocOp::create(b, MemRefType::get(type.getShape(), type.getElementType()), dynamic);
  memref::CopyOp::create(b, value, copy);
  return copy;
}

/// Gives the print, or null for a type that has none.
Operation *printElements(ImplicitLocOpBuilder &b, Value value) {
  Type element = getElementTypeOrSelf(value);
  if (!element.isIndex() && (!element.isIntOrFloat() || element.getIntOrFloatBitWidth() > 64))
    return nullptr;
  if (!isa<TensorType, MemRefType>(value.getType()))
    return vector::PrintOp::create(b, value);
  Value zero = arith::ConstantIndexOp::create(b, 0), one = arith::ConstantIndexOp::create(b, 1);
  SmallVector<Value> indices;
  for (Value size : sizesOfProbe(b, value)) {
    auto loop = scf::ForOp::create(b, zero, size, one);
    b.setInsertionPointToStart(loop.getBody());
    indices.push_back(loop.getInductionVar());
  }
  return vector::PrintOp::create(b, isa<TensorType>(value.getType())
                                        ? Value(tensor::ExtractOp::create(b, value, indices))
                                        : Value(memref::LoadOp::create(b, value, indices)));
}

class Search {
public:
  Search(Trial &trial, ModuleOp program) : trial(trial), program(program) {}

  /// Leaves `culprit` as it is if none of the probes differs.
  bool look(ArrayRef<Probe> probes, bool byPrinting) {
    if (probes.empty() || ++compilations > kMostCompilations)
      return false;
    Sight sight = expose(probes, byPrinting);
    if (sight != Sight::Hidden || probes.size() == 1)
      return sight == Sight::Wrong;
    size_t half = probes.size() / 2;
    return look(probes.take_front(half), byPrinting) || look(probes.drop_front(half), byPrinting);
  }

  Operation *culprit = nullptr;
  std::string message;
  bool hasHidden = false;

private:
  /// `Right` means that the fault showed, and not in a probe.
  enum class Sight : uint8_t { Wrong, Right, Hidden };

  Sight blame(const Probe &probe, std::string text) {
    culprit = probe.op;
    message = std::move(text);
    return Sight::Wrong;
  }

  Sight expose(ArrayRef<Probe> probes, bool byPrinting) {
    IRMapping copies;
    OwningOpRef<ModuleOp> version = cast<ModuleOp>(program->clone(copies));
    auto function = cast<func::FuncOp>(trial.findEntry(*version));
    DenseMap<Operation *, const Probe *> prints;
    SmallVector<Value> exposed;
    for (const Probe &probe : probes) {
      ImplicitLocOpBuilder b(probe.op->getLoc(), probe.op->getContext());
      b.setInsertionPointAfter(copies.lookup(probe.op));
      if (!byPrinting)
        exposed.push_back(snapshot(b, copies.lookup(probe.value)));
      else if (Operation *print = printElements(b, copies.lookup(probe.value)))
        prints[print] = &probe;
    }
    function.walk([&](func::ReturnOp end) { end.getOperandsMutable().append(exposed); });
    size_t own = trial.entry.results.size();
    for (Value value : exposed)
      (void)function.insertResult(function.getNumResults(), value.getType(), nullptr);

    reference::Outcome expected = trial.interpret(*version, byPrinting ? kMostPrintingSteps : 0);
    if (expected.fault)
      return Sight::Hidden;
    std::optional<Run> run = expectedToOptional(trial.run(*version));
    if (!run)
      return Sight::Hidden;
    std::optional<reference::Finding> printed = findDifference(expected.printed, run->printed);
    if (const Probe *probe = printed ? prints.lookup(printed->op) : nullptr)
      return blame(*probe, "gives a value that " +
                               StringRef(printed->message).split(" that ").second.str());
    if (!run->failure.empty())
      return Sight::Right;
    bool shows = printed.has_value();
    for (auto [number, wanted, given] : llvm::enumerate(expected.outputs, run->outputs)) {
      std::optional<std::string> difference = findDifference(wanted, dataOf(given));
      if (difference && number >= own && number - own < exposed.size()) {
        const Probe &probe = probes[number - own];
        bool isMemory = isa<MemRefType>(probe.value.getType());
        return blame(probe,
                     (isMemory ? "leaves memory that " : "gives a value that ") + *difference);
      }
      shows |= difference.has_value();
    }
    hasHidden |= !shows;
    return shows ? Sight::Right : Sight::Hidden;
  }

  Trial &trial;
  ModuleOp program;
  int compilations = 0;
};

} // namespace

std::optional<Blame> findFirstWrongOp(Trial &trial, ModuleOp program) {
  program.getContext()
      ->loadDialect<arith::ArithDialect, memref::MemRefDialect, scf::SCFDialect,
                    tensor::TensorDialect, vector::VectorDialect>();
  Operation *entry = trial.findEntry(program);
  SmallVector<Probe> outer, inner;
  // A further result would break the calls of a function that calls itself.
  if (SymbolTable::symbolKnownUseEmpty(entry, program))
    for (Operation &op : entry->getRegion(0).front())
      addProbes(&op, /*withMemory=*/true, outer);
  Search search(trial, program);
  search.look(outer, /*byPrinting=*/false);
  bool isShy = search.hasHidden;
  DenseSet<Operation *> seen;
  if (!trial.session.request.device)
    addInnerProbes(search.culprit ? search.culprit : entry, seen, inner);
  if (search.look(inner, /*byPrinting=*/true))
    isShy = search.hasHidden;
  if (!search.culprit)
    return std::nullopt;
  return Blame{search.culprit->getLoc(), search.culprit->getName(), search.message, isShy};
}

} // namespace pleat::check

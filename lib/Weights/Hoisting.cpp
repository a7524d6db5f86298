// Moves what depends only on weights and constants into steps. Such a value is *fixed*.
//
// A first walk finds the fixed values and what each is like. A second, from the ops that are not
// fixed, picks the latest ones that are worth storing. What would grow, as a broadcast or a
// dequantized matrix does, stays in the program and is fused with its reader.

#include "ABI/Signature.h"
#include "Support/Memory.h"
#include "Support/Ops.h"
#include "Support/Steps.h"
#include "Upstream/Rewrite.h"
#include "Weights/Passes.h"
#include "Weights/Table.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace pleat::weights {
namespace {

/// What is made of parameters may take a quarter more than they do, and so many bytes besides.
constexpr int64_t kSlackBytes = 1 << 10;
/// A table is made of next to nothing. These bound one that is costly to compute, one that is
/// cheap, and all of a program's.
constexpr int64_t kMostCostlyBytes = 4 << 20, kMostCheapBytes = 256 << 10;
constexpr int64_t kMostTableBytes = 16 << 20;
/// A cheap table has this many times the bytes of its sources, which no dequantization has.
constexpr int64_t kTableGrowth = 32;

struct Fixed {
  /// What would be kept in its place if it were not stored.
  int64_t sourceBytes = 0;
  /// The dimensions along which its elements may differ.
  llvm::SmallBitVector varies;
  bool readsParameters = false;
  /// Whether more than plain arithmetic lies between it and those sources.
  bool isCostly = false;
  bool isStorable = false;
};

SetVector<Value> findInputs(Operation *op) {
  SetVector<Value> values(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

bool isFreeView(Operation *op) {
  return isa<tensor::BitcastOp, tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
             tensor::ExtractSliceOp>(op);
}

/// Whether `op` transposes or broadcasts its first operand.
bool isRearrangement(Operation *op) {
  auto copy = dyn_cast<linalg::LinalgOp>(op);
  return copy && copy.getNumDpsInputs() == 1 && op->getNumResults() == 1 &&
         copy.getNumReductionLoops() == 0 && copy.getBlock()->without_terminator().empty() &&
         copy.getBlock()->getTerminator()->getOperand(0) == copy.getBlock()->getArgument(0);
}

bool isScalarDialect(Operation *op) {
  return llvm::is_contained({"arith", "complex", "index", "math"},
                            op->getName().getDialectNamespace());
}

/// Whether `op` itself is harmless on any path, whatever was checked before it.
bool cannotFail(Operation *op) {
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    return llvm::all_of(loops.getIndexingMapsArray(), [](AffineMap map) {
      return map.isProjectedPermutation(/*allowZeroInResults=*/true);
    });
  if (isa<tensor::ExtractSliceOp, tensor::InsertSliceOp, tensor::PadOp>(op))
    return llvm::all_of(op->getOperandTypes(), llvm::IsaPred<TensorType>);
  return isScalarDialect(op)
             ? !mayTrap(op)
             : isFreeView(op) ||
                   isa<linalg::IndexOp, linalg::PackOp, linalg::SoftmaxOp, linalg::UnPackOp,
                       linalg::YieldOp, tensor::ConcatOp, tensor::EmptyOp, tensor::FromElementsOp,
                       tensor::SplatOp, tensor::YieldOp>(op);
}

/// Whether `op` itself ends, and does nothing but give results or fail.
bool onlyComputes(Operation *op) {
  if (isa<scf::WhileOp>(op) || op->getName().getDialectNamespace() == "llvm" ||
      touches(op, [](Type type) { return isa<BaseMemRefType>(type) || isScalable(type); }) ||
      op->getName().getStringRef() == "vector.vscale")
    return false;
  return isa<cf::AssertOp, linalg::LinalgOp>(op) ||
         op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() || isMemoryEffectFree(op);
}

bool isCostlyItself(Operation *op) {
  auto loops = dyn_cast<linalg::LinalgOp>(op);
  return (op->getName().getDialectNamespace() == "math" &&
          isa<FloatType>(getElementTypeOrSelf(op->getOperand(0)))) ||
         isa<linalg::SoftmaxOp, LoopLikeOpInterface>(op) ||
         (loops && loops.getNumReductionLoops() > 0);
}

/// Whether `use` is the factor of a product that gives the result its columns. The scheduler packs
/// that straight from where it lies, and knows better which layout is fast.
bool isPackedByItsReader(OpOperand &use) {
  auto op = dyn_cast<linalg::LinalgOp>(use.getOwner());
  if (!op || !op.isDpsInput(&use) || op.getNumDpsInputs() < 2 || op.getNumReductionLoops() == 0)
    return false;
  SmallVector<unsigned> loops;
  op.getParallelDims(loops);
  return llvm::any_of(loops, [&](unsigned loop) {
    return llvm::all_of(op.getDpsInputOperands(), [&](OpOperand *input) {
      return op.getMatchingIndexingMap(input).isFunctionOfDim(loop) == (input == &use);
    });
  });
}

class Hoister {
public:
  explicit Hoister(ModuleOp module) : table(module), symbols(module) {}

  void run(func::FuncOp function);

  Table table;

private:
  void visit(Region &region);
  bool isFixed(Operation *op, const SetVector<Value> &inputs) const;
  llvm::SmallBitVector findVaryingDims(OpResult result) const;
  void describe(Operation *op, const SetVector<Value> &inputs);
  bool isWorthStoring(RankedTensorType type, const Fixed &facts) const;
  void sinkRearrangements(OpOperand &use);
  void require(Value value);
  void storeShared();
  void store(Value value);

  SymbolTable symbols;
  int64_t tableBytes = 0;
  DenseMap<Value, Fixed> fixed;
  /// In the order of the function.
  SmallVector<Operation *> fixedOps, otherOps;
  DenseSet<Value> stored, required;
  /// A check that was moved out of an op may stand before it, and would not go along.
  bool hasPassedFixedCheck = false;
};

/// What may fail is fixed only if every call gets to it, and its checks are inside it.
bool Hoister::isFixed(Operation *op, const SetVector<Value> &inputs) const {
  auto isStatic = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor ? tensor.hasStaticShape() && !tensor.getEncoding() &&
                        !isa<VectorType>(tensor.getElementType())
                  : type.isIntOrIndexOrFloat() || isa<ComplexType>(type);
  };
  if (op->getNumResults() == 0 || !llvm::all_of(op->getResultTypes(), isStatic) ||
      !llvm::all_of(inputs, [&](Value input) { return fixed.contains(input); }) ||
      anyOp(op, [](Operation *inner) { return !onlyComputes(inner); }))
    return false;
  if (!anyOp(op, [](Operation *inner) { return !cannotFail(inner); }))
    return true;
  return op->getParentOp()->hasAttr(kEntryTag) && op->getBlock()->isEntryBlock() &&
         !hasPassedFixedCheck && llvm::none_of(inputs, [&](Value input) {
           return input.getType().isIntOrIndex() && fixed.at(input).sourceBytes > 0;
         });
}

llvm::SmallBitVector Hoister::findVaryingDims(OpResult result) const {
  Operation *op = result.getOwner();
  auto type = dyn_cast<ShapedType>(result.getType());
  llvm::SmallBitVector dims(type ? type.getRank() : 0);
  if (!type || isa<tensor::EmptyOp, tensor::SplatOp>(op))
    return dims;
  if (op->hasTrait<OpTrait::Elementwise>()) {
    for (Value operand : op->getOperands())
      dims |= fixed.at(operand).varies;
    return dims;
  }
  auto loops = dyn_cast<linalg::LinalgOp>(op);
  if (!loops) {
    SplatElementsAttr splat;
    bool isUniform = isFreeView(op) ? fixed.at(op->getOperand(0)).varies.none()
                                    : matchPattern(op, m_Constant(&splat));
    return isUniform ? dims : dims.set();
  }
  llvm::SmallBitVector used(loops.getNumLoops());
  op->walk([&](linalg::IndexOp index) {
    if (index->getParentOfType<linalg::LinalgOp>() == loops)
      used.set(index.getDim());
  });
  for (OpOperand &operand : llvm::make_filter_range(op->getOpOperands(), readsElements))
    for (unsigned dim : fixed.at(operand.get()).varies.set_bits())
      for (unsigned loop : llvm::seq(loops.getNumLoops()))
        if (loops.getMatchingIndexingMap(&operand).getResult(dim).isFunctionOfDim(loop))
          used.set(loop);
  for (auto [dim, index] : llvm::enumerate(loops.getIndexingMapMatchingResult(result).getResults()))
    dims[dim] = !isa<AffineDimExpr>(index) || used.test(cast<AffineDimExpr>(index).getPosition());
  return dims;
}

bool Hoister::isWorthStoring(RankedTensorType type, const Fixed &facts) const {
  int64_t bytes = bytesOfStatic(type);
  for (auto [dim, size] : llvm::enumerate(type.getShape()))
    if (size == 0 || (size > 1 && !facts.varies.test(dim)))
      return false;
  if (facts.readsParameters && bytes <= facts.sourceBytes + facts.sourceBytes / 4 + kSlackBytes)
    return true;
  // Cheap integers are mostly indices, which the scheduler makes more of as formulas.
  bool isCheapTable = bytes <= kMostCheapBytes && bytes >= kTableGrowth * facts.sourceBytes &&
                      (!type.getElementType().isIntOrIndex() || type.getElementType().isInteger(1));
  return (facts.isCostly ? bytes <= kMostCostlyBytes : isCheapTable) &&
         tableBytes + bytes <= kMostTableBytes;
}

void Hoister::describe(Operation *op, const SetVector<Value> &inputs) {
  Fixed common{.isCostly = anyOp(op, isCostlyItself)};
  for (Value input : inputs) {
    const Fixed &facts = fixed.at(input);
    int64_t bytes =
        facts.isStorable ? bytesOfStatic(cast<ShapedType>(input.getType())) : facts.sourceBytes;
    common.sourceBytes = isa<tensor::ConcatOp, tensor::InsertSliceOp>(op)
                             ? common.sourceBytes + bytes
                             : std::max(common.sourceBytes, bytes);
    common.readsParameters |= facts.readsParameters;
    common.isCostly |= facts.isCostly && !facts.isStorable;
  }
  Attribute literal;
  matchPattern(op, m_Constant(&literal));
  for (OpResult result : op->getResults()) {
    Fixed facts = common;
    facts.varies = findVaryingDims(result);
    if (auto type = dyn_cast<RankedTensorType>(result.getType()); type && literal) {
      facts.readsParameters = isWeight(literal);
      facts.sourceBytes = facts.readsParameters || facts.varies.any() ? bytesOfStatic(type) : 0;
    } else if (type) {
      if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op); slice && type.getNumElements() > 0)
        facts.sourceBytes = static_cast<int64_t>(
            static_cast<double>(facts.sourceBytes) * static_cast<double>(type.getNumElements()) /
            std::max<double>(slice.getSourceType().getNumElements(), 1));
      facts.sourceBytes = std::min(facts.sourceBytes, bytesOfStatic(type));
      facts.isStorable = isWorthStoring(type, facts);
    }
    fixed[result] = std::move(facts);
  }
}

void Hoister::visit(Region &region) {
  for (Operation &op : region.getOps()) {
    SetVector<Value> inputs = findInputs(&op);
    if (isFixed(&op, inputs)) {
      describe(&op, inputs);
      fixedOps.push_back(&op);
      continue;
    }
    otherOps.push_back(&op);
    if (auto check = dyn_cast<cf::AssertOp>(op))
      hasPassedFixedCheck |=
          fixed.contains(check.getArg()) && !matchPattern(check.getArg(), m_One());
    // `linalg.index` would seem to depend on nothing.
    if (!isa<linalg::LinalgOp>(op))
      for (Region &inner : op.getRegions())
        visit(inner);
  }
}

/// Repeats the views and rearrangements that lead to `use` right before it, where they are sure to
/// be fused with it.
void Hoister::sinkRearrangements(OpOperand &use) {
  Operation *source = use.get().getDefiningOp();
  if (!fixed.contains(use.get()) || !(isFreeView(source) || isRearrangement(source)) ||
      !cannotFail(source))
    return;
  Operation *copy = OpBuilder(use.getOwner()).clone(*source);
  use.set(copy->getResult(0));
  otherOps.push_back(copy);
  sinkRearrangements(copy->getOpOperand(0));
}

/// The program needs `value` at each call.
void Hoister::require(Value value) {
  SmallVector<Value> pending{value};
  while (!pending.empty()) {
    value = pending.pop_back_val();
    auto facts = fixed.find(value);
    if (facts == fixed.end() || !required.insert(value).second)
      continue;
    Operation *op = value.getDefiningOp();
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!facts->second.isStorable || isFreeView(op) || !isWorthStoring(type, facts->second)) {
      llvm::append_range(pending, findInputs(op));
      continue;
    }
    stored.insert(value);
    tableBytes += bytesOfStatic(type) > 2 * facts->second.sourceBytes ? bytesOfStatic(type) : 0;
  }
}

/// What several steps need gets a step of its own.
void Hoister::storeShared() {
  // The stored value whose step computes each value; null where there are several.
  DenseMap<Value, Value> owners;
  for (Operation *op : llvm::reverse(fixedOps)) {
    for (Value result : op->getResults()) {
      auto found = owners.find(result);
      if (found != owners.end() && !found->second && fixed.at(result).isStorable && !isFreeView(op))
        stored.insert(result);
      if (found == owners.end() && !stored.contains(result))
        continue;
      Value owner = stored.contains(result) ? result : found->second;
      for (Value input : findInputs(op))
        if (auto [place, isNew] = owners.try_emplace(input, owner); place->second != owner)
          place->second = nullptr;
    }
  }
}

/// Replaces `value` by a weight. The stored values before it are weights already.
void Hoister::store(Value value) {
  OpBuilder b(value.getContext());
  auto step = func::FuncOp::create(value.getLoc(), "", b.getFunctionType({}, {}));
  Block *body = step.addEntryBlock();
  b.setInsertionPointToStart(body);
  SmallVector<Attribute> inputs;
  IRMapping mapping;
  // The order comes from the operands alone, so that equal layers get equal steps.
  for (SmallVector<Value> pending{value}; !pending.empty();) {
    Value next = pending.back();
    SetVector<Value> operands = findInputs(next.getDefiningOp());
    const auto *missing =
        llvm::find_if(operands, [&](Value operand) { return !mapping.contains(operand); });
    if (missing != operands.end()) {
      pending.push_back(*missing);
      continue;
    }
    pending.pop_back();
    if (Attribute literal; matchPattern(next, m_Constant(&literal)) && isWeight(literal)) {
      inputs.push_back(literal);
      mapping.map(next, body->addArgument(next.getType(), next.getLoc()));
    } else {
      b.clone(*next.getDefiningOp(), mapping);
    }
  }
  func::ReturnOp::create(b, value.getLoc(), mapping.lookup(value));
  step.setType(b.getFunctionType(body->getArgumentTypes(), value.getType()));
  TypedAttr weight = table.derive(step, inputs, cast<RankedTensorType>(value.getType()), symbols);
  b.setInsertionPointAfterValue(value);
  value.replaceAllUsesWith(arith::ConstantOp::create(b, value.getLoc(), weight));
}

void Hoister::run(func::FuncOp function) {
  hasPassedFixedCheck = false;
  visit(function.getBody());
  for (Operation *op : SmallVector<Operation *>(otherOps))
    for (OpOperand &use : op->getOpOperands())
      if (isPackedByItsReader(use))
        sinkRearrangements(use);
  for (Operation *op : otherOps) {
    for (OpOperand &use : llvm::make_filter_range(op->getOpOperands(), readsElements))
      require(use.get());
    if (isa<linalg::LinalgOp>(op))
      for (Value captured : findCaptured(op->getRegion(0)))
        require(captured);
  }
  storeShared();
  // An op with a check inside is not dead by itself, but a step now makes that check.
  DenseSet<Operation *> moved;
  for (Operation *op : fixedOps) {
    for (Value result : op->getResults()) {
      if (stored.contains(result)) {
        store(result);
        moved.insert(op);
      }
    }
  }
  for (Operation *op : llvm::reverse(fixedOps)) {
    if (!op->use_empty() || !(moved.contains(op) || isOpTriviallyDead(op)))
      continue;
    if (moved.contains(op))
      for (Value input : findInputs(op))
        moved.insert(input.getDefiningOp());
    op->erase();
  }
  fixed.clear();
  fixedOps.clear();
  otherOps.clear();
  stored.clear();
  required.clear();
}

} // namespace

void hoistPreparations(ModuleOp module) {
  if (!hasWeights(module))
    return;
  upstream::mergeEqualOps(module);
  Hoister hoister(module);
  for (auto function : llvm::to_vector(module.getOps<func::FuncOp>()))
    hoister.run(function);
  hoister.table.commit();
}

} // namespace pleat::weights

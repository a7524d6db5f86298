// Makes an elementwise op compute each lane that is needed once, and no other.

#include "Dialect/Lanes/Transforms.h"
#include "Support/Ops.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::lanes {

bool isElementwise(Operation *op) {
  // Other dialects' elementwise ops may be tied to the shapes that an instruction takes.
  return op->getNumResults() > 0 && isa<VectorType>(op->getResult(0).getType()) &&
         isa_and_present<arith::ArithDialect, math::MathDialect, vector::VectorDialect>(
             op->getDialect()) &&
         OpTrait::hasElementwiseMappableTraits(op) && hasLanes(op->getResult(0).getType());
}

void legalizeScalarOp(Operation *op) {
  if (!isa<vector::FMAOp>(op) || isa<VectorType>(op->getResult(0).getType()))
    return;
  OpBuilder builder(op);
  replaceOp(op, math::FmaOp::create(builder, op->getLoc(), op->getOperand(0), op->getOperand(1),
                                    op->getOperand(2)));
}

bool isUniform(const Movement &movement) {
  if (movement.sources.size() != 1)
    return false;
  const IndexMap &map = movement.map;
  SplatElementsAttr splat;
  return map == IndexMap::strided({{map.getSize(), 0}}, map.getOffset()) ||
         (!map.hasPoison() && matchPattern(movement.sources.front(), m_Constant(&splat)));
}

bool isCheapSlice(const IndexMap &map, Type source) {
  if (map.getSize() == 1)
    return true;
  if (!map.isStrided() || map.getDigits().back().stride != 1)
    return false;
  const Count &run = map.getDigits().back().extent;
  return run.divide(getShape(source).back()) || llvm::isPowerOf2_64(run.getCoefficient());
}

Shape getDistinctShape(const IndexMap::Repeats &repeats, const Shape &shape) {
  if (repeats.distinct.getSize() == 1)
    return {};
  if (repeats.spread.isIdentity())
    return shape;
  Shape kept;
  for (auto [dim, size] : llvm::enumerate(shape)) {
    std::optional<IndexMap> line = getLine(shape, dim).after(repeats.spread);
    if (!line || line->getReach() != 1)
      kept.push_back(size);
  }
  const Count &lanes = repeats.distinct.getSize();
  return getLaneCount(kept) == lanes ? kept : getFlatShape(lanes);
}

ViewOp getOnlyView(Value value) {
  auto first = value.use_empty() ? ViewOp() : dyn_cast<ViewOp>(*value.user_begin());
  bool isOnly = first && llvm::all_of(value.getUsers(), [&](Operation *user) {
                  auto view = dyn_cast<ViewOp>(user);
                  return view && view.getSources().size() == 1 && view.getMap() == first.getMap() &&
                         view.getType() == first.getType();
                });
  return isOnly ? first : ViewOp();
}

void redirectViews(Value value, const IndexMap &map) {
  for (Operation *user : value.getUsers())
    cast<ViewOp>(user).setMapAttr(IndexMapAttr::get(value.getContext(), map));
}

static SmallVector<OpOperand *> getVectorOperands(Operation *op) {
  SmallVector<OpOperand *> operands;
  for (OpOperand &operand : op->getOpOperands())
    if (isa<VectorType>(operand.get().getType()))
      operands.push_back(&operand);
  return operands;
}

/// Splits `operand` into the lanes on which to compute and their repetition, if that adds no
/// shuffle. If `mayWaste`, the op may also compute on lanes that are not used.
static std::optional<IndexMap::Repeats> getRepeats(const Movement &operand, bool mayWaste) {
  std::optional<IndexMap::Repeats> repeats = operand.map.splitRepeats();
  if (operand.sources.size() != 1 || !repeats || repeats->spread.isIdentity())
    return std::nullopt;
  Type source = operand.sources.front().getType();
  if (Movement{operand.sources, repeats->distinct}.invert() ||
      isCheapSlice(repeats->distinct, source))
    return repeats;
  if (!mayWaste || !(countLanes(source) + 1).isAtMost(operand.map.getSize()))
    return std::nullopt;
  return IndexMap::Repeats{IndexMap::identity(countLanes(source)), operand.map};
}

/// How `operands` repeat their lanes, if they do and all do so alike.
static std::optional<IndexMap::Repeats> getSharedRepeats(ArrayRef<Movement> operands,
                                                         bool mayWaste) {
  std::optional<IndexMap::Repeats> shared;
  for (const Movement &operand : operands) {
    if (isUniform(operand))
      continue;
    std::optional<IndexMap::Repeats> repeats = getRepeats(operand, mayWaste);
    if (!repeats || (shared && (shared->spread != repeats->spread ||
                                shared->distinct.getSize() != repeats->distinct.getSize())))
      return std::nullopt;
    shared = repeats;
  }
  if (shared)
    return shared;
  return IndexMap::strided({{operands.front().map.getSize(), 0}}).splitRepeats();
}

static bool sinkRepeatsOf(Operation *op) {
  SmallVector<OpOperand *> operands = getVectorOperands(op);
  if (llvm::none_of(operands, [](OpOperand *use) { return use->get().getDefiningOp<ViewOp>(); }))
    return false;
  std::vector<Movement> movements;
  for (OpOperand *operand : operands)
    movements.push_back(trace(operand->get()));
  // An unused lane may be a zero divisor, and upstream calls some divisions pure.
  bool mayWaste = isPure(op) && !mayTrap(op);
  std::optional<IndexMap::Repeats> shared = getSharedRepeats(movements, mayWaste);
  if (!shared || shared->spread.isIdentity())
    return false;

  Shape shape = getDistinctShape(*shared, getShape(op->getResult(0).getType()));
  IndexMap firstLane = IndexMap::strided({{shared->distinct.getSize(), 0}});
  OpBuilder builder(op);
  for (auto [operand, movement] : llvm::zip_equal(operands, movements)) {
    std::optional<IndexMap::Repeats> own = getRepeats(movement, mayWaste);
    operand->set(own && !isUniform(movement)
                     ? applyMap(builder, movement.sources.front(), own->distinct, shape)
                     : applyMap(builder, operand->get(), firstLane, shape));
  }
  builder.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    Type whole = result.getType();
    result.setType(getVectorOrScalarType(shape, getElementTypeOrSelf(whole)));
    Value spread = createView(builder, op->getLoc(), {{result}, shared->spread}, whole);
    result.replaceAllUsesExcept(spread, spread.getDefiningOp());
  }
  legalizeScalarOp(op);
  return true;
}

bool sinkRepeats(Operation *function) {
  bool changed = false;
  for (Operation *op : llvm::filter_to_vector(collect<Operation *>(function), isElementwise))
    changed |= sinkRepeatsOf(op);
  return changed;
}

static bool hoistSliceOf(Operation *op) {
  Value result = op->getResult(0);
  ViewOp view = getOnlyView(result);
  if (!view || op->getNumResults() != 1)
    return false;
  std::optional<IndexMap::Repeats> repeats = view.getMap().getValue().splitRepeats();
  if (!repeats || !(repeats->distinct.getSize() + 1).isAtMost(countLanes(result.getType())))
    return false;

  // A slice that takes a shuffle is hoisted only if it stays a single shuffle.
  llvm::SmallSetVector<Value, 4> operands;
  for (OpOperand *operand : getVectorOperands(op))
    operands.insert(operand->get());
  auto moves = [](Value operand) { return !isUniform(trace(operand)); };
  if (!isCheapSlice(repeats->distinct, result.getType())) {
    const IndexMap &map = view.getMap().getValue();
    if (llvm::count_if(operands, moves) > 1 ||
        !map.getSize().isAtMost(countLanes(result.getType())))
      return false;
    repeats = {map, IndexMap::identity(map.getSize())};
  }

  Shape shape = getDistinctShape(*repeats, getShape(view.getType()));
  OpBuilder builder(op);
  for (Value operand : operands) {
    op->replaceUsesOfWith(operand, applyMap(builder, operand, repeats->distinct, shape));
    // A dead view would stop the slice from going on through the op that it reads.
    if (operand.use_empty() && operand.getDefiningOp<ViewOp>())
      operand.getDefiningOp()->erase();
  }
  result.setType(getVectorOrScalarType(shape, getElementTypeOrSelf(result)));
  redirectViews(result, repeats->spread);
  legalizeScalarOp(op);
  return true;
}

bool hoistSlices(Operation *function) {
  bool changed = false;
  SmallVector<Operation *> ops =
      llvm::filter_to_vector(collect<Operation *>(function), isElementwise);
  for (Operation *op : llvm::reverse(ops))
    changed |= hoistSliceOf(op);
  return changed;
}

} // namespace pleat::lanes

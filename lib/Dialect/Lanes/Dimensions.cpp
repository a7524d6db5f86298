// Folds views into ops that name their dimensions, by renaming them: reductions, contractions
// and masks.

#include "Dialect/Lanes/Transforms.h"
#include "Support/FoldingBuilder.h"
#include "Upstream/Combine.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat::lanes {

/// Dimensions of a value, in a new order. Only unit dimensions may be left out.
using Order = SmallVector<int64_t>;

static Order getPlainOrder(Type type) {
  return llvm::to_vector(llvm::seq(std::ssize(getShape(type))));
}

static Shape reorder(const Shape &shape, const Order &order) {
  return llvm::map_to_vector<4>(order, [&](int64_t dim) { return shape[dim]; });
}

static IndexMap getReorderMap(const Shape &shape, const Order &order) {
  return Axes{order, SmallVector<int64_t>(shape.size())}.toMap(shape, reorder(shape, order));
}

static Value reorder(OpBuilder &builder, Value value, const Order &order) {
  Shape shape = getShape(value.getType());
  return applyMap(builder, value, getReorderMap(shape, order), reorder(shape, order));
}

/// Replaces `old` with `value`, which has the dimensions `order` of `old`.
static void replaceReordered(OpBuilder &builder, Operation *old, Value value, const Order &order) {
  Type type = old->getResult(0).getType();
  Axes back{Order(getShape(type).size(), Axes::none), SmallVector<int64_t>(order.size())};
  for (auto [place, dim] : llvm::enumerate(order))
    back.from[dim] = static_cast<int64_t>(place);
  Movement movement{{value}, back.toMap(getShape(value.getType()), getShape(type))};
  replaceOp(old, createView(builder, old->getLoc(), movement, type));
}

/// The order that sorts the dimensions of `type` as `map`, a permutation of a value of type
/// `other`, finds them there. Unit dimensions keep their places.
static Order getOrderIn(Type other, const IndexMap &map, Type type) {
  Order order = getPlainOrder(type);
  std::optional<Axes> axes = Axes::match(map, getShape(other), getShape(type));
  if (!axes)
    return order;
  auto walks = [&](int64_t dim) { return axes->from[dim] != Axes::none; };
  Order sorted = llvm::filter_to_vector(order, walks);
  llvm::sort(sorted, [&](int64_t a, int64_t b) { return axes->from[a] < axes->from[b]; });
  const int64_t *next = sorted.begin();
  for (int64_t &dim : order)
    dim = walks(dim) ? *next++ : dim;
  return order;
}

/// The order of dimensions that undoes the transpose, if any, that gives `value`.
static Order getSourceOrder(Value value) {
  Movement movement = trace(value);
  if (!movement.invert())
    return getPlainOrder(value.getType());
  return getOrderIn(movement.sources.front().getType(), movement.map, value.getType());
}

/// The order of dimensions that does the transpose, if any, that is the only use of `value`.
static Order getUserOrder(Value value) {
  ViewOp view = getOnlyView(value);
  std::optional<IndexMap> inverse =
      view ? Movement{{value}, view.getMap().getValue()}.invert() : std::nullopt;
  return inverse ? getOrderIn(view.getType(), *inverse, value.getType())
                 : getPlainOrder(value.getType());
}

static bool foldIntoOp(vector::MultiDimReductionOp op) {
  auto [root, mask] = getRootAndMask(op);
  Value source = op.getSource();
  Shape shape = getShape(source.getType());
  SmallVector<bool> isReduced = op.getReductionMask();
  auto reduces = [&](int64_t dim) { return isReduced[dim]; };

  // Floats must be summed in the same order as before.
  Order order = getSourceOrder(source);
  auto isUnit = [&](int64_t dim) { return shape[dim] == 1; };
  llvm::erase_if(order, isUnit);
  bool keepsSums = !isa<FloatType>(getElementTypeOrSelf(source)) ||
                   llvm::is_sorted(llvm::filter_to_vector(order, reduces));
  if (!keepsSums || !source.hasOneUse())
    llvm::sort(order);
  bool reducesAny = llvm::any_of(order, reduces);
  if (order == getPlainOrder(source.getType()) && order.size() > 1 && reducesAny)
    return false;

  Order accOrder;
  for (int64_t dim : order)
    if (!reduces(dim))
      accOrder.push_back(llvm::count(ArrayRef(isReduced).take_front(dim), false));
  OpBuilder builder(root);
  Location loc = op.getLoc();
  source = reorder(builder, source, order);
  Value acc = reorder(builder, op.getAcc(), accOrder);
  mask = mask ? reorder(builder, mask, order) : mask;
  Value result;
  if (reducesAny) {
    Operation *reduction =
        order.size() == 1
            ? vector::ReductionOp::create(builder, loc, op.getKind(), source, acc).getOperation()
            : vector::MultiDimReductionOp::create(
                  builder, loc, source, acc, llvm::map_to_vector(order, reduces), op.getKind());
    result = vector::maskOperation(builder, reduction, mask)->getResult(0);
  } else {
    result = foldedCombination(builder, loc, op.getKind(), source, acc);
    if (mask)
      result = arith::SelectOp::create(builder, loc, mask, result, acc);
  }
  replaceReordered(builder, root, result, accOrder);
  return true;
}

static bool foldIntoOp(vector::ReductionOp op) {
  if (getRootAndMask(op).second)
    return false;
  Value source = op.getVector();
  OpBuilder builder(op);
  if (countLanes(source.getType()) == 1) {
    Value result = reorder(builder, source, {});
    if (op.getAcc())
      result = foldedCombination(builder, op.getLoc(), op.getKind(), result, op.getAcc(),
                                 op.getFastmathAttr());
    replaceReordered(builder, op, result, {});
    return true;
  }
  // Integers may be combined in any order.
  Movement movement = trace(source);
  if (isa<FloatType>(op.getType()) || movement.map.isIdentity() || !movement.invert())
    return false;
  op.getVectorMutable().set(createView(
      builder, op.getLoc(), Movement::identity(movement.sources.front()), source.getType()));
  return true;
}

/// The loops of `op` that have one trip and can go. One loop is left to contract.
static llvm::SmallBitVector getDroppedLoops(vector::ContractionOp op) {
  SmallVector<int64_t> bounds;
  op.getIterationBounds(bounds);
  llvm::SmallBitVector dropped(bounds.size());
  std::vector<std::pair<int64_t, int64_t>> contracted = op.getContractingDimMap();
  auto getTrips = [&](auto dims) { return op.getLhsType().getDimSize(dims.first); };
  auto longest =
      llvm::max_element(contracted, [&](auto a, auto b) { return getTrips(a) < getTrips(b); });
  if (longest == contracted.end())
    return dropped;
  unsigned kept = op.getIndexingMapsArray().front().getDimPosition(longest->first);
  // Upstream lowers only the plainest contraction at every rank.
  bool isPlain =
      op.getKind() == vector::CombiningKind::ADD && !getRootAndMask(op).second &&
      llvm::all_equal({getElementTypeOrSelf(op.getLhs()), getElementTypeOrSelf(op.getRhs()),
                       getElementTypeOrSelf(op.getAcc())});
  for (auto [loop, bound] : llvm::enumerate(bounds))
    dropped[loop] = loop != kept && isPlain && bound == 1;
  return dropped;
}

static bool foldIntoOp(vector::ContractionOp op) {
  if (op.getLhsType().isScalable() || op.getRhsType().isScalable())
    return false;
  auto [root, mask] = getRootAndMask(op);
  bool isAccFree = isUniform(trace(op.getAcc())) || matchPattern(op.getAcc(), m_Constant());
  SmallVector<Order, 3> orders{getSourceOrder(op.getLhs()), getSourceOrder(op.getRhs()),
                               isAccFree ? getUserOrder(root->getResult(0))
                                         : getSourceOrder(op.getAcc())};
  llvm::SmallBitVector dropped = getDroppedLoops(op);
  if (dropped.none() && llvm::all_of(orders, [](const Order &o) { return llvm::is_sorted(o); }))
    return false;

  OpBuilder builder(root);
  SmallVector<Value> operands;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (auto [operand, order, map] : llvm::zip(op->getOperands(), orders, maps)) {
    AffineMap before = map;
    llvm::erase_if(order, [&](int64_t dim) { return dropped[before.getDimPosition(dim)]; });
    operands.push_back(reorder(builder, operand, order));
    map =
        compressDims(before.getSubMap(SmallVector<unsigned>(order.begin(), order.end())), dropped);
  }
  SmallVector<Attribute> iterators;
  for (auto [loop, iterator] : llvm::enumerate(op.getIteratorTypes()))
    if (!dropped[loop])
      iterators.push_back(iterator);
  Operation *contraction = vector::ContractionOp::create(
      builder, op.getLoc(), operands[0], operands[1], operands[2],
      builder.getAffineMapArrayAttr(maps), builder.getArrayAttr(iterators), op.getKind());
  replaceReordered(builder, root, vector::maskOperation(builder, contraction, mask)->getResult(0),
                   orders.back());
  return true;
}

static Value moveMask(OpBuilder &builder, vector::ConstantMaskOp mask, const Axes &axes,
                      VectorType type) {
  SmallVector<int64_t> bounds(mask.getMaskDimSizes());
  for (auto [bound, offset] : llvm::zip_equal(bounds, axes.offsets))
    bound -= offset;
  bool isEmpty = *llvm::min_element(bounds) <= 0;
  SmallVector<int64_t> sizes;
  for (auto [size, from] : llvm::zip_equal(type.getShape(), axes.from))
    sizes.push_back(isEmpty ? 0 : std::min(size, from == Axes::none ? size : bounds[from]));
  return vector::ConstantMaskOp::create(builder, mask.getLoc(), type, sizes);
}

static Value moveMask(OpBuilder &builder, vector::CreateMaskOp mask, const Axes &axes,
                      VectorType type) {
  FoldingBuilder b(mask.getLoc(), builder);
  SmallVector<Value> bounds;
  for (auto [size, from] : llvm::zip_equal(getShape(type), axes.from)) {
    Value bound = from == Axes::none ? b.index(size.getCoefficient()) : mask.getOperand(from);
    if (from == Axes::none && !size.isFixed()) {
      bound = arith::MulIOp::create(b, vector::VectorScaleOp::create(b), bound);
    } else if (from != Axes::none && axes.offsets[from] != 0) {
      Value offset = b.index(axes.offsets[from]);
      bound = folded<arith::MaxSIOp>(b, bound, offset);
      bound = b.minus(bound, offset);
    }
    bounds.push_back(bound);
  }
  // A dimension that is no longer walked can still switch off every lane.
  for (auto [dim, offset] : llvm::enumerate(axes.offsets)) {
    if (llvm::is_contained(axes.from, dim))
      continue;
    Value isOn = b.is(mask.getOperand(dim), IntTest::sgt, b.index(offset));
    bounds.back() = b.select(isOn, bounds.back(), b.index(0));
  }
  return vector::CreateMaskOp::create(b, type, bounds);
}

static bool foldIntoOp(ViewOp view) {
  Value source = view.getSources().front();
  Operation *mask = source.getDefiningOp();
  if (view.getSources().size() != 1 ||
      !isa_and_present<vector::ConstantMaskOp, vector::CreateMaskOp>(mask))
    return false;
  Shape from = getShape(source.getType());
  Shape to = getShape(view.getType());
  std::optional<Axes> axes = Axes::match(view.getMap().getValue(), from, to);
  if (!axes || from.empty() || to.empty())
    return false;
  OpBuilder builder(view);
  auto type = cast<VectorType>(view.getType());
  auto constant = dyn_cast<vector::ConstantMaskOp>(mask);
  replaceOp(view, constant ? moveMask(builder, constant, *axes, type)
                           : moveMask(builder, cast<vector::CreateMaskOp>(mask), *axes, type));
  return true;
}

bool foldIntoDimensions(Operation *function) {
  // Collected first, because a fold also erases the `vector.mask` around an op.
  SmallVector<Operation *> ops;
  function->walk([&](Operation *op) {
    if (isa<vector::MultiDimReductionOp, vector::ReductionOp, vector::ContractionOp, ViewOp>(op) &&
        llvm::all_of(op->getOperandTypes(), hasLanes) &&
        !hasSignedness(op->getOperand(0).getType()))
      ops.push_back(op);
  });
  bool changed = false;
  for (Operation *op : ops)
    changed |=
        TypeSwitch<Operation *, bool>(op)
            .Case<vector::MultiDimReductionOp, vector::ReductionOp, vector::ContractionOp, ViewOp>(
                [](auto known) { return foldIntoOp(known); })
            .Default(false);
  return changed;
}

} // namespace pleat::lanes

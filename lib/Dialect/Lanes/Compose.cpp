// One forward sweep that composes chains of movement ops.
//
// A movement op is not rewritten where it stands. Its result is remembered as a pending movement,
// and an op is built only when something else asks for the value. What is built, where and in
// what order thus depends on the maps and on the other ops, but not on how the maps were spelled.

#include "Dialect/Lanes/Transforms.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/RegionKindInterface.h"
#include "mlir/IR/TypeUtilities.h"

#include <unordered_map>

using namespace mlir;

namespace pleat::lanes {
namespace {

/// A place where ops may be built: the start of a block, or just after an op. Anchors are numbered
/// in dominance order, so the latest of several values is the one with the highest anchor.
struct Anchor {
  Block *block;
  /// What was put here last; null at the start of a block.
  Operation *last;
};
using AnchorNumber = size_t;

/// The result of a movement op that will be erased.
struct Pending {
  /// Its sources are constants, or values that stay.
  Movement movement;
  /// The start of the region that it may not leave.
  AnchorNumber scope;
  /// Once this is 0 the table is freed, so that memory does not grow with the chain.
  size_t usesLeft;
  Value built;
};

struct BuiltKey {
  Movement movement;
  Type type;
  AnchorNumber anchor;
  friend bool operator==(const BuiltKey &lhs, const BuiltKey &rhs) = default;
};

struct HashBuiltKey {
  size_t operator()(const BuiltKey &key) const {
    return llvm::hash_combine(llvm::hash_combine_range(key.movement.sources), key.movement.map,
                              key.type, key.anchor);
  }
};

class Composer {
public:
  Composer(MLIRContext *context, Notation notation) : builder(context), notation(notation) {}

  void run(Operation *function) {
    for (Region &region : function->getRegions())
      visit(region, std::nullopt);
    for (Operation *op : llvm::reverse(replaced))
      op->erase();
  }

private:
  void visit(Region &region, std::optional<AnchorNumber> scope);
  void visit(Operation *op, AnchorNumber scope);
  bool defer(Operation *op, AnchorNumber scope);
  Movement buildSources(Movement movement);
  Value build(Value value);
  Value build(Movement movement, Type type, AnchorNumber scope, Location loc);
  Movement mergeConstants(const Movement &movement, Type type, AnchorNumber scope, Location loc);
  Value getConstant(Attribute value, Type type, AnchorNumber scope, Location loc);
  Value buildAt(AnchorNumber number, function_ref<Value()> create);
  AnchorNumber addAnchor(Block *block, Operation *after, ValueRange values);

  OpBuilder builder;
  Notation notation;
  std::vector<Anchor> anchors;
  DenseMap<Value, AnchorNumber> anchorOf;
  DenseMap<Block *, AnchorNumber> lastAnchorOf;
  DenseMap<Value, Pending> pending;
  /// The scope of each constant that will be erased.
  DenseMap<Value, AnchorNumber> oldConstants;
  DenseMap<std::tuple<Attribute, Type, AnchorNumber>, Value> constants;
  std::unordered_map<BuiltKey, Value, HashBuiltKey> built;
  std::vector<Operation *> replaced;
};

} // namespace

static Attribute getConstantValue(Value value) {
  if (auto constant = value.getDefiningOp<arith::ConstantOp>())
    return constant.getValue();
  if (auto poison = value.getDefiningOp<ub::PoisonOp>())
    return poison.getValue();
  return {};
}

AnchorNumber Composer::addAnchor(Block *block, Operation *after, ValueRange values) {
  for (Value value : values)
    anchorOf[value] = anchors.size();
  lastAnchorOf[block] = anchors.size();
  anchors.push_back({block, after});
  return anchors.size() - 1;
}

void Composer::visit(Region &region, std::optional<AnchorNumber> scope) {
  if (region.empty())
    return;
  for (Block *block : getBlocksSortedByDominance(region)) {
    AnchorNumber start = addAnchor(block, nullptr, block->getArguments());
    if (!scope)
      scope = start;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*block)))
      visit(op, *scope);
  }
}

void Composer::visit(Operation *op, AnchorNumber scope) {
  SmallVector<Value> operands(op->getOperands());
  // Nothing is moved in a region where a use may come before its definition.
  bool isOrdered = mayHaveSSADominance(*op->getParentRegion());
  if (isOrdered && op->getNumResults() == 1 && getConstantValue(op->getResult(0))) {
    oldConstants[op->getResult(0)] = scope;
    replaced.push_back(op);
  } else if (isOrdered && defer(op, scope)) {
    replaced.push_back(op);
  } else {
    for (OpOperand &operand : op->getOpOperands())
      operand.set(build(operand.get()));
    // Other regions may run on another thread or device, so ops are not hoisted out of them.
    bool isTransparent =
        isa<scf::ForOp, scf::IfOp, scf::WhileOp, affine::AffineForOp, vector::MaskOp>(op);
    for (Region &region : op->getRegions())
      visit(region, isTransparent ? std::optional(scope) : std::nullopt);
    if (!op->hasTrait<OpTrait::IsTerminator>())
      addAnchor(op->getBlock(), op, op->getResults());
  }
  for (Value operand : operands)
    if (auto found = pending.find(operand); found != pending.end() && --found->second.usesLeft == 0)
      pending.erase(found);
}

/// Makes the results of `op` pending, if they are all movements that can be built later.
bool Composer::defer(Operation *op, AnchorNumber scope) {
  auto lookup = [&](Value value) -> std::optional<Movement> {
    auto found = pending.find(value);
    return found == pending.end() ? getMovement(value) : found->second.movement;
  };
  auto isPlaced = [&](Value value) {
    return anchorOf.contains(value) || pending.contains(value) || oldConstants.contains(value);
  };
  SmallVector<Movement, 1> movements;
  for (Value result : op->getResults()) {
    std::optional<Movement> own = getMovement(result);
    if (!own)
      return false;
    movements.push_back(resolve(std::move(*own), lookup));
    if (!movements.back().isViewable())
      if (std::optional<Movement> mosaic = getMosaic(result))
        movements.back() = resolve(std::move(*mosaic), lookup);
    if (!movements.back().isViewable() || !llvm::all_of(movements.back().sources, isPlaced))
      return false;
  }
  for (auto [result, movement] : llvm::zip_equal(op->getResults(), movements)) {
    if (result.use_empty())
      continue;
    Pending entry{buildSources(std::move(movement)), scope, result.getNumUses()};
    pending.try_emplace(result, std::move(entry));
  }
  return !movements.empty();
}

/// Builds the pending values with which `movement` could not be composed.
Movement Composer::buildSources(Movement movement) {
  bool changed = false;
  for (Value &source : movement.sources) {
    if (pending.contains(source)) {
      source = build(source);
      changed = true;
    }
  }
  return changed ? Movement::get(movement.sources, movement.map) : movement;
}

Value Composer::build(Value value) {
  if (auto constant = oldConstants.find(value); constant != oldConstants.end())
    return getConstant(getConstantValue(value), value.getType(), constant->second, value.getLoc());
  auto found = pending.find(value);
  if (found == pending.end())
    return value;
  Pending &entry = found->second;
  if (!entry.built)
    entry.built = build(entry.movement, value.getType(), entry.scope, value.getLoc());
  return entry.built;
}

Value Composer::buildAt(AnchorNumber number, function_ref<Value()> create) {
  Anchor &anchor = anchors[number];
  if (anchor.last)
    builder.setInsertionPointAfter(anchor.last);
  else
    builder.setInsertionPointToStart(anchor.block);
  Value value = create();
  anchor.last = value.getDefiningOp();
  for (Value result : anchor.last->getResults())
    anchorOf[result] = number;
  return value;
}

Value Composer::getConstant(Attribute value, Type type, AnchorNumber scope, Location loc) {
  Value &constant = constants[{value, type, scope}];
  if (!constant)
    constant = buildAt(scope, [&]() -> Value {
      if (auto poison = dyn_cast<ub::PoisonAttrInterface>(value))
        return ub::PoisonOp::create(builder, loc, type, poison);
      return arith::ConstantOp::create(builder, loc, cast<TypedAttr>(value));
    });
  return constant;
}

/// Gathers the constant lanes of a small movement in one constant of the result's type, each in
/// its final place, so that it no longer matters which constants they came from.
Movement Composer::mergeConstants(const Movement &movement, Type type, AnchorNumber scope,
                                  Location loc) {
  Type element = getElementTypeOrSelf(type);
  std::vector<Lane> lanes = movement.getLanes();
  SmallVector<Attribute> values(lanes.size());
  Attribute filler;
  size_t fromScalars = 0;
  size_t fromVectors = 0;
  for (auto [lane, value] : llvm::zip_equal(lanes, values)) {
    Attribute constant = lane.source ? getConstantValue(lane.source) : Attribute();
    if (isa_and_present<ub::PoisonAttr>(constant))
      lane = {};
    else if (constant)
      value = moveConstants(constant, IndexMap::strided({}, lane.index), element);
    filler = filler ? filler : value;
    if (lane.source && !value)
      ++(isa<VectorType>(lane.source.getType()) ? fromVectors : fromScalars);
  }
  if (!filler)
    return Movement::fromLanes(lanes);

  // Among scalars, as in a `from_elements`, the constants are scalars too.
  if (fromVectors == 0 && fromScalars > 1 && getShape(type).size() == 1) {
    for (auto [lane, value] : llvm::zip_equal(lanes, values))
      if (value)
        lane = {getConstant(value, element, scope, loc), 0};
    return Movement::fromLanes(lanes);
  }
  SmallVector<Attribute> filled(values);
  llvm::replace(filled, Attribute(), filler);
  auto vector = dyn_cast<VectorType>(type);
  Value merged =
      getConstant(vector ? DenseElementsAttr::get(vector, filled) : filler, type, scope, loc);
  if (fromVectors + fromScalars == 0)
    return Movement::identity(merged);
  for (auto [index, value] : llvm::enumerate(values))
    if (value)
      lanes[index] = {merged, static_cast<int64_t>(index)};
  return Movement::fromLanes(lanes);
}

Value Composer::build(Movement movement, Type type, AnchorNumber scope, Location loc) {
  auto poison = ub::PoisonAttr::get(builder.getContext());
  if (movement.sources.size() == 1 && getConstantValue(movement.sources.front())) {
    Attribute source = getConstantValue(movement.sources.front());
    if (Attribute value = source == poison ? source : moveConstants(source, movement.map, type))
      return getConstant(value, type, scope, loc);
  } else if (llvm::any_of(movement.sources, getConstantValue)) {
    movement = mergeConstants(movement, type, scope, loc);
  }
  if (movement.sources.empty())
    return getConstant(poison, type, scope, loc);

  AnchorNumber anchor = scope;
  for (Value &source : movement.sources) {
    source = build(source);
    anchor = std::max(anchor, anchorOf.at(source));
  }
  if (movement.map.isIdentity() && movement.sources.front().getType() == type)
    return movement.sources.front();
  if (auto found = built.find({movement, type, anchor}); found != built.end())
    return found->second;
  // Broadcasts wait for their first use in the block, or they would all hold registers at once.
  bool waits =
      movement.isSmall() && movement.map.isStrided() &&
      llvm::any_of(movement.map.getDigits(), [](auto &digit) { return digit.stride == 0; });
  Value value = buildAt(waits ? lastAnchorOf.at(anchors[anchor].block) : anchor, [&] {
    return notation == Notation::Views ? createView(builder, loc, movement, type)
                                       : spell(builder, loc, movement, type);
  });
  built.try_emplace({movement, type, anchor}, value);
  if (auto halves = value.getDefiningOp<vector::DeinterleaveOp>())
    for (Value half : halves.getResults())
      if (std::optional<Movement> other = getMovement(half))
        built.try_emplace({*other, type, anchor}, half);
  return value;
}

void eraseDeadOps(Operation *function) {
  function->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumRegions() == 0 && op->getNumResults() > 0 && isOpTriviallyDead(op))
      op->erase();
  });
}

void compose(Operation *function, Notation notation) {
  eraseDeadOps(function);
  Composer(function->getContext(), notation).run(function);
  eraseDeadOps(function);
}

} // namespace pleat::lanes

// Fits the body of an entry to the memory that its caller passes.

#include "Load/Boundary.h"
#include "ABI/Signature.h"
#include "Support/FoldingBuilder.h"
#include "Support/States.h"
#include "Support/Steps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat {
namespace {

/// Whether `op` is a bitcast whose two sides may lie in the same bytes. A float of fewer than eight
/// bits must leave the others clear, which an integer does not.
bool keepsBytes(Operation *op) {
  auto bitcast = dyn_cast_if_present<tensor::BitcastOp>(op);
  if (!bitcast || !bitcast.getType().hasRank())
    return false;
  Type to = bitcast.getType().getElementType(), from = getElementTypeOrSelf(bitcast.getSource());
  return withElement(bitcast.getSource().getType(), to) == bitcast.getType() &&
         (to.getIntOrFloatBitWidth() >= 8 || (to.isInteger() && from.isInteger()));
}

Value beforeBitcasts(Value value) {
  while (keepsBytes(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// The type that `argument` is used as, if no op sees its own elements. Otherwise its own.
Type findUsedType(BlockArgument argument, Value successor) {
  Type used = successor ? withElement(argument.getType(), getElementTypeOrSelf(successor))
                        : argument.getType();
  for (Operation *user : argument.getUsers()) {
    if (keepsBytes(user))
      used = user->getResult(0).getType();
    else if (!isa<tensor::DimOp, func::ReturnOp>(user))
      return argument.getType();
  }
  return used;
}

/// Makes `op` the bitcast of what is no bitcast, or erases it.
void shortenBitcast(tensor::BitcastOp op) {
  Value source = beforeBitcasts(op.getSource());
  if (source.getType() == op.getType())
    replaceOp(op, source);
  else
    op.getSourceMutable().assign(source);
}

/// `arith` takes only signless integers. The casts vanish in LLVM, which has no others.
Value bitcastElement(FoldingBuilder &b, Value value, Type type) {
  auto signless = [&](Type t) {
    return t.isInteger() ? b.getIntegerType(t.getIntOrFloatBitWidth()) : t;
  };
  auto relabel = [&](Value v, Type t) { return v.getType() == t ? v : b.relabel(t, v); };
  return relabel(
      folded<arith::BitcastOp>(b, signless(type), relabel(value, signless(value.getType()))), type);
}

void expandBitcast(tensor::BitcastOp op) {
  auto from = dyn_cast<RankedTensorType>(op.getSource().getType());
  if (!from || !op.getType().hasRank())
    return;
  FoldingBuilder b(op);
  Type element = op.getType().getElementType();
  Value empty = tensor::EmptyOp::create(b, from.clone(element), b.dynamicSizesOf(op.getSource()));
  auto map = linalg::GenericOp::create(
      b, empty.getType(), op.getSource(), empty,
      SmallVector<AffineMap>(2, b.getMultiDimIdentityMap(from.getRank())),
      SmallVector<utils::IteratorType>(from.getRank(), utils::IteratorType::parallel),
      [&](OpBuilder &inner, Location loc, ValueRange elements) {
        FoldingBuilder body(loc, inner);
        linalg::YieldOp::create(body, bitcastElement(body, elements.front(), element));
      });
  replaceOp(op, folded<tensor::CastOp>(b, op.getType(), map.getResult(0)));
}

bool isReshape(Operation *op) {
  return isa_and_present<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                         tensor::ReshapeOp>(op);
}

/// Whether `value` is computed afresh, and so may be stored anywhere. What is an update of `state`
/// lies there already.
bool isFormula(Value value, Value state) {
  while (isReshape(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<linalg::LinalgDialect>(op ? op->getDialect() : nullptr))
    return op && (op->hasTrait<OpTrait::Elementwise>() ||
                  isa<tensor::ConcatOp, tensor::GenerateOp, tensor::PadOp, tensor::SplatOp>(op));
  while (auto structured = value.getDefiningOp<linalg::LinalgOp>())
    value = structured.getTiedOpOperand(cast<OpResult>(value))->get();
  return value != state;
}

/// The last op before the return that reads `state`, also through views, or else `last`.
Operation *findLastReader(Value state, Operation *last) {
  for (Operation *user : state.getUsers()) {
    Operation *outer = state.getParentBlock()->findAncestorOpInBlock(*user);
    if (!outer || isa<tensor::DimOp, func::ReturnOp>(user))
      continue;
    if (!last || last->isBeforeInBlock(outer))
      last = outer;
    if (user == outer && (isReshape(user) || isa<tensor::ExtractSliceOp>(user)))
      last = findLastReader(user->getResult(0), last);
  }
  return last;
}

void aimAtState(OpOperand &returned, BlockArgument state, StringRef subject) {
  Value fresh = returned.get();
  Operation *last = findLastReader(state, fresh.getDefiningOp());
  FoldingBuilder b(fresh.getDefiningOp() ? fresh.getLoc() : returned.getOwner()->getLoc(),
                   last ? last->getNextNode() : returned.getOwner());
  Value fits;
  for (auto [given, made] : llvm::zip_equal(b.sizesOf(state), b.sizesOf(fresh)))
    fits = b.both(fits, b.is(given, IntTest::eq, made));
  if (fits && !matchPattern(fits, m_One()))
    cf::AssertOp::create(b, fits, ("the new value of " + subject + " has another shape").str())
        ->setAttr(kOperandCheckTag, b.getUnitAttr());
  returned.set(folded<tensor::CastOp>(b, state.getType(), fresh));
  if (!isFormula(fresh, state))
    return;
  // The group that computes the value takes this for its destination, if the old one is spare.
  auto copy = linalg::CopyOp::create(b, returned.get(), state);
  returned.set(copy.getResult(0));
  if (fresh.getType() == state.getType())
    fresh.replaceUsesWithIf(copy.getResult(0), [&](OpOperand &use) {
      return copy->isBeforeInBlock(copy->getBlock()->findAncestorOpInBlock(*use.getOwner()));
    });
}

} // namespace

void absorbBitcasts(func::FuncOp entry) {
  auto end = dyn_cast<func::ReturnOp>(entry.front().getTerminator());
  if (!end || !entry.getBody().hasOneBlock())
    return;
  DenseMap<Value, Value> successors;
  for (OpOperand &result : end->getOpOperands()) {
    result.set(beforeBitcasts(result.get()));
    if (Value state = findState(entry, result.getOperandNumber()))
      successors[state] = result.get();
  }
  for (BlockArgument argument : entry.getArguments())
    if (isa<RankedTensorType>(argument.getType()))
      argument.setType(findUsedType(argument, successors.lookup(argument)));
  llvm::for_each(collect<tensor::BitcastOp>(entry), shortenBitcast);
  FoldingBuilder b(end);
  for (OpOperand &result : end->getOpOperands()) {
    Value state = findState(entry, result.getOperandNumber()), value = result.get();
    if (state && getElementTypeOrSelf(state) != getElementTypeOrSelf(value))
      result.set(tensor::BitcastOp::create(
          b, withElement(value.getType(), getElementTypeOrSelf(state)), value));
  }
  entry.setType(b.getFunctionType(entry.front().getArgumentTypes(), end.getOperandTypes()));
}

void expandBitcasts(ModuleOp module) {
  SmallVector<tensor::BitcastOp> bitcasts = collect<tensor::BitcastOp>(module);
  for (tensor::BitcastOp op : llvm::reverse(bitcasts)) {
    if (op->use_empty())
      op.erase();
    else
      expandBitcast(op);
  }
}

LogicalResult aimAtStates(ModuleOp module) {
  for (auto entry : module.getOps<func::FuncOp>()) {
    auto end = entry->hasAttr(kEntryTag) ? dyn_cast<func::ReturnOp>(entry.front().getTerminator())
                                         : nullptr;
    if (!end)
      continue;
    Signature signature = Signature::ofEntry(entry);
    for (OpOperand &result : end->getOpOperands()) {
      if (BlockArgument state = findState(entry, result.getOperandNumber())) {
        entry.setArgAttr(state.getArgNumber(), kStateTag, UnitAttr::get(entry.getContext()));
        aimAtState(result, state, signature.describeArgument(state.getArgNumber()));
      }
    }
    entry.setType(entry.getFunctionType().clone(entry.getArgumentTypes(), end.getOperandTypes()));
  }
  return success();
}

} // namespace pleat

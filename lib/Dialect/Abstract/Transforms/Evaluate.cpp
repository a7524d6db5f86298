// Abstract evaluation, in two steps.
//
// Marking goes backwards from what must be kept, and finds how much of each value is needed:
// nothing, its shape, or its data. When a shape is first needed, the ops that compute it are built
// beside the real op, and are marked in their turn. It ends because a value's need only grows, and
// because the ops built for a shape ask only about the real op's operands.
//
// Sweeping then hands each tensor's users its abstract counterpart where that is enough, and erases
// the ops that were never marked.

#include "Dialect/Abstract/Transforms/ShapeRules.h"
#include "Upstream/Rewrite.h"
#include "pleat/Dialect/Abstract/Abstract.h"
#include "pleat/Dialect/Abstract/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace pleat::abstract {
namespace {

enum class Need : uint8_t { Nothing, Shape, Data };

/// The ops whose results and block arguments may change their types.
bool forwardsValues(Operation *op) {
  return isa<scf::ForOp, scf::IfOp, scf::WhileOp, scf::IndexSwitchOp>(op);
}

/// Whether `op` itself, leaving its regions aside, could be noticed by more than its results.
bool hasOwnEffects(Operation *op) {
  if (auto effects = dyn_cast<MemoryEffectOpInterface>(op))
    return !effects.hasNoEffect();
  return !op->hasTrait<OpTrait::HasRecursiveMemoryEffects>();
}

/// Whether an op that overwrites `tensor` is meant to write to the memory behind it, as it is to a
/// tile of a loop's result.
bool isDestination(Value tensor) {
  while (auto result = dyn_cast<OpResult>(tensor)) {
    Operation *op = result.getOwner();
    if (auto tied = dyn_cast<DestinationStyleOpInterface>(op))
      tensor = tied.getTiedOpOperand(result)->get();
    else if (isa<tensor::ExtractSliceOp, tensor::CastOp, tensor::ExpandShapeOp,
                 tensor::CollapseShapeOp>(op))
      tensor = op->getOperand(0);
    else
      return isa<bufferization::ToTensorOp, bufferization::AllocTensorOp>(op);
  }
  auto function = dyn_cast<func::FuncOp>(tensor.getParentBlock()->getParentOp());
  return !function || !function.isPublic();
}

/// Copies of functions without their effects. Each returns one result of the original, or its
/// shape.
class Twins {
public:
  explicit Twins(SymbolTable &symbols) : symbols(symbols) {}

  /// Gets as much of `result` as is needed from a twin. Gives null unless it is the result of a
  /// call, and the callee has one.
  Value buildCall(OpResult result, Need level);

  bool isTwin(func::CallOp call) const { return made.contains(symbols.lookup(call.getCallee())); }

private:
  func::FuncOp make(func::FuncOp original, unsigned result, Need level);

  SymbolTable &symbols;
  /// Null where there is none, and while one is being made, so that recursion finds none.
  DenseMap<std::tuple<Operation *, unsigned, Need>, func::FuncOp> twins;
  DenseSet<Operation *> made;
  int depth = 0;
};

class Evaluation {
public:
  /// With `twins`, only the results of `function` count. Without, its effects do too.
  Evaluation(func::FuncOp function, Twins *twins) : function(function), twins(twins) {}

  LogicalResult run() {
    mark();
    if (dependsOnMemory)
      return failure();
    if (twins)
      markGuards();
    sweep();
    return success();
  }

private:
  /// One variable of a loop or branch: the values that must have one type, and what flows in.
  struct Slot {
    SmallVector<Value> values;
    SmallVector<OpOperand *> sources;
  };

  void findSlots(Operation *op);
  void mark();
  void markGuards();
  void propagate();
  void keep(Operation *op);
  void need(Value value, Need level);
  void visit(Operation *op);
  void visit(Value value, Need level);
  void retype(const Slot &slot, Need level);
  void sweep();

  func::FuncOp function;
  Twins *twins;
  bool dependsOnMemory = false;

  SmallVector<Slot> slots;
  DenseMap<Value, size_t> slotOf;
  DenseSet<OpOperand *> forwarded;

  DenseSet<Operation *> kept;
  DenseMap<Value, Need> needs;
  /// What stands in for a value whose op may not be kept: its shape, or a twin's result.
  llvm::MapVector<Value, Value> counterparts;
  SmallVector<Operation *> pendingOps;
  SmallVector<std::pair<Value, Need>> pendingValues;
};

void Evaluation::findSlots(Operation *op) {
  // Asked of the ops themselves: their interface leaves out the edges that constants rule out.
  auto add = [&](ArrayRef<ValueRange> values, ArrayRef<MutableArrayRef<OpOperand>> sources) {
    for (size_t position : llvm::seq(values.front().size())) {
      Slot &slot = slots.emplace_back();
      for (ValueRange range : values) {
        slot.values.push_back(range[position]);
        slotOf[range[position]] = slots.size() - 1;
      }
      for (MutableArrayRef<OpOperand> range : sources) {
        slot.sources.push_back(&range[position]);
        forwarded.insert(&range[position]);
      }
    }
  };
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return add({loop.getResults(), loop.getRegionIterArgs()},
               {loop.getInitsMutable(), *loop.getYieldedValuesMutable()});
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    add({loop.getBeforeArguments()}, {loop->getOpOperands(), loop.getYieldOp()->getOpOperands()});
    return add({loop.getResults(), loop.getAfterArguments()},
               {loop.getConditionOp()->getOpOperands().drop_front()});
  }
  SmallVector<MutableArrayRef<OpOperand>> yields;
  for (Region &region : op->getRegions())
    for (Block &block : region)
      yields.push_back(block.getTerminator()->getOpOperands());
  add({op->getResults()}, yields);
}

void Evaluation::keep(Operation *op) {
  if (op != function && kept.insert(op).second)
    pendingOps.push_back(op);
}

void Evaluation::need(Value value, Need level) {
  auto tensor = dyn_cast<RankedTensorType>(value.getType());
  if (tensor ? bool(tensor.getEncoding()) : !isa<UnrankedTensorType>(value.getType()))
    level = Need::Data;
  if (Need &known = needs[value]; known < level) {
    known = level;
    pendingValues.emplace_back(value, level);
  }
}

void Evaluation::visit(Operation *op) {
  keep(op->getParentOp());
  auto call = dyn_cast<func::CallOp>(op);
  if (twins && hasOwnEffects(op) && !op->hasTrait<OpTrait::IsTerminator>() &&
      !isa<cf::AssertOp>(op) && !(call && twins->isTwin(call)))
    dependsOnMemory = true;
  for (OpOperand &operand : op->getOpOperands()) {
    if (forwarded.contains(&operand))
      continue;
    bool isWrittenTo =
        !twins && isa<DestinationStyleOpInterface>(op) && isDestination(operand.get());
    need(operand.get(), needsOnlyShape(operand) && !isWrittenTo ? Need::Shape : Need::Data);
  }
  for (Region &region : op->getRegions())
    for (Block &block : region)
      for (Operation &inner : block)
        if (!forwardsValues(op) || inner.hasTrait<OpTrait::IsTerminator>())
          keep(&inner);
}

void Evaluation::visit(Value value, Need level) {
  if (auto found = slotOf.find(value); found != slotOf.end()) {
    const Slot &slot = slots[found->second];
    keep(slot.sources.back()->getOwner());
    for (Value member : slot.values)
      need(member, level);
    for (OpOperand *source : slot.sources)
      need(source->get(), level);
    return;
  }
  auto result = dyn_cast<OpResult>(value);
  if (!result)
    return;
  if (needs[value] > level || kept.contains(result.getOwner()))
    return;
  OpBuilder builder(result.getOwner());
  Value counterpart = level == Need::Shape ? buildAbstractResult(builder, result) : Value();
  if (!counterpart && twins)
    counterpart = twins->buildCall(result, level);
  if (!counterpart)
    return level == Need::Data ? keep(result.getOwner()) : need(value, Need::Data);
  counterparts[value] = counterpart;
  need(counterpart, Need::Data);
}

void Evaluation::mark() {
  function.getBody().walk([&](Operation *op) {
    if (forwardsValues(op))
      findSlots(op);
    if (op->hasTrait<OpTrait::IsTerminator>() ? op->getParentOp() == function
                                              : !twins && hasOwnEffects(op))
      keep(op);
  });
  propagate();
}

/// An assertion may guard a division, a read or a loop that the results need. This keeps as much of
/// each as follows from sizes and from the data that is needed anyway.
void Evaluation::markGuards() {
  DenseSet<Value> derived;
  auto isArgument = [&](Value value) { return llvm::is_contained(function.getArguments(), value); };
  auto isKnown = [&](Value value) {
    return needs.lookup(value) == Need::Data || derived.contains(value) ||
           (isa<BlockArgument>(value) && !isArgument(value) && !slotOf.contains(value));
  };
  auto canServe = [&](OpOperand &use) {
    return isKnown(use.get()) || (needsOnlyShape(use) && (needs.lookup(use.get()) == Need::Shape ||
                                                          isArgument(use.get())));
  };
  auto keepPart = [&](cf::AssertOp check, Value part) {
    Operation *copy = OpBuilder(check).clone(*check);
    copy->setOperand(0, part);
    keep(copy);
  };
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (kept.contains(op))
      return WalkResult::advance();
    if (auto check = dyn_cast<cf::AssertOp>(op)) {
      llvm::SetVector<Value> parts(llvm::from_range, check->getOperands());
      for (size_t next = 0; next < parts.size(); ++next) {
        if (isKnown(parts[next]))
          keepPart(check, parts[next]);
        else if (auto both = parts[next].getDefiningOp<arith::AndIOp>())
          parts.insert_range(both.getOperands());
      }
    } else if (op->getNumRegions() == 0 && isMemoryEffectFree(op) &&
               llvm::none_of(op->getResultTypes(), llvm::IsaPred<TensorType>) &&
               llvm::all_of(op->getOpOperands(), canServe)) {
      derived.insert_range(op->getResults());
    }
    return WalkResult::skip();
  });
  propagate();
}

void Evaluation::propagate() {
  // Data first, so that no shape is derived for an op that is going to run anyway.
  SmallVector<Value> pendingShapes;
  while (!dependsOnMemory) {
    if (!pendingOps.empty()) {
      visit(pendingOps.pop_back_val());
    } else if (!pendingValues.empty()) {
      auto [value, level] = pendingValues.pop_back_val();
      if (level == Need::Data)
        visit(value, level);
      else
        pendingShapes.push_back(value);
    } else if (!pendingShapes.empty()) {
      visit(pendingShapes.pop_back_val(), Need::Shape);
    } else {
      break;
    }
  }
}

/// Gives the present users of `tensor` a tensor that is made from `shape`.
void materializeFor(Value tensor, Value shape, OpBuilder &builder) {
  Value real = MaterializeOp::create(builder, tensor.getLoc(), shape);
  tensor.replaceUsesWithIf(real, [&](OpOperand &use) {
    return use.getOwner() != real.getDefiningOp() && use.getOwner() != shape.getDefiningOp();
  });
}

void Evaluation::retype(const Slot &slot, Need level) {
  // A static abstract tensor holds nothing, so lowering drops a variable that is not needed.
  Type type = level == Need::Shape ? getAbstractType(slot.values.front().getType())
                                   : RankedType::get({}, IndexType::get(function.getContext()));
  for (OpOperand *source : slot.sources) {
    ImplicitLocOpBuilder b(source->getOwner()->getLoc(), source->getOwner());
    source->set(level == Need::Shape ? Value(LikeOp::create(b, source->get()))
                                     : Value(MakeOp::create(b, type, ValueRange())));
  }
  for (Value value : slot.values) {
    value.setType(type);
    if (level == Need::Shape) {
      OpBuilder builder(value.getContext());
      builder.setInsertionPointAfterValue(value);
      materializeFor(value, value, builder);
    }
  }
}

void Evaluation::sweep() {
  SmallVector<Operation *> dead;
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (kept.contains(op))
      return WalkResult::advance();
    dead.push_back(op);
    return WalkResult::skip();
  });

  for (auto [value, counterpart] : counterparts) {
    if (kept.contains(value.getDefiningOp()))
      continue;
    OpBuilder builder(value.getDefiningOp());
    if (needs[value] == Need::Data)
      value.replaceAllUsesWith(counterpart);
    else
      materializeFor(value, counterpart, builder);
  }
  auto atEntry = OpBuilder::atBlockBegin(&function.front());
  for (BlockArgument argument : function.getArguments())
    if (needs.lookup(argument) == Need::Shape)
      materializeFor(argument, LikeOp::create(atEntry, argument.getLoc(), argument), atEntry);
  for (const Slot &slot : slots)
    if (Need level = needs.lookup(slot.values.front());
        level != Need::Data && kept.contains(slot.sources.back()->getOwner()))
      retype(slot, level);

  for (Operation *op : dead)
    op->dropAllReferences();
  for (Operation *op : dead)
    op->erase();

  // Queries of a tensor that was just materialized go to the abstract one.
  RewritePatternSet patterns(function.getContext());
  MaterializeOp::getCanonicalizationPatterns(patterns, function.getContext());
  upstream::applyPatterns(function, std::move(patterns), [](Operation *op) {
    return isa<AbstractDialect>(op->getDialect()) || isa<tensor::DimOp, tensor::RankOp>(op);
  });
}

func::FuncOp Twins::make(func::FuncOp original, unsigned result, Need level) {
  func::FuncOp twin = original.clone();
  twin.setName((original.getName() + ".abstract").str());
  twin.setPrivate();
  twin->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  twin.removeArgAttrsAttr();
  twin.removeResAttrsAttr();
  symbols.insert(twin, original->getIterator());
  for (Block &block : twin.getBody())
    if (auto ret = dyn_cast<func::ReturnOp>(block.getTerminator())) {
      OpBuilder builder(ret);
      Value value = ret.getOperand(result);
      ret->setOperands(
          level == Need::Shape ? LikeOp::create(builder, ret.getLoc(), value).getResult() : value);
    }
  if (failed(Evaluation(twin, this).run())) {
    symbols.erase(twin);
    return {};
  }
  for (BlockArgument argument : twin.getArguments()) {
    if (!isa<TensorType>(argument.getType()) ||
        !llvm::all_of(argument.getUsers(), llvm::IsaPred<LikeOp>))
      continue;
    argument.setType(getAbstractType(argument.getType()));
    for (Operation *like : llvm::to_vector(argument.getUsers())) {
      like->replaceAllUsesWith(ValueRange(argument));
      like->erase();
    }
  }
  Type type = original.getResultTypes()[result];
  twin.setType(FunctionType::get(twin.getContext(), twin.front().getArgumentTypes(),
                                 level == Need::Shape ? getAbstractType(type) : type));
  made.insert(twin);
  return twin;
}

Value Twins::buildCall(OpResult result, Need level) {
  // Each level of calls is a level of recursion here.
  constexpr int kMaxDepth = 256;
  auto call = dyn_cast<func::CallOp>(result.getOwner());
  if (!call || isTwin(call))
    return {};
  auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
  std::tuple key(callee.getOperation(), result.getResultNumber(), level);
  if (twins.try_emplace(key).second && !callee.isExternal() && depth < kMaxDepth) {
    ++depth;
    func::FuncOp twin = make(callee, result.getResultNumber(), level);
    --depth;
    twins[key] = twin;
  }
  func::FuncOp twin = twins[key];
  if (!twin)
    return {};
  OpBuilder builder(call);
  SmallVector<Value> arguments(call.getOperands());
  for (auto [argument, type] : llvm::zip_equal(arguments, twin.getArgumentTypes()))
    if (argument.getType() != type)
      argument = LikeOp::create(builder, call.getLoc(), argument);
  return func::CallOp::create(builder, call.getLoc(), twin, arguments).getResult(0);
}

/// Whether something computes `tensor` for its shape alone, or passes it in as an unread `outs`.
bool isWasted(Value tensor) {
  if (!isa<TensorType>(tensor.getType()) || tensor.use_empty() ||
      isa_and_present<tensor::EmptyOp, MaterializeOp>(tensor.getDefiningOp()) ||
      !llvm::all_of(tensor.getUses(), needsOnlyShape))
    return false;
  bool isOuts = llvm::any_of(tensor.getUsers(), llvm::IsaPred<DestinationStyleOpInterface>);
  return isOuts ? !isDestination(tensor) : isa<OpResult>(tensor);
}

} // namespace

void abstractUnreadTensors(func::FuncOp function) {
  if (function.isExternal())
    return;
  auto findWaste = [](Operation *op) {
    return WalkResult(failure(llvm::any_of(op->getResults(), isWasted)));
  };
  if (llvm::any_of(function.getArguments(), isWasted) || function.walk(findWaste).wasInterrupted())
    (void)Evaluation(function, nullptr).run();
}

LogicalResult evaluateAbstractly(func::FuncOp function, SymbolTable &symbols) {
  Twins twins(symbols);
  return function.isExternal() ? failure() : Evaluation(function, &twins).run();
}

} // namespace pleat::abstract

#include "Registers/Scalable/Lowering.h"

#include "Dialect/Lanes/Transforms.h"
#include "Registers/Report.h"
#include "Registers/Signatures.h"
#include "Registers/Steps.h"
#include "Registers/Webs.h"
#include "Support/ParallelLoops.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat::registers {
namespace scalable {

static bool touchesLines(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), hasLines) ||
         llvm::any_of(op->getResultTypes(), hasLines);
}

static bool passesLines(Operation *op) {
  return carriesValues(op) ||
         isa<func::FuncOp, func::CallOp, func::CallIndirectOp, func::ReturnOp>(op);
}

//===--- Held values ---===//

Lines Lowering::getLines(Value value, Cut cut) {
  Held &entry = held.find(value)->second;
  for (const auto &[known, lines] : entry.cuts)
    if (known == cut)
      return lines;
  LineBuilder b(machine, entry.anchor);
  b.setLoc(entry.place);
  Lines lines = entry.uniform
                    ? Lines(cut.countLines(),
                            b.fill(entry.uniform, lineType(cut.size, getElementTypeOrSelf(value))))
                    : b.recut(entry.cuts.front().second, entry.cuts.front().first, cut);
  entry.cuts.emplace_back(cut, lines);
  return lines;
}

Cut Lowering::getCut(Value value) const {
  const Held &entry = held.at(value);
  return entry.uniform ? Cut::of(value.getType()) : entry.cuts.front().first;
}

/// The lines of `cut` where vscale is 1.
static RegisterLayout layoutOf(Cut cut) {
  auto lanes = static_cast<int64_t>(llvm::PowerOf2Ceil(cut.size));
  RegisterLayout layout{.registerShape = {lanes}};
  for (int64_t line : llvm::seq(cut.countLines()))
    for (int64_t lane : llvm::seq(lanes))
      layout.slots.push_back(lane < cut.size ? (line / cut.inner * cut.size + lane) * cut.inner +
                                                   line % cut.inner
                                             : RegisterLayout::padding);
  return layout;
}

void Lowering::hold(Value value, Cut cut, Lines lines) {
  if (options.onMovement)
    options.onMovement(
        {.held = {{value.getLoc(), cast<VectorType>(value.getType()), layoutOf(cut)}}});
  held[value] = {{{cut, std::move(lines)}}, {}, anchor, value.getLoc()};
}

void Lowering::holdUniform(Value value, Value scalar) {
  held[value] = {{}, scalar, anchor, value.getLoc()};
}

Cut Lowering::chooseCut(ValueRange values) {
  SmallVector<Value> varying = llvm::filter_to_vector(
      values, [&](Value value) { return hasLines(value.getType()) && !held.at(value).uniform; });
  if (varying.empty())
    return Cut::of(values.back().getType());
  auto costOf = [&](Cut cut) {
    auto moves = llvm::count_if(varying, [&](Value value) {
      return !llvm::is_contained(llvm::make_first_range(held.at(value).cuts), cut);
    });
    return std::tuple(moves, cut != Cut::of(values.back().getType()), cut.countLines());
  };
  return getCut(*llvm::min_element(
      varying, [&](Value a, Value b) { return costOf(getCut(a)) < costOf(getCut(b)); }));
}

//===--- Control flow, calls and foreign ops ---===//

SmallVector<Type> Lowering::getHolders(TypeRange types) {
  SmallVector<Type> holders;
  for (Type type : types) {
    if (!hasLines(type)) {
      holders.push_back(type);
      continue;
    }
    Cut cut = Cut::of(type);
    holders.append(
        cut.countLines(),
        LineBuilder(machine, anchor).holderOf(lineType(cut.size, getElementTypeOrSelf(type))));
  }
  return holders;
}

ValueRange Lowering::receive(Value value, ValueRange values) {
  Cut cut = Cut::of(value.getType());
  Lines lines;
  for (Value line : values.take_front(cut.countLines()))
    lines.push_back({line, lineType(cut.size, getElementTypeOrSelf(value))});
  hold(value, cut, lines);
  return values.drop_front(lines.size());
}

void Lowering::enter(Region &region) {
  Operation *op = region.getParentOp();
  for (Block &block : region) {
    if (llvm::none_of(block.getArgumentTypes(), hasLines))
      continue;
    Operation *first = anchor = &block.front();
    for (BlockArgument argument : SmallVector<BlockArgument>(block.getArguments())) {
      if (!hasLines(argument.getType()))
        continue;
      if (block.isEntryBlock() && !passesLines(op)) {
        adopt(argument, first);
        continue;
      }
      SmallVector<Value> lines;
      for (Type type : getHolders(argument.getType()))
        lines.push_back(block.insertArgument(argument.getArgNumber(), type, argument.getLoc()));
      receive(argument, lines);
      spentArguments.push_back(argument);
    }
  }
}

Operation *Lowering::passLines(Operation *op) {
  replacePassedOperands(op, [&](MutableArrayRef<OpOperand> operands) {
    SmallVector<Value> values;
    for (OpOperand &operand : operands) {
      if (!hasLines(operand.get().getType()))
        values.push_back(operand.get());
      else
        for (Line line : getLines(operand.get()))
          values.push_back(line.value);
    }
    return values;
  });
  if (llvm::none_of(op->getResultTypes(), hasLines))
    return op;
  anchor = op->getNextNode();
  Operation *copy = moveToCopy(op, getHolders(op->getResultTypes()));
  ValueRange rest = copy->getResults();
  for (Value result : op->getResults()) {
    if (hasLines(result.getType())) {
      rest = receive(result, rest);
    } else {
      result.replaceAllUsesWith(rest.front());
      rest = rest.drop_front();
    }
  }
  spent.push_back(op);
  return copy;
}

constexpr StringLiteral kKeptTypes =
    "an op that keeps its types takes only 1-D scalable vectors whose sizes are powers of two";

static bool canKeep(Type type) {
  return shapeOf(type).size() == 1 && llvm::isPowerOf2_64(countElements(type));
}

void Lowering::adopt(Value value, Operation *next) {
  anchor = next;
  LineBuilder b(machine, next);
  if (canKeep(value.getType()))
    return hold(value, {b.adopt(value)});
  holdUniform(value, b.poison(getElementTypeOrSelf(value)));
  emitError(value.getLoc(), "cannot compile ") << value.getType() << " here: " << kKeptTypes;
  hasFailed = true;
}

/// An op of another dialect, such as an intrinsic, keeps its types.
void Lowering::keep(Operation *op) {
  for (OpOperand &operand : op->getOpOperands()) {
    Type type = operand.get().getType();
    if (!hasLines(type))
      continue;
    if (canKeep(type)) {
      operand.set(LineBuilder(machine, op).release(getLines(operand.get())[0]));
      continue;
    }
    emitError(op->getLoc()) << "cannot compile '" << op->getName() << "' on " << type << ": "
                            << kKeptTypes;
    hasFailed = true;
  }
  Operation *next = op->getNextNode();
  for (Value result : op->getResults())
    if (hasLines(result.getType()))
      adopt(result, next);
}

//===--- The walk ---===//

bool Lowering::replace(LineBuilder &b, Operation *each) {
  auto isForeign = [](Type type) { return isScalable(type) && !hasLines(type); };
  if (llvm::any_of(each->getOperandTypes(), isForeign) ||
      llvm::any_of(each->getResultTypes(), isForeign))
    return false;
  Value result = each->getNumResults() > 0 ? each->getResult(0) : Value();
  bool isKnown = true;
  TypeSwitch<Operation *>(each)
      .Case<ub::PoisonOp, LLVM::PoisonOp>(
          [&](auto) { holdUniform(result, b.poison(getElementTypeOrSelf(result))); })
      .Case<StepOp, LLVM::StepVectorOp>(
          [&](auto) { hold(result, {b.ramp(cast<VectorType>(result.getType()))}); })
      .Case([&](CreateMaskOp op) { lowerMask(b, result, op.getOperands()); })
      .Case([&](ConstantMaskOp op) {
        // A scalable dimension is all on or all off.
        SmallVector<Value> bounds;
        for (auto [size, scales] : llvm::zip(op.getMaskDimSizes(), op.getType().getScalableDims()))
          bounds.push_back(scales && size > 0 ? Value() : b.index(size));
        lowerMask(b, result, bounds);
      })
      .Case([&](BitCastOp op) { lowerBitCast(b, op); })
      .Case([&](ReductionOp op) { lowerReduction(b, op, op.getKind(), true, op.getFastmath()); })
      .Case([&](MultiDimReductionOp op) {
        lowerReduction(b, op, op.getKind(), op.getReductionMask(), {});
      })
      .Case([&](ScanOp op) { lowerScan(b, op); })
      .Case([&](InsertOp op) {
        lowerInsert(b, result, op.getValueToStore(), op.getDest(), op.getMixedPosition());
      })
      .Case([&](InsertStridedSliceOp op) {
        lowerInsert(b, result, op.getValueToStore(), op.getDest(),
                    getAsOpFoldResult(op.getOffsets()));
      })
      .Case<ScalableExtractOp, LLVM::vector_extract>(
          [&](auto op) { lowerExtractRun(b, result, each->getOperand(0), op.getPos()); })
      .Case([&](ScalableInsertOp op) {
        lowerInsertRun(b, result, op.getValueToStore(), op.getDest(), op.getPos());
      })
      .Case([&](LLVM::vector_insert op) {
        lowerInsertRun(b, result, op.getSrcvec(), op.getDstvec(), op.getPos());
      })
      .Case([&](GatherOp op) { lowerGather(b, op); })
      .Case([&](ScatterOp op) { lowerScatter(b, op); })
      .Default([&](Operation *op) {
        SplatElementsAttr splat;
        if (std::optional<Access> access = Access::of(op)) {
          lowerAccess(b, *access);
        } else if (result && matchPattern(result, m_Constant(&splat))) {
          holdUniform(result, b.constant(splat.getElementType(), splat.getSplatValue<Attribute>()));
        } else if (result && lanes::getMovement(result)) {
          for (Value one : op->getResults())
            lowerMovement(b, one, *lanes::getMovement(one));
        } else if (auto extract = dyn_cast<ExtractOp>(op)) {
          lowerExtract(b, extract);
        } else if ((isKnown = lanes::isElementwise(op))) {
          lowerElementwise(b, op);
        }
      });
  return isKnown;
}

Operation *Lowering::visit(Operation *op) {
  if (!touchesLines(op))
    return op;
  anchor = op;
  if (passesLines(op))
    return passLines(op);
  if (options.onMovement && op->getNumResults() > 0 && lanes::getMovement(op->getResult(0)))
    movements.insert(op->getLoc());
  LineBuilder b(machine, op);
  if (replace(b, op))
    spent.push_back(op);
  else
    keep(op);
  return op;
}

/// The attributes of `types`, once each has become its lines.
static SmallVector<DictionaryAttr>
spreadAttributes(TypeRange types, function_ref<DictionaryAttr(unsigned)> attributesOf) {
  SmallVector<DictionaryAttr> all;
  for (auto [number, type] : llvm::enumerate(types)) {
    if (hasLines(type))
      all.append(Cut::of(type).countLines(), nullptr);
    else
      all.push_back(attributesOf(number));
  }
  return all;
}

void Lowering::finish(ModuleOp module) {
  for (Operation *op : spent)
    op->dropAllReferences();
  for (Operation *op : spent)
    op->erase();
  for (BlockArgument argument : spentArguments)
    argument.getOwner()->eraseArgument(argument.getArgNumber());

  // Every function passes lines, so one whose address is taken needs nothing special.
  anchor = &module.getBody()->front();
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FunctionType type) {
    return type.clone(getHolders(type.getInputs()), getHolders(type.getResults()));
  });
  module.walk([&](Operation *op) {
    auto function = dyn_cast<func::FuncOp>(op);
    FunctionType before = function ? function.getFunctionType() : nullptr;
    replacer.replaceElementsIn(op, /*replaceAttrs=*/function != nullptr, /*replaceLocs=*/false,
                               /*replaceTypes=*/true);
    if (!function || function.getFunctionType() == before)
      return;
    function.setAllArgAttrs(spreadAttributes(
        before.getInputs(), [&](unsigned number) { return function.getArgAttrDict(number); }));
    function.setAllResultAttrs(spreadAttributes(
        before.getResults(), [&](unsigned number) { return function.getResultAttrDict(number); }));
  });

  // Cuts and fields are made whole, of which a user may want a part, or only their sources.
  module.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    bool isNoted = machine.notes.contains(op);
    bool isOwnIntrinsic = isa<LLVM::CallIntrinsicOp>(op) && isNoted;
    if (op->getNumResults() > 0 && op->use_empty() && (isNoted || op->getNumRegions() == 0) &&
        (isOwnIntrinsic || wouldOpBeTriviallyDead(op))) {
      op->walk([&](Operation *nested) { machine.notes.erase(nested); });
      op->erase();
    }
  });
}

/// Upstream takes `[1]` for one lane when it converts a broadcast, and fills only that.
static void widenUnitBroadcast(BroadcastOp op) {
  VectorType type = op.getResultVectorType();
  if (!hasLines(type) || type.getNumElements() != 1)
    return;
  VectorBuilder b(op);
  op.getResult().setType(lineType(2, type.getElementType()));
  b.setInsertionPointAfter(op);
  auto low = ScalableExtractOp::create(b, type, op, 0);
  op.getResult().replaceAllUsesExcept(low, low);
}

/// LLVM turns the low bits of a lane into a lane of a vector of i1 or i4, and cannot load that.
static void hideNarrowedScalars(func::FuncOp function) {
  auto readsLane = [](ExtractOp op) { return WalkResult(failure(touchesScalable(op))); };
  if (!function.walk(readsLane).wasInterrupted())
    return;
  function.walk([](arith::TruncIOp op) {
    auto type = dyn_cast<IntegerType>(op.getType());
    VectorBuilder b(op);
    if (type && type.getWidth() < 8 && getLaneBits(op.getIn().getType()) <= 64)
      op.getInMutable().set(hide(b, op.getIn()));
  });
}

void Lowering::report(ModuleOp module) {
  using enum MovementReport::Outcome;
  llvm::MapVector<Location, MovementReport> reports;
  for (Location place : movements)
    reports[place] = {};
  module.walk([&](Operation *op) {
    auto note = machine.notes.find(op);
    if (note == machine.notes.end())
      return;
    auto [instruction, count] = note->second;
    bool isMovement = movements.contains(op->getLoc());
    if (count == 0 && !isMovement)
      return;
    MovementReport &entry = reports[op->getLoc()];
    auto outcome = count > 0 ? Shuffles : instruction.empty() ? Loops : FoldedIntoMemory;
    entry.outcome = std::max(entry.outcome, outcome);
    if (count > 0)
      entry.shuffles[instruction.str()] +=
          count * llvm::count_if(op->getResults(), [](Value one) { return !one.use_empty(); });
    entry.movesLanes |= count > 0 && instruction != machine.unit.broadcast;
  });
  for (auto &[place, entry] : reports) {
    entry.places.push_back(place);
    options.onMovement(entry);
  }
}

LogicalResult Lowering::run(ModuleOp module) {
  walkInOrder(
      module, [&](Region &region) { enter(region); }, [&](Operation *op) { return visit(op); });
  if (hasFailed)
    return failure();
  finish(module);
  llvm::for_each(collect<BroadcastOp>(module), widenUnitBroadcast);
  llvm::for_each(module.getOps<func::FuncOp>(), hideNarrowedScalars);
  if (options.onMovement)
    report(module);
  return success();
}

//===--- Parallel loops ---===//

/// A reduction takes one value, and not its lines, so its loop runs in order.
static void serializeReduction(scf::ParallelOp loop) {
  if (llvm::none_of(loop.getResultTypes(), hasLines))
    return;
  OpBuilder builder(loop);
  scf::LoopNest nest = scf::buildLoopNest(
      builder, loop.getLoc(), loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
      loop.getInitVals(),
      [&](OpBuilder &body, Location, ValueRange at, ValueRange sums) -> scf::ValueVector {
        return combineReductions(body, loop, sums, cloneParallelBody(body, loop, at));
      });
  replaceOp(loop, nest.results);
}

/// What threads share lies in a struct, which cannot hold a scalable vector.
static void shareThroughMemory(Operation *loop) {
  Region &body = loop->getRegion(0);
  SetVector<Value> shared;
  getUsedValuesDefinedAbove(body, shared);
  for (Value value : shared) {
    if (!hasLines(value.getType()))
      continue;
    VectorBuilder b(&body.front().front());
    replaceAllUsesInRegionWith(value,
                               matchPattern(value, m_Constant())
                                   ? b.clone(*value.getDefiningOp())->getResult(0)
                                   : b.readWhole(b.keepInMemory(value), value.getType()),
                               body);
  }
}

} // namespace scalable

LogicalResult lowerScalableVectors(ModuleOp module, const CodegenOptions &options) {
  if (module.getBody()->empty())
    return success();
  for (ContractionOp op : collect<ContractionOp>(module)) {
    OpBuilder builder(op);
    if (scalable::touchesLines(op))
      replaceOp(op, expandContraction(builder, op, {}, options));
  }
  llvm::for_each(collect<scf::ParallelOp>(module), scalable::serializeReduction);
  for (Operation *op : collect<Operation *>(module))
    if (options.threads > 1 && isa<scf::ParallelOp, scf::ForallOp>(op))
      scalable::shareThroughMemory(op);
  if (failed(flattenScalableElements(module)))
    return failure();
  return scalable::Lowering(options).run(module);
}

} // namespace pleat::registers

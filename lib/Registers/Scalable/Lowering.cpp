#include "Registers/Scalable/Lowering.h"

#include "Dialect/Lanes/Transforms.h"
#include "Registers/Report.h"
#include "Registers/Signatures.h"
#include "Registers/Steps.h"
#include "Registers/Webs.h"
#include "Support/DeadOps.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat::registers {
namespace scalable {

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

//===--- The walk ---===//

bool Lowering::replace(LineBuilder &b, Operation *each) {
  auto isForeign = [](Type type) { return isScalable(type) && !hasLines(type); };
  if (touches(each, isForeign))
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
      .Case([&](ReductionOp op) {
        lowerReduction(b, op, op.getKind(), true, admitNeutrals(op.getFastmath()));
      })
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
        if (std::optional<VectorAccess> access = VectorAccess::of(op)) {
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
  if (!touches(op, hasLines))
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

void Lowering::finish(ModuleOp module) {
  eraseSpent(spent, spentArguments);
  retypeFunctions(module);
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
  if (!anyOp(function, [](ExtractOp op) { return touchesScalable(op); }))
    return;
  function.walk([](arith::TruncIOp op) {
    auto type = dyn_cast<IntegerType>(op.getType());
    VectorBuilder b(op);
    // Only whole bytes can be hidden.
    int bits = getLaneBits(op.getIn().getType());
    if (type && type.getWidth() < 8 && bits <= 64)
      op.getInMutable().set(hide(b, b.castInteger(op.getIn(), b.getIntegerType(bits))));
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

} // namespace scalable

LogicalResult lowerScalableVectors(ModuleOp module, const CodegenOptions &options) {
  if (module.getBody()->empty())
    return success();
  for (ContractionOp op : collect<ContractionOp>(module)) {
    OpBuilder builder(op);
    if (touches(op, scalable::hasLines))
      replaceOp(op, expandContraction(builder, op, {}, options));
  }
  if (options.threads > 1)
    shareScalableVectors(module);
  if (failed(flattenScalableElements(module)))
    return failure();
  return scalable::Lowering(options).run(module);
}

} // namespace pleat::registers

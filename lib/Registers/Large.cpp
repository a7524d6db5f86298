// Turns the ops on large vectors into loops over their buffers. Control flow and calls pass on a
// copy, so a buffer always holds the latest value of its vector.

#include "Dialect/Registers/Registers.h"
#include "Registers/Buffers.h"
#include "Registers/Report.h"
#include "Registers/Signatures.h"
#include "Registers/Steps.h"
#include "Support/DeadOps.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat::registers {
namespace {

bool hasLargeVector(Operation *op) {
  if (auto contraction = dyn_cast<ContractionOp>(op)) {
    SmallVector<int64_t> bounds;
    contraction.getIterationBounds(bounds);
    if (llvm::product_of(bounds) > kMaxUnrolledProducts)
      return true;
  }
  return touches(op, isLarge);
}

Type inMemory(Type type) {
  return isLarge(type) ? MemRefType::get(shapeOf(type), getElementTypeOrSelf(type)) : type;
}

/// Makes `value` a memref, from which its users' vector is loaded. The caller frees a result.
void receive(Value value) {
  Type type = value.getType();
  if (!isLarge(type))
    return;
  VectorBuilder b(value.getLoc(), FoldingBuilder::after(value));
  value.setType(inMemory(type));
  Value loaded = b.readWhole(value, type);
  value.replaceAllUsesExcept(loaded, loaded.getDefiningOp());
  if (value.getDefiningOp<func::CallOp>())
    memref::DeallocOp::create(b, value);
}

void passThroughMemory(Operation *op) {
  VectorBuilder b(op);
  for (OpOperand &operand : op->getOpOperands()) {
    Type type = operand.get().getType();
    if (!isLarge(type))
      continue;
    Value memory = isa<func::ReturnOp>(op)
                       ? memref::AllocOp::create(b, cast<MemRefType>(inMemory(type)))
                       : b.allocate(type);
    b.writeWhole(operand.get(), memory);
    operand.set(memory);
  }
  llvm::for_each(op->getResults(), receive);
  for (Region &region : op->getRegions())
    for (Block &block : region)
      llvm::for_each(block.getArguments(), receive);
  if (auto function = dyn_cast<func::FuncOp>(op))
    retype(function, llvm::map_to_vector(function.getResultTypes(), inMemory));
}

class Spiller {
public:
  Spiller(ModuleOp module, const CodegenOptions &options)
      : b(module.getLoc(), OpBuilder(module.getContext())), options(options) {}

  LogicalResult spill(Block &block) {
    if (llvm::any_of(block.getArgumentTypes(), isLarge))
      return refuse(block.getParentOp());
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      bool isPending = llvm::any_of(op->getOperands(), [&](Value operand) {
        return pending.contains(operand.getDefiningOp());
      });
      bool isOurs = hasLargeVector(op);
      bool joins = isOurs && (isLanewise(op) || isa<StepOp>(op));
      if (joins ? !pending.empty() && countElements(op->getResult(0).getType()) !=
                                          countElements(pending.front()->getResult(0).getType())
                : isPending || op->getNumRegions() > 0 || !isMemoryEffectFree(op) ||
                      op->mightHaveTrait<OpTrait::IsTerminator>())
        flush(op);
      if (!isOurs)
        continue;
      spent.push_back(op);
      b.moveTo(op);
      if (joins)
        pending.insert(op);
      else if (failed(expand(op)))
        return refuse(op);
    }
    pending.clear();
    return success();
  }

  void finish() { eraseSpent(spent); }

private:
  static LogicalResult refuse(Operation *op) {
    return emitError(op->getLoc())
           << "cannot compile '" << op->getName() << "' on a vector of more than "
           << kMaxElementsInRegisters << " elements";
  }

  /// Runs `ops`, whose vectors all have `count` elements, in one loop. Stores only the results that
  /// others use.
  void fuse(ArrayRef<Operation *> ops, int64_t count, function_ref<void(Operation *)> adjust = {}) {
    llvm::SmallPtrSet<Operation *, 16> fused(llvm::from_range, ops);
    SmallVector<Value> inputs;
    llvm::MapVector<Value, Box> outputs;
    int64_t lanes = 2 * options.target.vectorBits / 32;
    for (Operation *op : ops) {
      llvm::copy_if(op->getOperands(), std::back_inserter(inputs),
                    [&](Value operand) { return !fused.contains(operand.getDefiningOp()); });
      for (Value result : op->getResults()) {
        lanes = std::max<int64_t>(lanes, getNativeLanes(options.target, result.getType()));
        if (llvm::any_of(result.getUsers(), [&](Operation *user) { return !fused.contains(user); }))
          outputs[result] = buffers.getOwn(result).shaped(b, count);
      }
    }
    buffers.forEachTileOf(
        inputs, count, lanes, [&](ValueRange offsets, ArrayRef<int64_t> sizes, Buffers::Tile tile) {
          IRMapping tiles;
          for (Value input : inputs)
            if (!tiles.contains(input))
              tiles.map(input, tile(input));
          for (Operation *op : ops) {
            if (auto step = dyn_cast<StepOp>(op)) {
              VectorType type = VectorType::get(sizes, b.getIndexType());
              tiles.map(step,
                        arith::AddIOp::create(b, b.coordinate(type, 0), b.splat(offsets[0], type))
                            .getResult());
              continue;
            }
            Operation *copy = b.clone(*op, tiles);
            for (Value result : copy->getResults())
              result.setType(vectorOrScalar(sizes, result.getType()));
            if (adjust)
              adjust(copy);
          }
          for (auto &[result, place] : outputs)
            place.moved(b, offsets).write(b, tiles.lookup(result));
        });
  }

  void flush(Operation *before) {
    if (pending.empty())
      return;
    b.setInsertionPoint(before);
    b.setLoc(pending.back()->getLoc());
    fuse(pending.getArrayRef(), countElements(pending.front()->getResult(0).getType()));
    pending.clear();
  }

  LogicalResult expand(Operation *each) {
    if (std::optional<VectorAccess> access = VectorAccess::of(each)) {
      expandAccess(*access);
      return success();
    }
    if (each->getNumResults() > 0 && lanes::getMovement(each->getResult(0))) {
      if (options.onMovement && !each->use_empty())
        options.onMovement({.places = {each->getLoc()}, .outcome = MovementReport::Outcome::Loops});
      for (Value result : each->getResults())
        if (!result.use_empty() && !(isLarge(result.getType()) && buffers.getUniform(result)))
          buffers.expandMovement(result, *lanes::getMovement(result));
      return success();
    }
    bool isKnown = true;
    TypeSwitch<Operation *>(each)
        .Case<arith::ConstantOp, ub::PoisonOp>([](auto) {})
        .Case([&](RelayoutOp op) { buffers.copyTo(op.getSource(), buffers.getOwn(op), 0); })
        .Case([&](ShuffleOp op) {
          int64_t length = countElements(op.getType()) / std::ssize(op.getMask());
          buffers.gatherRows(op, {op.getV1(), op.getV2()}, op.getMask(), length);
          buffers.publish(op);
        })
        .Case<GatherOp, ScatterOp>([&](auto op) { fuse(each, countElements(op.getVectorType())); })
        .Case<ExpandLoadOp, CompressStoreOp>([&](auto op) { expandPacked(op); })
        .Case([&](BitCastOp op) { expandBitCast(op); })
        .Case([&](ReductionOp op) { expandReduction(op, op.getKind(), op.getAcc(), true); })
        .Case([&](MultiDimReductionOp op) {
          expandReduction(op, op.getKind(), op.getAcc(), op.getReductionMask());
        })
        .Case([&](ContractionOp op) { expandContraction(op); })
        .Default([&](Operation *) { isKnown = false; });
    return success(isKnown);
  }

  /// Whether the users of `load`'s result may read its memory: nothing writes until the last one.
  static bool staysInMemory(const VectorAccess &load) {
    if (load.mask || !isContiguousSlice(load))
      return false;
    llvm::SmallPtrSet<Operation *, 8> waiting(llvm::from_range, load.op->getUsers());
    for (Operation *op = load.op->getNextNode(); op && !waiting.empty(); op = op->getNextNode()) {
      if (op->getNumRegions() > 0 ||
          !(isMemoryEffectFree(op) || hasSingleEffect<MemoryEffects::Read>(op)))
        return false;
      waiting.erase(op);
    }
    return waiting.empty();
  }

  static bool isContiguousSlice(const VectorAccess &access) {
    auto memory = cast<MemRefType>(access.memory.getType());
    SmallVector<int64_t> strides = memory.getStridesAndOffset().first;
    return llvm::all_of(
        llvm::zip(access.dims, access.type.getShape(), computeStrides(access.type.getShape())),
        [&](auto each) {
          auto [dim, size, stride] = each;
          return size == 1 || strides[dim] == stride;
        });
  }

  void expandAccess(const VectorAccess &access) {
    ArrayRef<int64_t> shape = access.type.getShape();
    if (access.stored)
      return buffers.forEachTileOf(
          {access.stored, access.mask}, shape, kTileLanes,
          [&](ValueRange offsets, ArrayRef<int64_t>, Buffers::Tile tile) {
            access.moved(b, offsets).write(b, tile(access.stored), tile(access.mask));
          });
    Value result = access.op->getResult(0);
    if (staysInMemory(access)) {
      auto start = memref::ExtractStridedMetadataOp::create(
          b, flatten(b, access.memory, access.indices).first);
      buffers.borrow(result, {start.getBaseBuffer(), start.getOffset()});
      return;
    }
    Box to = buffers.getOwn(result).shaped(b, shape);
    buffers.forEachTileOf(
        {access.mask, access.passThrough}, shape, kTileLanes,
        [&](ValueRange offsets, ArrayRef<int64_t> sizes, Buffers::Tile tile) {
          Value mask = tile(access.mask);
          Value others = tile(access.passThrough);
          bool isVector = others && isa<VectorType>(others.getType());
          Value read = access.moved(b, offsets).read(b, sizes, mask, isVector ? Value() : others);
          to.moved(b, offsets)
              .write(b, isVector ? arith::SelectOp::create(b, mask, read, others) : read);
        });
  }

  template <typename Op>
  void expandPacked(Op op) {
    Value next = b.allocate(b.getIndexType());
    b.writeWhole(op.getIndices().back(), next);
    fuse(op.getOperation(), countElements(op.getVectorType()), [&](Operation *copy) {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPoint(copy);
      Value index = b.readWhole(next, b.getIndexType());
      copy->setOperand(op.getIndices().size(), index);
      cast<Op>(copy).setAlignment(std::nullopt);
      b.writeWhole(arith::AddIOp::create(b, index, b.countSet(cast<Op>(copy).getMask())), next);
    });
  }

  void expandBitCast(BitCastOp op) {
    int64_t from = countElements(op.getSourceVectorType());
    int64_t to = countElements(op.getType());
    int64_t groups = std::gcd(from, to);
    Box source = buffers.hold(op.getSource()).shaped(b, {groups, from / groups});
    Box result = buffers.getOwn(op).shaped(b, {groups, to / groups});
    int64_t together = std::clamp<int64_t>(kTileLanes / (std::max(from, to) / groups), 1, groups);
    forEachTile(b, groups, together, [&](ValueRange offsets, ArrayRef<int64_t> sizes) {
      SmallVector<Value> at{offsets[0], b.index(0)};
      result.moved(b, at).write(
          b, BitCastOp::create(b, vectorOrScalar({sizes[0], to / groups}, op.getType()),
                               source.moved(b, at).read(b, {sizes[0], from / groups})));
    });
    buffers.publish(op);
  }

  void expandReduction(Operation *op, CombiningKind kind, Value start, ArrayRef<bool> isReduced) {
    Value source = op->getOperand(0);
    Value result = op->getResult(0);
    buffers.copyTo(start ? start : b.neutral(kind, result.getType()), buffers.getOwn(result), 0);
    Box sums = buffers.getOwn(result).shaped(b, shapeOf(result.getType()));
    buffers.forEachTileOf(
        source, shapeOf(source.getType()), 4 * kTileLanes,
        [&](ValueRange offsets, ArrayRef<int64_t> sizes, Buffers::Tile tile) {
          SmallVector<Value> at;
          Sizes kept;
          for (auto [offset, size, reduced] : llvm::zip_equal(offsets, sizes, isReduced)) {
            if (!reduced) {
              at.push_back(offset);
              kept.push_back(size);
            }
          }
          Box place = sums.moved(b, at);
          Value before = place.read(b, kept);
          Value sum = MultiDimReductionOp::create(
              b, tile(source), b.reshape(before, vectorOrScalar(kept, source.getType())), isReduced,
              kind);
          place.write(b, b.reshape(sum, before.getType()));
        });
    buffers.publish(result);
  }

  void expandContraction(ContractionOp op) {
    SmallVector<int64_t> bounds;
    op.getIterationBounds(bounds);
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    Sizes kept;
    Sizes reduced;
    for (unsigned dim = maps[2].getNumResults(); dim-- > 0;)
      kept.push_back(maps[2].getDimPosition(dim));
    for (int64_t loop = std::ssize(bounds); loop-- > 0;)
      if (!llvm::is_contained(kept, loop))
        reduced.push_back(loop);
    // A block of 4 x 2 registers of sums, and as many steps as keep the operands small.
    Sizes tile(bounds.size(), 1);
    if (!kept.empty()) {
      growTile(tile, bounds, kept.front(),
               std::min(2 * getNativeLanes(options.target, op.getType()), 16));
      growTile(tile, bounds, ArrayRef(kept).drop_front(), 4);
    }
    growTile(tile, bounds, reduced,
             std::min(kTileLanes, kMaxElementsInRegisters / llvm::product_of(tile)));
    buffers.copyTo(op.getAcc(), buffers.getOwn(op), 0);
    std::array held{buffers.hold(op.getLhs()), buffers.hold(op.getRhs()), buffers.getOwn(op)};
    SmallVector<Box> places;
    for (auto [buffer, type] : llvm::zip_equal(held, op->getOperandTypes()))
      places.push_back(buffer.shaped(b, shapeOf(type)));
    forEachTile(b, bounds, tile, [&](ValueRange offsets, ArrayRef<int64_t> sizes) {
      Box place;
      SmallVector<Value> operands;
      for (auto [whole, map] : llvm::zip_equal(places, maps)) {
        place = whole.moved(b, applyPermutationMap<Value>(map, SmallVector<Value>(offsets)));
        operands.push_back(place.read(b, applyPermutationMap(map, sizes)));
      }
      Type sums = operands[2].getType();
      Value sum = ContractionOp::create(b, operands[0], operands[1],
                                        b.reshape(operands[2], vectorOrScalar(shapeOf(sums), sums)),
                                        op.getIndexingMaps(), op.getIteratorTypes(), op.getKind());
      place.write(b, b.reshape(sum, sums));
    });
    buffers.publish(op);
  }

  VectorBuilder b;
  const CodegenOptions &options;
  Buffers buffers{b, options.target};
  /// Elementwise ops that will share a loop.
  SetVector<Operation *> pending;
  SmallVector<Operation *> spent;
};

} // namespace

LogicalResult spillLargeVectors(ModuleOp module, const Signatures &signatures,
                                const CodegenOptions &options) {
  for (Operation *op : collect<Operation *>(module))
    if (carriesValues(op) || signatures.mayChange(op))
      passThroughMemory(op);
  SmallVector<Block *> blocks;
  module.walk<WalkOrder::PreOrder>([&](Block *block) { blocks.push_back(block); });
  Spiller spiller(module, options);
  for (Block *block : blocks)
    if (failed(spiller.spill(*block)))
      return failure();
  spiller.finish();
  return success();
}

} // namespace pleat::registers

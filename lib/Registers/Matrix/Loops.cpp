// Each matrix gets a buffer, which only its own op writes. A buffer is thus overwritten only when
// its value is defined anew, and may be passed on in place of the value, with one exception: the
// argument of a block outlives the definition that it came from, so it is a copy.

#include "Registers/Matrix/Elements.h"
#include "Registers/Signatures.h"
#include "Support/DeadOps.h"
#include "Support/Steps.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat::registers {
namespace {

MemRefType getBufferType(Type matrix) {
  return MemRefType::get(ShapedType::kDynamic, getElementTypeOrSelf(matrix));
}

Values project(AffineMap map, ValueRange coordinates) {
  return llvm::map_to_vector(llvm::seq(map.getNumResults()),
                             [&](unsigned dim) { return coordinates[map.getDimPosition(dim)]; });
}

/// Builds `body` to run only if `condition`, which may be null, holds.
void buildIf(MatrixBuilder &b, Value condition, function_ref<void()> body) {
  OpBuilder::InsertionGuard guard(b);
  if (condition)
    b.enterIf(condition);
  body();
}

LogicalResult refuse(Operation *op) {
  return emitError(op->getLoc())
         << "cannot compile '" << op->getName()
         << "' on a vector with two scalable dimensions, or a large one with one";
}

class LoopLowering {
public:
  explicit LoopLowering(ModuleOp module) : module(module), elements(module), signatures(module) {}

  LogicalResult run() {
    SmallVector<Operation *> ops = collect<Operation *>(module);
    for (Operation *op : ops)
      if (failed(receiveBuffers(op)))
        return failure();
    for (Operation *op : ops)
      if (touchesMatrix(op) && !isa<MaskOp, YieldOp>(op) && failed(lower(op)))
        return failure();
    for (auto [value, standIn] : received) {
      value.setType(standIn.getType());
      replaceOp(standIn.getDefiningOp(), value);
    }
    eraseSpent(spent);
    for (auto function : module.getOps<func::FuncOp>())
      if (signatures.mayChange(function))
        retype(function, llvm::filter_to_vector(function.getResultTypes(), std::not_fn(isMatrix)));
    return success();
  }

private:
  //===--- Control flow ---===//

  /// What `value` will be once its type is that of a buffer.
  Value receive(MatrixBuilder &b, Value value) {
    b.setInsertionPointAfterValue(value);
    Value standIn = b.relabel(getBufferType(value.getType()), value);
    received.emplace_back(value, standIn);
    return standIn;
  }

  LogicalResult receiveBuffers(Operation *op) {
    MatrixBuilder b(op->getLoc(), op->getContext());
    auto function = dyn_cast<func::FuncOp>(op);
    if (function && !signatures.mayChange(op) &&
        llvm::any_of(
            llvm::concat<const Type>(function.getArgumentTypes(), function.getResultTypes()),
            isMatrix))
      return emitError(
          op->getLoc(),
          "cannot pass a vector with two scalable dimensions, or a large one with one, to or from "
          "external code, or through a function pointer");
    if (carriesValues(op))
      for (Value result : op->getResults())
        if (isMatrix(result.getType()))
          elements.setBuffer(result, receive(b, result));
    for (Region &region : op->getRegions())
      for (Block &block : region)
        for (Value argument : block.getArguments())
          if (isMatrix(argument.getType()))
            receiveArgument(b, argument, function && block.isEntryBlock());
    return success();
  }

  void receiveArgument(MatrixBuilder &b, Value argument, bool isOfFunction) {
    Value given = receive(b, argument);
    if (isOfFunction)
      return elements.setBuffer(argument, given);
    memref::CopyOp::create(b, given, elements.getBuffer(argument));
  }

  /// The arguments of a block take their copies one by one, so none may be given another's buffer.
  Value pass(MatrixBuilder &b, Value value) {
    if (!isMatrix(value.getType()))
      return value;
    if (!elements.isFused(value) && !isa<BlockArgument>(value))
      return elements.getBuffer(value);
    Value buffer = b.allocateLanes(value.getType());
    elements.copy(b, value, buffer);
    return buffer;
  }

  /// A function gives its matrices in buffers that follow its arguments.
  void lowerCall(MatrixBuilder &b, func::CallOp op) {
    Values operands = llvm::map_to_vector(op.getOperands(), [&](Value v) { return pass(b, v); });
    Values kept;
    for (Value result : op.getResults()) {
      if (isMatrix(result.getType()))
        operands.push_back(elements.getBuffer(result));
      else
        kept.push_back(result);
    }
    auto call = func::CallOp::create(b, op.getCalleeAttr(), ValueRange(kept).getTypes(), operands);
    for (auto [before, after] : llvm::zip_equal(kept, call.getResults()))
      before.replaceAllUsesWith(after);
  }

  void lowerReturn(MatrixBuilder &b, func::ReturnOp op) {
    auto function = op->getParentOfType<func::FuncOp>();
    Values &buffers = resultBuffers[function];
    if (buffers.empty())
      for (Type type : llvm::make_filter_range(op.getOperandTypes(), isMatrix))
        buffers.push_back(function.front().addArgument(getBufferType(type), function.getLoc()));
    function.removeArgAttrsAttr();
    moveBeforeDeallocs(b, op);
    Values kept;
    Value *next = buffers.begin();
    for (Value operand : op.getOperands()) {
      if (isMatrix(operand.getType()))
        elements.copy(b, operand, *next++);
      else
        kept.push_back(operand);
    }
    op->setOperands(kept);
  }

  /// Builds before an op of its own, so that deallocations that are yet to be added come later.
  static void moveBeforeDeallocs(MatrixBuilder &b, Operation *op) {
    while (isa_and_present<memref::DeallocOp>(op->getPrevNode()))
      op = op->getPrevNode();
    b.setInsertionPoint(op);
    b.setInsertionPoint(b.index(0).getDefiningOp());
  }

  //===--- Ops ---===//

  LogicalResult lower(Operation *op) {
    Operation *root = withItsMask(op);
    MatrixBuilder b(root);
    if (auto ret = dyn_cast<func::ReturnOp>(op)) {
      lowerReturn(b, ret);
      return success();
    }
    if (carriesValues(op)) {
      for (OpOperand &operand : op->getOpOperands())
        operand.set(pass(b, operand.get()));
      return success();
    }
    spent.push_back(root);
    if (Elements::isPointwise(op)) {
      for (Value result : op->getResults())
        if (!elements.isFused(result))
          lowerPointwise(b, result);
      return success();
    }
    if (std::optional<MatrixAccess> access = MatrixAccess::of(op)) {
      lowerAccess(b, op, *access);
      return success();
    }
    bool isKnown = true;
    TypeSwitch<Operation *>(op)
        .Case([&](func::CallOp call) { lowerCall(b, call); })
        .Case([&](ContractionOp each) { lowerContraction(b, each); })
        .Case([&](MultiDimReductionOp each) { lowerReduction(b, each); })
        .Case([&](ReductionOp each) { lowerReduction(b, each); })
        .Case([&](ScanOp each) { lowerScan(b, each); })
        .Case<GatherOp, ScatterOp>([&](auto each) { lowerByLanes(b, each); })
        .Default([&](Operation *) { isKnown = false; });
    return isKnown ? success() : refuse(op);
  }

  /// Has `fill` write the lanes of `result`, which need not be a matrix.
  void define(MatrixBuilder &b, Value result, function_ref<void(Value)> fill) {
    if (isMatrix(result.getType()))
      return fill(elements.getBuffer(result));
    Value buffer = b.allocateLanes(result.getType());
    fill(buffer);
    result.replaceAllUsesWith(b.readLanes(buffer, result.getType()));
  }

  void lowerPointwise(MatrixBuilder &b, Value result) {
    if (!isa<VectorType>(result.getType()))
      return result.replaceAllUsesWith(elements.compute(b, result, b.index(0)));
    define(b, result, [&](Value buffer) {
      b.forEach(lanes::countLanes(result.getType()), [&](ValueRange lane) {
        memref::StoreOp::create(b, elements.compute(b, result, lane[0]), buffer, lane);
      });
    });
  }

  /// Moves `indices` to the element at `coordinates`, and gives the condition for accessing it.
  Value locate(MatrixBuilder &b, const MatrixAccess &access, ValueRange coordinates,
               Values &indices) {
    Value isEnabled;
    Values inMask;
    for (auto [dim, index] : llvm::enumerate(indices)) {
      size_t along = llvm::find(access.walks, static_cast<int64_t>(dim)) - access.walks.begin();
      if (along == access.walks.size())
        continue;
      inMask.push_back(coordinates[along]);
      index = b.plus(index, coordinates[along]);
      if (!access.inBounds[along])
        isEnabled = b.both(isEnabled,
                           b.is(index, IntTest::slt, folded<memref::DimOp>(b, access.memory, dim)));
    }
    return access.mask ? b.both(isEnabled, elements.getAt(b, access.mask, inMask)) : isEnabled;
  }

  void lowerAccess(MatrixBuilder &b, Operation *op, const MatrixAccess &access) {
    Shape shape = lanes::getShape(access.type);
    auto transfer = [&](Value buffer) {
      b.forEach(shape, [&](ValueRange coordinates) {
        Value lane = b.linearize(coordinates, shape);
        Values indices = access.indices;
        Value isEnabled = locate(b, access, coordinates, indices);
        if (buffer && isEnabled)
          memref::StoreOp::create(b, elements.get(b, access.padding, lane), buffer, lane);
        buildIf(b, isEnabled, [&] {
          if (buffer)
            memref::StoreOp::create(b, memref::LoadOp::create(b, access.memory, indices), buffer,
                                    lane);
          else
            memref::StoreOp::create(b, elements.get(b, access.stored, lane), access.memory,
                                    indices);
        });
      });
    };
    if (access.stored)
      transfer(Value());
    else
      define(b, op->getResult(0), transfer);
  }

  /// Repeats `op` on vectors of one lane.
  template <typename Op>
  void lowerByLanes(MatrixBuilder &b, Op op) {
    op.setAlignment(std::nullopt);
    auto repeat = [&](Value buffer) {
      b.forEach(lanes::countLanes(op.getVectorType()), [&](ValueRange lane) {
        auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
          return isMatrix(operand.getType()) ? b.splat(elements.get(b, operand, lane[0]),
                                                       vectorOrScalar(1, operand.getType()))
                                             : operand;
        });
        ValueRange one = b.cloneOn(op, operands);
        if (buffer)
          memref::StoreOp::create(b, ExtractOp::create(b, one.front(), 0), buffer, lane);
      });
    };
    if (op->getNumResults() == 0)
      repeat(Value());
    else
      define(b, op->getResult(0), repeat);
  }

  /// Combines, in row-major order of `space`, each term into the lane that `map` gives.
  void reduce(MatrixBuilder &b, Operation *op, Value start, CombiningKind kind,
              ArrayRef<Count> space, AffineMap map, function_ref<Value(ValueRange)> term) {
    auto [root, mask] = getRootAndMask(op);
    define(b, root->getResult(0), [&, mask = mask](Value buffer) {
      elements.copy(b, start, buffer);
      b.forEach(space, [&](ValueRange at) {
        buildIf(b, mask ? elements.getAt(b, mask, at) : Value(), [&] {
          Value lane = b.linearize(project(map, at), lanes::getShape(start.getType()));
          Value sum = memref::LoadOp::create(b, buffer, lane);
          memref::StoreOp::create(b, b.combine(kind, term(at), sum), buffer, lane);
        });
      });
    });
  }

  void lowerContraction(MatrixBuilder &b, ContractionOp op) {
    SmallVector<AffineMap, 4> maps = op.getIndexingMapsArray();
    Shape space(maps[0].getNumDims());
    for (auto [map, type] : llvm::zip_equal(maps, op->getOperandTypes()))
      for (auto [dim, size] : llvm::enumerate(lanes::getShape(type)))
        space[map.getDimPosition(dim)] = size;
    reduce(b, op, op.getAcc(), op.getKind(), space, maps[2], [&](ValueRange at) {
      auto factor = [&](unsigned side) {
        return b.promote(elements.getAt(b, op->getOperand(side), project(maps[side], at)),
                         getElementTypeOrSelf(op.getAccType()));
      };
      Value left = factor(0);
      return b.combine(CombiningKind::MUL, left, factor(1));
    });
  }

  void lowerReduction(MatrixBuilder &b, MultiDimReductionOp op) {
    Shape space = lanes::getShape(op.getSourceVectorType());
    SmallVector<int64_t> dropped(op.getReductionDims());
    llvm::sort(dropped);
    reduce(b, op, op.getAcc(), op.getKind(), space,
           b.getMultiDimIdentityMap(space.size()).dropResults(dropped),
           [&](ValueRange at) { return elements.getAt(b, op.getSource(), at); });
  }

  void lowerReduction(MatrixBuilder &b, ReductionOp op) {
    reduce(b, op, op.getAcc() ? op.getAcc() : b.neutral(op.getKind(), op.getType()), op.getKind(),
           lanes::getShape(op.getSourceVectorType()), AffineMap::get(1, 0, b.getContext()),
           [&](ValueRange at) { return elements.getAt(b, op.getVector(), at); });
  }

  void lowerScan(MatrixBuilder &b, ScanOp op) {
    Shape shape = lanes::getShape(op.getSourceType());
    Type sliceType = op.getInitialValueType();
    AffineMap across = b.getMultiDimIdentityMap(shape.size())
                           .dropResult(static_cast<int64_t>(op.getReductionDim()));
    Value sums = b.allocateLanes(sliceType);
    elements.copy(b, op.getInclusive() ? b.neutral(op.getKind(), sliceType) : op.getInitialValue(),
                  sums);
    define(b, op.getAccumulatedValue(), [&](Value last) {
      define(b, op.getDest(), [&](Value all) {
        b.forEach(shape, [&](ValueRange at) {
          Value lane = b.linearize(project(across, at), lanes::getShape(sliceType));
          Value before = memref::LoadOp::create(b, sums, lane);
          Value after = b.combine(op.getKind(), before, elements.getAt(b, op.getSource(), at));
          memref::StoreOp::create(b, after, sums, lane);
          Value shown = op.getInclusive() ? after : before;
          memref::StoreOp::create(b, shown, last, lane);
          memref::StoreOp::create(b, shown, all, b.linearize(at, shape));
        });
      });
    });
  }

  ModuleOp module;
  Elements elements;
  Signatures signatures;
  SmallVector<std::pair<Value, Value>> received;
  DenseMap<Operation *, Values> resultBuffers;
  /// The ops that were lowered. They stay to the end, as fused ops are read when they are used.
  SmallVector<Operation *> spent;
};

} // namespace

LogicalResult lowerToLoops(ModuleOp module) { return LoopLowering(module).run(); }

} // namespace pleat::registers

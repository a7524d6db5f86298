#include "Runtime/Work.h"

#include "Load/Load.h"
#include "Upstream/Rewrite.h"
#include "Upstream/Sizes.h"
#include "pleat/Dialect/Abstract/Passes.h"
#include "pleat/Dialect/Compute/Passes.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pleat {
namespace {

/// Where tiles differ in size, each is counted. This bounds the steps that that takes.
constexpr int64_t kMostSteps = 1 << 22;

/// Adds up the work of a function in which the sizes that can be known are constants.
class WorkCounter {
public:
  explicit WorkCounter(ModuleOp program) : symbols(program) {}

  FailureOr<Work> count(func::FuncOp original, ArrayRef<SmallVector<int64_t>> shapes) {
    if (!original.getBody().hasOneBlock() || !active.insert(original).second)
      return failure();
    OwningOpRef<func::FuncOp> function = original.clone();
    llvm::SaveAndRestore own(sizes, decltype(sizes)());
    specialize(*function, shapes);
    Work work;
    LogicalResult result = add(function->front(), 1, work);
    active.erase(original);
    return failed(result) ? FailureOr<Work>(failure()) : work;
  }

private:
  void specialize(func::FuncOp function, ArrayRef<SmallVector<int64_t>> shapes) {
    auto b = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
    for (auto [argument, shape] : llvm::zip_equal(function.getArguments(), shapes)) {
      auto type = dyn_cast<RankedShaped>(argument.getType());
      if (!isa_and_present<RankedTensorType, MemRefType>(Type(type)) || type.hasStaticShape())
        continue;
      argument.setType(
          type.cloneWith(fromBuiltinShape(shape), type.getElementType()).value_or(type));
      Operation *erased = isa<TensorType>(type) ? tensor::CastOp::create(b, type, argument)
                                                : memref::CastOp::create(b, type, argument);
      argument.replaceAllUsesExcept(erased->getResult(0), erased);
    }
    upstream::expand(function, {upstream::Expansion::Affine, upstream::Expansion::RoundedDivisions},
                     [](Operation *op) {
                       return op->getNumRegions() == 0 && isPure(op) && op->getNumResults() == 1;
                     });
    upstream::simplify(function);
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      llvm::for_each(op->getResults(), [&](OpResult each) { putSizesInType(each); });
    });
  }

  /// The function need not verify afterwards: it is only counted.
  void putSizesInType(OpResult result) {
    auto type = dyn_cast<ShapedType>(result.getType());
    if (!isa_and_present<RankedTensorType, MemRefType>(type) || type.hasStaticShape())
      return;
    OpBuilder b(result.getOwner());
    SmallVector<int64_t> shape;
    for (int64_t dim : llvm::seq(type.getRank())) {
      Value size = deriveSize(b, result, dim);
      sizes[{result, dim}] = size;
      int64_t known = size ? getConstantIntValue(size).value_or(-1) : -1;
      shape.push_back(known >= 0 ? known : type.getDimSize(dim));
    }
    result.setType(type.clone(shape));
  }

  /// The value of an integer in the present trip of the loops around it.
  std::optional<int64_t> evaluate(OpFoldResult number) {
    if (std::optional<int64_t> known = getConstantIntValue(number))
      return known;
    auto value = cast<Value>(number);
    if (auto trip = positions.find(value); trip != positions.end())
      return trip->second;
    if (auto dim = value.getDefiningOp<ShapedDimOpInterface>())
      return sizeOf(dim.getShapedValue(), getConstantIntValue(dim.getDimension()).value_or(-1));
    auto op = value.getDefiningOp<InferIntRangeInterface>();
    if (!op || !isa<arith::ArithDialect>(op->getDialect()) || --budget < 0)
      return std::nullopt;
    SmallVector<ConstantIntRanges> operands;
    for (Value operand : op->getOperands()) {
      std::optional<int64_t> known =
          operand.getType().isIntOrIndex() ? evaluate(operand) : std::nullopt;
      if (!known)
        return std::nullopt;
      operands.push_back(ConstantIntRanges::constant(
          APInt(64, *known, /*isSigned=*/true)
              .sextOrTrunc(ConstantIntRanges::getStorageBitwidth(operand.getType()))));
    }
    std::optional<int64_t> result;
    op.inferResultRanges(operands, [&](Value, const ConstantIntRanges &range) {
      if (std::optional<APInt> only = range.getConstantValue())
        result = only->trySExtValue();
    });
    return result;
  }

  std::optional<int64_t> sizeOf(Value shaped, int64_t dim) {
    auto type = cast<ShapedType>(shaped.getType());
    if (type.hasRank() && dim >= 0 && dim < type.getRank() && !type.isDynamicDim(dim))
      return type.getDimSize(dim);
    Value size = sizes.lookup({shaped, dim});
    return size && --budget >= 0 ? evaluate(size) : std::nullopt;
  }

  SmallVector<int64_t> shapeOf(Value value) {
    auto type = dyn_cast<RankedShaped>(value.getType());
    if (!type)
      return {};
    auto shape = toBuiltinShape(type.getShape()).value_or(SmallVector<int64_t>());
    for (auto [dim, size] : llvm::enumerate(shape))
      if (int64_t known = ShapedType::isDynamic(size) && isa<ShapedType>(value.getType())
                              ? sizeOf(value, static_cast<int64_t>(dim)).value_or(-1)
                              : -1;
          known >= 0)
        size = known;
    return shape;
  }

  static void tally(Type type, double count, Work &work) {
    (getElementTypeOrSelf(type).isIntOrIndex() ? work.integerOps : work.floatOps) += count;
  }

  LogicalResult addLinalg(linalg::LinalgOp op, double times, Work &work) {
    SmallVector<int64_t> shapes;
    for (Value operand : op->getOperands())
      shapes.append(shapeOf(operand));
    AffineMap loops = op.getShapesToLoopsMap();
    for (unsigned loop = 0; loop < loops.getNumResults(); ++loop) {
      int64_t size = shapes[loops.getDimPosition(loop)];
      if (ShapedType::isDynamic(size))
        return failure();
      times *= static_cast<double>(size);
    }
    for (Operation &inner : op.getBlock()->without_terminator())
      if (inner.hasTrait<OpTrait::Elementwise>() && !isa<CastOpInterface>(inner) &&
          !inner.getResult(0).getType().isIndex())
        tally(inner.getOperand(inner.getNumOperands() - 1).getType(), times, work);
    return success();
  }

  LogicalResult addCall(func::CallOp call, double times, Work &work) {
    FailureOr<Work> callee =
        count(symbols.lookup<func::FuncOp>(call.getCallee()),
              llvm::map_to_vector(call.getOperands(), [&](Value each) { return shapeOf(each); }));
    if (failed(callee))
      return failure();
    work.floatOps += times * callee->floatOps;
    work.integerOps += times * callee->integerOps;
    return success();
  }

  /// Counts the trips of `loop` along `dim` and the dimensions after it.
  LogicalResult addLoop(LoopLikeOpInterface loop, size_t dim, double times, Work &work) {
    auto counters = loop.getLoopInductionVars();
    auto lowers = loop.getLoopLowerBounds(), uppers = loop.getLoopUpperBounds();
    auto steps = loop.getLoopSteps();
    if (!counters || !lowers || !uppers || !steps)
      return failure();
    if (dim == counters->size())
      return --budget < 0 ? failure() : add(loop.getLoopRegions().front()->front(), times, work);
    std::optional<int64_t> lower = evaluate((*lowers)[dim]), upper = evaluate((*uppers)[dim]),
                           step = evaluate((*steps)[dim]);
    if (!lower || !upper || !step || *step <= 0)
      return failure();
    double trips =
        std::ceil(std::max(static_cast<double>(*upper) - static_cast<double>(*lower), 0.0) /
                  static_cast<double>(*step));
    // Mostly, all trips do the same.
    if (Work all = work; succeeded(addLoop(loop, dim + 1, times * trips, all))) {
      work = all;
      return success();
    }
    llvm::scope_exit forget([&] { positions.erase((*counters)[dim]); });
    for (int64_t trip = 0; static_cast<double>(trip) < trips; ++trip) {
      positions[(*counters)[dim]] = *lower + trip * *step;
      if (failed(addLoop(loop, dim + 1, times, work)))
        return failure();
    }
    return success();
  }

  LogicalResult add(Block &block, double times, Work &work) {
    return success(
        llvm::all_of(block, [&](Operation &op) { return succeeded(add(&op, times, work)); }));
  }

  LogicalResult add(Operation *op, double times, Work &work) {
    if (auto linalg = dyn_cast<linalg::LinalgOp>(op))
      return addLinalg(linalg, times, work);
    if (auto call = dyn_cast<func::CallOp>(op))
      return addCall(call, times, work);
    if (auto contraction = dyn_cast<vector::ContractionOp>(op)) {
      SmallVector<int64_t> bounds;
      contraction.getIterationBounds(bounds);
      tally(contraction.getAccType(), 2 * times * static_cast<double>(llvm::product_of(bounds)),
            work);
      return success();
    }
    if (auto loop = dyn_cast<LoopLikeOpInterface>(op))
      return addLoop(loop, 0, times, work);
    return failure(isa<RegionBranchOpInterface, linalg::SoftmaxOp>(op));
  }

  SymbolTable symbols;
  DenseSet<Operation *> active;
  DenseMap<std::pair<Value, int64_t>, Value> sizes;
  DenseMap<Value, int64_t> positions;
  int64_t budget = kMostSteps;
};

} // namespace

Work countWork(ModuleOp program, const Signature &function, ArrayRef<Array> arguments) {
  SmallVector<SmallVector<int64_t>> shapes;
  for (const Array &argument : arguments)
    shapes.emplace_back(argument.shape());
  // The counter knows linalg ops, so it gets a copy in which compute ops have become those.
  OwningOpRef<ModuleOp> copy = program.clone();
  PassManager pm(program.getContext());
  pm.addPass(compute::createLowerComputePass());
  pm.addPass(abstract::createLowerAbstractPass());
  ScopedDiagnosticHandler leaveErrorsToCompiler(program.getContext(), [](Diagnostic &) {});
  if (failed(pm.run(*copy)))
    return {};
  return WorkCounter(*copy)
      .count(copy->lookupSymbol<func::FuncOp>(function.name), shapes)
      .value_or(Work());
}

} // namespace pleat

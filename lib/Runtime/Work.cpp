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
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace pleat {
namespace {

/// Adds up the work of a function in which the sizes that can be known are constants.
class WorkCounter {
public:
  explicit WorkCounter(ModuleOp program) : symbols(program) {}

  FailureOr<Work> count(func::FuncOp original, ArrayRef<SmallVector<int64_t>> shapes) {
    if (!original.getBody().hasOneBlock() || !active.insert(original).second)
      return failure();
    OwningOpRef<func::FuncOp> function = original.clone();
    specialize(*function, shapes);
    Work work;
    LogicalResult result = add(function->front(), 1, work);
    active.erase(original);
    return failed(result) ? FailureOr<Work>(failure()) : work;
  }

private:
  static void specialize(func::FuncOp function, ArrayRef<SmallVector<int64_t>> shapes) {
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
    function.walk<WalkOrder::PreOrder>(
        [](Operation *op) { llvm::for_each(op->getResults(), putSizesInType); });
  }

  /// The function need not verify afterwards: it is only counted.
  static void putSizesInType(OpResult result) {
    auto type = dyn_cast<ShapedType>(result.getType());
    if (!isa_and_present<RankedTensorType, MemRefType>(type) || type.hasStaticShape())
      return;
    OpBuilder b(result.getOwner());
    SmallVector<int64_t> shape;
    for (int64_t dim : llvm::seq(type.getRank())) {
      Value size = deriveSize(b, result, dim);
      int64_t known = size ? getConstantIntValue(size).value_or(-1) : -1;
      shape.push_back(known >= 0 ? known : type.getDimSize(dim));
    }
    result.setType(type.clone(shape));
  }

  static SmallVector<int64_t> shapeOf(Value value) {
    auto type = dyn_cast<RankedShaped>(value.getType());
    if (!type)
      return {};
    return toBuiltinShape(type.getShape()).value_or(SmallVector<int64_t>());
  }

  static void tally(Type type, double count, Work &work) {
    (getElementTypeOrSelf(type).isIntOrIndex() ? work.integerOps : work.floatOps) += count;
  }

  static LogicalResult addLinalg(linalg::LinalgOp op, double times, Work &work) {
    SmallVector<int64_t> sizes;
    for (Value operand : op->getOperands())
      sizes.append(shapeOf(operand));
    AffineMap loops = op.getShapesToLoopsMap();
    for (unsigned loop = 0; loop < loops.getNumResults(); ++loop) {
      int64_t size = sizes[loops.getDimPosition(loop)];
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
    FailureOr<Work> callee = count(symbols.lookup<func::FuncOp>(call.getCallee()),
                                   llvm::map_to_vector(call.getOperands(), shapeOf));
    if (failed(callee))
      return failure();
    work.floatOps += times * callee->floatOps;
    work.integerOps += times * callee->integerOps;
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
    if (auto loop = dyn_cast<LoopLikeOpInterface>(op)) {
      std::optional<uint64_t> trips = tripCount(loop);
      return trips ? add(loop.getLoopRegions().front()->front(),
                         times * static_cast<double>(*trips), work)
                   : failure();
    }
    return failure(isa<RegionBranchOpInterface, linalg::SoftmaxOp>(op));
  }

  SymbolTable symbols;
  DenseSet<Operation *> active;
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

// Spells the rarer ops on tensors, and the control flow around them, with those that later stages
// know.

#include "Load/Load.h"
#include "Load/ToTensor.h"
#include "Support/FoldingBuilder.h"
#include "Support/ParallelLoops.h"
#include "Support/Steps.h"
#include "Upstream/Fold.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat {
namespace {

Value generate(FoldingBuilder &b, RankedTensorType type, ValueRange sizes,
               function_ref<Value(FoldingBuilder &, ValueRange)> element) {
  SmallVector<Value> dynamicSizes;
  for (auto [size, value] : llvm::zip_equal(type.getShape(), sizes))
    if (ShapedType::isDynamic(size))
      dynamicSizes.push_back(value);
  return tensor::GenerateOp::create(b, type, dynamicSizes,
                                    [&](OpBuilder &inner, Location loc, ValueRange at) {
                                      FoldingBuilder body(loc, inner);
                                      tensor::YieldOp::create(body, element(body, at));
                                    });
}

/// How a gather's result, or a scatter's source, lies in the whole tensor. Its leading dimensions
/// pick a row of `coordinates`, which gives the positions along `dims`; the others follow.
struct Slices {
  TypedValue<RankedTensorType> coordinates;
  ArrayRef<int64_t> dims;
  int64_t wholeRank;
  int64_t slicesRank;

  int64_t leading() const { return coordinates.getType().getRank() - 1; }
  bool keepsUnitDims() const { return slicesRank == leading() + wholeRank; }

  SmallVector<Value> locate(FoldingBuilder &b, ValueRange at) const {
    SmallVector<Value> position;
    int64_t next = leading();
    for (int64_t dim = 0; dim < wholeRank; ++dim) {
      const auto *picked = llvm::find(dims, dim);
      if (picked == dims.end()) {
        position.push_back(at[next++]);
        continue;
      }
      next += keepsUnitDims();
      SmallVector<Value> cell(at.take_front(leading()));
      cell.push_back(b.index(picked - dims.begin()));
      position.push_back(
          b.castInteger(tensor::ExtractOp::create(b, coordinates, cell), b.getIndexType()));
    }
    return position;
  }
};

Value expand(FoldingBuilder &b, tensor::GatherOp op) {
  Slices slices{op.getIndices(), op.getGatherDims(), op.getSourceType().getRank(),
                op.getType().getRank()};
  SmallVector<Value> sizes = b.sizesOf(op.getIndices());
  sizes.pop_back();
  for (auto [dim, size] : llvm::enumerate(b.sizesOf(op.getSource()))) {
    if (!llvm::is_contained(slices.dims, static_cast<int64_t>(dim)))
      sizes.push_back(size);
    else if (slices.keepsUnitDims())
      sizes.push_back(b.index(1));
  }
  return generate(b, op.getType(), sizes, [&](FoldingBuilder &body, ValueRange at) -> Value {
    return tensor::ExtractOp::create(body, op.getSource(), slices.locate(body, at));
  });
}

Value expand(FoldingBuilder &b, tensor::ScatterOp op) {
  int64_t rank = op.getSourceType().getRank();
  Slices slices{op.getIndices(), op.getScatterDims(), op.getDestType().getRank(), rank};
  SmallVector<Value> zeros(rank, b.index(0));
  SmallVector<Value> ones(rank, b.index(1));
  auto insertOne = [&](OpBuilder &inner, Location loc, ValueRange at, ValueRange whole) {
    FoldingBuilder body(loc, inner);
    Value element = tensor::ExtractOp::create(body, op.getSource(), at);
    return scf::ValueVector{
        tensor::InsertOp::create(body, element, whole.front(), slices.locate(body, at))};
  };
  return scf::buildLoopNest(b, b.getLoc(), zeros, b.sizesOf(op.getSource()), ones, op.getDest(),
                            insertOne)
      .results.front();
}

/// A write inside `vector.mask` has no room for the copy that it may need.
Value expand(FoldingBuilder &b, vector::MaskOp op) {
  auto write = dyn_cast_if_present<vector::TransferWriteOp>(op.getMaskableOp());
  if (!write || write->getNumResults() == 0)
    return nullptr;
  auto masked = cast<vector::TransferWriteOp>(b.clone(*write));
  masked.getMaskMutable().assign(op.getMask());
  return masked.getResult();
}

Value expand(FoldingBuilder &b, ub::PoisonOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getType());
  if (!type)
    return nullptr;
  SmallVector<Value> sizes(type.getNumDynamicDims(), b.index(0));
  return tensor::EmptyOp::create(b, type, sizes);
}

/// An elementwise op on unranked tensors works on their elements in one row.
void flattenUnranked(Operation *op) {
  if (!OpTrait::hasElementwiseMappableTraits(op) || op->getNumResults() == 0 ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) ||
      !llvm::all_of(op->getResultTypes(), llvm::IsaPred<UnrankedTensorType>))
    return;
  FoldingBuilder b(op);
  auto rowOf = [](Type type) {
    return RankedTensorType::get({ShapedType::kDynamic}, getElementTypeOrSelf(type));
  };
  Value model = op->getOperand(0);
  Value rank = tensor::RankOp::create(b, model);
  Value shape =
      generate(b, rowOf(b.getIndexType()), rank, [&](FoldingBuilder &body, ValueRange at) -> Value {
        return tensor::DimOp::create(body, model, at.front());
      });
  Value count = b.accumulate(rank, b.index(1), [&](Value dim, Value product) -> Value {
    return arith::MulIOp::create(b, product, tensor::DimOp::create(b, model, dim));
  });
  Value length = tensor::FromElementsOp::create(b, ValueRange(count));
  for (OpOperand &operand : op->getOpOperands())
    operand.set(
        tensor::ReshapeOp::create(b, rowOf(operand.get().getType()), operand.get(), length));
  b.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    auto shaped = tensor::ReshapeOp::create(b, result.getType(), result, shape);
    result.replaceAllUsesExcept(shaped, shaped);
    result.setType(rowOf(result.getType()));
  }
}

bool isTensorFunction(Type type) {
  return isa<FunctionType>(type) &&
         type.walk([](TensorType) { return WalkResult::interrupt(); }).wasInterrupted();
}

/// Switches on the number of the callee. The first function of the right type is the default.
void dispatch(func::CallIndirectOp call, ArrayRef<func::ConstantOp> constants) {
  SmallVector<int64_t> numbers;
  for (size_t number = 0; number < constants.size(); ++number)
    if (constants[number]->getResult(0).getType() == call.getCallee().getType())
      numbers.push_back(static_cast<int64_t>(number));
  if (numbers.empty())
    return;
  FoldingBuilder b(call);
  auto choice = scf::IndexSwitchOp::create(b, call.getResultTypes(), call.getCallee(),
                                           ArrayRef(numbers).drop_front(), numbers.size() - 1);
  for (auto [number, region] : llvm::zip_equal(numbers, choice->getRegions())) {
    b.createBlock(&region);
    func::ConstantOp callee = constants[number];
    scf::YieldOp::create(
        b, func::CallOp::create(b, callee.getValue(), call.getResultTypes(), call.getArgOperands())
               .getResults());
  }
  replaceOp(call, choice);
}

/// Bufferization must see each callee, so a function on tensors is passed around as a number.
void numberTensorFunctions(ModuleOp module) {
  SmallVector<func::ConstantOp> constants =
      llvm::filter_to_vector(collect<func::ConstantOp>(module),
                             [](func::ConstantOp op) { return isTensorFunction(op.getType()); });
  if (constants.empty())
    return;
  for (func::CallIndirectOp call : collect<func::CallIndirectOp>(module))
    dispatch(call, constants);
  for (auto [number, constant] : llvm::enumerate(constants)) {
    FoldingBuilder b(constant);
    replaceOp(constant, b.index(static_cast<int64_t>(number)));
  }
  auto retype = [&](Type type) -> Type {
    return isTensorFunction(type) ? IndexType::get(type.getContext()) : type;
  };
  for (Value value : collectValues(module))
    value.setType(retype(value.getType()));
  for (auto function : module.getOps<func::FuncOp>())
    function.setType(FunctionType::get(module.getContext(),
                                       llvm::map_to_vector(function.getArgumentTypes(), retype),
                                       llvm::map_to_vector(function.getResultTypes(), retype)));
}

bool usesTensors(Operation *root) {
  return anyOp(root, [](Operation *op) { return touches(op, llvm::IsaPred<TensorType>); });
}

/// Bufferization follows only structured control flow, and a region must end in one yield.
LogicalResult structureControlFlow(Region &region) {
  if (region.empty() || region.hasOneBlock() ||
      (llvm::range_size(region.getOps<scf::YieldOp>()) < 2 && !usesTensors(region.getParentOp())))
    return success();
  return upstream::nestBranches(region);
}

} // namespace

bool holdsTensor(TypeRange types) { return llvm::any_of(types, llvm::IsaPred<TensorType>); }

LogicalResult nestTensorBranches(ModuleOp module) {
  for (Operation *op : collect<Operation *>(module))
    if (isa<func::FuncOp, scf::ExecuteRegionOp>(op) &&
        failed(structureControlFlow(op->getRegion(0))))
      return failure();
  module.walk([](ub::PoisonOp op) {
    FoldingBuilder b(op);
    if (Value empty = expand(b, op))
      replaceOp(op, empty);
  });
  return success();
}

LogicalResult expandTensorOps(ModuleOp module) {
  numberTensorFunctions(module);
  module.walk(flattenUnranked);
  // Only a sequential loop can carry tensors.
  for (scf::ParallelOp loop : collect<scf::ParallelOp>(module))
    if (holdsTensor(loop.getResultTypes()))
      makeSequential(loop);
  if (failed(nestTensorBranches(module)))
    return failure();
  module.getBody()->walk([](Operation *op) {
    FoldingBuilder b(op);
    Value replacement = llvm::TypeSwitch<Operation *, Value>(op)
                            .Case<tensor::GatherOp, tensor::ScatterOp, vector::MaskOp>(
                                [&](auto known) { return expand(b, known); })
                            .Default(Value());
    if (replacement)
      replaceOp(op, replacement);
  });
  return settleBufferTensors(module);
}

} // namespace pleat

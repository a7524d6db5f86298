#include "Fusion/Composites.h"

#include "Fusion/TensorOps.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

using Body = function_ref<SmallVector<Value>(ImplicitLocOpBuilder &, ValueRange)>;

/// A generic over tensors or memrefs; `maps` are those of `inputs`, then those of `inits`.
Operation *makeGeneric(ImplicitLocOpBuilder &builder, ValueRange inputs, ValueRange inits,
                       ArrayRef<AffineMap> maps, Body body) {
  SmallVector<utils::IteratorType> iterators;
  for (unsigned loop : llvm::seq(maps.back().getNumDims()))
    iterators.push_back(maps.back().isFunctionOfDim(loop) ? utils::IteratorType::parallel
                                                          : utils::IteratorType::reduction);
  TypeRange results = isa<TensorType>(inits[0].getType()) ? TypeRange(inits) : TypeRange();
  return linalg::GenericOp::create(builder, results, inputs, inits, maps, iterators,
                                   [&](OpBuilder &nested, Location loc, ValueRange arguments) {
                                     ImplicitLocOpBuilder inner(loc, nested);
                                     linalg::YieldOp::create(inner, body(inner, arguments));
                                   });
}

/// A generic that gives each element of `init` from its indices.
Value makeIndexed(ImplicitLocOpBuilder &builder, Value init,
                  function_ref<Value(ImplicitLocOpBuilder &, SmallVector<Value>)> element) {
  int64_t rank = cast<ShapedType>(init.getType()).getRank();
  return makeGeneric(builder, {}, init, builder.getMultiDimIdentityMap(rank),
                     [&](ImplicitLocOpBuilder &inner, ValueRange) -> SmallVector<Value> {
                       SmallVector<Value> indices;
                       for (int64_t dim : llvm::seq(rank))
                         indices.push_back(linalg::IndexOp::create(inner, dim));
                       return {element(inner, indices)};
                     })
      ->getResult(0);
}

void decomposeSoftmax(RewriterBase &rewriter, ImplicitLocOpBuilder &builder, linalg::SoftmaxOp op) {
  ShapedType type = op.getInputOperandType();
  Type element = type.getElementType();
  AffineMap all = builder.getMultiDimIdentityMap(type.getRank());
  AffineMap rows = all.dropResult(static_cast<int64_t>(op.getDimension()));
  SmallVector<OpFoldResult> allSizes = foldedSizes(builder, op.getLoc(), op.getInput());
  SmallVector<OpFoldResult> sizes;
  for (AffineExpr dim : rows.getResults())
    sizes.push_back(allSizes[cast<AffineDimExpr>(dim).getPosition()]);
  bool onTensors = isa<TensorType>(type);
  auto step = [&](ValueRange inputs, Value init, ArrayRef<AffineMap> maps, auto formula) {
    Operation *generic = makeGeneric(builder, inputs, init, maps, [&](auto &inner, ValueRange x) {
      return SmallVector<Value>{formula(inner, x)};
    });
    return onTensors ? generic->getResult(0) : init;
  };
  auto startFrom = [&](double start) {
    Value value = arith::ConstantOp::create(builder, builder.getFloatAttr(element, start));
    Value init = onTensors ? Value(tensor::EmptyOp::create(builder, sizes, element))
                           : Value(memref::AllocOp::create(builder, sizes, element));
    auto fill = linalg::FillOp::create(builder, value, init);
    return onTensors ? fill.getResult(0) : init;
  };

  Value peak = step(op.getInput(), startFrom(-std::numeric_limits<double>::infinity()), {all, rows},
                    [](auto &b, ValueRange x) { return arith::MaxNumFOp::create(b, x[0], x[1]); });
  Value powers =
      step({op.getInput(), peak}, op.getOutput(), {all, rows, all}, [](auto &b, ValueRange x) {
        return math::ExpOp::create(b, arith::SubFOp::create(b, x[0], x[1]));
      });
  Value total = step(powers, startFrom(0), {all, rows},
                     [](auto &b, ValueRange x) { return arith::AddFOp::create(b, x[0], x[1]); });
  Value result = step({powers, total}, op.getOutput(), {all, rows, all},
                      [](auto &b, ValueRange x) { return arith::DivFOp::create(b, x[0], x[1]); });
  if (onTensors)
    return rewriter.replaceOp(op, result);
  memref::DeallocOp::create(builder, peak);
  memref::DeallocOp::create(builder, total);
  rewriter.eraseOp(op);
}

template <typename PackOrUnPack>
int64_t outerDim(PackOrUnPack op, int64_t place) {
  return op.getOuterDimsPerm().empty() ? place : op.getOuterDimsPerm()[place];
}

Value buildPack(ImplicitLocOpBuilder &builder, linalg::PackOp op) {
  int64_t rank = op.getSourceRank();
  SmallVector<Value> tiles =
      getValueOrCreateConstantIndexOp(builder, op.getLoc(), op.getMixedTiles());
  SmallVector<Value> sizes = getValueOrCreateConstantIndexOp(
      builder, op.getLoc(), foldedSizes(builder, op.getLoc(), op.getSource()));
  return makeIndexed(
      builder, op.getDest(), [&](ImplicitLocOpBuilder &b, ArrayRef<Value> indices) -> Value {
        SmallVector<Value> source(rank);
        for (int64_t place : llvm::seq(rank))
          source[outerDim(op, place)] = indices[place];
        Value inside = arith::ConstantIntOp::create(b, 1, 1);
        for (auto [dim, tile, within] :
             llvm::zip_equal(op.getInnerDimsPos(), tiles, indices.drop_front(rank))) {
          source[dim] =
              arith::AddIOp::create(b, arith::MulIOp::create(b, source[dim], tile), within);
          inside = arith::AndIOp::create(
              b, inside,
              arith::CmpIOp::create(b, arith::CmpIPredicate::ult, source[dim], sizes[dim]));
        }
        if (!op.getPaddingValue())
          return tensor::ExtractOp::create(b, op.getSource(), source);
        auto read = [&](OpBuilder &nested, Location loc) {
          scf::YieldOp::create(
              nested, loc, Value(tensor::ExtractOp::create(nested, loc, op.getSource(), source)));
        };
        auto pad = [&](OpBuilder &nested, Location loc) {
          scf::YieldOp::create(nested, loc, op.getPaddingValue());
        };
        return scf::IfOp::create(b, inside, read, pad).getResult(0);
      });
}

Value buildUnPack(ImplicitLocOpBuilder &builder, linalg::UnPackOp op) {
  SmallVector<Value> tiles =
      getValueOrCreateConstantIndexOp(builder, op.getLoc(), op.getMixedTiles());
  return makeIndexed(builder, op.getDest(),
                     [&](ImplicitLocOpBuilder &b, SmallVector<Value> outer) -> Value {
                       SmallVector<Value> source(outer.size());
                       for (auto [dim, tile] : llvm::zip_equal(op.getInnerDimsPos(), tiles)) {
                         source.push_back(arith::RemUIOp::create(b, outer[dim], tile));
                         outer[dim] = arith::DivUIOp::create(b, outer[dim], tile);
                       }
                       for (int64_t place : llvm::seq<int64_t>(std::ssize(outer)))
                         source[place] = outer[outerDim(op, place)];
                       return tensor::ExtractOp::create(b, op.getSource(), source);
                     });
}

/// The element that `body` gives at `indices`.
Value cloneElement(OpBuilder &builder, Block &body, ValueRange indices) {
  IRMapping mapping;
  mapping.map(body.getArguments(), indices);
  for (Operation &inner : body.without_terminator())
    builder.clone(inner, mapping);
  return mapping.lookupOrDefault(body.getTerminator()->getOperand(0));
}

Value buildGenerate(ImplicitLocOpBuilder &builder, tensor::GenerateOp op) {
  Value init = tensor::EmptyOp::create(builder, op.getType(), op.getDynamicExtents());
  return makeIndexed(builder, init, [&](ImplicitLocOpBuilder &b, ArrayRef<Value> indices) {
    return cloneElement(b, op.getBody().front(), indices);
  });
}

/// The body runs only for the elements that it gives.
Value buildPad(ImplicitLocOpBuilder &builder, tensor::PadOp op) {
  auto valuesOf = [&](ArrayRef<OpFoldResult> mixed) {
    return getValueOrCreateConstantIndexOp(builder, op.getLoc(), mixed);
  };
  SmallVector<Value> lows = valuesOf(op.getMixedLowPad()), highs = valuesOf(op.getMixedHighPad());
  SmallVector<Value> sizes = valuesOf(foldedSizes(builder, op.getLoc(), op.getSource())), padded;
  for (auto [dim, low, size, high] : llvm::enumerate(lows, sizes, highs))
    if (op.getType().isDynamicDim(dim))
      padded.push_back(
          folded<arith::AddIOp>(builder, folded<arith::AddIOp>(builder, size, low), high));
  Value init = tensor::EmptyOp::create(builder, op.getType(), padded);
  return makeIndexed(builder, init, [&](ImplicitLocOpBuilder &b, ArrayRef<Value> indices) -> Value {
    SmallVector<Value> source;
    Value inside = arith::ConstantIntOp::create(b, 1, 1);
    for (auto [index, low, size] : llvm::zip_equal(indices, lows, sizes)) {
      source.push_back(arith::SubIOp::create(b, index, low));
      inside = arith::AndIOp::create(
          b, inside, arith::CmpIOp::create(b, arith::CmpIPredicate::ult, source.back(), size));
    }
    auto read = [&](OpBuilder &nested, Location loc) {
      scf::YieldOp::create(nested, loc,
                           Value(tensor::ExtractOp::create(nested, loc, op.getSource(), source)));
    };
    auto pad = [&](OpBuilder &nested, Location loc) {
      scf::YieldOp::create(nested, loc, cloneElement(nested, *op.getBody(), indices));
    };
    return scf::IfOp::create(b, inside, read, pad).getResult(0);
  });
}

bool mapsOverTensors(Operation *op) {
  // A choice between whole tensors is also one between their sizes.
  if (auto select = dyn_cast<arith::SelectOp>(op);
      select && !isa<ShapedType>(select.getCondition().getType()))
    if (auto type = dyn_cast<RankedTensorType>(select.getType()); type && !type.hasStaticShape())
      return false;
  auto isScalarOrRanked = [](Type type) {
    return isa<RankedTensorType>(type) || !isa<ShapedType>(type);
  };
  return OpTrait::hasElementwiseMappableTraits(op) && op->getNumResults() > 0 &&
         llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>) &&
         llvm::all_of(op->getOperandTypes(), isScalarOrRanked);
}

ValueRange buildElementwise(ImplicitLocOpBuilder &builder, Operation *op) {
  Value model =
      *llvm::find_if(op->getOperands(), [](Value v) { return isa<TensorType>(v.getType()); });
  int64_t rank = cast<ShapedType>(model.getType()).getRank();
  SmallVector<Value> inits;
  for (Type result : op->getResultTypes()) {
    auto type = cast<RankedTensorType>(result);
    SmallVector<Value> sizes;
    for (int64_t dim : llvm::seq(rank))
      if (type.isDynamicDim(dim))
        sizes.push_back(folded<tensor::DimOp>(builder, model, dim));
    inits.push_back(tensor::EmptyOp::create(builder, type, sizes));
  }
  SmallVector<AffineMap> maps;
  for (Value operand : op->getOperands())
    maps.push_back(isa<TensorType>(operand.getType()) ? builder.getMultiDimIdentityMap(rank)
                                                      : AffineMap::get(rank, 0, op->getContext()));
  maps.append(inits.size(), builder.getMultiDimIdentityMap(rank));
  return makeGeneric(builder, op->getOperands(), inits, maps,
                     [&](ImplicitLocOpBuilder &inner, ValueRange elements) -> SmallVector<Value> {
                       Operation *scalar = inner.clone(*op);
                       scalar->setOperands(elements.take_front(op->getNumOperands()));
                       for (Value result : scalar->getResults())
                         result.setType(getElementTypeOrSelf(result));
                       return scalar->getResults();
                     })
      ->getResults();
}

bool hasStaticShapes(tensor::ReshapeOp op) {
  return llvm::all_of(TypeRange{op.getSource().getType(), op.getType()}, [](Type each) {
    auto type = dyn_cast<RankedTensorType>(each);
    return type && type.hasStaticShape() && type.getRank() > 0 && !type.getEncoding();
  });
}

/// As a collapse and an expansion, which fuse.
Value buildReshape(ImplicitLocOpBuilder &builder, tensor::ReshapeOp op) {
  auto allDims = [](Value tensor) {
    int64_t rank = cast<TensorType>(tensor.getType()).getRank();
    return SmallVector<ReassociationIndices>{llvm::to_vector<2>(llvm::seq(rank))};
  };
  Value flat = op.getSource();
  if (allDims(flat).front().size() > 1)
    flat = tensor::CollapseShapeOp::create(builder, flat, allDims(flat));
  if (allDims(op).front().size() == 1)
    return flat;
  return tensor::ExpandShapeOp::create(builder, op.getType(), flat, allDims(op));
}

} // namespace

void decomposeComposite(RewriterBase &rewriter, Operation *op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op);
      softmax && isa<FloatType>(softmax.getInputOperandType().getElementType()))
    decomposeSoftmax(rewriter, builder, softmax);
  else if (auto pack = dyn_cast<linalg::PackOp>(op); pack && !isComputation(op))
    rewriter.replaceOp(op, buildPack(builder, pack));
  else if (auto unpack = dyn_cast<linalg::UnPackOp>(op); unpack && !isComputation(op))
    rewriter.replaceOp(op, buildUnPack(builder, unpack));
  else if (auto pad = dyn_cast<tensor::PadOp>(op); pad && !isComputation(op))
    rewriter.replaceOp(op, buildPad(builder, pad));
  else if (auto generate = dyn_cast<tensor::GenerateOp>(op))
    rewriter.replaceOp(op, buildGenerate(builder, generate));
  else if (auto reshape = dyn_cast<tensor::ReshapeOp>(op); reshape && hasStaticShapes(reshape))
    rewriter.replaceOp(op, buildReshape(builder, reshape));
  else if (mapsOverTensors(op))
    rewriter.replaceOp(op, buildElementwise(builder, op));
}

} // namespace pleat::schedule

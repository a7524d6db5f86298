// The interfaces for MLIR's own tensor, memref and vector types.

#include "Upstream/Fold.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/BuiltinDialect.h"

using namespace mlir;

namespace pleat {
namespace {

/// `T::get`, but a failure in place of an invalid type.
template <typename T, typename... Args>
FailureOr<Shaped> tryGet(Args... args) {
  // A diagnostic that goes nowhere also converts to success, so it is noted here.
  bool isInvalid = false;
  auto note = [&] {
    isInvalid = true;
    return InFlightDiagnostic();
  };
  if (failed(T::verifyInvariants(note, args...)) || isInvalid)
    return failure();
  return cast<Shaped>(T::get(args...));
}

FailureOr<Shaped> cloneTensor(Type type, std::optional<ArrayRef<int64_t>> sizes, Type element) {
  auto ranked = dyn_cast<RankedTensorType>(type);
  if (!ranked && !sizes)
    return tryGet<UnrankedTensorType>(element);
  return tryGet<RankedTensorType>(sizes ? *sizes : ranked.getShape(), element,
                                  ranked ? ranked.getEncoding() : Attribute());
}

FailureOr<Shaped> cloneMemRef(Type type, std::optional<ArrayRef<int64_t>> sizes, Type element) {
  auto ranked = dyn_cast<MemRefType>(type);
  Attribute space = cast<BaseMemRefType>(type).getMemorySpace();
  if (!ranked && !sizes)
    return tryGet<UnrankedMemRefType>(element, space);
  ArrayRef<int64_t> shape = sizes ? *sizes : ranked.getShape();
  MemRefLayoutAttrInterface layout =
      AffineMapAttr::get(AffineMap::getMultiDimIdentityMap(shape.size(), type.getContext()));
  if (ranked && !ranked.getLayout().isIdentity())
    layout = ranked.getLayout();
  return tryGet<MemRefType>(shape, element, layout, space);
}

/// Tensors and memrefs differ only in their ops and in what a clone keeps.
template <typename T, typename Dialect, typename DimOp, typename RankOp, auto clone>
struct ArrayModel : Shaped::ExternalModel<ArrayModel<T, Dialect, DimOp, RankOp, clone>, T> {
  Type getElementType(Type type) const { return cast<T>(type).getElementType(); }

  FailureOr<Shaped> cloneWith(Type type, std::optional<ArrayRef<Extent>> shape,
                              Type element) const {
    if (!shape)
      return clone(type, std::nullopt, element);
    std::optional<SmallVector<int64_t>> sizes = toBuiltinShape(*shape);
    if (!sizes)
      return failure();
    return clone(type, *sizes, element);
  }

  Value buildDim(Type, OpBuilder &builder, Location loc, Value value, Value index) const {
    builder.getContext()->loadDialect<Dialect>();
    return folded<DimOp>(builder, loc, value, index);
  }

  Value buildRank(Type, OpBuilder &builder, Location loc, Value value) const {
    builder.getContext()->loadDialect<Dialect>();
    return folded<RankOp>(builder, loc, value);
  }
};

template <typename T>
using TensorModel =
    ArrayModel<T, tensor::TensorDialect, tensor::DimOp, tensor::RankOp, cloneTensor>;
template <typename T>
using MemRefModel =
    ArrayModel<T, memref::MemRefDialect, memref::DimOp, memref::RankOp, cloneMemRef>;

struct VectorModel : Shaped::ExternalModel<VectorModel, VectorType> {
  static Type getElementType(Type type) { return cast<VectorType>(type).getElementType(); }

  static FailureOr<Shaped> cloneWith(Type type, std::optional<ArrayRef<Extent>> shape,
                                     Type element) {
    Shape own = cast<RankedShaped>(type).getShape();
    SmallVector<int64_t> sizes;
    SmallVector<bool> scalable;
    for (Extent extent : shape.value_or(own)) {
      if (extent.isDynamic())
        return failure();
      sizes.push_back(extent.isScalable() ? *extent.tryGetMultiplier() : *extent.tryGetSize());
      scalable.push_back(extent.isScalable());
    }
    return tryGet<VectorType>(ArrayRef(sizes), element, ArrayRef(scalable));
  }

  /// Vectors have no dim op, so an index that is not constant selects among the sizes.
  static Value buildDim(Type type, OpBuilder &builder, Location loc, Value, Value index) {
    auto vector = cast<VectorType>(type);
    auto constant = [&](int64_t n) { return arith::ConstantIndexOp::create(builder, loc, n); };
    auto sizeOf = [&](int64_t dim) -> Value {
      Value size = constant(vector.getDimSize(dim));
      if (!vector.getScalableDims()[dim])
        return size;
      builder.getContext()->loadDialect<vector::VectorDialect>();
      Value vscale = vector::VectorScaleOp::create(builder, loc);
      return folded<arith::MulIOp>(builder, loc, vscale, size);
    };
    std::optional<int64_t> known = getConstantIntValue(index);
    if (known && *known >= 0 && *known < vector.getRank())
      return sizeOf(*known);
    Value size = constant(0);
    for (int64_t dim : llvm::seq(vector.getRank())) {
      Value isThis =
          arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq, index, constant(dim));
      size = arith::SelectOp::create(builder, loc, isThis, sizeOf(dim), size);
    }
    return size;
  }
};

template <typename T>
struct RankedModel : RankedShaped::ExternalModel<RankedModel<T>, T> {
  Shape getShape(Type type) const {
    auto vector = dyn_cast<VectorType>(type);
    return fromBuiltinShape(cast<T>(type).getShape(),
                            vector ? vector.getScalableDims() : ArrayRef<bool>());
  }
};

} // namespace

void attachShapedModels(MLIRContext &context) {
  if (AbstractType::lookup(TypeID::get<VectorType>(), &context)
          .hasInterface(Shaped::getInterfaceID()))
    return;
  UnrankedTensorType::attachInterface<TensorModel<UnrankedTensorType>>(context);
  UnrankedMemRefType::attachInterface<MemRefModel<UnrankedMemRefType>>(context);
  RankedTensorType::attachInterface<TensorModel<RankedTensorType>, RankedModel<RankedTensorType>>(
      context);
  MemRefType::attachInterface<MemRefModel<MemRefType>, RankedModel<MemRefType>>(context);
  VectorType::attachInterface<VectorModel, RankedModel<VectorType>>(context);
}

void registerShapedModels(DialectRegistry &registry) {
  registry.addExtension(
      +[](MLIRContext *context, BuiltinDialect *) { attachShapedModels(*context); });
}

void insertShapedDependencies(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, memref::MemRefDialect, tensor::TensorDialect,
                  vector::VectorDialect>();
  registerShapedModels(registry);
}

} // namespace pleat

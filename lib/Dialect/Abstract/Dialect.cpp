// The dialect and its two types.

#include "Dialect/Abstract/AlwaysInline.h"
#include "Upstream/Fold.h"
#include "pleat/Dialect/Abstract/Abstract.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectImplementation.h"

#include "pleat/Dialect/Abstract/AbstractDialect.cpp.inc"

MLIR_DEFINE_EXPLICIT_TYPE_ID(pleat::abstract::RankedType)
MLIR_DEFINE_EXPLICIT_TYPE_ID(pleat::abstract::UnrankedType)

using namespace mlir;

namespace pleat::abstract {

/// An unranked type leaves the shape empty.
struct detail::TypeStorage : mlir::TypeStorage {
  using KeyTy = std::pair<ArrayRef<Extent>, Type>;

  explicit TypeStorage(const KeyTy &key) : shape(key.first), elementType(key.second) {}

  static TypeStorage *construct(TypeStorageAllocator &allocator, const KeyTy &key) {
    return new (allocator.allocate<TypeStorage>())
        TypeStorage({allocator.copyInto(key.first), key.second});
  }

  static llvm::hash_code hashKey(const KeyTy &key) { return llvm::hash_value(key); }
  bool operator==(const KeyTy &key) const { return key == KeyTy(shape, elementType); }

  ArrayRef<Extent> shape;
  Type elementType;
};

void AbstractDialect::initialize() {
  attachShapedModels(*getContext());
  addTypes<RankedType, UnrankedType>();
  addOperations<MakeOp, LikeOp, DimOp, RankOp, CastOp, MaterializeOp>();
  addInterfaces<AlwaysInline>();
}

Operation *AbstractDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                                Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

Type AbstractDialect::parseType(DialectAsmParser &parser) const {
  if (parser.parseKeyword("tensor") || parser.parseLess())
    return {};
  bool isUnranked = succeeded(parser.parseOptionalStar());
  SmallVector<int64_t> sizes;
  if (isUnranked ? parser.parseXInDimensionList() : parser.parseDimensionList(sizes))
    return {};
  SMLoc elementLoc = parser.getCurrentLocation();
  Type element;
  if (parser.parseType(element) || parser.parseGreater())
    return {};
  if (!mlir::TensorType::isValidElementType(element) || isAbstract(element)) {
    parser.emitError(elementLoc) << "an abstract tensor cannot have elements of type " << element;
    return {};
  }
  if (isUnranked)
    return UnrankedType::get(element);
  return RankedType::get(fromBuiltinShape(sizes), element);
}

void AbstractDialect::printType(Type type, DialectAsmPrinter &printer) const {
  auto shaped = cast<Shaped>(type);
  printer << "tensor<";
  if (std::optional<Shape> shape = shaped.tryGetShape())
    for (Extent extent : *shape)
      printer.getStream() << extent << 'x';
  else
    printer << "*x";
  printer << shaped.getElementType() << '>';
}

RankedType RankedType::get(ArrayRef<Extent> shape, Type elementType) {
  assert(toBuiltinShape(shape) && "a tensor has no scalable extent");
  return Base::get(elementType.getContext(), shape, elementType);
}

Shape RankedType::getShape() const { return Shape(getImpl()->shape); }

Type RankedType::getElementType() const { return getImpl()->elementType; }

FailureOr<Shaped> RankedType::cloneWith(std::optional<ArrayRef<Extent>> shape,
                                        Type elementType) const {
  return UnrankedType::cloneWith(shape.value_or(getImpl()->shape), elementType);
}

Value RankedType::buildDim(OpBuilder &builder, Location loc, Value value, Value index) {
  return UnrankedType::buildDim(builder, loc, value, index);
}

UnrankedType UnrankedType::get(Type elementType) {
  return Base::get(elementType.getContext(), ArrayRef<Extent>(), elementType);
}

Type UnrankedType::getElementType() const { return getImpl()->elementType; }

FailureOr<Shaped> UnrankedType::cloneWith(std::optional<ArrayRef<Extent>> shape, Type elementType) {
  if (!mlir::TensorType::isValidElementType(elementType))
    return failure();
  if (!shape)
    return Shaped(get(elementType));
  if (llvm::any_of(*shape,
                   [](Extent e) { return e.isScalable() || e.tryGetSize().value_or(0) < 0; }))
    return failure();
  return Shaped(RankedType::get(*shape, elementType));
}

Value UnrankedType::buildDim(OpBuilder &builder, Location loc, Value value, Value index) {
  return folded<DimOp>(builder, loc, value, index);
}

Value UnrankedType::buildRank(OpBuilder &builder, Location loc, Value value) {
  return folded<RankOp>(builder, loc, value);
}

bool isAbstract(Type type) { return isa<RankedType, UnrankedType>(type); }

Type getAbstractType(Type type) {
  auto shaped = dyn_cast<Shaped>(type);
  if (!shaped)
    return type;
  FailureOr<Shaped> result = UnrankedType::cloneWith(shaped.tryGetShape(), shaped.getElementType());
  return succeeded(result) ? Type(*result) : type;
}

Type getMaterializedType(Type type) {
  if (auto ranked = dyn_cast<RankedType>(type))
    return RankedTensorType::get(*toBuiltinShape(ranked.getShape()), ranked.getElementType());
  if (auto unranked = dyn_cast<UnrankedType>(type))
    return UnrankedTensorType::get(unranked.getElementType());
  return type;
}

} // namespace pleat::abstract

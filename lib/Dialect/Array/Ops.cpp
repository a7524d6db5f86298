// The dialect, and the verifiers of its ops.

#include "Dialect/Abstract/AlwaysInline.h"
#include "pleat/Dialect/Array/Array.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SmallBitVector.h"

#include "pleat/Dialect/Array/ArrayDialect.cpp.inc"
#include "pleat/Dialect/Array/ArrayEnums.cpp.inc"

#define GET_OP_CLASSES
#include "pleat/Dialect/Array/ArrayOps.cpp.inc"

using namespace mlir;

namespace pleat::array {
namespace {

RankedTensorType typeOf(Value tensor) { return cast<RankedTensorType>(tensor.getType()); }

bool mayBeEqual(int64_t left, int64_t right) {
  return left == right || ShapedType::isDynamic(left) || ShapedType::isDynamic(right);
}

LogicalResult checkAxis(Operation *op, Value tensor, uint64_t axis) {
  if (std::cmp_less(axis, typeOf(tensor).getRank()))
    return success();
  return op->emitOpError("has axis ")
         << static_cast<int64_t>(axis) << ", which " << tensor.getType() << " lacks";
}

/// Fails unless `tensor` may have the shape and the elements of `wanted`, once its dimensions of
/// size 1 are repeated if it `broadcasts`.
LogicalResult checkType(Operation *op, StringRef role, Value tensor, RankedTensorType wanted,
                        bool broadcasts = false) {
  RankedTensorType type = typeOf(tensor);
  auto fits = [&](int64_t size, int64_t other) {
    return mayBeEqual(size, other) || (broadcasts && size == 1);
  };
  if (type.getElementType() == wanted.getElementType() && !type.getEncoding() &&
      std::ranges::equal(type.getShape(), wanted.getShape(), fits))
    return success();
  return op->emitOpError("needs ")
         << role << " that " << (broadcasts ? "broadcasts to " : "is a ")
         << RankedTensorType::get(wanted.getShape(), wanted.getElementType()) << ", but has a "
         << type;
}

/// For a tensor that may have elements of its own.
LogicalResult checkShape(Operation *op, StringRef role, Value tensor, ArrayRef<int64_t> shape,
                         bool broadcasts = false) {
  return checkType(op, role, tensor, RankedTensorType::get(shape, getElementTypeOrSelf(tensor)),
                   broadcasts);
}

/// Fails unless `numbers` are different ones below `limit`, or else `spare`.
LogicalResult checkDistinct(Operation *op, StringRef name, ArrayRef<int64_t> numbers, int64_t limit,
                            std::optional<int64_t> spare = std::nullopt) {
  llvm::SmallBitVector seen(limit);
  for (int64_t number : numbers) {
    if (number == spare)
      continue;
    if (number < 0 || number >= limit || seen.test(number))
      return op->emitOpError("needs different numbers below ")
             << limit << " in '" << name << "', but has " << number;
    seen.set(number);
  }
  return success();
}

} // namespace

void ArrayDialect::initialize() {
  addOperations<SortOp, TopKOp, ScatterOp, ScanOp, AttentionOp, FftOp, ThreefryOp, NonzeroOp>();
  addInterfaces<abstract::AlwaysInline>();
}

bool isNumber(Type type) {
  return type.isSignlessIntOrFloat() && type.getIntOrFloatBitWidth() <= 64;
}

Type getWorkingType(Type element) {
  bool isNarrow = isa<FloatType>(element) && !element.isF32() && !element.isF64();
  return isNarrow ? Float32Type::get(element.getContext()) : element;
}

LogicalResult SortOp::verify() {
  if (getKeys() == 0 || getKeys() > getInputs().size())
    return emitOpError("needs at least one key, and no more keys than inputs");
  if (getSorted().size() != getInputs().size())
    return emitOpError("needs a result for each input, and one more for the positions");
  ArrayRef<int64_t> shape = typeOf(getInputs().front()).getShape();
  for (auto [input, result] : llvm::zip_equal(getInputs(), getSorted()))
    if (failed(checkShape(*this, "an input", input, shape)) ||
        failed(checkType(*this, "a result", result, typeOf(input))))
      return failure();
  return success(succeeded(checkAxis(*this, getInputs().front(), getAxis())) &&
                 succeeded(checkShape(*this, "a result", getPositions(), shape)) &&
                 succeeded(checkDistinct(*this, "unsigned_keys", getUnsignedKeys(),
                                         static_cast<int64_t>(getKeys()))));
}

LogicalResult TopKOp::verify() {
  if (failed(checkAxis(*this, getInput(), getAxis())))
    return failure();
  SmallVector<int64_t> shape(typeOf(getInput()).getShape());
  shape[getAxis()] = ShapedType::kDynamic;
  return success(
      succeeded(checkType(*this, "a result", getValues(), typeOf(getInput()).clone(shape))) &&
      succeeded(checkShape(*this, "a result", getPositions(), shape)));
}

LogicalResult ScatterOp::verify() {
  RankedTensorType target = typeOf(getTarget()), updates = typeOf(getUpdates());
  if (getCombiner() == Combiner::LogAddExp)
    return emitOpError("combines by set, add, mul, max or min");
  if (getIndexed().size() != getIndices().size())
    return emitOpError("needs an axis in 'indexed' for each index tensor");
  if (std::ssize(getAlong()) != target.getRank())
    return emitOpError("needs an entry in 'along' for each axis of ") << target;
  for (Value index : getIndices())
    if (failed(checkShape(*this, "an index tensor", index, updates.getShape(), true)))
      return failure();
  return success(
      succeeded(checkDistinct(*this, "indexed", getIndexed(), target.getRank())) &&
      succeeded(checkDistinct(*this, "along", getAlong(), updates.getRank(), kNoDimension)) &&
      succeeded(
          checkType(*this, "an update", getUpdates(), updates.clone(target.getElementType()))) &&
      succeeded(checkShape(*this, "a target", getTarget(), target.getShape())) &&
      succeeded(checkType(*this, "a result", getResult(), target)));
}

LogicalResult ScanOp::verify() {
  RankedTensorType type = typeOf(getInput());
  if (getCombiner() == Combiner::Set)
    return emitOpError("combines by add, mul, max, min or logaddexp");
  if (getCombiner() == Combiner::LogAddExp && !isa<FloatType>(type.getElementType()))
    return emitOpError("needs floats for logaddexp, but has a ") << type;
  if (getPositions()) {
    if (getExclusive() || (getCombiner() != Combiner::Max && getCombiner() != Combiner::Min))
      return emitOpError("gives positions only for an inclusive max or min");
    if (failed(checkShape(*this, "a result", getPositions(), type.getShape())))
      return failure();
  }
  return success(succeeded(checkAxis(*this, getInput(), getAxis())) &&
                 succeeded(checkType(*this, "a result", getResult(), type)));
}

LogicalResult AttentionOp::verify() {
  RankedTensorType query = typeOf(getQuery()), key = typeOf(getKey()), value = typeOf(getValue());
  int64_t rank = query.getRank(), rows = rank - 2, columns = rank - 1;
  if (rank < 2 || key.getRank() != rank || value.getRank() != rank)
    return emitOpError("needs a query, a key and a value of one rank, which is at least 2");
  if (!isa<FloatType>(query.getElementType()))
    return emitOpError("needs floats, but has a ") << query;
  if (std::optional<APFloat> cap = getSoftcap(); cap && (!cap->isFinite() || cap->isZero()))
    return emitOpError("needs a 'softcap' that is finite and not zero");
  if (!getCausal() && (getLast() || getWindow()))
    return emitOpError("needs 'causal' for 'last' or a 'window'");

  SmallVector<int64_t> keys(query.getShape()), values, scores(keys), results(keys);
  keys[rows] = scores[columns] = key.getDimSize(rows);
  if (rank > 2) {
    int64_t heads = query.getDimSize(rows - 1), shared = keys[rows - 1] = key.getDimSize(rows - 1);
    if (!mayBeEqual(heads, shared) && (shared == 0 || heads % shared != 0))
      return emitOpError("cannot share ") << shared << " heads of keys among " << heads;
  }
  values = keys;
  values[columns] = results[columns] = value.getDimSize(columns);
  auto checkFactor = [&](StringRef role, Value tensor, SmallVector<int64_t> shape) {
    for (int64_t dim = 0; dim < rows - 1; ++dim)
      if (typeOf(tensor).getDimSize(dim) == 1)
        shape[dim] = 1;
    Type own = getElementTypeOrSelf(tensor);
    bool isNarrower = isa<FloatType>(own) && getWorkingType(own) == query.getElementType();
    return checkType(*this, role, tensor,
                     query.clone(shape, isNarrower ? own : query.getElementType()));
  };
  if (Value mask = getMask()) {
    if (Type element = getElementTypeOrSelf(mask); element.isInteger() && !element.isInteger(1))
      return emitOpError("needs a mask of floats or of i1, but has a ") << mask.getType();
    if (failed(checkShape(*this, "a mask", mask, scores, /*broadcasts=*/true)))
      return failure();
  }
  return success(succeeded(checkFactor("a key", getKey(), keys)) &&
                 succeeded(checkFactor("a value", getValue(), values)) &&
                 succeeded(checkType(*this, "a result", getResult(), query.clone(results))));
}

LogicalResult FftOp::verify() {
  RankedTensorType type = typeOf(getReal());
  return success(succeeded(checkAxis(*this, getReal(), getAxis())) &&
                 succeeded(checkType(*this, "an imaginary part", getImag(), type)) &&
                 succeeded(checkType(*this, "a result", getRealResult(), type)) &&
                 succeeded(checkType(*this, "a result", getImagResult(), type)));
}

LogicalResult ThreefryOp::verify() {
  RankedTensorType type = typeOf(getCounter0());
  for (Value key : {getKey0(), getKey1()})
    if (typeOf(key).getRank() > 0 && failed(checkType(*this, "a key", key, type)))
      return failure();
  return success(succeeded(checkType(*this, "a counter", getCounter1(), type)) &&
                 succeeded(checkType(*this, "a result", getBits0(), type)) &&
                 succeeded(checkType(*this, "a result", getBits1(), type)));
}

LogicalResult NonzeroOp::verify() {
  return checkShape(*this, "a result", getResult(),
                    {ShapedType::kDynamic, typeOf(getMask()).getRank()});
}

} // namespace pleat::array

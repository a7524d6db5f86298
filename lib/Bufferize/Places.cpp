#include "Bufferize/Places.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace pleat::bufferize {
namespace {

/// Places below this many slices and reshapes are not compared.
constexpr int kMaxDepth = 32;

/// An index as a value, which may be null, plus a number small enough to calculate with.
std::pair<Value, int64_t> splitOffConstant(OpFoldResult index) {
  auto smallConstant = [](OpFoldResult term) {
    std::optional<int64_t> number = getConstantIntValue(term);
    return number && llvm::isInt<48>(*number) ? number : std::nullopt;
  };
  if (std::optional<int64_t> number = smallConstant(index))
    return {Value(), *number};
  auto value = dyn_cast<Value>(index);
  if (auto sum = value ? value.getDefiningOp<arith::AddIOp>() : nullptr)
    if (std::optional<int64_t> number = smallConstant(sum.getRhs()))
      return {sum.getLhs(), *number};
  return {value, value ? 0 : ShapedType::kDynamic};
}

/// Whether, in dimension `dim`, `first` surely ends before `second` begins.
bool endsBefore(const Window &first, const Window &second, size_t dim) {
  auto [firstBase, firstShift] = splitOffConstant(first.offsets[dim]);
  auto [secondBase, secondShift] = splitOffConstant(second.offsets[dim]);
  std::optional<int64_t> size = getConstantIntValue(first.sizes[dim]);
  return firstBase == secondBase && ShapedType::isStatic(firstShift) &&
         ShapedType::isStatic(secondShift) && size && isOneInteger(first.steps[dim]) &&
         isOneInteger(second.steps[dim]) && *size <= secondShift - firstShift;
}

/// Whether the two lie in the same way in their parents.
bool takeSameStep(const Place &left, const Place &right) {
  if (&left == &right)
    return true;
  if (!left.parent || !right.parent || left.window != right.window)
    return false;
  auto type = cast<TensorType>(left.origin.getType());
  return left.window || (type.hasStaticShape() && type == right.origin.getType());
}

/// `place` and its parents, the whole buffer first.
SmallVector<const Place *> pathTo(const Place &place) {
  SmallVector<const Place *> path;
  for (const Place *step = &place; step; step = step->parent)
    path.push_back(step);
  std::reverse(path.begin(), path.end());
  return path;
}

} // namespace

Window Window::of(Operation *slice) {
  auto op = cast<OffsetSizeAndStrideOpInterface>(slice);
  Value part = isa<tensor::ExtractSliceOp>(slice) ? slice->getResult(0) : slice->getOperand(0);
  return {op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides(),
          cast<RankedTensorType>(part.getType()).getShape()};
}

bool Window::operator==(const Window &other) const {
  return (shape == other.shape ||
          (shape.size() == sizes.size() && other.shape.size() == sizes.size())) &&
         isEqualConstantIntOrValueArray(offsets, other.offsets) &&
         isEqualConstantIntOrValueArray(sizes, other.sizes) &&
         isEqualConstantIntOrValueArray(steps, other.steps);
}

bool Window::isApartFrom(const Window &other) const {
  return llvm::any_of(llvm::seq(offsets.size()), [&](size_t dim) {
    return endsBefore(*this, other, dim) || endsBefore(other, *this, dim);
  });
}

Place Place::slice(Window taken, Value tensor) const {
  // Sizes of one, then any size, and then whole dimensions.
  auto type = dyn_cast<RankedTensorType>(origin.getType());
  bool staysContiguous = isContiguous && type && llvm::all_of(taken.steps, isOneInteger);
  bool hasBegun = false;
  for (size_t dim = 0; staysContiguous && dim < taken.sizes.size(); ++dim) {
    staysContiguous = !hasBegun || getConstantIntValue(taken.sizes[dim]) == type.getDimSize(dim);
    hasBegun |= !isOneInteger(taken.sizes[dim]);
  }
  return {tensor, staysContiguous, /*isDense=*/false, this, std::move(taken), depth + 1};
}

Place Place::reshape(Value tensor) const {
  return {tensor, isContiguous, isDense, &unshaped(), std::nullopt, unshaped().depth + 1};
}

bool Place::isWithin(const Place &other) const {
  if (this == &other)
    return true;
  if (depth < other.depth || depth > kMaxDepth)
    return false;
  return llvm::all_of(llvm::zip(pathTo(*this), pathTo(other)), [](auto steps) {
    return takeSameStep(*std::get<0>(steps), *std::get<1>(steps));
  });
}

bool Place::isApartFrom(const Place &other) const {
  if (depth > kMaxDepth || other.depth > kMaxDepth)
    return false;
  for (auto [left, right] : llvm::zip(pathTo(*this), pathTo(other)))
    if (!takeSameStep(*left, *right))
      return left->window && right->window && left->window->isApartFrom(*right->window);
  return false;
}

} // namespace pleat::bufferize

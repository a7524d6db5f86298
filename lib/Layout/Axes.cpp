#include "Layout/Axes.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <utility>

using llvm::ArrayRef;
using llvm::SmallVector;

namespace pleat {

IndexMap getLine(ArrayRef<Count> shape, size_t dim) {
  return IndexMap::strided({{shape[dim], getLaneCount(shape.drop_front(dim + 1))}});
}

IndexMap getBox(ArrayRef<Count> shape, ArrayRef<int64_t> offsets, ArrayRef<Count> box) {
  Axes axes{
      llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape) - std::ssize(box), std::ssize(shape))),
      llvm::to_vector(offsets)};
  axes.offsets.resize(shape.size());
  return axes.toMap(shape, box);
}

IndexMap Axes::toMap(ArrayRef<Count> source, ArrayRef<Count> result) const {
  Shape strides = getStrides(source);
  Count offset;
  for (auto [coordinate, stride] : llvm::zip_equal(offsets, strides))
    offset = offset + stride * coordinate;
  SmallVector<Digit> digits;
  for (auto [size, dim] : llvm::zip_equal(result, from))
    digits.push_back({size, dim == none ? Count(0) : strides[dim]});
  return IndexMap::strided(digits, offset);
}

bool Axes::broadcasts(ArrayRef<Count> result) const {
  for (auto [size, dim] : llvm::zip_equal(result, from))
    if (dim == none && size != 1)
      return true;
  return false;
}

/// The stride of each dimension of `result`, if every one lies within a single digit.
static std::optional<Shape> getDimStrides(const IndexMap &map, ArrayRef<Count> result) {
  Shape strides(result.size());
  SmallVector<Digit> digits(map.getDigits());
  for (size_t dim = result.size(); dim-- > 0;) {
    if (result[dim] == 1)
      continue;
    std::optional<Count> rest = digits.back().extent.divide(result[dim]);
    if (!rest)
      return std::nullopt;
    strides[dim] = digits.back().stride;
    digits.back() = {*rest, strides[dim] * result[dim]};
    if (*rest == 1)
      digits.pop_back();
  }
  return strides;
}

std::optional<Axes> Axes::match(const IndexMap &map, ArrayRef<Count> source,
                                ArrayRef<Count> result) {
  if (!map.isStrided() || map.getSize() != getLaneCount(result))
    return std::nullopt;
  std::optional<Shape> wanted = getDimStrides(map, result);
  if (!wanted)
    return std::nullopt;

  Axes axes;
  Shape strides = getStrides(source);
  Shape spans(source.size(), Count(1));
  for (auto [size, stride] : llvm::zip_equal(result, *wanted)) {
    axes.from.push_back(none);
    if (stride == 0)
      continue;
    // Unit dimensions after the right one share its stride, so the first match is the one.
    int64_t dim = llvm::find(strides, stride) - strides.begin();
    if (dim == std::ssize(source) || spans[dim] != 1)
      return std::nullopt;
    spans[dim] = size;
    axes.from.back() = dim;
  }
  for (auto [start, span, size] :
       llvm::zip_equal(getCoordinates(map.getOffset(), source), spans, source)) {
    if (!start.isFixed() || !(start + span).isAtMost(size))
      return std::nullopt;
    axes.offsets.push_back(start.getCoefficient());
  }
  return axes;
}

std::optional<Factoring> Factoring::find(const IndexMap &map, const Count &sourceLanes) {
  if (!map.isStrided())
    return std::nullopt;
  Shape result;
  SmallVector<Digit> walking;
  for (const Digit &digit : map.getDigits()) {
    llvm::append_range(result, getFlatShape(digit.extent));
    if (digit.stride != 0)
      walking.push_back(digit);
  }
  llvm::sort(walking,
             [](const Digit &a, const Digit &b) { return growsSlower(b.stride, a.stride); });
  walking.push_back({1, 1});

  // The source is cut at every stride. A scalable piece is cut again at the digit's end.
  Shape source;
  Count above = sourceLanes;
  for (const Digit &digit : walking) {
    std::optional<Count> piece = above.divide(digit.stride);
    if (!piece)
      return std::nullopt;
    Count inner = piece->isFixed() ? *piece : digit.extent;
    std::optional<Count> outer = piece->divide(inner);
    if (!outer)
      return std::nullopt;
    llvm::append_range(source, getFlatShape(*outer));
    llvm::append_range(source, getFlatShape(inner));
    above = digit.stride;
  }
  std::optional<Axes> axes = Axes::match(map, source, result);
  if (!axes)
    return std::nullopt;
  return Factoring{std::move(source), std::move(result), std::move(*axes)};
}

std::pair<Groups, Groups> getFinestGroups(ArrayRef<Count> source, ArrayRef<Count> result) {
  Groups collapse;
  Groups expand;
  int64_t left = 0;
  int64_t right = 0;
  while (left < std::ssize(source) && right < std::ssize(result)) {
    collapse.push_back({left});
    expand.push_back({right});
    Count collapsed = source[left++];
    Count expanded = result[right++];
    while (collapsed != expanded) {
      if (growsSlower(collapsed, expanded)) {
        collapse.back().push_back(left);
        collapsed = collapsed * source[left++];
      } else {
        expand.back().push_back(right);
        expanded = expanded * result[right++];
      }
    }
  }
  // Only unit dimensions are left.
  if (!collapse.empty()) {
    llvm::append_range(collapse.back(), llvm::seq<int64_t>(left, std::ssize(source)));
    llvm::append_range(expand.back(), llvm::seq<int64_t>(right, std::ssize(result)));
  }
  return {std::move(collapse), std::move(expand)};
}

} // namespace pleat

#include "Reference/Memory.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cstdlib>

using namespace llvm;

namespace pleat::reference {
namespace {

constexpr int64_t kMostCells = int64_t{1} << 30;

void *allocateZeros(int64_t cells, size_t bytes) {
  void *memory = cells <= kMostCells ? std::calloc(cells + 1, bytes) : nullptr;
  if (!memory)
    refuse("needs " + Twine(cells) + " numbers at once, which the interpreter cannot hold");
  return memory;
}

/// `start + count * step`, for numbers that the program chose.
int64_t stepFrom(int64_t start, int64_t count, int64_t step) {
  int64_t result = 0;
  if (MulOverflow(count, step, result) || AddOverflow(start, result, result))
    undefined("is out of range: its position overflows");
  return result;
}

} // namespace

int64_t countOf(Sizes sizes) {
  if (any_of(sizes, [](int64_t size) { return size < 0; }))
    undefined("has a negative size: " + quote(sizes));
  int64_t count = is_contained(sizes, 0) ? 0 : 1;
  for (int64_t size : sizes)
    if (MulOverflow(count, size, count))
      undefined("has sizes whose product overflows: " + quote(sizes));
  return count;
}

Point rowMajorStrides(Sizes sizes) {
  Point strides(sizes.size(), 1);
  for (size_t dim = sizes.size(); dim-- > 1;)
    (void)MulOverflow(strides[dim], sizes[dim], strides[dim - 1]);
  return strides;
}

void forEachPoint(Sizes sizes, function_ref<void(Sizes)> visit) {
  Point point(sizes.size());
  for (int64_t left = countOf(sizes); left > 0; --left) {
    visit(point);
    for (size_t dim = sizes.size(); dim-- > 0;) {
      if (++point[dim] < sizes[dim])
        break;
      point[dim] = 0;
    }
  }
}

Storage::Storage(int64_t size, uint32_t maker)
    : size(size), maker(maker),
      bits(static_cast<uint64_t *>(allocateZeros(size, sizeof(uint64_t) + 1))),
      marks(reinterpret_cast<uint8_t *>(bits.get() + size)) {}

void Storage::Free::operator()(void *memory) const { std::free(memory); }

void Storage::setInDetail(int64_t at, const Cell &cell) {
  if (!details)
    details.reset(static_cast<Cell *>(allocateZeros(size, sizeof(Cell))));
  details[at] = cell;
  marks[at] = kHasDetail;
}

void Storage::release() {
  isLive = false;
  if (isWatched)
    return;
  bits.reset();
  details.reset();
}

bool View::contains(Sizes indices) const {
  for (size_t dim = 0; dim < indices.size(); ++dim)
    if (indices[dim] < 0 || indices[dim] >= sizes[dim])
      return false;
  return true;
}

int64_t View::locate(Sizes indices) const {
  if (!contains(indices))
    undefined("is out of range: it reaches " + quote(indices) + " in sizes " + quote(sizes));
  int64_t position = offset;
  for (size_t dim = 0; dim < indices.size(); ++dim)
    position = stepFrom(position, indices[dim], strides[dim]);
  requireMemory(position, position);
  return position;
}

void View::requireLive() const {
  if (!storage->isLive)
    misuse(storage->kind == Storage::Kind::Stack ? "uses stack memory after its scope has ended"
                                                 : "uses memory after it was freed");
}

void View::requireMemory(int64_t lowest, int64_t highest) const {
  requireLive();
  int64_t cells = width * std::max<int64_t>(span, 1);
  if (stepFrom(base, lowest, cells) < 0 || stepFrom(base + cells, highest, cells) > storage->size)
    undefined("is out of range: its view reaches outside the memory that was allocated");
}

void View::requireWritable() const {
  if (storage->kind == Storage::Kind::Constant)
    misuse("writes to constant memory");
}

std::pair<int64_t, int64_t> View::reach() const {
  int64_t lowest = offset, highest = offset;
  for (auto [size, stride] : zip_equal(sizes, strides)) {
    int64_t &end = stride < 0 ? lowest : highest;
    end = stepFrom(end, size - 1, stride);
  }
  return {lowest, highest};
}

void View::forEachPosition(function_ref<void(int64_t)> visit) const {
  int64_t left = count();
  if (left == 0)
    return;
  auto [lowest, highest] = reach();
  requireMemory(lowest, highest);
  Point point(sizes.size());
  for (int64_t position = offset; left > 0; --left) {
    visit(position);
    for (size_t dim = sizes.size(); dim-- > 0;) {
      if (++point[dim] < sizes[dim]) {
        position += strides[dim];
        break;
      }
      position -= strides[dim] * (std::exchange(point[dim], 0) - 1);
    }
  }
}

void View::copyFrom(const View &source) const {
  if (count() > 0)
    requireWritable();
  if (source.storage != storage && source.strides == rowMajorStrides(source.sizes) && count() > 0) {
    int64_t from = source.offset;
    source.requireMemory(from, from + count() - 1);
    return forEachPosition([&](int64_t position) { copyElement(position, source, from++); });
  }
  // The two may overlap.
  std::vector<Cell> cells;
  source.forEachPosition([&](int64_t position) {
    for (int64_t part = 0; part < width; ++part)
      cells.push_back(source.get(position, part));
  });
  const Cell *next = cells.data();
  forEachPosition([&](int64_t position) {
    for (int64_t part = 0; part < width; ++part)
      set(position, *next++, part);
  });
}

View View::reshaped(Sizes shape) const {
  if (countOf(shape) != count())
    undefined("changes the number of elements: it makes " + quote(shape) + " of " + quote(sizes));
  View result = *this;
  result.sizes = Point(shape);
  result.strides = rowMajorStrides(shape);
  return result;
}

View View::collapsed(Groups groups) const {
  View result = *this;
  result.sizes.clear();
  result.strides.clear();
  for (Sizes group : groups) {
    int64_t size = 1, stride = strides[group.back()];
    for (int64_t dim : reverse(group)) {
      if (size == 1 && sizes[dim] != 1)
        stride = strides[dim];
      else if (sizes[dim] != 1 && strides[dim] != stride * size && count() > 0)
        undefined("merges dimensions that are not contiguous: the strides are " + quote(strides));
      size = countOf({size, sizes[dim]});
    }
    result.sizes.push_back(size);
    result.strides.push_back(stride);
  }
  if (groups.empty() && count() != 1)
    undefined("changes the number of elements: it makes a scalar of " + quote(sizes));
  return result;
}

View View::expanded(Groups groups, Sizes shape) const {
  View result = reshaped(shape);
  for (auto [group, size, stride] : zip_equal(groups, sizes, strides)) {
    int64_t product = 1;
    for (int64_t dim : reverse(group)) {
      (void)MulOverflow(stride, product, result.strides[dim]);
      product = countOf({product, shape[dim]});
    }
    if (product != size)
      undefined("is given sizes " + quote(shape) + " that do not make up " + quote(sizes));
  }
  return result;
}

View View::slice(Sizes offsets, Sizes lengths, Sizes steps, bool mayStray) const {
  View result = *this;
  result.sizes = Point(lengths);
  if (!mayStray)
    (void)countOf(lengths);
  for (auto [dim, start, length, step] : enumerate(offsets, lengths, steps)) {
    int64_t last = length == 0 ? start : stepFrom(start, length - 1, step);
    if (length > 0 && !mayStray &&
        (std::min(start, last) < 0 || std::max(start, last) >= sizes[dim]))
      undefined(formatv("is out of range: it takes {0} to {1} of dimension {2} in sizes {3}", start,
                        last, dim, quote(sizes)));
    result.offset = stepFrom(result.offset, start, strides[dim]);
    (void)MulOverflow(strides[dim], step, result.strides[dim]);
  }
  return result;
}

// Each byte keeps the error of the number that it is a part of.

Cell View::assemble(int64_t first) const {
  SmallVector<char, 16> bytes;
  double error = 0;
  for (int64_t at = first; at < first + span; ++at) {
    Cell byte = storage->get(at);
    if (!byte.isKnown())
      return byte;
    bytes.push_back(static_cast<char>(byte.bits));
    error = std::max(error, byte.error);
  }
  Cell result = format->load(bytes.data());
  result.error = error == 0 || format->isFloat() ? error : kUnbounded;
  return result;
}

void View::scatter(int64_t cell, Cell value) const {
  if (span == 0) {
    value.bits &= value.isKnown() ? maskTrailingOnes<uint64_t>(keptBits) : UINT64_MAX;
    return storage->set(base + cell, value);
  }
  int64_t first = base + cell * span;
  SmallVector<char, 16> bytes(span);
  if (value.isKnown())
    format->store(value, bytes.data());
  for (int64_t at = 0; at < span; ++at)
    storage->set(first + at, value.isKnown() ? Cell{.bits = static_cast<uint8_t>(bytes[at]),
                                                    .error = value.error}
                                             : value);
}

} // namespace pleat::reference

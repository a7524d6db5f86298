// The elements of vectors, tensors and memrefs.

#ifndef PLEAT_REFERENCE_MEMORY_H
#define PLEAT_REFERENCE_MEMORY_H

#include "Reference/Cell.h"

#include "llvm/ADT/IntrusiveRefCntPtr.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <memory>

namespace pleat::reference {

using Point = llvm::SmallVector<int64_t, 4>;
using Sizes = llvm::ArrayRef<int64_t>;

/// The product of the sizes, none of which may be negative.
int64_t countOf(Sizes sizes);
Point rowMajorStrides(Sizes sizes);
/// In row-major order.
void forEachPoint(Sizes sizes, llvm::function_ref<void(Sizes)> visit);

/// A row of cells, which start uninitialized.
class Storage : public llvm::RefCountedBase<Storage> {
public:
  /// `Borrowed` is memory whose place and layout the compiler chooses.
  enum class Kind : uint8_t { Value, Borrowed, Heap, Stack, Argument, Global, Constant };

  Storage(int64_t size, uint32_t maker);

  Cell get(int64_t at) const {
    if (marks[at] == kHasDetail)
      return details[at];
    auto state = static_cast<Cell::State>(marks[at]);
    bool isFresh = state == Cell::State::Uninitialized && bits[at] == 0;
    return {.bits = isFresh ? maker : bits[at], .state = state};
  }

  void set(int64_t at, const Cell &cell) {
    ++version;
    if (cell.error != 0 || cell.terms != 0 || cell.mass != 0 || cell.factors != 0)
      return setInDetail(at, cell);
    bits[at] = cell.bits;
    marks[at] = static_cast<uint8_t>(cell.state);
  }

  void release();

  const int64_t size;
  Kind kind = Kind::Value;
  bool isLive = true;
  /// Whether a tensor shows these cells, which then outlast their release.
  bool isWatched = false;
  /// Grows with each write.
  uint64_t version = 1;

private:
  static constexpr uint8_t kHasDetail = 0xff;

  struct Free {
    void operator()(void *memory) const;
  };

  void setInDetail(int64_t at, const Cell &cell);

  uint32_t maker;
  // Zeros from `calloc` cost nothing until they are touched, and most cells need no detail.
  std::unique_ptr<uint64_t[], Free> bits;
  uint8_t *marks;
  std::unique_ptr<Cell[], Free> details;
};

/// Elements in a storage. Those of a vector or a tensor fill it in row-major order. A position
/// counts elements as strides do, and an element has `width` cells.
struct View {
  /// The position of the element, which must be in range.
  int64_t locate(Sizes indices) const;
  bool contains(Sizes indices) const;
  /// Stops unless the memory at both positions, and so between them, can be read.
  void requireMemory(int64_t lowest, int64_t highest) const;
  void requireLive() const;
  void requireWritable() const;
  /// The positions of the first and the last element in memory, of a view that has some.
  std::pair<int64_t, int64_t> reach() const;
  int64_t count() const { return countOf(sizes); }

  Cell get(int64_t position, int64_t part = 0) const {
    int64_t cell = position * width + part;
    return span == 0 ? storage->get(base + cell) : assemble(base + cell * span);
  }
  void set(int64_t position, const Cell &value, int64_t part = 0) const {
    int64_t cell = position * width + part;
    span == 0 && keptBits == 0 ? storage->set(base + cell, value) : scatter(cell, value);
  }
  void copyElement(int64_t position, const View &source, int64_t from) const {
    for (int64_t part = 0; part < width; ++part)
      set(position, source.get(from, part), part);
  }

  /// Visits the positions of all elements, in row-major order.
  void forEachPosition(llvm::function_ref<void(int64_t)> visit) const;
  /// `source` has as many elements.
  void copyFrom(const View &source) const;
  /// The same elements, of a row-major view, in another shape.
  View reshaped(Sizes shape) const;
  using Groups = llvm::ArrayRef<llvm::SmallVector<int64_t, 2>>;
  /// Merges each group of dimensions, which must lie together in memory.
  View collapsed(Groups groups) const;
  /// Splits each dimension into a group of those of `shape`.
  View expanded(Groups groups, Sizes shape) const;
  /// Each dimension's part must be in range, unless it is empty or `mayStray`.
  View slice(Sizes offsets, Sizes lengths, Sizes steps, bool mayStray = false) const;

  /// Null for an abstract tensor.
  llvm::IntrusiveRefCntPtr<Storage> storage;
  const Format *format = nullptr;
  int64_t width = 1;
  Point sizes;
  Point strides;
  int64_t offset = 0;
  /// The cell of the storage at which position 0 lies.
  int64_t base = 0;
  /// Of a view of bytes as another type, the bytes of each cell; otherwise 0.
  int64_t span = 0;
  /// Of a view of narrow numbers as the bytes that they take, their bits; otherwise 0.
  unsigned keptBits = 0;

private:
  Cell assemble(int64_t first) const;
  void scatter(int64_t cell, Cell value) const;
};

} // namespace pleat::reference

#endif // PLEAT_REFERENCE_MEMORY_H

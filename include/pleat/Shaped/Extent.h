#ifndef PLEAT_SHAPED_EXTENT_H
#define PLEAT_SHAPED_EXTENT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/raw_ostream.h"

#include <cstdint>
#include <optional>

namespace pleat {

/// The size of one dimension: `4`, `?` or `[4]`, which is 4 * vscale.
///
/// It does not convert to a number, so a dynamic size cannot slip into arithmetic.
class Extent {
public:
  static constexpr Extent fixed(int64_t size) { return {Kind::Static, size}; }
  static constexpr Extent dynamic() { return {Kind::Dynamic, 0}; }
  static constexpr Extent scalable(int64_t multiplier) { return {Kind::Scalable, multiplier}; }

  constexpr bool isStatic() const { return kind == Kind::Static; }
  constexpr bool isDynamic() const { return kind == Kind::Dynamic; }
  constexpr bool isScalable() const { return kind == Kind::Scalable; }

  /// The size, if it is static.
  constexpr std::optional<int64_t> tryGetSize() const {
    return isStatic() ? std::optional(number) : std::nullopt;
  }

  /// The `4` of `[4]`, if this is scalable.
  constexpr std::optional<int64_t> tryGetMultiplier() const {
    return isScalable() ? std::optional(number) : std::nullopt;
  }

  /// Whether the two can be the same size at run time.
  constexpr bool isCompatibleWith(Extent other) const {
    return isDynamic() || other.isDynamic() || *this == other;
  }

  constexpr bool operator==(const Extent &) const = default;

  friend llvm::hash_code hash_value(Extent extent) {
    return llvm::hash_combine(extent.kind, extent.number);
  }

private:
  enum class Kind : uint8_t { Static, Dynamic, Scalable };

  constexpr Extent(Kind kind, int64_t number) : kind(kind), number(number) {}

  Kind kind;
  int64_t number;
};

llvm::raw_ostream &operator<<(llvm::raw_ostream &os, Extent extent);

using Shape = llvm::SmallVector<Extent, 4>;

/// Reads sizes as the builtin types hold them: with `ShapedType::kDynamic`, and with a separate
/// flag for each scalable dimension of a vector.
Shape fromBuiltinShape(llvm::ArrayRef<int64_t> sizes, llvm::ArrayRef<bool> scalable = {});

/// The sizes as a tensor or memref type holds them, unless one is scalable.
std::optional<llvm::SmallVector<int64_t>> toBuiltinShape(llvm::ArrayRef<Extent> shape);

} // namespace pleat

#endif // PLEAT_SHAPED_EXTENT_H

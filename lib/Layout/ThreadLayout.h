#ifndef PLEAT_LAYOUT_THREADLAYOUT_H
#define PLEAT_LAYOUT_THREADLAYOUT_H

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <array>
#include <string>

namespace pleat {

/// A row and a column of a tile, or its shape.
template <typename Number = int64_t>
using Place = std::array<Number, 2>;

/// `number / weight % extent`. The formulas here take it as a parameter, so that the same ones are
/// evaluated on integers by a planner, and on indices by an emitter.
struct PlainDigits {
  int64_t operator()(int64_t number, int64_t weight, int64_t extent) const {
    return number / weight % extent;
  }
};

/// Says which element of a workgroup's tile each invocation of a GPU holds where. Each axis is a
/// counter with digits of any extent, and each digit steps along the rows or the columns, or
/// repeats. The subgroups are runs of the invocations. Here 6 invocations hold 4 by 6 elements:
///
///   invocations  [2 by 1 row, 3 by 2 columns]       0 0 1 1 2 2
///   registers    [2 by 2 rows]                      3 3 4 4 5 5
///   elements     2 by 1 column                      0 0 1 1 2 2
///                                                   3 3 4 4 5 5
///
/// A *slot* numbers the elements of an invocation's registers in turn.
struct ThreadLayout {
  static constexpr int kRepeats = -1;
  struct Digit {
    int dim;
    int64_t extent, stride = 1;
  };

  /// Deals out vectors of `lanes` along `fast` to as many of `invocations` as divide the tile.
  /// Up to `run` neighbours take neighbouring vectors, and the next ones a line that is `apart`, if
  /// that divides too.
  static ThreadLayout spread(Place<> shape, int fast, int64_t lanes, int64_t invocations,
                             int64_t apart = 1, int64_t run = INT64_MAX);

  /// Any others hold nothing.
  int64_t countInvocations() const { return count(invocations); }
  int64_t countRegisters() const { return count(registers); }
  int64_t countSlots() const { return countRegisters() * elements.extent; }

  template <typename Number = int64_t, typename Digits = PlainDigits>
  Place<Number> at(const Number &invocation, int64_t reg, const Number &element,
                   Digits digitOf = {}) const {
    Place<Number> place{};
    auto add = [&](llvm::ArrayRef<Digit> digits, const Number &number) {
      int64_t weight = 1;
      for (const Digit &digit : llvm::reverse(digits)) {
        if (digit.dim != kRepeats)
          place[digit.dim] =
              place[digit.dim] + digitOf(number, weight, digit.extent) * digit.stride;
        weight *= digit.extent;
      }
    };
    add(invocations, invocation);
    add(registers, reg);
    add(elements, element);
    return place;
  }

  template <typename Number = int64_t, typename Digits = PlainDigits>
  Place<Number> atSlot(const Number &invocation, int64_t slot, Digits digitOf = {}) const {
    return at<Number>(invocation, slot / elements.extent, slot % elements.extent, digitOf);
  }

  /// An invocation and a slot that hold `place`: of several, the one that differs least from
  /// `asker`. The digits of each dimension must count through it once.
  template <typename Number = int64_t, typename Digits = PlainDigits>
  std::pair<Number, Number> findHolder(const Place<Number> &place, const Number &asker,
                                       Digits digitOf = {}) const {
    auto read = [&](llvm::ArrayRef<Digit> digits, const Number &nearest) {
      Number number{};
      int64_t weight = 1;
      for (const Digit &digit : llvm::reverse(digits)) {
        number = number + (digit.dim == kRepeats
                               ? digitOf(nearest, weight, digit.extent)
                               : digitOf(place[digit.dim], digit.stride, digit.extent)) *
                              weight;
        weight *= digit.extent;
      }
      return number;
    };
    return {read(invocations, asker), read(registers, 0) * elements.extent + read(elements, 0)};
  }

  /// Slowest first.
  llvm::SmallVector<Digit, 3> invocations, registers;
  /// Of one vector.
  Digit elements{0, 1};

private:
  static int64_t count(llvm::ArrayRef<Digit> digits);
};

/// Where a tile lies in shared memory. It is stored in *lines* along the dimension `fast`. After
/// each `period` of them comes a gap, or else the lines' units of elements turn round further:
///
///   padding 1     0 1 2 3 . 4 5 6 7 . 8 9 10 11
///   rotation 1    0 1 2 3   7 4 5 6   10 11 8 9
///
/// Unlike an exclusive or, both work for lines of any length.
struct Swizzle {
  struct Needs {
    int64_t elementBytes, mostElements;
    std::optional<int> fast;
    /// If set, the lines are whole and evenly spaced, with gaps of a multiple of so many bytes.
    std::optional<int64_t> pitchBytes;
  };
  /// The one that serves all of `accesses` in the fewest turns, of 32 banks of 4 bytes.
  static Swizzle find(Place<> shape, llvm::ArrayRef<ThreadLayout> accesses, const Needs &needs);

  template <typename Number = int64_t, typename Digits = PlainDigits>
  Number addressOf(const Place<Number> &place, Digits digitOf = {}) const {
    const Number &line = place[1 - fast];
    Number along = place[fast];
    Number round = digitOf(line, period, (shape[1 - fast] + period - 1) / period);
    if (int64_t units = shape[fast] / unit; rotation > 0)
      along = digitOf(digitOf(along, unit, units) + round * rotation, 1, units) * unit +
              digitOf(along, 1, unit);
    return line * shape[fast] + round * padding + along;
  }
  int64_t countElements() const;
  /// Such as `a gap of 4 after every 2 rows`.
  std::string describe() const;

  Place<> shape{};
  int fast = 1;
  int64_t unit = 1, period = 1, padding = 0, rotation = 0;
  /// The turns that the accesses take beyond those that they would with no two in one bank.
  int64_t conflicts = 0;
};

/// How a tile gets from one layout to another, by the cheapest means that will do.
struct Conversion {
  enum Kind : uint8_t {
    Free,      ///< Each slot holds what it should.
    Registers, ///< Each invocation has what it needs.
    Shuffles,  ///< Each subgroup has.
    Shared,
  };
  /// A `subgroup` of 0 has no shuffles.
  static Conversion plan(Place<> shape, ThreadLayout from, ThreadLayout to, int64_t subgroup,
                         const Swizzle::Needs &needs);

  ThreadLayout from, to;
  Kind kind = Free;
  /// Unless it is `Shared`: for each slot of `to`, those of `from` that its holders have it in.
  llvm::SmallVector<llvm::SmallVector<int64_t, 1>> sources;
  /// It has the tile's shape in any case.
  Swizzle swizzle;
};

} // namespace pleat

#endif // PLEAT_LAYOUT_THREADLAYOUT_H

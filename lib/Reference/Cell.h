// One number as the interpreter holds it, and the types that give its bits a meaning.

#ifndef PLEAT_REFERENCE_CELL_H
#define PLEAT_REFERENCE_CELL_H

#include "Reference/Interpreter.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/Twine.h"

#include <bit>
#include <limits>

namespace pleat::reference {

/// Ends the run, with a fault at the op that is running. Only `interpret` catches it.
[[noreturn]] void stop(Fault::Kind kind, const llvm::Twine &message);
[[noreturn]] inline void undefined(const llvm::Twine &message) {
  stop(Fault::Kind::Undefined, message);
}
[[noreturn]] inline void misuse(const llvm::Twine &message) { stop(Fault::Kind::Misuse, message); }
[[noreturn]] inline void refuse(const llvm::Twine &message) {
  stop(Fault::Kind::Unsupported, message);
}

/// The error of a number that may be anything.
constexpr double kUnbounded = std::numeric_limits<double>::infinity();
/// The error of a zero whose sign is open, or of a NaN whose bits are.
constexpr double kOpenBits = std::numeric_limits<double>::denorm_min();

struct Cell {
  enum class State : uint8_t { Uninitialized, Poison, Known };

  /// For a type of more than 64 bits, a handle that its `Format` gave. For a number that is not
  /// known, the op that made it in the low half, and the op that first read it in the high half.
  uint64_t bits = 0;
  /// No correct run gives a number further from this one. An integer has 0 or is unbounded.
  double error = 0;

  // What a later addition or multiplication needs, which may be reordered or fused with this one.
  /// Of a sum, the sizes of its terms added up. Of a product, the most that its rounding took away.
  double mass = 0;
  /// 0 unless this is a sum.
  uint32_t terms = 0;
  /// Each term is a multiple of 2 to this power.
  int16_t grain = 0;
  /// The exact multiplications that made this.
  uint8_t factors = 0;

  State state = State::Known;

  static Cell of(int64_t index) { return {.bits = static_cast<uint64_t>(index)}; }
  static Cell poison(uint32_t maker) { return {.bits = maker, .state = State::Poison}; }

  bool isKnown() const { return state == State::Known; }
  /// The same number, as one that no later op can be reordered or fused with.
  Cell settled() const { return {.bits = bits, .error = error, .state = state}; }
};

/// A type of integers or of floats, or `none` for a handle.
class Format {
public:
  explicit Format(mlir::Type type);

  bool isFloat() const { return semantics != nullptr; }
  /// The bytes that a number takes in memory.
  unsigned bytes() const { return std::max(8U, std::bit_ceil(width)) / 8; }

  llvm::APInt toBits(const Cell &cell) const {
    return width <= 64 ? llvm::APInt(width, cell.bits) : wide[cell.bits];
  }
  Cell fromBits(const llvm::APInt &bits) const {
    return {.bits = width <= 64 ? bits.getZExtValue() : keep(bits)};
  }
  Cell load(const char *memory) const;
  void store(const Cell &cell, char *memory) const;

  llvm::APFloat toFloat(const Cell &cell) const { return {*semantics, toBits(cell)}; }
  long double toReal(const Cell &cell) const;
  double toDouble(const Cell &cell) const {
    if (width == 32)
      return std::bit_cast<float>(static_cast<uint32_t>(cell.bits));
    return width == 64 ? std::bit_cast<double>(cell.bits) : static_cast<double>(toReal(cell));
  }

  Cell round(llvm::APFloat number,
             llvm::RoundingMode mode = llvm::RoundingMode::NearestTiesToEven) const;
  Cell round(long double number) const;
  Cell round(double number) const {
    if (width == 32)
      return {.bits = std::bit_cast<uint32_t>(static_cast<float>(number))};
    return width == 64 ? Cell{.bits = std::bit_cast<uint64_t>(number)}
                       : round(llvm::APFloat(number));
  }

  mlir::Type type;
  unsigned width;

  // Of floats only.
  const llvm::fltSemantics *semantics = nullptr;
  int precision = 0;
  /// The largest relative error of a rounding.
  double unit = 0;
  /// The least and the greatest positive number, as far as a double has them.
  double least = 0;
  double greatest = 0;

private:
  uint64_t keep(const llvm::APInt &bits) const;

  mutable std::vector<llvm::APInt> wide;
};

/// A type or a list of sizes, for a message.
std::string quote(mlir::Type type);
std::string quote(llvm::ArrayRef<int64_t> numbers);
/// Such as `element [1, 2]`, from its number in row-major order.
std::string nameElement(llvm::ArrayRef<int64_t> sizes, int64_t number);

} // namespace pleat::reference

#endif // PLEAT_REFERENCE_CELL_H

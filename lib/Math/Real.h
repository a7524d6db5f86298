// A small language in which a function reads like its formula. Each operator emits one op:
//
//   Real cube(Real x) { return x * x * x; }
//
// Every value stands for all the lanes of a scalar or vector at once. No op carries a fastmath
// flag, so each rounds exactly as it is written.

#ifndef PLEAT_MATH_REAL_H
#define PLEAT_MATH_REAL_H

#include "Math/Table.h"
#include "Support/Elements.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/SymbolTable.h"
#include "llvm/ADT/StringMap.h"

#include <bit>
#include <limits>

namespace pleat::formula {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

constexpr double twoTo(int exponent) {
  return std::bit_cast<double>(int64_t{exponent + 1023} << 52);
}

/// The instructions that formulas may count on.
struct Instructions {
  bool hasFMA = false;
  bool hasRounding = false;
  bool hasGather = false;
};

/// The out-of-line functions and the tables of one module, each made once for a name and a type.
struct Helpers {
  explicit Helpers(mlir::Operation *module) : symbols(module) {}
  mlir::SymbolTable symbols;
  llvm::StringMap<mlir::Operation *> made;
};

/// Where ops are emitted, and for which type: f32, f64 or a vector of either.
struct MathSite {
  mlir::OpBuilder &builder;
  mlir::Location loc;
  mlir::Type type;
  Instructions instructions;
  Helpers &helpers;
  /// Tells apart the helpers of formulas that share a name and a type.
  llvm::StringRef variant;

  bool isF32() const;
  template <typename T>
  T pick(T f32, T f64) const {
    return isF32() ? f32 : f64;
  }
  int width() const { return pick(32, 64); }
  int fractionBits() const { return pick(23, 52); }
  int bias() const { return pick(127, 1023); }
  double leastNormal() const { return twoTo(1 - bias()); }
  /// The encoding of a value in this format.
  int64_t bitsOf(double value) const;
  llvm::ArrayRef<Constant> variantOf(const Table &table) const {
    return isF32() ? table.f32 : table.f64;
  }
  /// The same place, for another type.
  MathSite withType(mlir::Type other) const;
};

/// A constant of a scalar or vector type that has `element` in every lane.
mlir::Value splat(mlir::OpBuilder &builder, mlir::Location loc, mlir::Type type,
                  mlir::TypedAttr element);

/// Whether any lane of an i1, or of a vector of them, is true.
mlir::Value anyLane(mlir::OpBuilder &b, mlir::Location loc, mlir::Value mask);

/// A truth value for each lane.
struct Mask {
  const MathSite *site;
  mlir::Value value;
};

/// A value in the IR, or a literal that takes the type of whatever it is combined with.
template <typename Literal>
struct Lanes {
  Lanes(Literal literal) : literal(literal) {} // NOLINT(google-explicit-constructor)
  Lanes(const MathSite &site, mlir::Value value) : site(&site), value(value) {}
  const MathSite *operator->() const { return site; }

  const MathSite *site = nullptr;
  mlir::Value value;
  Literal literal = 0;
};

using Real = Lanes<double>;
/// An integer as wide as the site's floats.
using Int = Lanes<int64_t>;

/// The literal as a value in the IR.
Real constant(const MathSite &site, double literal);

Real operator+(Real a, Real b);
Real operator-(Real a, Real b);
Real operator*(Real a, Real b);
Real operator/(Real a, Real b);
Real operator-(Real a);
/// a * b + c, rounded once if the target has that instruction and otherwise twice.
Real mulAdd(Real a, Real b, Real c);
Real abs(Real x);
Real sqrt(Real x);
Real copySign(Real magnitude, Real sign);
/// `copySign` in two steps for three, where `result` is either positive or of that sign already.
Real addSign(Real result, Real sign);
/// Negates the lanes of `x` in which the top bit of `sign` is set.
Real flipSign(Real x, Int sign);
/// These three keep a NaN in `x`.
Real atMost(Real x, Real limit);
Real atLeast(Real x, Real limit);
Real clamp(Real x, double low, double high);
Real roundEven(Real x);

/// As in C, only != holds for a NaN.
Mask operator<(Real a, Real b);
Mask operator<=(Real a, Real b);
Mask operator>(Real a, Real b);
Mask operator>=(Real a, Real b);
Mask operator==(Real a, Real b);
Mask operator!=(Real a, Real b);
Mask isNaN(Real x);
Mask signBit(Real x);
/// Whether `x` is a NaN or lies outside [low, high), where 0 <= low. -0 counts as below 0.
Mask outside(Real x, double low, double high);

Mask operator&(Mask a, Mask b);
Mask operator|(Mask a, Mask b);
Mask operator^(Mask a, Mask b);
Mask operator!(Mask a);
Real select(Mask condition, Real yes, Real no);

Int bitsOf(Real x);
Real fromBits(Int bits);
/// The value of a signed integer.
Real toReal(Int n);
Int operator+(Int a, Int b);
Int operator-(Int a, Int b);
Int operator*(Int a, Int b);
Int operator&(Int a, Int b);
Int operator|(Int a, Int b);
Int operator^(Int a, Int b);
Int operator<<(Int a, int count);
/// Shifts in zeros.
Int operator>>(Int a, int count);
Int shiftRightSigned(Int a, int count);
Mask isOdd(Int n);

/// The polynomial with the given coefficients, lowest power first.
Real polynomial(llvm::ArrayRef<Constant> coefficients, Real x);
Real polynomial(const Table &table, Real x);
Real rational(const Ratio &ratio, Real x);

/// A whole number, held as its sum with 1.5 * 2^fractionBits. That sum has no bits for a fraction,
/// so making it rounds, and its low bits are the number plus `offset` as an integer.
struct Whole {
  /// The whole number nearest to `x * factor`, which must be below 2^(fractionBits - 1).
  static Whole nearest(Real x, double factor, int offset);

  Real value() const { return shifted - shift(); }
  Int lowBits() const { return bitsOf(shifted); }
  /// 2^(n + extra), which must be a normal number. Cheapest if `offset` is `bias + extra`.
  Real powerOfTwo(int extra = 0) const;
  double shift() const;

  Real shifted;
  int offset;
};

using Reals = llvm::SmallVector<Real, 4>;
using Operands = llvm::ArrayRef<Real>;

/// `usual`, except in the lanes of `rare`, which get `formula(operands)`. That formula becomes a
/// cold function, shared by all uses of `name` on this type, and runs only if some lane needs it.
/// It may use no value but its operands.
Real rarely(Mask rare, Real usual, llvm::StringRef name, Operands operands,
            llvm::function_ref<Real(Operands)> formula);

/// `entry(index)` for 0 <= index < count, from a table that all uses of `name` share.
Real lookUp(llvm::StringRef name, Int index, int count, llvm::function_ref<double(int)> entry);

/// A loop that updates `state` with each constant of the table in turn. A lane drops out for good
/// once `wanted(state)` fails in it, and the loop ends when all have.
Reals forEachIn(const Table &table, Operands state, llvm::function_ref<Mask(Operands state)> wanted,
                llvm::function_ref<Reals(Real constant, Operands state)> update);

} // namespace pleat::formula

#endif // PLEAT_MATH_REAL_H

// Integer expressions over loop variables and run-time values, kept in a linear normal form.
//
// Every view of a tensor is a substitution of indices. Reading `collapse_shape(t)` at `v`, where
// `t` is 4x12, reads `t[v / 12, v - 12 * (v / 12)]`. A remainder is always spelled that way, so in
// the address `12 * i + j` the quotients cancel and `v` is left: no rule has to know that.

#ifndef PLEAT_LIB_FORMULA_INDEX_H
#define PLEAT_LIB_FORMULA_INDEX_H

#include "mlir/IR/AffineExpr.h"
#include "mlir/IR/Value.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SmallVector.h"

#include <deque>
#include <map>
#include <optional>

namespace pleat::schedule {

struct Atom;

/// An atom of the kind `Loop`.
using Var = const Atom *;

/// Inclusive bounds. A bound of magnitude `kUnbounded` stands for none.
struct Range {
  static constexpr int64_t kUnbounded = int64_t(1) << 61;
  int64_t low = -kUnbounded;
  int64_t high = kUnbounded;
};

/// A constant plus a sum of multiples of atoms.
class Index {
public:
  struct Term {
    const Atom *atom;
    int64_t factor;
    bool operator==(const Term &) const = default;
  };

  // NOLINTBEGIN(google-explicit-constructor): formulas read best with implicit conversions.
  template <std::integral T = int64_t>
  Index(T constant = 0) : constant(constant) {}
  Index(const Atom *atom) : terms{{atom, 1}} {}
  // NOLINTEND(google-explicit-constructor)

  friend Index operator+(const Index &left, const Index &right);
  friend Index operator*(const Index &index, int64_t factor);
  friend Index operator-(const Index &left, const Index &right) { return left + right * -1; }
  bool operator==(const Index &) const = default;
  /// An arbitrary order that is the same on every run.
  bool operator<(const Index &other) const;

  llvm::ArrayRef<Term> getTerms() const { return terms; }
  int64_t getOffset() const { return constant; }
  std::optional<int64_t> getConstant() const;
  Range getRange() const;

  bool isMultipleOf(int64_t divisor) const;
  /// This index over `divisor`, if that is the same whole number whatever their atoms are.
  std::optional<int64_t> ratioTo(const Index &divisor) const;
  bool isMultipleOf(const Index &divisor) const;

  bool dependsOn(Var var) const;
  /// Whether `atom`, of any kind, stands anywhere in this index.
  bool mentions(const Atom *atom) const;
  /// Appends the loop variables that are not in `vars` yet.
  void collectVars(llvm::SmallVectorImpl<Var> &vars) const;
  /// What one step of `var` adds, unless `var` also stands in a quotient or a product.
  std::optional<int64_t> strideOf(Var var) const;

private:
  llvm::SmallVector<Term, 3> terms; // In order of the atoms' ids.
  int64_t constant = 0;
};

struct Atom {
  enum Kind : uint8_t {
    Loop,     ///< Runs from 0 to `extent`.
    Symbol,   ///< The run-time `value`.
    Quotient, ///< `left` divided by the constant `right`, rounding down.
    Product,  ///< `left` times `right`.
    Minimum,  ///< The lesser of `left` and `right`, which hold no loop variable.
    Maximum,  ///< The greater.
  };
  Kind kind;
  unsigned id;
  Range range;
  Index extent;
  /// What formulas and plans call a loop. A loop that is made from another has that one's name.
  llvm::StringRef name;
  mlir::Value value;
  Index left, right;
  llvm::SmallVector<Var, 2> vars; ///< The loop variables that this depends on.
};

using Indices = llvm::SmallVector<Index, 4>;
using Substitution = std::map<Var, Index>;

/// `size` consecutive points from `origin`.
struct Span {
  Index origin;
  Index size;
};

/// A range of `extent` points, to be visited `step` at a time.
struct Axis {
  Index extent;
  Index step = 1;
};

/// What decisions assume of a size: its value, or else its bound, or else what it comes to if its
/// unknowns are large.
int64_t estimate(const Index &size);

/// Owns atoms, and does the arithmetic that may need new ones.
class IndexSpace {
public:
  Var makeLoop(const Index &extent, llvm::StringRef name = {});
  void rename(Var var, llvm::StringRef name) { atoms[var->id].name = name; }
  Index makeSymbol(mlir::Value value, Range range = {});
  /// A symbol for a planner to reason about, whose value an emitter will `bind`.
  const Atom *makeUnknown(Range range) { return &makeAtom(Atom::Symbol, range); }
  void bind(const Atom *unknown, mlir::Value value) { atoms[unknown->id].value = value; }

  /// Lets go of the symbols of ops that are about to be erased, whose addresses may be used again.
  void forgetValuesIn(mlir::Region &region);

  Index multiply(const Index &left, const Index &right);
  Index floorDiv(const Index &index, int64_t divisor);
  Index ceilDiv(const Index &index, int64_t divisor) {
    return floorDiv(index + (divisor - 1), divisor);
  }
  Index mod(const Index &index, int64_t divisor) {
    return index - floorDiv(index, divisor) * divisor;
  }
  Index min(const Index &left, const Index &right);
  Index max(const Index &left, const Index &right);
  /// The step of `axis` that starts at `origin`, cut short at the end.
  Span spanAt(const Index &origin, const Axis &axis);
  Index substitute(const Index &index, const Substitution &substitution);
  /// What one step of `var` adds, perhaps known only at run time, if every step adds the same.
  std::optional<Index> slope(const Index &index, Var var);

  /// `expr` has no symbols. Fails on a division by anything but a positive constant.
  std::optional<Index> fromAffine(mlir::AffineExpr expr, llvm::ArrayRef<Index> dims);

private:
  Atom &makeAtom(Atom::Kind kind, Range range);
  const Atom *intern(Atom::Kind kind, const Index &left, const Index &right, Range range);

  std::deque<Atom> atoms;
  llvm::DenseMap<mlir::Value, const Atom *> symbols;
  std::map<std::tuple<Atom::Kind, Index, Index>, const Atom *> compounds;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_FORMULA_INDEX_H

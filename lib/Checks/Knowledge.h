// What is known of the integers and sizes of a function, at the point that a walk has reached.
//
// Each integer is a polynomial of atoms, up to wrapping round. So a polynomial that is shown to lie
// in a range of its type is the value itself, however it was computed. For a vector or a tensor of
// integers, the polynomial describes any one element.

#ifndef PLEAT_CHECKS_KNOWLEDGE_H
#define PLEAT_CHECKS_KNOWLEDGE_H

#include "Checks/Facts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <deque>

namespace pleat::checks {

/// How compiled code can find the value of an atom.
struct Source {
  enum Kind : uint8_t {
    Given,    ///< `value`. If there are `operands`, its op may be repeated on them elsewhere.
    Size,     ///< Size `dim` of `value`.
    Position, ///< The position in loop `dim` of the linalg op `op`.
    Vscale,
    Alias,    ///< The one operand.
    Least,    ///< Of two operands.
    Most,     ///< Of two operands.
    Quotient, ///< Of a natural number by a positive one.
  };
  Kind kind;
  mlir::Value value;
  int64_t dim = 0;
  mlir::Operation *op = nullptr;
  Polynomials operands;
  /// The number of enclosing levels that it varies with.
  unsigned depth = 0;
  /// The longest chain of `operands` below it.
  unsigned height = 0;
};

/// A loop's variable. It takes the values `first` and `last`, and all between if it is dense.
struct Counter {
  Atom atom;
  Polynomial first, last;
  bool isDense;
  /// A simpler bound than `last`, for proofs.
  Polynomial limit;
};

/// A region around the point of the walk.
struct Level {
  mlir::Operation *op;
  /// It runs for each value of the counters, unless one of the conditions fails.
  llvm::SmallVector<Counter, 1> counters;
  Polynomials conditions;
  /// Whether that is all that decides whether it runs.
  bool isUnderstood = false;
};

/// What follows from a boolean.
struct Implication {
  Polynomials claims;
  /// Whether the boolean follows from the claims too.
  bool isExact = false;
};

class Knowledge {
public:
  Knowledge(int64_t maxSize, bool vscaleIsFixed) : maxSize(maxSize), vscaleIsFixed(vscaleIsFixed) {}

  /// Learns the integers that `op` makes. Its regions must have been walked.
  void learn(mlir::Operation *op);
  void define(mlir::Value integer, const Polynomial &value) { integers[integer] = value; }
  void defineSizes(mlir::Value shaped, const Polynomials &all);
  /// Says only that `integer` lies in the range of `other`.
  void defineLike(mlir::Value integer, mlir::Value other);

  Polynomial wrapping(mlir::OpFoldResult integer);
  Polynomials wrapping(llvm::ArrayRef<mlir::OpFoldResult> all);
  /// The value itself, with its sign.
  Polynomial exact(mlir::OpFoldResult integer);
  /// Of a ranked tensor, memref or abstract tensor, or of a vector's type.
  Polynomials sizesOf(mlir::Value shaped);
  Polynomials sizesOf(mlir::VectorType type);
  /// Whether `sizesOf` needs nothing of the value itself.
  bool hasSizes(mlir::Value shaped) const;
  Implication follow(mlir::Value boolean, bool outcome);

  Polynomial least(const Polynomial &left, const Polynomial &right);
  Polynomial most(const Polynomial &left, const Polynomial &right);
  /// Meaningless unless `dividend >= 0` and `divisor >= 1`.
  Polynomial quotient(const Polynomial &dividend, const Polynomial &divisor);
  Polynomial product(llvm::ArrayRef<Polynomial> factors);
  /// The same value, as one atom if it has grown long.
  Polynomial shorten(const Polynomial &value);

  /// A counter of the next level.
  Counter count(Source source, const Polynomial &first, const Polynomial &last, bool isDense);
  void enter(mlir::Region &region, Level level);
  /// Takes a region for a part of the present level.
  void share(mlir::Region &region) { depths[&region] = levels.size(); }
  void leave() { levels.pop_back(); }

  const Source &sourceOf(Atom atom) const { return sources[atom]; }
  unsigned depthOf(const Polynomial &value) const;

  Facts facts;
  std::vector<Level> levels;
  /// No size, and no number of elements, is above this.
  const int64_t maxSize;

private:
  Polynomial add(Source source, const Interval &range, std::vector<Facts::Case> cases = {});
  Polynomial addResult(mlir::Operation *op, const Interval &range,
                       std::vector<Facts::Case> cases = {});
  Polynomial alias(const Polynomial &value);
  Polynomial itself(mlir::Value integer);
  Polynomial extreme(Source source, const Polynomial &left, const Polynomial &right, bool isLeast);
  Source describe(mlir::Operation *op);
  std::optional<Polynomial> natural(mlir::Value integer);
  std::optional<Polynomial> derive(mlir::Operation *op);
  std::optional<Polynomial> deriveDivision(mlir::Operation *op);
  std::optional<Polynomial> deriveBits(mlir::Operation *op);
  std::optional<Polynomial> deriveElement(mlir::Operation *op);
  Polynomial deriveChoice(mlir::arith::SelectOp op);
  Polynomial deriveVscale();
  Implication follow(mlir::Value boolean, bool outcome, int &steps);
  Implication compare(mlir::arith::CmpIPredicate predicate, mlir::Value lhs, mlir::Value rhs);

  bool vscaleIsFixed;
  std::optional<Polynomial> vscale;
  std::deque<Source> sources;
  llvm::DenseMap<mlir::Value, Polynomial> integers, atoms;
  llvm::DenseMap<mlir::Value, Polynomials> sizes;
  llvm::DenseMap<mlir::Region *, unsigned> depths;
};

/// The bits of an integer or of its elements, or 0 for another type. An `index` has 64.
unsigned bitsOf(mlir::Type type);

} // namespace pleat::checks

#endif // PLEAT_CHECKS_KNOWLEDGE_H

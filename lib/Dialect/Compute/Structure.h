#ifndef PLEAT_DIALECT_COMPUTE_STRUCTURE_H
#define PLEAT_DIALECT_COMPUTE_STRUCTURE_H

#include "Dialect/Compute/Definition.h"
#include "pleat/Dialect/Compute/Compute.h"

#include "mlir/IR/AffineMap.h"

#include <map>

namespace pleat::compute {

/// A definition as one op applies it: with that op's ranks and attributes.
class Structure {
public:
  /// Fails, with an error at `op`, if the ranks or attributes do not suit the definition.
  static llvm::FailureOr<Structure> analyze(ComputeOp op);

  /// For an op that has been verified.
  static Structure of(ComputeOp op) { return *analyze(op); }

  const Definition &getDefinition() const { return *definition; }
  unsigned getNumLoops() const { return firstLoop.back(); }
  unsigned getNumParallelLoops() const { return firstLoop[definition->numOutputLoops]; }
  llvm::SmallVector<mlir::utils::IteratorType> getIteratorTypes() const;

  /// The position of a loop of the definition, now that `...` has been expanded.
  unsigned getLoop(const Term &term) const { return firstLoop[term.id]; }
  llvm::StringRef getLoopName(unsigned loop) const;

  /// The value of a literal or a parameter.
  Number getNumber(const Term &term) const;

  /// An operand with the map from the loops to its elements.
  struct Use {
    mlir::Value operand;
    mlir::AffineMap map;
    llvm::StringRef name;
    /// For each dimension, the loop whose extent its size must equal, if any.
    llvm::SmallVector<std::optional<unsigned>> spans;
  };

  /// One for each access of the definition, and then the output.
  llvm::ArrayRef<Use> getUses() const { return uses; }

  /// An input that is indexed by values.
  struct Lookup {
    mlir::Value operand;
    /// For each dimension, a function of the loops, or the term that has the value.
    llvm::SmallVector<std::variant<mlir::AffineExpr, unsigned>> indices;
  };

  const Lookup &getLookup(unsigned term) const { return lookups.at(term); }

  /// A dimension of an input, with its index as a function of the loops.
  struct Dimension {
    mlir::Value operand;
    unsigned number;
    mlir::AffineExpr index;
  };

  /// All but those that are indexed by values.
  llvm::SmallVector<Dimension> getInputDimensions() const;

  /// `extent - 1` for each loop, with the loop's dimension standing for its extent.
  llvm::SmallVector<mlir::AffineExpr> getLastPositions() const;

  /// The extent of each loop, where some operand's type has it.
  llvm::SmallVector<std::optional<int64_t>> getStaticExtents() const;

  llvm::SmallVector<mlir::OpFoldResult> createExtents(mlir::OpBuilder &builder,
                                                      mlir::Location loc) const;

  /// One for each dynamic dimension of the output.
  llvm::SmallVector<mlir::Value> createOutputSizes(mlir::OpBuilder &builder,
                                                   mlir::Location loc) const;

private:
  /// A loop that has its extent from where it slides: as many steps as fit in a dimension.
  struct Fit {
    unsigned loop;
    Dimension dimension;
    int64_t step;
  };

  explicit Structure(const Definition &definition) : definition(&definition) {}

  llvm::LogicalResult readParameters(ComputeOp op);
  llvm::FailureOr<mlir::AffineExpr> toAffine(ComputeOp op, const Term &term) const;
  llvm::LogicalResult addUse(ComputeOp op, mlir::Value operand, llvm::StringRef name,
                             llvm::ArrayRef<mlir::AffineExpr> indices);
  llvm::LogicalResult addLookup(ComputeOp op, unsigned id);
  llvm::LogicalResult findSpans(ComputeOp op);
  llvm::LogicalResult findFits(ComputeOp op);
  int64_t countEllipsisLoops(ComputeOp op) const;
  bool isEllipsis(unsigned term) const;

  const Definition *definition;
  llvm::SmallVector<llvm::SmallVector<Number, 3>, 2> parameters;
  /// For each loop of the definition, and then the number of loops.
  llvm::SmallVector<unsigned> firstLoop;
  llvm::SmallVector<Use> uses;
  std::map<unsigned, Lookup> lookups;
  /// Without `outs`, the last use is the result, whose sizes cannot be asked for.
  bool isInferred = false;
  llvm::SmallVector<Fit, 0> fits;
};

/// Whether `op` has a flag. A table may also give that name to an attribute with a value.
bool hasFlag(ComputeOp op, llvm::StringRef name);

/// The least and the greatest value of `index`, given the last position of each loop. It is exact
/// where no loop appears twice, taking `x % c` to reach `c - 1`.
std::pair<mlir::AffineExpr, mlir::AffineExpr> getBounds(mlir::AffineExpr index,
                                                        llvm::ArrayRef<mlir::AffineExpr> last);

/// Whether `index` is a sum of loops and constants, with no negative factor or constant.
bool isIncreasingSum(mlir::AffineExpr index);

} // namespace pleat::compute

#endif // PLEAT_DIALECT_COMPUTE_STRUCTURE_H

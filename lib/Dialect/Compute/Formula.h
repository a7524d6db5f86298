#ifndef PLEAT_DIALECT_COMPUTE_FORMULA_H
#define PLEAT_DIALECT_COMPUTE_FORMULA_H

#include "Dialect/Compute/Structure.h"

#include "mlir/IR/Builders.h"

namespace pleat::compute {

/// The scalar computation of one op, with a type for each of its terms.
class Formula {
public:
  /// Fails, with an error at `op`, if the op's element types do not suit the definition.
  /// `structure` must outlive the result.
  static llvm::FailureOr<Formula> analyze(ComputeOp op, const Structure &structure);

  /// The new element of the output. `elements` has one for each use, and `position` gives the
  /// value of a loop. `extents` are needed only if the definition asks for one.
  mlir::Value emit(mlir::ImplicitLocOpBuilder &b, mlir::ValueRange elements,
                   llvm::function_ref<mlir::Value(unsigned)> position,
                   llvm::ArrayRef<mlir::OpFoldResult> extents) const;

  /// What a reduction starts from.
  mlir::Value emitIdentity(mlir::ImplicitLocOpBuilder &b) const;

  struct Typing {
    /// Null for a number, which takes the type of its user.
    mlir::Type type;
    bool isUnsigned = false;
    /// What the operands of a call are converted to.
    mlir::Type operandType;
  };

  const Typing &getTyping(unsigned id) const { return typings[id]; }
  /// Whether the value is stored, and joined to the output, without a sign.
  bool combinesUnsigned() const;

private:
  class Emission;

  Formula(ComputeOp op, const Structure &structure);

  llvm::LogicalResult infer(unsigned id, mlir::Type least, bool isUnsigned);
  llvm::LogicalResult inferCall(unsigned id, mlir::Type least, bool isUnsigned);
  llvm::LogicalResult inferLookup(unsigned id, bool isUnsigned);
  void unify(llvm::ArrayRef<unsigned> operands, mlir::Type least, Typing &typing) const;
  llvm::LogicalResult checkConversion(unsigned id, mlir::Type to);
  const Term &term(unsigned id) const { return structure->getDefinition().terms[id]; }

  ComputeOp op;
  const Structure *structure;
  mlir::Type outputType;
  llvm::SmallVector<Typing> typings;
};

/// The type of a scalar, or of the elements of a `Shaped` value.
mlir::Type getScalarType(mlir::Value value);

} // namespace pleat::compute

#endif // PLEAT_DIALECT_COMPUTE_FORMULA_H

// The element of an op's result, as a formula over the elements of its operands.

#ifndef PLEAT_LIB_FUSION_OPFORMULAS_H
#define PLEAT_LIB_FUSION_OPFORMULAS_H

#include "Formula/Stage.h"
#include "Fusion/TensorOps.h"

namespace pleat::schedule {

/// Where a formula gets what lies outside its op.
class FormulaInputs {
public:
  virtual ~FormulaInputs() = default;
  virtual const Node *element(mlir::OpOperand &operand, const Indices &indices,
                              const Guards &guards) = 0;
  virtual const Node *scalar(mlir::Value value) = 0;
  /// The memory of a tensor that a body indexes itself.
  virtual Buffer *buffer(mlir::Value tensor) = 0;
};

struct FormulaContext {
  Program &program;
  Shapes &shapes;
  FormulaInputs &inputs;
  /// Holds wherever the element exists.
  const Guards &guards;
};

/// The formulas of a linalg op at one point of its parallel loops.
class LinalgFormula {
public:
  /// `loops` has an index for each loop; those of the reduced loops are filled in here, and their
  /// variables and accumulators are added to `stage`.
  LinalgFormula(mlir::linalg::LinalgOp op, Indices point, Stage &stage, FormulaContext context);

  const Node *result(unsigned number);

private:
  const Node *nodeOf(mlir::Value value);
  const Node *build(mlir::Value value);
  const Node *elementOf(mlir::OpOperand &operand);

  mlir::linalg::LinalgOp op;
  Indices loops;
  Stage &stage;
  FormulaContext context;
  bool reduces = false;
  llvm::DenseMap<mlir::Value, const Node *> nodes;
  /// The accumulators whose updates are still to be built, with their result numbers.
  llvm::SmallVector<std::pair<const Node *, unsigned>> unfinished;
};

const Node *makeConstant(Program &program, mlir::TypedAttr value);

/// `result`, of a scalar op, from its operands. Where `guards` fail, it must not trap.
const Node *buildScalarOp(Program &program, mlir::OpResult result,
                          llvm::ArrayRef<const Node *> operands, const Guards &guards);

/// The point of the loops of `result`'s op that gives the element at `indices`.
Indices loopsOfElement(mlir::OpResult result, const Indices &indices);

/// The indices at which `op` accesses `operand`.
Indices indicesOfOperand(IndexSpace &space, mlir::linalg::LinalgOp op, mlir::OpOperand &operand,
                         const Indices &loops);

/// The element of a view, a pad, a pack, an unpack, an inserted slice or a constant tensor.
const Node *buildMovement(mlir::Operation *op, const Indices &indices, FormulaContext context);

} // namespace pleat::schedule

#endif // PLEAT_LIB_FUSION_OPFORMULAS_H

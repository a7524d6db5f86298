// A weight is a constant whose elements arrive as the program is loaded; see
// docs/reference/weights.md.
//
// In the IR it is a `dense_resource` without data, so each stage treats it as it treats any
// constant. A table on the module says where each comes from: it is a named parameter, or the
// result of a *step*, a function that is run once on other weights.
//
//     0  the parameter "w"     1  step 0 of weight 0 (a cast)     2  step 1 of weight 1 (a packing)
//
// If the program's own functions then read only weight 2, the others are dropped after their steps.

#ifndef PLEAT_WEIGHTS_TABLE_H
#define PLEAT_WEIGHTS_TABLE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

#include <map>

namespace pleat::weights {

/// On a step: a dictionary of its `number` and of the `type` that it was made with. It is called as
/// an entry is: after `bufferize`, with a memref for each input and one for its result.
constexpr llvm::StringLiteral kStepTag = "pleat.step";

bool isWeight(mlir::Attribute value);
/// Whether the program declares parameters. No other has weights.
bool hasWeights(mlir::ModuleOp module);
int64_t numberOfStep(mlir::Operation *step);
int64_t bytesOfStatic(mlir::ShapedType type);

struct Weight {
  mlir::DenseResourceElementsAttr value;
  /// Null for the result of a step.
  mlir::StringAttr parameter;
  int64_t step = 0;
  /// The numbers of earlier weights.
  llvm::SmallVector<int32_t> inputs;
  /// From `detachWeights` on, the external globals through which the program reads it.
  llvm::SmallVector<mlir::Attribute, 1> symbols;
  bool isWritten = false;
};

/// A module's table. Changes reach the module by `commit`.
class Table {
public:
  explicit Table(mlir::ModuleOp module);

  mlir::TypedAttr addParameter(mlir::StringAttr name, mlir::RankedTensorType type);
  /// The weight that `step` makes of `inputs`. The function is in no module, and has no name yet.
  /// Steps with equal code become one, so identical layers share theirs.
  mlir::TypedAttr derive(mlir::func::FuncOp step, llvm::ArrayRef<mlir::Attribute> inputs,
                         mlir::RankedTensorType type, mlir::SymbolTable &symbols);

  int32_t numberOf(mlir::Attribute weight) const;
  /// For each weight, whether it has symbols or leads to one that has.
  std::vector<bool> findNeeded() const;
  void commit() const;

  std::vector<Weight> weights;

private:
  mlir::TypedAttr add(Weight weight, mlir::RankedTensorType type);
  int64_t intern(mlir::func::FuncOp step, mlir::SymbolTable &symbols);

  mlir::ModuleOp module;
  /// By the resource, which a view of other elements shares.
  llvm::DenseMap<const void *, int32_t> numbers;
  llvm::DenseMap<mlir::Attribute, llvm::SmallVector<mlir::func::FuncOp>> stepsByType;
  std::map<std::pair<int64_t, llvm::SmallVector<int32_t>>, mlir::TypedAttr> derived;
  int64_t stepCount = 0;
};

/// Makes externals of the globals that hold weights, as the stages after `schedule` read the
/// elements of constants. Erases the steps that nothing needs.
void detachWeights(mlir::ModuleOp module);

/// From then on, whether an op at `place` runs only as the weights are prepared.
bool isInPreparation(mlir::Location place);

} // namespace pleat::weights

#endif // PLEAT_WEIGHTS_TABLE_H

// Decides where a requirement is tested: nowhere if it is proved, and else as far outside its loops
// as it can be.
//
// A claim leaves a loop by taking the end of the counter's range that is worse for it, under the
// condition that the loop runs. It leaves a branch by taking on the branch's conditions, and those
// that bound a counter narrow its range. So a test before a nest fails only if an iteration would.

#ifndef PLEAT_CHECKS_CHECKER_H
#define PLEAT_CHECKS_CHECKER_H

#include "Checks/Checks.h"
#include "Checks/Tests.h"
#include "Support/Steps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

namespace pleat::checks {

/// Builds a message, which is rarely needed.
using Fault = llvm::function_ref<std::string()>;

/// The checks of one op.
class Checker {
public:
  Checker(Knowledge &known, const Options &options, mlir::Operation *op);

  /// Makes the program fail unless `claims` hold, where `conditions` do. Gives the assertion, if
  /// one is needed. The message follows the op's name.
  mlir::cf::AssertOp require(Polynomials claims, Fault fault, Polynomials conditions = {});
  void requireEqual(const Polynomial &left, const Polynomial &right, Fault fault) {
    require({left - right, right - left}, fault);
  }
  /// Requires `0 <= index < size`.
  void requireBelow(mlir::OpOperand &index, const Polynomial &size, Fault fault);

  /// Asserts `holds` where the op is. A null value is true.
  void require(mlir::Value holds, Fault fault);
  /// The same for a value that has the shape of `operand`. In the body of a linalg op the test
  /// stays part of the formula, and the op gets `harmless` where it fails.
  void protect(mlir::OpOperand &operand, mlir::Value holds, int64_t harmless, Fault fault);

  bool proves(const Polynomials &claims, const Polynomials &conditions = {});
  bool isInFormula() const;
  TestBuilder tests() { return {known, b, options.indexBits}; }

  Knowledge &known;
  const Options &options;
  mlir::Operation *op;
  /// As they were before any was protected.
  llvm::SmallVector<mlir::Value> operands;
  /// Inserts before the op.
  FoldingBuilder b;
  /// Whether requirements are tested even without `--check-bounds`.
  bool isMandatory = false;

private:
  struct Requirement {
    Polynomials claims, conditions;
    /// The op before which it can be tested, if that is a loop around the op.
    mlir::Operation *loop = nullptr;
  };

  bool leave(const Counter &counter, Requirement &requirement);
  Requirement hoist(Requirement requirement);
  mlir::cf::AssertOp emit(const Requirement &requirement, Fault fault);
  std::string spell(Fault fault) const;
};

/// The op before which the checks of `op` go.
mlir::Operation *findPlaceForChecks(mlir::Operation *op);

/// As the source spells it, before `affine` and others were lowered.
llvm::StringRef findOriginalName(mlir::Operation *op);

/// Leaves fewer kinds of op, and no promise that is not tested.
void prepare(mlir::ModuleOp module, const Options &options);

void checkLifetimes(mlir::ModuleOp module);

// The rules. Each also teaches `known` the sizes of the op's results.

void checkAccess(Checker &checker);
void checkDivision(Checker &checker);
void checkShape(Checker &checker);
void checkView(Checker &checker);
/// Marks a transfer that cannot start before its memory.
void checkStart(Checker &checker);

/// Requires the sizes of a new tensor or buffer to be sensible, and gives them to `result`.
void checkNewSizes(Checker &checker, mlir::Value result, const Polynomials &sizes);

/// Also of an unranked value.
Polynomial countElements(Checker &checker, mlir::Value shaped);

/// Checks the operands of a linalg op, and describes its loops.
Level checkStructured(Checker &checker);

/// Checks the steps of a loop, and describes when `region` of any other op runs.
Level checkRegion(Checker &checker, mlir::Region &region);

/// Makes it an error where an `index` of fewer than 64 bits would change a value.
class Narrowing {
public:
  void check(Checker &checker);

private:
  void requireExact(Checker &checker, mlir::OpOperand &use);

  /// The values whose low bits alone are sure to be right, each with the length of its chain.
  llvm::DenseMap<mlir::Value, unsigned> suspects;
};

inline std::string outOfRange(mlir::Type type, size_t dim) {
  return "is out of range in dimension " + std::to_string(dim) + " of " + spell(type);
}

inline std::string mismatch(size_t operand, size_t dim) {
  return "finds that dimension " + std::to_string(dim) + " of operand " + std::to_string(operand) +
         " does not match the other operands";
}

} // namespace pleat::checks

#endif // PLEAT_CHECKS_CHECKER_H

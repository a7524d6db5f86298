#include "Upstream/Combine.h"

#include "Upstream/Fold.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat {

static StringRef nameOfCombiner(vector::CombiningKind kind, bool isFloat) {
  using enum vector::CombiningKind;
  switch (kind) {
  case ADD:
    return isFloat ? "addf" : "addi";
  case MUL:
    return isFloat ? "mulf" : "muli";
  case AND:
    return "andi";
  case OR:
    return "ori";
  case XOR:
    return "xori";
  default:
    // The minima and maxima have the names of their ops.
    return vector::stringifyCombiningKind(kind);
  }
}

Value foldedCombination(OpBuilder &b, Location loc, vector::CombiningKind kind, Value left,
                        Value right, arith::FastMathFlagsAttr flags) {
  bool isFloat = isa<FloatType>(getElementTypeOrSelf(left));
  OperationState state(loc, ("arith." + nameOfCombiner(kind, isFloat)).str(), {left, right},
                       left.getType());
  if (isFloat && flags)
    state.addAttribute("fastmath", flags);
  return upstream::insertFolded(b, state);
}

} // namespace pleat

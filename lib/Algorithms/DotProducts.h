// Instructions that multiply several narrow integers and add the products into one i32.

#ifndef PLEAT_LIB_ALGORITHMS_DOTPRODUCTS_H
#define PLEAT_LIB_ALGORITHMS_DOTPRODUCTS_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

struct DotProduct {
  /// The neighbours along the depth that each element of a factor holds. 1 for a plain product.
  int64_t fields = 1;
  llvm::StringRef intrinsic;
  /// Whether the intrinsic takes the sum so far as its first operand.
  bool accumulates = false;
};

/// The widest that is exact for two factors of type i32, in whole registers.
DotProduct chooseDotProduct(const Node *left, const Node *right, const Target &target);

/// For each point of `group`, as many points of `single` as `factor` has fields, in one i32.
/// Those past the end are zero.
const Node *packFields(Program &program, const Node *factor, Var single, Var group, int64_t fields);

/// `sum` plus the products of the fields of `left` and `right`, lane by lane.
mlir::Value emitDotProduct(mlir::ImplicitLocOpBuilder &builder, const DotProduct &dot,
                           mlir::Value left, mlir::Value right, mlir::Value sum);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_DOTPRODUCTS_H

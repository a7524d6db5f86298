#ifndef PLEAT_DIALECT_COMPUTE_FUNCTIONS_H
#define PLEAT_DIALECT_COMPUTE_FUNCTIONS_H

#include "mlir/IR/Types.h"
#include "llvm/ADT/StringRef.h"

namespace pleat::compute {

/// An operator or a function of the table language, with its op for each kind of number. An empty
/// name means that there is none. A comparison has predicates in place of ops.
struct Function {
  enum class Kind : uint8_t {
    Arithmetic,
    Bitwise,
    ComplexToReal,
    RealToComplex,
    BitsToFloat,
    Comparison,
    Select
  };

  llvm::StringRef name;
  unsigned arity;
  llvm::StringRef floatOp, complexOp, signedOp, unsignedOp;
  Kind kind = Kind::Arithmetic;
};

/// Null if there is no such function. Operators are found by their symbols.
const Function *findFunction(llvm::StringRef name);

/// Whether `name` is a type that a formula can convert to, such as `f32`.
bool isTypeName(llvm::StringRef name);

} // namespace pleat::compute

#endif // PLEAT_DIALECT_COMPUTE_FUNCTIONS_H

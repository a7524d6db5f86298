// What a program with weights needs from outside; see docs/reference/weights.md.

#ifndef PLEAT_ABI_PARAMETERS_H
#define PLEAT_ABI_PARAMETERS_H

#include "ABI/Signature.h"

namespace pleat {

struct Parameter {
  /// Fails unless `type` is a static tensor whose elements can cross the boundary.
  static llvm::Expected<Parameter> describe(llvm::StringRef name, mlir::Type type);

  std::string name;
  Operand operand;
  int64_t bytes = 0;
};

struct Parameters {
  /// Those that the program uses, in the order in which it asks for them.
  std::vector<Parameter> list;
  /// Ties a file of weights to the code that it was made for.
  uint64_t fingerprint = 0;
};

} // namespace pleat

#endif // PLEAT_ABI_PARAMETERS_H

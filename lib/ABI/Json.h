#ifndef PLEAT_ABI_JSON_H
#define PLEAT_ABI_JSON_H

#include "ABI/Parameters.h"

#include "llvm/Support/JSON.h"

namespace pleat {

/// A name in MLIR is any bytes, and a string in JSON is Unicode.
std::string asUnicode(llvm::StringRef text);

/// The functions' operands for a caller that reads no C; see docs/reference/calling-convention.md.
llvm::json::Object describeSignatures(llvm::ArrayRef<Signature> functions,
                                      const std::optional<Parameters> &parameters);
void printSignatures(llvm::raw_ostream &os, llvm::ArrayRef<Signature> functions,
                     const std::optional<Parameters> &parameters,
                     llvm::ArrayRef<std::string> cpus = {});

} // namespace pleat

#endif // PLEAT_ABI_JSON_H

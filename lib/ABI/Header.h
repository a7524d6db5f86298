#ifndef PLEAT_ABI_HEADER_H
#define PLEAT_ABI_HEADER_H

#include "ABI/Parameters.h"

namespace pleat {

/// A C header that declares the functions.
std::string generateHeader(llvm::ArrayRef<Signature> functions,
                           const std::optional<Parameters> &parameters, bool withBareSymbols);

} // namespace pleat

#endif // PLEAT_ABI_HEADER_H

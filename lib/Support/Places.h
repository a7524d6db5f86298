// The names that users give their layers and operands. They may hold any bytes.

#ifndef PLEAT_SUPPORT_PLACES_H
#define PLEAT_SUPPORT_PLACES_H

#include "mlir/IR/Location.h"

namespace pleat {

/// `name` on one line of Unicode that cannot steer a terminal: other bytes are written as `\x0A`.
std::string asPlainText(llvm::StringRef name);

/// The layer that an op came from, as plain text, or nothing. Of a call site, the callee's counts.
std::string findLayer(mlir::Location loc);

/// The line that an op came from, or null. An op with a layer has that layer's line or none.
mlir::FileLineColLoc findLine(mlir::Location loc);

} // namespace pleat

#endif // PLEAT_SUPPORT_PLACES_H

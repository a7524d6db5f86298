// Registers as inline SVG: a row for each register, and a cell for each lane.

#ifndef PLEAT_EXPLAIN_PICTURES_H
#define PLEAT_EXPLAIN_PICTURES_H

#include "Layout/RegisterLayout.h"

namespace llvm {
class raw_ostream;
} // namespace llvm

namespace pleat::explain {

/// Draws the registers of a value of `shape`. A lane has the colour of its element's row, and a
/// small value of several rows is also drawn as its author sees it.
void drawLayout(llvm::raw_ostream &os, const RegisterLayout &layout, llvm::ArrayRef<int64_t> shape);

/// Draws the lines of a `MovementReport`. A lane has the colour of the line of `before` that it
/// came from.
void drawMovement(llvm::raw_ostream &os, llvm::ArrayRef<std::string> before,
                  llvm::ArrayRef<std::string> after);

/// Writes `text` so that a browser shows it as it is.
void printAsText(llvm::raw_ostream &os, llvm::StringRef text);

} // namespace pleat::explain

#endif // PLEAT_EXPLAIN_PICTURES_H

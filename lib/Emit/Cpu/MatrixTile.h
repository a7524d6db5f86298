// The innermost loops of a contraction on a machine that sums outer products in matrix tiles.
//
// The tiles' side may differ from the length of the other vectors, and few instructions exist
// beside them. So only these loops run in that mode, as a function of their own, between panels
// whose size does not depend on it.

#ifndef PLEAT_LIB_EMIT_CPU_MATRIXTILE_H
#define PLEAT_LIB_EMIT_CPU_MATRIXTILE_H

#include "Emit/Emitter.h"

namespace pleat::schedule {

/// A strip of packed rows, and the panels that it is multiplied with.
struct MatrixStrip {
  /// A column is a `panel` and a place `within` it.
  Var row, panel, within;
  llvm::ArrayRef<Var> depth;
  Index columns;
  /// Loads that are contiguous: `left` along `row`, the others along `within`.
  const Node *left, *right, *sum;
  /// Stands in for the old `sum` where `isFirst` holds, or is null.
  const Node *start;
  mlir::Value isFirst;
};

/// Adds the products to the sums in memory.
void emitMatrixStrip(Emitter &emitter, const MatrixStrip &strip);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_MATRIXTILE_H

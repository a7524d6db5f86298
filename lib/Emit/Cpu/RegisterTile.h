// The innermost loops of a contraction: an outer product at each step, summed in registers.

#ifndef PLEAT_LIB_EMIT_CPU_REGISTERTILE_H
#define PLEAT_LIB_EMIT_CPU_REGISTERTILE_H

#include "Emit/Emitter.h"
#include "Plan/Cpu/Product.h"

namespace pleat::schedule {

struct RegisterTile {
  const Product &product;
  Var lane;
  llvm::ArrayRef<Var> depth;
  /// A scalar for each row, and a vector for each group of columns.
  llvm::SmallVector<const Node *> lefts, rights;
  /// Memory to bring into cache on the way.
  llvm::ArrayRef<Stream> streams;
  /// If set, only the even or the odd bytes of `rights` count, and `lefts` have those widened.
  std::optional<int> parity;
};

/// Adds the products to `sums`, which go row by row.
Values emitRegisterTile(Emitter &emitter, const RegisterTile &tile, mlir::ValueRange sums);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_REGISTERTILE_H

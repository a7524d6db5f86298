// Reads a scan, such as a cumulative sum, from the program's own loops.

#ifndef PLEAT_LIB_FUSION_RAISESCAN_H
#define PLEAT_LIB_FUSION_RAISESCAN_H

#include "Formula/Stage.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"

namespace pleat::schedule {

/// For each point of `rows`: start the accumulators and make the stores `before`; at each point of
/// `along`, update them and make the stores `during`; then make the stores `after`. Each of these
/// steps loads before it stores, and sees the accumulators as the step before left them.
struct Scan {
  llvm::SmallVector<Var> rows;
  Var along = nullptr;
  llvm::SmallVector<Accumulator, 1> accumulators;
  llvm::SmallVector<Store, 1> before, during, after;
};

/// A nest of the program's own loops that is a scan, if its loops have points and nothing that it
/// writes overlaps another of its memrefs.
struct RaisedScan {
  Scan scan;
  mlir::Operation *nest = nullptr;
  /// These buffers have no memory or strides yet.
  llvm::MapVector<mlir::Value, Buffer *> buffers;
  llvm::SetVector<Buffer *> written;
};

/// Reads the innermost `loop` as a scan, with as many of the loops around it as are independent.
/// Changes no IR.
std::optional<RaisedScan> raiseScan(Program &program, mlir::scf::ForOp loop);

} // namespace pleat::schedule

#endif // PLEAT_LIB_FUSION_RAISESCAN_H

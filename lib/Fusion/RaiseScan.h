// Reads a scan, such as a cumulative sum, from the program's own loops.

#ifndef PLEAT_LIB_FUSION_RAISESCAN_H
#define PLEAT_LIB_FUSION_RAISESCAN_H

#include "Formula/Scan.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"

namespace pleat::schedule {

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

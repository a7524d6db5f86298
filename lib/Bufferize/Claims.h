// Makes it true that an op may write to an operand, keep it, or see it without strides, by a copy
// where that is not so already. See Sharing.h.

#ifndef PLEAT_BUFFERIZE_CLAIMS_H
#define PLEAT_BUFFERIZE_CLAIMS_H

#include "Bufferize/Occupancy.h"

namespace pleat::bufferize {

class Claims {
public:
  Claims(Occupancy &occupancy, llvm::DenseSet<mlir::Value> &snapshots)
      : occupancy(occupancy), snapshots(snapshots) {}

  /// Lets the owner of `use` write to its tensor, or only to `part` of it.
  void write(mlir::OpOperand &use, std::optional<Window> part = std::nullopt);
  /// Hands the buffer of `use` over to its owner.
  void take(mlir::OpOperand &use);
  /// Gives `use` a dense tensor of its own, with the same elements if it reads them. That is made
  /// right before its owner, or `before` an earlier op.
  void copy(mlir::OpOperand &use, mlir::Operation *before = nullptr);

  /// The buffer is ours, unless it is the program's by the end of the walk.
  void own(Buffer &buffer) { owned.push_back(&buffer); }
  /// Frees each buffer of ours on every path that does not hand it over.
  void freeBuffers();

  /// The buffers that are older than this were made outside the region that now repeats.
  int repeatingSince = 0;

private:
  Buffer *localBuffer(const Site &site) const;
  mlir::Value makeCopy(mlir::Value tensor, mlir::Operation *before, bool keepsElements);
  mlir::LogicalResult moveAside(llvm::ArrayRef<Tensor *> victims, mlir::OpOperand &use);

  Occupancy &occupancy;
  llvm::DenseSet<mlir::Value> &snapshots;
  llvm::SmallVector<Buffer *> owned;
};

} // namespace pleat::bufferize

#endif // PLEAT_BUFFERIZE_CLAIMS_H

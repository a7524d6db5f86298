// On Arm, a program can change the length of its vectors as it runs. MLIR and LLVM both take
// `vscale` for a constant within a function, and size its frame by it.

#ifndef PLEAT_SUPPORT_VECTORLENGTH_H
#define PLEAT_SUPPORT_VECTORLENGTH_H

#include "mlir/IR/BuiltinOps.h"

namespace pleat {

/// The runner utilities that set the length: outside streaming mode, and within it.
constexpr llvm::StringLiteral kLengthSetters[] = {"setArmVLBits", "setArmSVLBits"};

/// On a function whose scalable vectors have the length of a side of the matrix tiles. Only such a
/// function may use the tiles, and its `vscale` may differ from that of the other functions.
constexpr llvm::StringLiteral kStreamingTag = "pleat.streaming";

constexpr llvm::StringLiteral kTileIntrinsicPrefix = "llvm.aarch64.sme.";

bool changesVectorLength(mlir::ModuleOp module);

/// Moves the work between changes of the length into functions of its own.
mlir::LogicalResult isolateLengthChanges(mlir::ModuleOp module);

} // namespace pleat

#endif // PLEAT_SUPPORT_VECTORLENGTH_H

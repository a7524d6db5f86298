// A *decoder* is an op that maps weights, and no other data, to a tensor. Had that been no larger
// than the weights, it would have been stored as they were loaded. So it is best computed inside
// the sum that reads it, however costly it is.

#ifndef PLEAT_LIB_FUSION_DECODERS_H
#define PLEAT_LIB_FUSION_DECODERS_H

#include "mlir/IR/Operation.h"

namespace pleat::schedule {

/// On the copies that `sinkDecoders` makes.
constexpr llvm::StringLiteral kDecoderTag = "pleat.decoder";

/// Gives each sum a copy of its decoders, right before it and so in its group. Tells whether
/// there were any.
bool sinkDecoders(mlir::Operation *root);

} // namespace pleat::schedule

#endif // PLEAT_LIB_FUSION_DECODERS_H

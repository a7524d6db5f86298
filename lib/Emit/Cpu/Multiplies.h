// Emits the rows of the target's table of multiply instructions.

#ifndef PLEAT_LIB_EMIT_CPU_MULTIPLIES_H
#define PLEAT_LIB_EMIT_CPU_MULTIPLIES_H

#include "Analysis/Multiplies.h"
#include "Emit/Emitter.h"

namespace pleat::schedule {

mlir::Value callIntrinsic(Emitter &emitter, llvm::StringRef name, mlir::Type type,
                          mlir::ValueRange operands);

/// The same bits, as integers of another width.
mlir::Value inFieldsOf(Emitter &emitter, mlir::Value vector, int bits);

/// `sum` plus the products of the fields of `left` and `right`, lane by lane. A null sum is 0.
mlir::Value multiplyAdd(Emitter &emitter, const Multiply &multiply, mlir::Value left,
                        mlir::Value right, mlir::Value sum);

/// The two halves of that for an instruction that saturates: narrow sums of pairs of products, and
/// their addition to `sum`.
mlir::Value multiplyPairs(Emitter &emitter, const Multiply &multiply, mlir::Value left,
                          mlir::Value right);
mlir::Value addPairs(Emitter &emitter, const Multiply &multiply, mlir::Value pairs,
                     mlir::Value sum);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_MULTIPLIES_H

// What each op becomes. Each function builds before its op, and gives the values of its results.

#ifndef PLEAT_DIALECT_ARRAY_LOWER_LOWERINGS_H
#define PLEAT_DIALECT_ARRAY_LOWER_LOWERINGS_H

#include "Dialect/Array/Lower/Routine.h"
#include "pleat/Dialect/Array/Array.h"

namespace pleat::array {

Values lower(Routine &b, SortOp op);
Values lower(Routine &b, TopKOp op);
Values lower(Routine &b, ScatterOp op);
Values lower(Routine &b, ScanOp op);
Values lower(Routine &b, AttentionOp op);
Values lower(Routine &b, FftOp op);
Values lower(Routine &b, ThreefryOp op);
Values lower(Routine &b, NonzeroOp op);

/// Of scalars or vectors. An `i1` is 0 or 1, and its sums and products are `or` and `and`.
mlir::Value combine(Routine &b, Combiner combiner, mlir::Value earlier, mlir::Value later,
                    bool isUnsigned);

/// Converts floats to a wider or a narrower `element`, and leaves all else as it is.
mlir::Value convertTo(Routine &b, mlir::Value number, mlir::Type element);

} // namespace pleat::array

#endif // PLEAT_DIALECT_ARRAY_LOWER_LOWERINGS_H

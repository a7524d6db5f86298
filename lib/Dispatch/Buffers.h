// A buffer is a flat memref of scalars that stands for a whole allocation. The host knows only its
// bytes, so an `unrealized_conversion_cast` may give it another type.

#ifndef PLEAT_DISPATCH_BUFFERS_H
#define PLEAT_DISPATCH_BUFFERS_H

#include "Support/Elements.h"
#include "Support/FoldingBuilder.h"
#include "Target/Device.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace pleat::dispatch {

/// Kernels index with 32 bits, so a buffer has fewer elements than this.
constexpr int64_t kTooManyElements = int64_t{1} << 31;

/// The type of the numbers in `element`, and how many they are. Null if a buffer cannot hold it.
mlir::Type scalarOf(mlir::Type element);
int64_t countScalars(mlir::Type element);
int64_t elementBytesOf(mlir::Value buffer);
mlir::MemRefType bufferOf(mlir::Type scalar);

bool isMemRef(mlir::Value value);

/// These access a scalar, a complex number or a vector, from the scalar at `position` on.
mlir::Value loadElement(FoldingBuilder &b, mlir::Type element, mlir::Value buffer,
                        mlir::Value position);
void storeElement(FoldingBuilder &b, mlir::Value element, mlir::Value buffer, mlir::Value position);

/// `count` scalars of `buffer`, from `position` on.
mlir::Value takeRange(FoldingBuilder &b, mlir::Value buffer, mlir::Value position,
                      mlir::Value count);

/// Fails with a message at `loc` if the device cannot bind so large a buffer.
mlir::LogicalResult checkFits(mlir::Location loc, int64_t count, int64_t elementBytes,
                              const Device &device);

} // namespace pleat::dispatch

#endif // PLEAT_DISPATCH_BUFFERS_H

// The elements of shaped types, and how they lie in memory.

#ifndef PLEAT_SUPPORT_ELEMENTS_H
#define PLEAT_SUPPORT_ELEMENTS_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/BuiltinTypes.h"

namespace pleat {

/// The shape of `like`, which may be a scalar, with other elements.
inline mlir::Type withElement(mlir::Type like, mlir::Type element) {
  auto shaped = llvm::dyn_cast<mlir::ShapedType>(like);
  return shaped ? shaped.clone(element) : element;
}

/// The bytes that an element of a memref takes, on any target.
int64_t bytesOf(mlir::Type element);

/// Appends the numbers as they lie in a buffer; of a splat, only one. Fails for other attributes.
mlir::LogicalResult appendElements(mlir::ElementsAttr elements, std::string &data);

} // namespace pleat

#endif // PLEAT_SUPPORT_ELEMENTS_H

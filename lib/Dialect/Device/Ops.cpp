#include "Dialect/Device/Ops.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "Dialect/Device/Dialect.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "Dialect/Device/Types.cpp.inc"

#define GET_OP_CLASSES
#include "Dialect/Device/Ops.cpp.inc"

void pleat::device::DeviceDialect::initialize() {
  addTypes<MatrixType>();
  addOperations<MatrixLoadOp, MatrixMultiplyOp, MatrixSplatOp, MatrixStoreOp, PackOp, SDotOp,
                SUDotOp, UDotOp>();
}

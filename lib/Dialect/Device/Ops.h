#ifndef PLEAT_LIB_DIALECT_DEVICE_OPS_H
#define PLEAT_LIB_DIALECT_DEVICE_OPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "Dialect/Device/Dialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "Dialect/Device/Types.h.inc"

#define GET_OP_CLASSES
#include "Dialect/Device/Ops.h.inc"

#endif // PLEAT_LIB_DIALECT_DEVICE_OPS_H

#ifndef PLEAT_LIB_FORMULA_KERNELOPS_H
#define PLEAT_LIB_FORMULA_KERNELOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "Formula/KernelDialect.h.inc"

#define GET_OP_CLASSES
#include "Formula/KernelOps.h.inc"

#endif // PLEAT_LIB_FORMULA_KERNELOPS_H

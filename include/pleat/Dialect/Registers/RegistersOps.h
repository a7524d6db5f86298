// The `registers` dialect: layouts, and the op that changes them. docs/internals/registers.md
// teaches them.

#ifndef PLEAT_DIALECT_REGISTERS_REGISTERSOPS_H
#define PLEAT_DIALECT_REGISTERS_REGISTERSOPS_H

#include "pleat/Dialect/Lanes/LanesOps.h"

#include "pleat/Dialect/Registers/RegistersDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "pleat/Dialect/Registers/RegistersAttrs.h.inc"

#define GET_OP_CLASSES
#include "pleat/Dialect/Registers/RegistersOps.h.inc"

#endif // PLEAT_DIALECT_REGISTERS_REGISTERSOPS_H

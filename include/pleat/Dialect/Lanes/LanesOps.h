// The `lanes` dialect: its ops and its map attribute. docs/reference/dialects/lanes.md teaches
// them.

#ifndef PLEAT_DIALECT_LANES_LANESOPS_H
#define PLEAT_DIALECT_LANES_LANESOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace pleat {
/// Opaque outside Pleat. `IndexMapAttr` has methods to make and to read one.
class IndexMap;
} // namespace pleat

#include "pleat/Dialect/Lanes/LanesDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "pleat/Dialect/Lanes/LanesAttrs.h.inc"

#define GET_OP_CLASSES
#include "pleat/Dialect/Lanes/LanesOps.h.inc"

#endif // PLEAT_DIALECT_LANES_LANESOPS_H

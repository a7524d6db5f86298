// The dialect as Pleat's own passes see it: with layouts as plain values.

#ifndef PLEAT_DIALECT_REGISTERS_REGISTERS_H
#define PLEAT_DIALECT_REGISTERS_REGISTERS_H

#include "Layout/RegisterLayout.h"
#include "pleat/Dialect/Registers/RegistersOps.h"

namespace pleat::registers {

/// No layout has more slots.
constexpr int64_t kMaxSlots = 1 << 16;

LayoutAttr toAttribute(mlir::MLIRContext *context, const RegisterLayout &layout);
RegisterLayout toLayout(LayoutAttr attribute);

} // namespace pleat::registers

#endif // PLEAT_DIALECT_REGISTERS_REGISTERS_H

// Emits a blocked matrix product. With scalable vectors, the width of a panel is known only at run
// time.

#ifndef PLEAT_LIB_EMIT_CPU_PRODUCT_H
#define PLEAT_LIB_EMIT_CPU_PRODUCT_H

#include "Emit/Emitter.h"
#include "Plan/Cpu/Product.h"

namespace pleat::schedule {

void emitProduct(Emitter &emitter, const Product &product);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_PRODUCT_H

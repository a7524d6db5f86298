// Emits a product whose weights stay narrow in memory, as Plan/Cpu/CodedProduct.h describes it.

#ifndef PLEAT_LIB_EMIT_CPU_CODEDPRODUCT_H
#define PLEAT_LIB_EMIT_CPU_CODEDPRODUCT_H

#include "Emit/Emitter.h"
#include "Plan/Cpu/CodedProduct.h"

namespace pleat::schedule {

void emitCodedProduct(Emitter &emitter, const CodedProduct &product);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_CODEDPRODUCT_H

#include "Emit/Group.h"

using namespace mlir;

namespace pleat::schedule {

void emitGroup(Emitter &emitter, const GroupReport &report, ArrayRef<Stage> stages,
               function_ref<void()> body) {
  if (emitter.options.onGroup)
    emitter.options.onGroup(report);
  body();
}

} // namespace pleat::schedule

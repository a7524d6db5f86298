#include "Analysis/Facts.h"

#include "Support/Elements.h"

using namespace mlir;

namespace pleat::schedule {

Var followSources(Program &program, const Stage &stage, ArrayRef<Var> loops) {
  Var best = nullptr;
  int64_t most = 0;
  for (const Access &load : loadsUnder(stage.getRoots())) {
    int64_t bytes = estimatePoints(load.load->vars) * bytesOf(load.buffer->element);
    if (bytes <= most)
      continue;
    Index address = program.addressOf(load);
    const Var *along = llvm::find_if(loops, [&](Var var) { return address.strideOf(var) == 1; });
    best = along == loops.end() ? nullptr : *along;
    most = bytes;
  }
  return best;
}

} // namespace pleat::schedule

#include "Emit/Report.h"

#include "Analysis/SharedLoops.h"
#include "Emit/Emitter.h"
#include "Support/Steps.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace pleat::schedule {
namespace {

using Event = ScheduleReport::Event;

const void *identityOf(const Stage &stage) {
  return stage.stores.empty() ? nullptr : stage.stores.front().buffer;
}

std::string spellSize(const Index &size) {
  if (std::optional<int64_t> known = size.getConstant())
    return std::to_string(*known);
  int64_t bound = size.getRange().high;
  return bound < std::numeric_limits<int32_t>::max() ? "<=" + std::to_string(bound) : "?";
}

std::string spellExtent(Var var) { return spellSize(var->extent); }

template <typename Range, typename Spell>
std::string spellProduct(const Range &factors, Spell spellOne) {
  return factors.empty() ? "1" : llvm::join(llvm::map_to_vector(factors, spellOne), " x ");
}

/// Such as `256 x 64 (reducing 768)`.
template <typename Spell>
std::string spellLoops(const Stage &stage, Spell spellOne) {
  return spellProduct(stage.parallel, spellOne) +
         (stage.reduction.empty() ? ""
                                  : " (reducing " + spellProduct(stage.reduction, spellOne) + ")");
}

} // namespace

void reportRun(const Emitter &emitter) {
  if (emitter.options.onSchedule)
    emitter.options.onSchedule({.event = Event::Run});
}

void reportFusion(const Emitter &emitter, const Stage &stage, ArrayRef<Location> ops) {
  if (emitter.options.onSchedule)
    emitter.options.onSchedule({Event::Fusion, identityOf(stage), llvm::to_vector(ops),
                                "loops of " + spellLoops(stage, spellExtent)});
}

void reportKernel(const Emitter &emitter, ArrayRef<Level> levels, size_t shrunkBuffers) {
  if (!emitter.options.onSchedule)
    return;
  emitter.options.onSchedule({.event = Event::Kernel});
}

void reportStage(Emitter &emitter, const Stage &stage) {
  if (!emitter.options.onSchedule)
    return;
  // A stage that the scheduler added has had no `Fusion`, and is known by its arithmetic.
  llvm::SetVector<Location> places;
  for (const Node *node : reachableFrom(stage.getRoots()))
    if (node->kind == Node::Apply)
      places.insert(node->location);
  emitter.options.onSchedule(
      {Event::Stage, identityOf(stage), llvm::to_vector(places.getArrayRef()),
       "loops of " + spellLoops(stage, spellExtent), &emitter.program.location});
  emitter.builder.setLoc(emitter.program.location);
}

void reportDecision(const Emitter &emitter, const Twine &text) {
  if (emitter.options.onSchedule)
    emitter.options.onSchedule({.event = Event::Decision, .text = text.str()});
}

} // namespace pleat::schedule

#include "Emit/Report.h"

#include "Emit/Cpu/Bands.h"
#include "Fusion/TensorOps.h"
#include "Plan/Cpu/Product.h"
#include "Plan/Cpu/TilePlan.h"
#include "Support/Steps.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace pleat::schedule {
namespace {

using Event = ScheduleReport::Event;

constexpr const char *kScalable = "the vectors are scalable: they have vscale times these lanes";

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

/// The first node that cannot lie across the lanes of `var`.
const Node *findObstacle(const Stage &stage, Var var) {
  for (const Node *node : reachableFrom(stage.getRoots()))
    if (!isVectorizable(Stage{.stores = {{.value = node}}}, var))
      return node;
  return nullptr;
}

std::string explainScalar(const Stage &stage, const CodegenOptions &options) {
  auto loops = llvm::to_vector(llvm::concat<const Var>(stage.parallel, stage.reduction));
  if (llvm::none_of(loops, [&](Var var) { return isVectorizable(stage, var); }))
    if (const Node *node = findObstacle(stage, loops.front()))
      return node->name ? formatv("'{0}' on {1} has no vector form", *node->name,
                                  node->operands.empty() ? node->type : node->operands[0]->type)
                              .str()
                        : "no vector holds " + spell(node->type);
  if (!hasCombiners(stage, options)) {
    CodegenOptions relaxed = options;
    relaxed.strictFP = false;
    return std::string(hasCombiners(stage, relaxed)
                           ? "--strict-fp keeps the order of the reduction"
                           : "the reduction is not known to be free of order") +
           ", and no other loop gains from vectors";
  }
  return "no loop gains from vectors: each is too short, or its elements lie too far apart";
}

/// The accesses that take one element at a time, because no stride says where the lanes lie.
size_t countGathers(Program &program, const Stage &stage, Var lane) {
  return llvm::count_if(accessesOf(stage), [&](const Access &access) {
    return !program.slope(program.addressOf(access), lane) ||
           (access.load && llvm::any_of(access.load->operands,
                                        [&](const Node *index) { return index->dependsOn(lane); }));
  });
}

std::string explainUnscheduled(linalg::LinalgOp op) {
  if (isSchedulable(op))
    return "a result shares memory with an operand or with itself, so the order of points matters";
  for (Operation &inner : op.getBlock()->without_terminator()) {
    if (inner.getNumRegions() > 0)
      return formatv("its body has '{0}', which has a region", inner.getName());
    if (!isMemoryEffectFree(&inner))
      return formatv("its body has '{0}', which touches memory or has another effect",
                     inner.getName());
  }
  for (Type type : op->getOperandTypes())
    if (Type element = getElementTypeOrSelf(type); !element.isIntOrIndexOrFloat())
      return "its elements are " + spell(element);
  return "it is no formula that writes each element of its result exactly once";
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
  if (levels.empty())
    return;
  reportDecision(
      emitter,
      "the stages share outer loops of " +
          spellProduct(levels, [](const Level &each) { return spellExtent(each.vars.back()); }) +
          ", in tiles of " +
          spellProduct(levels, [](const Level &each) { return std::to_string(each.step); }));
  if (shrunkBuffers > 0)
    reportDecision(emitter, "temporaries that shrink to one tile: " + Twine(shrunkBuffers));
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

void reportNest(const Emitter &emitter, const Stage &stage, const TilePlan &plan) {
  const auto &tell = emitter.options.onSchedule;
  if (!tell)
    return;
  if (estimatePoints(stage.parallel) == 1 && estimatePoints(stage.reduction) == 1)
    return tell({Event::Decision, identityOf(stage), {}, "one point, with no loop"});
  if (!plan.lane)
    return tell({Event::Scalar, identityOf(stage), {}, explainScalar(stage, emitter.options)});
  std::string tile = spellLoops(stage, [&](Var var) { return std::to_string(plan.sizeOf(var)); });
  tell({Event::Decision,
        identityOf(stage),
        {},
        formatv("register tile of {0} in loops of {1}; {2} lanes along the {3} of {4}{5}", tile,
                spellLoops(stage, spellExtent), plan.lanes,
                llvm::is_contained(stage.reduction, plan.lane) ? "reduction" : "loop",
                spellExtent(plan.lane), plan.across ? ", transposed in registers" : "")});
  if (plan.isScalable())
    reportDecision(emitter, kScalable);
  if (size_t gathers = countGathers(emitter.program, stage, plan.lane))
    tell({Event::Scalar,
          identityOf(stage),
          {},
          formatv("{0} access(es) may go lane by lane, as no stride says where the lanes lie; the "
                  "arithmetic is on vectors",
                  gathers)});
}

void reportProduct(const Emitter &emitter, const Product &product, const Blocking &blocks,
                   Packing packing) {
  if (!emitter.options.onSchedule)
    return;
  reportDecision(emitter, formatv("matrix product of {0} rows, {1} columns and a depth of {2}{3}",
                                  spellExtent(product.row), spellExtent(product.column),
                                  spellProduct(product.depth, spellExtent),
                                  product.dot.fields == 1   ? ""
                                  : product.dot.fields == 2 ? " pairs"
                                                            : " fours"));
  reportDecision(
      emitter, formatv("register tile of {0} x {1}: each row is {2} vector(s) of {3} lanes",
                       product.tileRows, product.panelWidth(), product.tileVectors, product.lanes));
  reportDecision(emitter,
                 formatv("cache blocks of {0} columns and a depth of {1}, in strips of {2} rows",
                         blocks.columns, blocks.depth, blocks.stripRows));
  if (product.usesMatrixTiles)
    reportDecision(emitter, "outer products add to the sums in matrix tiles");
  else if (product.scale != 1)
    reportDecision(emitter, kScalable);
  reportDecision(emitter, Twine("the right factor is packed ") +
                              (packing == Packing::Constant ? "at compile time"
                               : packing == Packing::Kept   ? "once for many tiles"
                                                            : "a block at a time") +
                              ", and the left is " +
                              (product.packsLeft ? "packed by strips" : "read where it lies"));
}

void reportUnscheduled(const Emitter &emitter, Operation *op) {
  if (emitter.options.onSchedule)
    emitter.options.onSchedule({.event = Event::Scalar,
                                .places = {op->getLoc()},
                                .text = explainUnscheduled(cast<linalg::LinalgOp>(op))});
}

} // namespace pleat::schedule

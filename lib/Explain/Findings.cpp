#include "Explain/Findings.h"

#include "Emit/Report.h"
#include "Support/Sorting.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace pleat::explain {
namespace {

std::string count(int64_t number, StringRef noun) {
  return llvm::formatv("{0} {1}{2}", number, noun, number == 1 ? "" : "s");
}

bool isLoop(Operation *op) { return isa<LoopLikeOpInterface>(op); }

template <typename Predicate>
bool holdsAny(Operation *root, Predicate predicate) {
  return root->walk([&](Operation *op) { return WalkResult(failure(op != root && predicate(op))); })
      .wasInterrupted();
}

/// A loop of the program's own that has neither vectors, structured ops nor calls.
bool isScalarLoop(Operation *loop) {
  return isLoop(loop) && !holdsAny(loop, [](Operation *op) {
           return (isa<DestinationStyleOpInterface, CallOpInterface>(op) &&
                   !isa<tensor::InsertOp>(op)) ||
                  llvm::any_of(op->getResultTypes(), llvm::IsaPred<VectorType>) ||
                  llvm::any_of(op->getOperandTypes(), llvm::IsaPred<VectorType>) ||
                  op->getName().getDialectNamespace() == "compute";
         });
}

unsigned firstLineOf(const FusionGroup &group) {
  unsigned first = std::numeric_limits<unsigned>::max();
  for (const Nest &stage : group.stages)
    for (const Mention &op : stage.ops)
      first = std::min(first, op.line);
  return first;
}

std::string describeMachine(const CodegenOptions &options) {
  const Target &target = options.target;
  if (target.device)
    return "a GPU";
  return llvm::formatv(
      "{0} {1}, {2} vectors, {3}", StringRef(target.triple).split('-').first, target.cpu,
      target.scalableBits ? "scalable" : std::to_string(target.vectorBits) + "-bit",
      (options.threads > 1 ? "up to " : "") + count(options.threads, "thread"));
}

} // namespace

std::string SharedLayout::summarize() const {
  if (type.isScalable())
    return llvm::formatv("{0} in {1} of {2} x vscale lanes, drawn for a vscale of 1", type,
                         count(layout.countRegisters(), "line"), layout.getLanes());
  return llvm::formatv("{0} in {1} of {2}", type, count(layout.countRegisters(), "register"),
                       count(layout.getLanes(), "lane"));
}

Recorder::Recorder(ModuleOp program, const Source &source) : source(source), movements(program) {
  program.walk([&](Operation *op) {
    if (!isLoop(op) || holdsAny(op, isLoop))
      return;
    for (Operation *loop = op; isScalarLoop(loop); loop = loop->getParentOp())
      scalarNests[source.mention(op->getLoc())].insert(source.mention(loop->getLoc()));
  });
}

void Recorder::addScalarNests(const Target &target) {
  for (const auto &[innermost, nest] : scalarNests) {
    // Only the rewrite of a scan gives such loops vectors.
    auto holdsVectors = [&](const Mention &loop) {
      return llvm::any_of(findings.layouts, [&](const SharedLayout &shared) {
        return shared.layout.getLanes() > 1 && shared.values.contains(loop);
      });
    };
    if (llvm::any_of(nest, holdsVectors))
      findings.groups.emplace_back().stages.push_back(
          {nest,
           "the program's own loops",
           {"a scan: its rows lie across the lanes, and each keeps the source's order"}});
    else
      findings.scalars.emplace(innermost,
                               std::string("Pleat does not vectorize a loop that the program ") +
                                   (target.device ? "writes out" : "writes out, but LLVM may"));
  }
}

void Recorder::add(const MovementReport &report) {
  if (!report.places.empty())
    movements.add(report);
  for (auto [place, type, layout] : report.held) {
    Mention value = source.mention(place);
    // A constant that several ops share has no place.
    if (value.place.empty())
      continue;
    // The canonical form flattens vectors, and their elements keep their numbers.
    VectorType written = source.vectorAt(place);
    if (written && written.getElementType() == type.getElementType() &&
        written.getNumElements() == type.getNumElements() &&
        written.isScalable() == type.isScalable())
      type = written;
    auto [known, isNew] = layoutNumbers.try_emplace(
        {type.getAsOpaquePointer(), layout.getLanes(), layout.slots}, findings.layouts.size());
    if (isNew)
      findings.layouts.push_back({type, layout});
    findings.layouts[known->second].values.insert(value);
    if (layout.getLanes() == 1 && type.getNumElements() > 1 && written && !type.isScalable())
      findings.scalars.emplace(
          value, llvm::formatv("each element of {0} has a register of its own", type));
  }
}

void Recorder::add(const ScheduleReport &report) {
  using Event = ScheduleReport::Event;
  auto makeNest = [&](Nest nest) {
    for (Location place : report.places)
      nest.ops.insert(source.mention(place));
    nest.loops = report.text;
    return nest;
  };
  switch (report.event) {
  case Event::Run:
    storedOps.clear();
    return fused.clear();
  case Event::Fusion:
    fused[report.stage] = makeNest(fused.lookup(report.stage));
    if (!report.places.empty())
      storedOps.try_emplace(report.stage, report.places.front());
    return;
  case Event::Kernel:
    findings.groups.emplace_back();
    return;
  case Event::Stage:
    currentStage = report.stage;
    *report.codePlace = storedOps.lookup_or(report.stage, *report.codePlace);
    if (findings.groups.empty())
      findings.groups.emplace_back();
    return findings.groups.back().stages.push_back(fused.lookup_or(report.stage, makeNest({})));
  case Event::Decision:
  case Event::Scalar:
    return addDecision(report);
  }
}

void Recorder::addDecision(const ScheduleReport &report) {
  for (Location place : report.places)
    findings.scalars.emplace(source.mention(place), report.text);
  if (!report.places.empty() || findings.groups.empty())
    return;
  FusionGroup &group = findings.groups.back();
  bool isScalar = report.event == ScheduleReport::Event::Scalar;
  std::string role = report.stage && report.stage != currentStage ? "into scratch memory: " : "";
  std::string text = role + (isScalar ? "scalar: " : "") + report.text;
  std::vector<std::string> &decisions =
      group.stages.empty() ? group.decisions : group.stages.back().decisions;
  if (!llvm::is_contained(decisions, text))
    decisions.push_back(text);
  // The last op is the one whose result the stage stores.
  if (isScalar && !group.stages.empty() && !group.stages.back().ops.empty())
    findings.scalars.emplace(*group.stages.back().ops.rbegin(), role + report.text);
}

Findings Recorder::finish(const CodegenOptions &options) {
  findings.machine = describeMachine(options);
  addScalarNests(options.target);
  std::vector<FusionGroup> all = std::exchange(findings.groups, {});
  sortBy(all, firstLineOf);
  for (FusionGroup &group : all) {
    auto same = llvm::find_if(findings.groups, [&](const FusionGroup &other) {
      return other.stages == group.stages && other.decisions == group.decisions;
    });
    if (same != findings.groups.end())
      ++same->copies;
    else if (!group.stages.empty())
      findings.groups.push_back(std::move(group));
  }
  sortBy(findings.layouts, [](const SharedLayout &each) { return *each.values.begin(); });
  findings.movements = movements.list();
  return std::move(findings);
}

} // namespace pleat::explain

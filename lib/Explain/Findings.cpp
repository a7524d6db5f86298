#include "Explain/Findings.h"

#include "Support/Calls.h"
#include "Support/Sorting.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace pleat::explain {
namespace {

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

/// As the cost model does, this takes a range that is not known for 1024.
double estimateTrips(LoopLikeOpInterface loop) {
  constexpr double kAssumedRange = 1024;
  auto lowers = loop.getLoopLowerBounds(), uppers = loop.getLoopUpperBounds();
  auto steps = loop.getLoopSteps();
  if (!lowers || !uppers || !steps)
    return 1;
  double trips = 1;
  for (auto [lower, upper, step] : llvm::zip_equal(*lowers, *uppers, *steps)) {
    auto ends = getConstantIntValues({lower, upper});
    double range =
        ends ? static_cast<double>((*ends)[1]) - static_cast<double>((*ends)[0]) : kAssumedRange;
    trips *=
        std::ceil(std::max(range, 0.0) /
                  static_cast<double>(std::max<int64_t>(getConstantIntValue(step).value_or(1), 1)));
  }
  return trips;
}

/// Within one call of its function.
double countTripsAround(Operation *op) {
  double trips = 1;
  for (; op; op = op->getParentOp())
    if (auto loop = dyn_cast<LoopLikeOpInterface>(op))
      trips *= estimateTrips(loop);
  return trips;
}

/// Copies of a group have the same.
std::string identityOf(const FusionGroup &group) {
  const GroupReport &report = group.whole.report;
  std::string identity = report.key + printPlan(report.plan);
  if (report.key.empty())
    for (auto [stage, ops] : llvm::zip_equal(report.stages, group.ops))
      for (const Mention &op : ops)
        identity += op.place + stage.loops + stage.whyScalar;
  return identity;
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

std::string describeTile(const TileReport &tile) {
  return tile.summary + (tile.conflicts > 0 ? "; " + count(tile.conflicts, "bank conflict") : "");
}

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
    // A scan is a group with a plan.
    if (llvm::none_of(findings.groups, [&](const FusionGroup &group) {
          return !group.whole.report.key.empty() && llvm::any_of(nest, [&](const Mention &loop) {
            return group.allOps.contains(loop);
          });
        }))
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

double Recorder::estimateRuns(Operation *parent) {
  auto function = dyn_cast<func::FuncOp>(parent);
  if (!function)
    function = parent->getParentOfType<func::FuncOp>();
  if (functionRuns.empty()) {
    SmallVector<OrderedFunction> order = calleesFirst(function->getParentOfType<ModuleOp>());
    for (auto [caller, isRecursive] : llvm::reverse(order)) {
      double runs = functionRuns.try_emplace(caller.getSymNameAttr(), 1).first->second;
      for (func::CallOp call : collect<func::CallOp>(caller))
        functionRuns[call.getCalleeAttr().getAttr()] += runs * countTripsAround(call);
    }
  }
  return functionRuns.lookup_or(function.getSymNameAttr(), 1) * countTripsAround(parent);
}

void Recorder::add(const GroupReport &report) {
  FusionGroup &group = findings.groups.emplace_back(FusionGroup{.whole = {report}});
  group.cycles = report.cycles * estimateRuns(report.parent);
  for (const StageReport &stage : report.stages) {
    std::set<Mention> &ops = group.ops.emplace_back();
    for (Location place : stage.ops)
      ops.insert(source.mention(place));
    group.allOps.insert(ops.begin(), ops.end());
    if (!stage.whyScalar.empty() && !stage.ops.empty())
      findings.scalars.emplace(source.mention(stage.ops.front()), stage.whyScalar);
  }
  auto main = llvm::max_element(group.allOps, [](const Mention &left, const Mention &right) {
    return std::tie(left.weight, left) < std::tie(right.weight, right);
  });
  group.copies = {group.allOps.empty() ? source.mention(report.parent->getLoc()) : *main};
}

void Recorder::foldGroups() {
  std::vector<FusionGroup> all = std::exchange(findings.groups, {});
  sortBy(all, [](const FusionGroup &group) { return group.copies.front(); });
  std::map<std::string, size_t> numbers;
  for (FusionGroup &copy : all) {
    auto [known, isNew] = numbers.try_emplace(identityOf(copy), findings.groups.size());
    if (isNew) {
      findings.groups.push_back(std::move(copy));
      continue;
    }
    FusionGroup &group = findings.groups[known->second];
    group.copies.push_back(copy.copies.front());
    group.allOps.merge(copy.allOps);
    group.cycles += copy.cycles;
    group.share += copy.share;
    // Where sizes are dynamic, copies may differ in their work.
    if (copy.whole.seconds * static_cast<double>(group.copies.size() - 1) > group.whole.seconds) {
      group.whole.roof = copy.whole.roof;
      group.whole.isRough = copy.whole.isRough;
    }
    for (double GroupProfile::*figure : {&GroupProfile::calls, &GroupProfile::seconds,
                                         &GroupProfile::operations, &GroupProfile::bytes})
      group.whole.*figure += copy.whole.*figure;
  }
}

void Recorder::shareCosts() {
  auto costOf = [&](const FusionGroup &group) {
    return findings.profile ? group.whole.seconds : group.cycles;
  };
  double total = llvm::sum_of(llvm::map_range(findings.groups, costOf), 0.0);
  if (findings.profile) {
    findings.secondsOutside = std::max(findings.profile->seconds - total, 0.0);
    total += findings.secondsOutside;
  }
  for (FusionGroup &group : findings.groups)
    group.share = total > 0 && std::isfinite(total) ? costOf(group) / total : 0;
}

void Recorder::rankLayers() {
  llvm::StringMap<size_t> numbers;
  for (const FusionGroup &group : findings.groups) {
    const Mention &op = group.copies.front();
    size_t number = numbers.try_emplace(op.layer, findings.layers.size()).first->second;
    if (number == findings.layers.size())
      findings.layers.push_back({op});
    LayerCost &layer = findings.layers[number];
    layer.share += group.share;
    if (op.weight > layer.op.weight)
      layer.op = op;
  }
  if (numbers.size() == numbers.count(""))
    findings.layers.clear();
  sortBy(findings.layers, [](const LayerCost &layer) { return -layer.share; });
}

Findings Recorder::finish(const CodegenOptions &options, std::optional<Profile> profile) {
  findings.machine = describeMachine(options);
  findings.target = keyOfTarget(options.target);
  if (profile)
    for (auto [group, timed] : llvm::zip_equal(findings.groups, profile->groups))
      std::swap(group.whole, timed);
  // Such loops are mostly those for operands that overlap.
  std::erase_if(findings.groups, [&](const FusionGroup &group) {
    return profile && group.whole.calls == 0 && group.whole.report.key.empty();
  });
  findings.profile = std::move(profile);
  addScalarNests(options.target);
  shareCosts();
  rankLayers();
  foldGroups();
  sortBy(findings.groups, [](const FusionGroup &group) { return -group.share; });
  sortBy(findings.layouts, [](const SharedLayout &each) { return *each.values.begin(); });
  for (const registers::Explanation::Item &item : movements.list())
    findings.movements.push_back({item, source.mention(item.place)});
  return std::move(findings);
}

} // namespace pleat::explain

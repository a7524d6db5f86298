#include "Plan/Gpu/GroupPlan.h"

#include "Algorithms/IntegerProducts.h"
#include "Algorithms/SharedRows.h"
#include "Algorithms/Widening.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Formula/Print.h"
#include "Plan/Gpu/CodedSums.h"
#include "Plan/Gpu/Tiles.h"
#include "Support/Steps.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

/// With too few rows to fill the device, longer passes than this are better spread over it.
constexpr int64_t kMaxIdleTrips = 64;
/// In the device's cycles: a launch, an op, and a byte for which one invocation waits.
constexpr double kLaunchCycles = 5000, kOpCycles = 4, kByteCycles = 25;

StagePlan planMethod(const Planner &planner, const Stage &stage) {
  if (stage.accumulators.empty())
    return {planMap(planner, stage)};
  auto withCut = [&](auto plan) { return StagePlan{plan, planCut(planner, plan)}; };
  std::optional<Contraction> contraction = findTiledProduct(stage, planner.options);
  bool isWorth = isWorthTiles(stage, planner.options);
  SmallVector<Candidate> methods{{"reduce", isWorth ? kNextBest : 1}};
  if (contraction)
    methods.push_back({"product", isWorth ? 1 : kNextBest});
  if (planner.choices.pick("method", methods) == 1)
    return withCut(planProduct(planner, stage, *contraction));
  return withCut(planReduction(planner, stage));
}

/// Each stage is planned as a part, or freely if it is only a fallback.
void planApart(const Planner &planner, GroupPlan &group, bool isFallback) {
  Choices free;
  for (const Stage &stage : group.stages) {
    auto plan = [&](Choices &choices) {
      group.separate.push_back(
          planStage(planner.with(choices), mergeContiguousLoops(planner.program, stage)));
    };
    if (isFallback)
      plan(free);
    else
      planner.choices.inPart(plan);
  }
}

void planFused(const Planner &planner, GroupPlan &group, const SoftmaxProduct &form) {
  if (planner.choices.pick("method", {{"fused", 1}, {"separate", kNextBest}}) == 0)
    group.fused = planAttention(planner, form);
  if (!group.fused || !group.fused->suits.empty())
    planApart(planner, group, group.fused.has_value());
}

/// Merges the columns, and drops the stores for each column that no other group reads.
void trimPasses(Program &program, SmallVectorImpl<MergingStage> &passes,
                ArrayRef<Buffer *> locals) {
  for (MergingStage &pass : passes) {
    Stage &stage = pass.stage;
    SmallVector<Var> rows = std::exchange(stage.parallel, {});
    stage = mergeContiguousLoops(program, stage);
    stage.parallel = rows;
    if (stage.accumulators.empty() && !stage.reduction.empty())
      llvm::erase_if(stage.stores,
                     [&](const Store &store) { return llvm::is_contained(locals, store.buffer); });
  }
  llvm::erase_if(passes, [](const MergingStage &pass) { return pass.stage.stores.empty(); });
}

void planSeveral(const Planner &planner, GroupPlan &group, ArrayRef<MergingStage> passes) {
  Program &program = planner.program;
  Choices free;
  auto planJoint = [&](Choices &choices) {
    RowPlan rows = planRows(planner.with(choices), passes);
    return JointPlan{rows, rows.countInvocations(program) - planner.limits.busyComputing / 4,
                     kMaxIdleTrips * std::ssize(passes)};
  };
  // Whether the stages are best joined for all sizes, and for none.
  auto judge = [&](const JointPlan &joint) {
    Range trips = joint.rows.countTrips(program).getRange(), isBusy = joint.isBusy.getRange();
    return std::pair(trips.high <= (isBusy.low >= 0 ? kMaxIterations : joint.idleTrips),
                     trips.low > (isBusy.high >= 0 ? kMaxIterations : joint.idleTrips));
  };
  JointPlan cheapest = planJoint(free);
  auto [always, never] = judge(cheapest);
  SmallVector<Candidate> methods{{"separate", never ? 1 : kNextBest}};
  if (cheapest.rows.countTrips(program).getRange().low <= kMaxIterations)
    methods.push_back({"joint", always ? 1 : kNextBest});
  if (!always && !never)
    methods.push_back({"auto", 1});
  size_t method = planner.choices.pick("method", methods);
  if (method != 0) {
    group.joint = planJoint(planner.choices);
    if (method == 1)
      group.joint->isBusy = 0;
  }
  if (!group.joint || !judge(*group.joint).first)
    planApart(planner, group, group.joint.has_value());
}

/// What a report says of the launch of one stage.
struct LaunchSummary {
  int64_t lanes, invocations;
  std::vector<TileReport> tiles;
  /// If it is no plain op.
  std::string instruction;
};

LaunchSummary summarize(Program &program, const MapPlan &plan) {
  return {plan.tiling.lanes, estimate(plan.tiling.countTiles(program)), drawTiles(plan)};
}

LaunchSummary summarize(Program &program, const RowPlan &plan) {
  LaunchSummary summary{plan.rows.lanes, plan.rows.estimateTiles() * plan.perRow};
  for (const RowPass &pass : plan.passes) {
    summary.lanes = std::max(summary.lanes, pass.columns.lanes);
    if (summary.tiles.empty())
      summary.tiles = drawTiles(pass);
    for (const Node *node : reachableFrom(pass.merging.getUpdates()))
      if (node->name && node->name->stripDialect().ends_with("dot"))
        summary.instruction = "dot products of bytes";
  }
  return summary;
}

LaunchSummary summarize(Program &program, const ProductPlan &plan) {
  return {kLanes,
          estimatePoints(plan.merging.stage.parallel) * plan.members /
              (plan.rows.points * plan.columns.points),
          drawTiles(plan), plan.instruction ? plan.instruction->name() : ""};
}

LaunchSummary summarize(Program &program, const AttentionPlan &plan) {
  return {kLanes, estimate(plan.weighing.countInvocations(program)), drawTiles(plan),
          plan.scoring.instruction ? plan.scoring.instruction->name() : ""};
}

/// Arithmetic and memory work at once, each as fast as the invocations that it has allow.
double estimateDeviceCycles(Program &program, const Limits &limits, const Stage &stage,
                            double invocations, ArrayRef<Buffer *> inRegisters) {
  auto results = static_cast<double>(estimatePoints(stage.parallel));
  double ops =
      results * (costOf(stage.getRoots()) + static_cast<double>(estimatePoints(stage.reduction)) *
                                                costOf(MergingStage{stage}.getUpdates()));
  llvm::MapVector<Buffer *, int64_t> touched;
  for (const Access &access : accessesOf(stage)) {
    SmallVector<Var> vars;
    program.addressOf(access).collectVars(vars);
    if (!llvm::is_contained(inRegisters, access.buffer))
      touched[access.buffer] = std::max(touched[access.buffer], estimatePoints(vars));
  }
  double bytes = 0;
  for (auto [buffer, points] : touched) {
    double elements = 1;
    for (const Index &size : buffer->shape)
      elements *= static_cast<double>(estimate(size));
    bytes += std::min(static_cast<double>(points), elements) *
             static_cast<double>(bytesOf(buffer->element));
  }
  auto atWork = [&](int64_t busy) {
    return std::clamp(invocations, 1.0, static_cast<double>(busy));
  };
  return std::max(ops * kOpCycles / atWork(limits.busyComputing),
                  bytes * kByteCycles / atWork(limits.busyLoading));
}

void describe(Program &program, const Limits &limits, GroupPlan &group, ArrayRef<Stage> stages) {
  bool isOneLaunch = group.joint || group.fused;
  group.report.cycles = isOneLaunch ? kLaunchCycles : 0;
  for (auto [number, stage] : llvm::enumerate(stages)) {
    const StagePlan *own = isOneLaunch ? nullptr : &group.separate[number];
    auto [lanes, invocations, tiles, special] =
        own ? std::visit([&](auto &plan) { return summarize(program, plan); }, own->method)
        : group.joint ? summarize(program, group.joint->rows)
                      : summarize(program, *group.fused);
    int64_t parts = own ? own->cut.parts : 1;
    group.report.cycles +=
        (own ? kLaunchCycles : 0) * (parts > 1 ? 2 : 1) +
        estimateDeviceCycles(program, limits, stage,
                             static_cast<double>(invocations) * static_cast<double>(parts),
                             own ? ArrayRef<Buffer *>() : group.temporaries.local);
    const Node *work =
        stage.accumulators.empty() ? stage.stores.front().value : stage.accumulators.front().update;
    std::string instruction = (work->name ? work->name->stripDialect().str() : "move") + " on " +
                              (lanes > 1 ? std::to_string(lanes) + " x " : "") + spell(work->type);
    bool isScalar = lanes == 1 && (estimatePoints(stage.parallel) > 1 || !stage.reduction.empty());
    group.report.stages.push_back(
        {llvm::to_vector(stage.ops), printLoops(stage),
         special.empty() || !work->is<arith::AddFOp, arith::AddIOp>() ? instruction : special,
         isScalar ? "each invocation takes single elements, as its plan has no lanes" : ""});
    if (own || number == 0)
      group.report.stages.back().tiles = std::move(tiles);
  }
}

} // namespace

/// A plan for many rows that share their weights would leave most of the device idle with one.
StagePlan planStage(const Planner &planner, const Stage &stage) {
  Program &program = planner.program;
  StagePlan plan = planMethod(planner, stage);
  auto dynamic =
      llvm::filter_to_vector(stage.parallel, [](Var var) { return !var->extent.getConstant(); });
  if (stage.accumulators.empty() || dynamic.size() != 1 || dynamic[0]->extent.getRange().low > 1 ||
      llvm::none_of(loadsUnder(stage.accumulators.front().update), [&](const Access &load) {
        return !load.load->dependsOn(dynamic[0]) && load.load->vars.size() > 1;
      }))
    return plan;
  Choices free;
  plan.rows = dynamic[0]->extent;
  Stage one = program.confine(stage, dynamic[0], 0, program.min(plan.rows, 1));
  plan.forOneRow = std::make_shared<StagePlan>(planMethod(planner.with(free), one));
  return plan;
}

void prepareStages(Program &program, const CodegenOptions &options, bool areLaunched) {
  bool usesTable = areLaunched && !options.target.device->multiplies.empty();
  if (usesTable)
    narrowIntegerProducts(program, options);
  for (Stage &stage : program.stages) {
    // A reduction that no store needs has left only its loops.
    if (stage.accumulators.empty())
      stage.reduction.clear();
    if (std::optional<Stage> coded =
            usesTable ? sumCodesByDots(program, stage, options) : std::nullopt) {
      stage = *coded;
      continue;
    }
    stage = widenHalfSums(program, stage, options);
    if (!isWorthTiles(stage, options))
      stage = unrollSmallReduction(program, stage);
  }
  separateSearches(program, options);
  for (Stage &stage : program.stages)
    stage = splitDividedLoops(program, stage);
}

FailureOr<std::vector<GroupPlan>> planGroups(Program &program, const CodegenOptions &options) {
  Lifetimes lifetimes(program.stages);
  std::vector<GroupPlan> groups;
  for (ArrayRef<Stage> rest = program.stages; !rest.empty();
       rest = rest.drop_front(groups.back().stages.size())) {
    ArrayRef<Stage> plain = rest.take_until([&](const Stage &stage) {
      return stage.isEmpty() || stage.stores.empty() || isWorthTiles(stage, options);
    });
    SmallVector<MergingStage, 1> passes = shareRows(program, plain, options);
    std::optional<SoftmaxProduct> attention = findSoftmaxProduct(program, rest, lifetimes, options);
    if (attention && !isWorthFusing(program, Limits(options.target), *attention))
      attention.reset();
    GroupPlan &group = groups.emplace_back();
    group.stages =
        rest.take_front(attention ? attention->stageCount : std::max<size_t>(passes.size(), 1));
    group.temporaries = lifetimes.usedBy(group.stages);
    if (rest.front().isEmpty() || rest.front().stores.empty())
      continue;

    SmallVector<Stage, 1> stages(group.stages);
    if (stages.size() == 1 && passes.empty())
      stages.front() = mergeContiguousLoops(program, stages.front());
    for (const Stage &stage : stages)
      nameLoops(program, stage);
    trimPasses(program, passes, group.temporaries.local);
    GroupReport &report = group.report;
    report.formula = printFormula(program, stages, options);
    report.key = keyOfFormula(report.formula);
    Location place = stages.back().ops.empty() ? program.location : stages.back().ops.front();
    FailureOr<Plan> plan = choosePlan(options, report.key, place, [&](Choices &choices) {
      Planner planner{program, options, choices};
      if (attention)
        planFused(planner, group, *attention);
      else if (passes.empty())
        group.separate.push_back(planStage(planner, stages.front()));
      else
        planSeveral(planner, group, passes);
    });
    if (failed(plan))
      return failure();
    report.plan = std::move(*plan);
    describe(program, Limits(options.target), group, stages);
  }
  return groups;
}

} // namespace pleat::schedule::grid

#include "Emit/Gpu/Grid.h"

#include "Emit/ConstantPool.h"
#include "Emit/Evaluator.h"
#include "Emit/Gpu/Methods.h"
#include "Emit/Group.h"
#include "Formula/Loops.h"
#include "Formula/Print.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

using Visit = function_ref<Values(const Point &, ValueRange)>;

Values visitInOrder(Emitter &emitter, ArrayRef<Var> loops, Point point, ValueRange state,
                    Visit visit) {
  if (loops.empty())
    return visit(point, state);
  return emitter.loop(0, loops.front()->extent, 1, state, [&](const Index &index, ValueRange now) {
    point.position[loops.front()] = index;
    return visitInOrder(emitter, loops.drop_front(), point, now, visit);
  });
}

/// For the inside of one invocation.
void emitLoops(Emitter &emitter, const Stage &stage) {
  Program &program = emitter.program;
  MergingStage merging{stage};
  visitInOrder(emitter, stage.parallel, Point(), ValueRange(), [&](Point row, ValueRange) {
    auto step = [&](Point point, ValueRange state) {
      point.bind(stage.accumulators, knownNodes(program, state, nullptr));
      return evaluate(emitter, nullptr, instantiate(program, merging.getUpdates(), point));
    };
    Values starts = evaluate(emitter, nullptr, instantiate(program, merging.getInits(), row));
    Values finals = visitInOrder(emitter, stage.reduction, row, starts, step);
    row.bind(stage.accumulators, knownNodes(program, finals, nullptr));
    evaluateStores(emitter, nullptr, instantiate(program, stage.stores, row));
    return Values();
  });
}

void withMemory(Emitter &emitter, const Temporaries &temporaries, function_ref<void()> body) {
  for (Buffer *buffer : llvm::concat<Buffer *const>(temporaries.starting, temporaries.local))
    emitter.allocate(*buffer);
  body();
  for (Buffer *buffer : llvm::concat<Buffer *const>(temporaries.ending, temporaries.local))
    emitter.release(*buffer);
}

/// Nothing is left to plan there.
void emitInInvocation(Emitter &emitter) {
  Program &program = emitter.program;
  Lifetimes lifetimes(program.stages);
  for (const Stage &source : program.stages) {
    withMemory(emitter, lifetimes.usedBy(source), [&] {
      if (source.isEmpty() || source.stores.empty())
        return;
      Stage stage = mergeContiguousLoops(program, source);
      nameLoops(program, stage);
      GroupReport report{.stages = {{.ops = llvm::to_vector(stage.ops),
                                     .loops = printLoops(stage),
                                     .whyScalar = "it lies in one invocation of a parallel loop"}}};
      emitGroup(emitter, report, stage, [&] { emitLoops(emitter, stage); });
    });
  }
}

void launchStage(Emitter &emitter, const StagePlan &plan) {
  auto launchMethod = [&] {
    if (const auto *map = std::get_if<MapPlan>(&plan.method))
      launchMap(emitter, *map);
    else if (const auto *rows = std::get_if<RowPlan>(&plan.method))
      launchReduction(emitter, *rows, plan.cut);
    else
      launchProduct(emitter, std::get<ProductPlan>(plan.method), plan.cut);
  };
  if (plan.forOneRow)
    choose(emitter, plan.rows - 2, launchMethod, [&] { launchStage(emitter, *plan.forOneRow); });
  else
    launchMethod();
}

/// Gives memory to the constants that the scheduler has made for `stage`.
void prepareConstants(Emitter &emitter, const Stage &stage) {
  for (const Access &load : loadsUnder(stage.getRoots())) {
    if (!load.buffer->recipe || load.buffer->memory)
      continue;
    prepareConstants(emitter, *load.buffer->recipe);
    emitter.constants->prepare(emitter, *load.buffer->recipe, [&](const Stage &step) {
      Choices free;
      nameLoops(emitter.program, step);
      launchStage(emitter, planStage({emitter.program, emitter.options, free}, step));
    });
  }
}

void launchGroup(Emitter &emitter, const GroupPlan &group) {
  // In one launch for all, the local temporaries need no memory.
  auto launchEachStage = [&] {
    withMemory(emitter, {.local = group.temporaries.local}, [&] {
      for (const StagePlan &plan : group.separate)
        launchStage(emitter, plan);
    });
  };
  if (group.fused)
    return choose(
        emitter, group.fused->suits, [&] { launchAttention(emitter, *group.fused); },
        launchEachStage);
  if (!group.joint)
    return launchEachStage();
  const JointPlan &joint = *group.joint;
  Index trips = joint.rows.countTrips(emitter.program);
  choose(
      emitter, emitter.select(joint.isBusy, kMaxIterations, joint.idleTrips) - trips,
      [&] { launchRows(emitter, joint.rows); }, launchEachStage);
}

} // namespace

LogicalResult emitProgram(Emitter &emitter) {
  emitter.leaveLoopsToLLVM = true;
  for (Operation *parent = emitter.builder.getInsertionBlock()->getParentOp(); parent;
       parent = parent->getParentOp()) {
    if (isa<scf::ParallelOp, linalg::LinalgOp>(parent)) {
      prepareStages(emitter.program, emitter.options, /*areLaunched=*/false);
      emitInInvocation(emitter);
      return success();
    }
  }
  prepareStages(emitter.program, emitter.options, /*areLaunched=*/true);
  for (const Stage &stage : emitter.program.stages)
    prepareConstants(emitter, stage);
  FailureOr<std::vector<GroupPlan>> groups = planGroups(emitter.program, emitter.options);
  if (failed(groups))
    return failure();
  for (const GroupPlan &group : *groups) {
    withMemory(emitter, {{}, group.temporaries.starting, group.temporaries.ending}, [&] {
      if (!group.report.stages.empty())
        emitGroup(emitter, group.report, group.stages, [&] { launchGroup(emitter, group); });
    });
  }
  return success();
}

} // namespace pleat::schedule::grid

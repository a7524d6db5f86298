#include "Driver/Pipeline.h"

#include "Backend/Backend.h"
#include "Bufferize/Bufferize.h"
#include "Checks/Checks.h"
#include "Dialect/Array/Lower/Lower.h"
#include "Dispatch/Dispatch.h"
#include "Emulate/Floats.h"
#include "Load/Load.h"
#include "Math/Expand.h"
#include "Plan/PlanFile.h"
#include "Spirv/Spirv.h"
#include "Support/Steps.h"
#include "Tosa/Lower.h"
#include "Weights/Passes.h"
#include "Weights/Table.h"
#include "pleat/Dialect/Lanes/Passes.h"
#include "pleat/Math/Passes.h"
#include "pleat/Registers/Passes.h"
#include "pleat/Schedule/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;

namespace pleat {
namespace {

void buildLoadStage(OpPassManager &pm, const CodegenOptions &options) {
  addStep(pm, "lower-tosa", lowerTosa);
  addStep(pm, "lower-array", [options](ModuleOp module) {
    checks::rememberNames(module);
    return array::lowerArrayOps(module, options);
  });
  buildLoadPipeline(pm, options);
  addStep(pm, "hoist-preparations", [](ModuleOp module) {
    weights::hoistPreparations(module);
    return success();
  });
  addStep(pm, "expand-complex", [](ModuleOp module) { return expandComplex(module); });
}

void buildScheduleStage(OpPassManager &pm, const CodegenOptions &options) {
  buildSchedulePipeline(pm, options);
  addStep(pm, "detach-weights", [](ModuleOp module) {
    weights::detachWeights(module);
    return success();
  });
  if (options.plans)
    addStep(pm, "warn-of-unused-plans", [options](ModuleOp module) {
      warnOfUnusedPlans(*options.plans, options.target, module.getContext());
      return success();
    });
}

void buildLanesStage(OpPassManager &pm, const CodegenOptions &) {
  buildCanonicalizeLanesPipeline(pm);
}

void buildMathStage(OpPassManager &pm, const CodegenOptions &options) {
  addStep(pm, "emulate-floats", emulateFloats);
  buildExpandMathPipeline(pm, options);
  addStep(pm, "expand-bfloat", [isCPU = !options.target.device](ModuleOp module) {
    return expandBFloat(module, isCPU);
  });
}

constexpr PipelineStage kStages[] = {
    {"load", "Check the program, inline tensor functions and make the entries", buildLoadStage},
    {"normalize", "Rewrite composite ops and tensor arithmetic to linalg", buildNormalizePipeline},
    {"group", "Gather the tensor ops that are computed together", buildGroupPipeline},
    {"bufferize", "Give tensors their memory, and free it", buildBufferizePipeline},
    {"schedule", "Turn linalg ops into tiled, vectorized and threaded loops", buildScheduleStage},
    {"dispatch", "Outline the kernels of a GPU, and describe what its host does",
     buildDispatchPipeline, PipelineStage::Targets::Gpus},
    {"lanes", "Bring vector data movement to its canonical form", buildLanesStage},
    {"math", "Expand small floats and math functions inline", buildMathStage},
    {"registers", "Choose layouts and shuffles, and leave only vectors that fit a register",
     buildRegistersPipeline},
    {"llvm", "Outline parallel loops and convert to the LLVM dialect", buildLLVMPipeline,
     PipelineStage::Targets::Cpus},
    {"spirv", "Convert the kernels to the SPIR-V dialect", buildSpirvPipeline,
     PipelineStage::Targets::Gpus},
};

struct StageOptions : PassPipelineOptions<StageOptions> {
  Option<std::string> target{*this, "target", llvm::cl::desc("As for pleat --target"),
                             llvm::cl::init("native")};
  Option<std::string> cpu{*this, "cpu", llvm::cl::desc("An LLVM CPU name")};
  Option<int> threads{*this, "threads", llvm::cl::desc("The most threads that the code may use"),
                      llvm::cl::init(kMaxThreads)};
  Option<bool> strictFP{*this, "strict-fp",
                        llvm::cl::desc("Keep the source's order and roundings")};
  Option<bool> checkBounds{*this, "check-bounds",
                           llvm::cl::desc("Check indices, sizes and divisions; on by default"),
                           llvm::cl::init(true)};
  Option<bool> preciseMath{*this, "precise-math", llvm::cl::desc("Keep math functions to 1 ULP")};
  Option<std::string> plans{*this, "plans", llvm::cl::desc("A file of plans")};
};

LogicalResult addStage(const PipelineStage &stage, OpPassManager &pm, StringRef text,
                       function_ref<LogicalResult(const Twine &)> fail) {
  StageOptions parsed;
  if (failed(parsed.parseFromString(text)))
    return failure();
  llvm::Expected<Target> target = Target::lookup(parsed.target, parsed.cpu);
  if (!target)
    return fail(llvm::toString(target.takeError()));
  if (!stage.serves(*target))
    return fail("the target " + parsed.target + " has no stage " + stage.name);
  if (parsed.threads < 1 || parsed.threads > kMaxThreads)
    return fail("threads must be from 1 to " + Twine(kMaxThreads));
  std::shared_ptr<PlanBook> plans;
  if (parsed.plans.hasValue()) {
    plans = std::make_shared<PlanBook>();
    if (llvm::Error error = readPlans(parsed.plans).moveInto(*plans))
      return fail(StringRef(llvm::toString(std::move(error))).rtrim());
  }
  stage.build(pm, {.target = *target,
                   .threads = parsed.threads,
                   .strictFP = parsed.strictFP,
                   .preciseMath = parsed.preciseMath,
                   .checkBounds = parsed.checkBounds,
                   .plans = plans});
  return success();
}

} // namespace

ArrayRef<PipelineStage> pipeline() { return kStages; }

void registerStages() {
  for (const PipelineStage &stage : kStages)
    registerPassPipeline(("pleat-" + stage.name).str(), stage.summary,
                         [&stage](OpPassManager &pm, StringRef text,
                                  function_ref<LogicalResult(const Twine &)> fail) {
                           return addStage(stage, pm, text, fail);
                         },
                         [](function_ref<void(const mlir::detail::PassOptions &)> describe) {
                           describe(StageOptions());
                         });
}

} // namespace pleat

// Decides which of the program's own parallel loops get threads, and makes the others sequential.
// `--threads` has no say in it, as the ops inside such a loop are scheduled differently.

#include "Emit/Gpu/Grid.h"
#include "Schedule/Passes.h"
#include "Support/ParallelLoops.h"
#include "Support/Steps.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule {

#define GEN_PASS_DEF_CHOOSETHREADEDLOOPSPASS
#include "pleat/Passes.h.inc"

namespace {

/// Scalar ops that take long enough to pay for starting a team.
constexpr double kMinThreadedOps = 200'000;
/// What is assumed of a size that is known only at run time.
constexpr double kAssumedSize = 64;
constexpr double kAssumedLanes = 8;

double sizeOrGuess(int64_t size) {
  return ShapedType::isDynamic(size) ? kAssumedSize : static_cast<double>(size);
}

double estimateTrips(Operation *op) {
  double trips = 1;
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op)) {
    for (int64_t extent : linalgOp.getStaticLoopRanges())
      trips *= sizeOrGuess(extent);
    return trips / kAssumedLanes;
  }
  auto loop = dyn_cast<LoopLikeOpInterface>(op);
  if (!loop)
    return trips;
  auto lowers = loop.getLoopLowerBounds(), uppers = loop.getLoopUpperBounds();
  auto steps = loop.getLoopSteps();
  if (!lowers || !uppers || !steps)
    return kAssumedSize;
  for (auto [lower, upper, step] : llvm::zip_equal(*lowers, *uppers, *steps)) {
    auto bounds = getConstantIntValues({lower, upper, step});
    trips *= bounds && (*bounds)[2] > 0
                 ? (static_cast<double>((*bounds)[1]) - static_cast<double>((*bounds)[0])) /
                       static_cast<double>((*bounds)[2])
                 : kAssumedSize;
  }
  return trips;
}

double estimateOps(Operation *op) {
  double inner = 0;
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      inner += estimateOps(&nested);
  return 1 + inner * estimateTrips(op);
}

/// Whether the order in which threads come to `op` could show in the results or the output.
bool revealsOrder(Operation *op) {
  using enum arith::AtomicRMWKind;
  if (auto update = dyn_cast<memref::AtomicRMWOp>(op))
    return !update->use_empty() || llvm::is_contained({addf, mulf, assign}, update.getKind());
  return isa<CallOpInterface, memref::GenericAtomicRMWOp, vector::PrintOp>(op);
}

/// Reductions stay on one thread, so that they keep their order.
bool deservesThreads(scf::ParallelOp loop) {
  return loop.getNumReductions() == 0 && llvm::none_of(collect<Operation *>(loop), revealsOrder) &&
         !loop->getParentOfType<scf::ParallelOp>() && estimateTrips(loop) > 1 &&
         estimateOps(loop) >= kMinThreadedOps;
}

class ChooseThreadedLoopsPass : public impl::ChooseThreadedLoopsPassBase<ChooseThreadedLoopsPass> {
public:
  explicit ChooseThreadedLoopsPass(const CodegenOptions &options)
      : isForDevice(options.target.device) {}

  void runOnOperation() override {
    auto toParallel = [](scf::ForallOp loop) -> WalkResult {
      return upstream::turnIntoParallel(loop);
    };
    if (getOperation().walk(toParallel).wasInterrupted()) {
      getOperation().emitOpError("cannot be compiled: an scf.forall was not bufferized");
      return signalPassFailure();
    }
    if (isForDevice)
      grid::exposeParallelLoops(getOperation());
    SmallVector<scf::ParallelOp> loops;
    getOperation().walk<WalkOrder::PreOrder>([&](scf::ParallelOp loop) { loops.push_back(loop); });
    for (scf::ParallelOp loop : loops)
      if (isForDevice ? !grid::deservesInvocations(loop) : !deservesThreads(loop))
        makeSequential(loop);
  }

private:
  bool isForDevice;
};

} // namespace

std::unique_ptr<Pass> createChooseThreadedLoopsPass(const CodegenOptions &options) {
  return std::make_unique<ChooseThreadedLoopsPass>(options);
}

} // namespace pleat::schedule

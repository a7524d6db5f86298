// Decides which of the program's own parallel loops get threads, and makes the others sequential.

#include "Schedule/Grid/Grid.h"
#include "Schedule/InternalPasses.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Transforms.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace pleat::schedule {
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

/// Reductions stay on one thread, so that their order is the same on every run; so does output.
bool deservesThreads(scf::ParallelOp loop) {
  bool mayPrint = loop.walk([](Operation *op) {
                        return isa<CallOpInterface, vector::PrintOp>(op) ? WalkResult::interrupt()
                                                                         : WalkResult::advance();
                      })
                      .wasInterrupted();
  return loop.getNumReductions() == 0 && !mayPrint && !loop->getParentOfType<scf::ParallelOp>() &&
         estimateTrips(loop) > 1 && estimateOps(loop) >= kMinThreadedOps;
}

void makeSequential(RewriterBase &rewriter, scf::ParallelOp loop) {
  rewriter.setInsertionPoint(loop);
  auto reduce = cast<scf::ReduceOp>(loop.getBody()->getTerminator());
  SmallVector<scf::ForOp> nest;
  SmallVector<Value> positions;
  ValueRange carried = loop.getInitVals();
  for (auto [lower, upper, step] :
       llvm::zip_equal(loop.getLowerBound(), loop.getUpperBound(), loop.getStep())) {
    auto forOp = scf::ForOp::create(rewriter, loop.getLoc(), lower, upper, step, carried,
                                    [](OpBuilder &, Location, Value, ValueRange) {});
    if (!nest.empty())
      scf::YieldOp::create(rewriter, loop.getLoc(), forOp.getResults());
    nest.push_back(forOp);
    positions.push_back(forOp.getInductionVar());
    carried = forOp.getRegionIterArgs();
    rewriter.setInsertionPointToStart(forOp.getBody());
  }
  rewriter.mergeBlocks(loop.getBody(), nest.back().getBody(), positions);
  SmallVector<Value> next;
  for (auto [region, sofar, term] :
       llvm::zip_equal(reduce.getReductions(), carried, reduce.getOperands())) {
    Operation *result = region.front().getTerminator();
    rewriter.inlineBlockBefore(&region.front(), reduce, {sofar, term});
    next.push_back(result->getOperand(0));
    rewriter.eraseOp(result);
  }
  rewriter.setInsertionPoint(reduce);
  rewriter.replaceOpWithNewOp<scf::YieldOp>(reduce, next);
  rewriter.replaceOp(loop, nest.front());
}

/// Leaves `affine.apply`, which the scheduler reads as an index.
LogicalResult lowerAffineLoops(func::FuncOp function) {
  ConversionTarget target(*function.getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !isa_and_nonnull<affine::AffineDialect>(op->getDialect()) ||
           isa<affine::AffineApplyOp, affine::AffineDelinearizeIndexOp,
               affine::AffineLinearizeIndexOp>(op);
  });
  RewritePatternSet patterns(function.getContext());
  populateAffineToStdConversionPatterns(patterns);
  populateAffineToVectorConversionPatterns(patterns);
  return applyPartialConversion(function, target, std::move(patterns));
}

class ChooseThreadedLoopsPass
    : public PassWrapper<ChooseThreadedLoopsPass, OperationPass<func::FuncOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ChooseThreadedLoopsPass)

  explicit ChooseThreadedLoopsPass(const CodegenOptions &options)
      : threads(options.threads), isForDevice(options.target.device) {}

  StringRef getName() const override { return "ChooseThreadedLoops"; }

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, linalg::LinalgDialect, memref::MemRefDialect,
                    scf::SCFDialect, vector::VectorDialect>();
  }

  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    auto toParallel = [&](scf::ForallOp loop) -> WalkResult {
      return scf::forallToParallelLoop(rewriter, loop);
    };
    if (failed(lowerAffineLoops(getOperation())))
      return signalPassFailure();
    if (getOperation().walk(toParallel).wasInterrupted()) {
      getOperation().emitOpError("cannot be compiled: an scf.forall was not bufferized");
      return signalPassFailure();
    }
    if (isForDevice)
      grid::exposeParallelLoops(getOperation());
    SmallVector<scf::ParallelOp> loops;
    getOperation().walk<WalkOrder::PreOrder>([&](scf::ParallelOp loop) { loops.push_back(loop); });
    for (scf::ParallelOp loop : loops)
      if (isForDevice ? !grid::deservesInvocations(loop) : threads == 1 || !deservesThreads(loop))
        makeSequential(rewriter, loop);
  }

private:
  int threads;
  bool isForDevice;
};

} // namespace

std::unique_ptr<Pass> createChooseThreadedLoopsPass(const CodegenOptions &options) {
  return std::make_unique<ChooseThreadedLoopsPass>(options);
}

} // namespace pleat::schedule

// The program's own parallel loops, and those of linalg ops that are no plain formulas.

#include "Emit/Gpu/Grid.h"
#include "Emit/Gpu/Invocation.h"
#include "Emit/Gpu/Launch.h"
#include "Fusion/TensorOps.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Utils/MemRefUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

/// An op with more points than this fills workgroups of its own.
constexpr int64_t kMaxInnerPoints = 4096;

/// A reduction of this few terms costs less than the launches that would share it.
constexpr int64_t kMaxSerialTerms = 64;

int64_t estimateTrips(scf::ParallelOp loop) {
  uint64_t trips = 1;
  for (auto [lower, upper, step] :
       llvm::zip_equal(loop.getLowerBound(), loop.getUpperBound(), loop.getStep())) {
    std::optional<APInt> known =
        constantTripCount(lower, upper, step, /*isSigned=*/true, scf::computeUbMinusLb);
    trips = llvm::SaturatingMultiply<uint64_t>(trips,
                                               known ? known->getZExtValue() : kMaxInnerPoints + 1);
  }
  return static_cast<int64_t>(std::min<uint64_t>(trips, Range::kUnbounded));
}

/// Leaves out what the regions of `op` do.
bool onlyReads(Operation *op) {
  return isa<memref::LoadOp, cf::AssertOp, scf::ReduceOp>(op) ||
         isa<scf::ForOp, scf::IfOp, scf::WhileOp, scf::ParallelOp, scf::IndexSwitchOp>(op) ||
         isMemoryEffectFree(op);
}

bool isSmall(Operation *op) {
  int64_t points = 1;
  auto count = [&](ArrayRef<int64_t> shape) {
    return ShapedType::isDynamicShape(shape) ? kMaxInnerPoints + 1
                                             : ShapedType::getNumElements(shape);
  };
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op); linalgOp && linalgOp.getShapesToLoopsMap())
    points = count(linalgOp.getStaticLoopRanges());
  for (Type type : llvm::concat<Type>(llvm::to_vector(op->getOperandTypes()),
                                      llvm::to_vector(op->getResultTypes())))
    if (auto shaped = dyn_cast<ShapedType>(type))
      points = std::max(points, shaped.hasRank() ? count(shaped.getShape()) : kMaxInnerPoints + 1);
  return points <= kMaxInnerPoints;
}

/// A loop for each dimension of `loop`, that counts its trips.
SmallVector<Var> countTrips(Emitter &emitter, scf::ParallelOp loop) {
  Program &program = emitter.program;
  SmallVector<Var> loops;
  for (auto [lower, upper, step] :
       llvm::zip_equal(loop.getLowerBound(), loop.getUpperBound(), loop.getStep())) {
    Index distance = emitter.max(program.makeSymbol(upper) - program.makeSymbol(lower), 0);
    Index stride = program.makeSymbol(step);
    loops.push_back(program.makeLoop(divide(emitter, distance + stride - 1, stride)));
  }
  return loops;
}

void launchLoop(scf::ParallelOp loop, const CodegenOptions &options) {
  Program program(loop.getLoc());
  Emitter emitter(loop, program, options);
  Tiling tiling{countTrips(emitter, loop)};
  Index count = tiling.countTiles(program);
  launchEach(emitter, count, Limits(options.target).workgroupFor(count), [&](const Index &number) {
    Point point = pointsOf(emitter, tiling, number, nullptr)[0];
    IRMapping mapping;
    for (auto [var, position, lower, step] : llvm::zip_equal(
             tiling.loops, loop.getInductionVars(), loop.getLowerBound(), loop.getStep())) {
      Index offset = program.multiply(point.position.at(var), program.makeSymbol(step));
      mapping.map(position, emitter.valueOf(program.makeSymbol(lower) + offset));
    }
    for (Operation &op : loop.getBody()->without_terminator())
      emitter.builder.clone(op, mapping);
  });
  loop.erase();
}

/// A parallel loop with no reduction, before `old`, that takes over the ops in `body`. It ends in
/// place of their terminator, and its last positions stand for their arguments.
scf::ParallelOp rebuild(Operation *old, Block *body, ValueRange lowers, ValueRange uppers,
                        ValueRange steps) {
  IRRewriter rewriter(old);
  auto loop = scf::ParallelOp::create(rewriter, old->getLoc(), lowers, uppers, steps);
  rewriter.eraseOp(body->getTerminator());
  rewriter.inlineBlockBefore(body, loop.getBody()->getTerminator(),
                             loop.getBody()->getArguments().take_back(body->getNumArguments()));
  return loop;
}

/// The checks that `hoistAssertions` takes out of an op's body may run in any order.
void parallelizeChecks(scf::ForOp loop) {
  bool checks = false;
  WalkResult walk = loop.getBody()->walk([&](Operation *op) {
    checks |= isa<cf::AssertOp>(op);
    return onlyReads(op) ? WalkResult::advance() : WalkResult::interrupt();
  });
  if (!checks || walk.wasInterrupted() || loop.getNumResults() != 0 || loop.getUnsignedCmp() ||
      !loop.getInductionVar().getType().isIndex())
    return;
  rebuild(loop, loop.getBody(), loop.getLowerBound(), loop.getUpperBound(), loop.getStep());
  loop.erase();
}

/// Makes one loop of `outer` and a parallel loop that is all that it does.
void mergeNested(scf::ParallelOp outer) {
  upstream::hoistInvariants(outer);
  auto inner = dyn_cast_or_null<scf::ParallelOp>(outer.getBody()->getTerminator()->getPrevNode());
  if (!inner || outer.getNumResults() != 0 || inner.getNumResults() != 0 ||
      llvm::any_of(inner->getOperands(),
                   [&](Value bound) { return !outer.isDefinedOutsideOfLoop(bound); }) ||
      !std::all_of(outer.getBody()->begin(), inner->getIterator(),
                   [](Operation &op) { return isMemoryEffectFree(&op); }))
    return;
  auto join = [](ValueRange left, ValueRange right) {
    Values both(left);
    llvm::append_range(both, right);
    return both;
  };
  scf::ParallelOp merged = rebuild(
      outer, inner.getBody(), join(outer.getLowerBound(), inner.getLowerBound()),
      join(outer.getUpperBound(), inner.getUpperBound()), join(outer.getStep(), inner.getStep()));
  outer.getBody()->getTerminator()->erase();
  inner.erase();
  IRRewriter(outer).inlineBlockBefore(
      outer.getBody(), merged.getBody(), merged.getBody()->begin(),
      merged.getBody()->getArguments().take_front(outer.getNumLoops()));
  outer.erase();
}

/// Whether the reductions of `loop` are of scalars, and need no more of an iteration than its
/// terms.
bool hasSeparableReductions(scf::ParallelOp loop) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(loop.getBody()->getTerminator()->getRegions(), captured);
  return llvm::all_of(loop.getResultTypes(),
                      [](Type type) { return type.isIntOrIndexOrFloat(); }) &&
         llvm::all_of(captured, [&](Value value) { return loop.isDefinedOutsideOfLoop(value); });
}

/// Each iteration stores its terms, and a linalg op for each result reduces them.
void separateReductions(scf::ParallelOp loop) {
  Program program(loop.getLoc());
  CodegenOptions options;
  Emitter emitter(loop, program, options);
  ImplicitLocOpBuilder &builder = emitter.builder;
  SmallVector<Var> trips = countTrips(emitter, loop);
  Index count = countPoints(program, trips);
  auto reduce = cast<scf::ReduceOp>(loop.getBody()->getTerminator());
  for (auto [term, region, init, result] : llvm::zip_equal(
           reduce.getOperands(), reduce.getReductions(), loop.getInitVals(), loop.getResults())) {
    builder.setInsertionPoint(loop);
    Buffer &terms = *program.makeBuffer(term.getType(), count);
    emitter.allocate(terms);
    builder.setInsertionPoint(reduce);
    Index place;
    for (auto [var, position, lower, step] :
         llvm::zip_equal(trips, loop.getInductionVars(), loop.getLowerBound(), loop.getStep()))
      place = program.multiply(place, var->extent) +
              divide(emitter, program.makeSymbol(position) - program.makeSymbol(lower),
                     program.makeSymbol(step));
    memref::StoreOp::create(builder, term, terms.memory, emitter.valueOf(place));

    builder.setInsertionPointAfter(loop);
    Value total = memref::AllocOp::create(builder, MemRefType::get({}, term.getType()));
    memref::StoreOp::create(builder, init, total, ValueRange());
    Block &combiner = region.front();
    linalg::ReduceOp::create(
        builder, ValueRange(terms.memory), ValueRange(total), ArrayRef<int64_t>{0},
        [&](OpBuilder &inner, Location loc, ValueRange arguments) {
          IRMapping mapping;
          mapping.map(combiner.getArguments(), Values{arguments[1], arguments[0]});
          for (Operation &op : combiner.without_terminator())
            inner.clone(op, mapping);
          linalg::YieldOp::create(inner, loc,
                                  mapping.lookupOrDefault(combiner.getTerminator()->getOperand(0)));
        });
    result.replaceAllUsesWith(memref::LoadOp::create(builder, total, ValueRange()));
    memref::DeallocOp::create(builder, total);
    emitter.release(terms);
  }
  rebuild(loop, loop.getBody(), loop.getLowerBound(), loop.getUpperBound(), loop.getStep());
  loop.erase();
}

/// Whether `loop` is outside all invocations, and nothing in it needs the host.
bool canLaunch(scf::ParallelOp loop) {
  auto needsHost = [&](Operation *op) {
    bool movesArrays = isa<linalg::LinalgOp, memref::CopyOp, memref::AllocOp, memref::AllocaOp>(op);
    auto inner = dyn_cast<scf::ParallelOp>(op);
    bool isHosts = isa<CallOpInterface, vector::PrintOp>(op) || (movesArrays && !isSmall(op)) ||
                   (inner && estimateTrips(inner) > std::max(estimateTrips(loop), kMaxInnerPoints));
    return isHosts ? WalkResult::interrupt() : WalkResult::advance();
  };
  return !loop->getParentOfType<linalg::LinalgOp>() && !loop.walk(needsHost).wasInterrupted();
}

} // namespace

void exposeParallelLoops(Operation *root) {
  root->walk(parallelizeChecks);
  root->walk(mergeNested);
  SmallVector<scf::ParallelOp> reductions;
  root->walk<WalkOrder::PreOrder>([&](scf::ParallelOp loop) {
    if (!canLaunch(loop))
      return WalkResult::advance();
    if (loop.getNumResults() != 0 && estimateTrips(loop) > kMaxSerialTerms &&
        hasSeparableReductions(loop))
      reductions.push_back(loop);
    return WalkResult::skip();
  });
  for (scf::ParallelOp loop : reductions)
    separateReductions(loop);
}

bool deservesInvocations(scf::ParallelOp loop) {
  return loop.getNumReductions() == 0 && !loop->getParentOfType<scf::ParallelOp>() &&
         canLaunch(loop);
}

bool hasIndependentPoints(linalg::LinalgOp op) {
  if (op->getParentOfType<scf::ParallelOp>() || op->getParentOfType<linalg::LinalgOp>())
    return false;
  auto rootOf = [](Value value) { return memref::skipViewLikeOps(cast<MemrefValue>(value)); };
  SmallVector<unsigned> parallel;
  op.getParallelDims(parallel);
  DenseSet<Value> outputs;
  for (OpOperand &init : op.getDpsInitsMutable()) {
    AffineMap map = op.getMatchingIndexingMap(&init);
    auto type = cast<MemRefType>(init.get().getType());
    if (!type.isStrided() || mayOverlapItself(type) ||
        !map.isProjectedPermutation(/*allowZeroInResults=*/true) ||
        !llvm::all_of(parallel, [&](unsigned loop) { return map.isFunctionOfDim(loop); }) ||
        !outputs.insert(rootOf(init.get())).second)
      return false;
  }
  auto isOutput = [&](Value value) {
    return isa<BaseMemRefType>(value.getType()) && outputs.contains(rootOf(value));
  };
  auto interferes = [&](Operation *inner) {
    bool isHarmless = onlyReads(inner) && !isa<scf::ParallelOp>(inner) &&
                      llvm::none_of(inner->getOperands(), isOutput);
    return isHarmless ? WalkResult::advance() : WalkResult::interrupt();
  };
  // An input may be the very element that its point overwrites.
  auto readsOthers = [&](OpOperand *input) {
    return isOutput(input->get()) &&
           (op.getNumReductionLoops() != 0 ||
            llvm::none_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
              return init.get() == input->get() &&
                     op.getMatchingIndexingMap(&init) == op.getMatchingIndexingMap(input);
            }));
  };
  return llvm::none_of(op.getDpsInputOperands(), readsOthers) &&
         !op.getBlock()->walk(interferes).wasInterrupted();
}

void launchParallelLoops(Operation *root, const CodegenOptions &options) {
  root->walk([&](scf::ParallelOp loop) { launchLoop(loop, options); });
}

} // namespace pleat::schedule::grid

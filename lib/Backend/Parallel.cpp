// A parallel loop becomes a function that runs one chunk of consecutive iterations. How many chunks
// there are, and which thread takes each, is left to Support/Threads.c.

#include "Backend/Steps.h"
#include "Support/FoldingBuilder.h"
#include "Support/ParallelLoops.h"
#include "Support/Steps.h"
#include "Support/VectorLength.h"
#include "Upstream/Fold.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace pleat {
namespace {

class ChunkOutliner {
public:
  explicit ChunkOutliner(scf::ParallelOp loop) : loop(loop), b(loop) {
    total = b.index(1);
    for (auto [lower, upper, step] :
         llvm::zip_equal(loop.getLowerBound(), loop.getUpperBound(), loop.getStep())) {
      Value span = folded<arith::MaxSIOp>(b, b.minus(upper, lower), b.index(0));
      counts.push_back(folded<arith::CeilDivUIOp>(b, span, step));
      total = b.times(total, counts.back());
    }
  }

  void run(SymbolTable &symbols, int threads) {
    auto parent = loop->getParentOfType<func::FuncOp>();
    auto body = func::FuncOp::create(loop.getLoc(), (parent.getName() + kParallelSuffix).str(),
                                     b.getFunctionType({b.getIndexType(), b.getIndexType()}, {}));
    body.setPrivate();
    body->setAttr(kParallelTag, b.getI64IntegerAttr(threads));
    if (parent->hasAttr(kStreamingTag))
      body->setAttr(kStreamingTag, b.getUnitAttr());
    symbols.insert(body);
    b.setInsertionPointToStart(body.addEntryBlock());
    buildChunk(body.getArgument(0), body.getArgument(1));

    b.setInsertionPoint(loop);
    SmallVector<Value> operands{b.index(0), total};
    capture(body, operands);
    func::CallOp::create(b, body, operands);
    loop.erase();
  }

private:
  void buildChunk(Value chunk, Value count) {
    auto boundary = [&](Value index) {
      return arith::DivUIOp::create(b, b.times(index, total), count).getResult();
    };
    Value one = b.index(1);
    Value begin = boundary(chunk);
    Value end = boundary(b.plus(chunk, one));
    scf::ForOp::create(b, begin, end, one, {},
                       [&](OpBuilder &inner, Location loc, Value at, ValueRange) {
                         FoldingBuilder body(loc, inner);
                         cloneIteration(body, at);
                         scf::YieldOp::create(body);
                       });
    func::ReturnOp::create(b);
  }

  void cloneIteration(FoldingBuilder &body, Value iteration) {
    SmallVector<Value> at(counts.size());
    for (size_t dim = counts.size(); dim-- > 0;) {
      Value index = iteration;
      if (dim > 0) {
        index = arith::RemUIOp::create(body, iteration, counts[dim]);
        iteration = arith::DivUIOp::create(body, iteration, counts[dim]);
      }
      Value offset = body.times(index, loop.getStep()[dim]);
      at[dim] = body.plus(loop.getLowerBound()[dim], offset);
    }
    body.cloneBlock(*loop.getBody(), at);
  }

  /// Whether code is better for seeing how `value` is made: a constant, or a multiple of vscale.
  static bool isKnown(Value value) {
    Operation *op = value.getDefiningOp();
    if (isa_and_nonnull<arith::MulIOp>(op))
      return matchPattern(op->getOperand(1), m_Constant()) &&
             op->getOperand(0).getDefiningOp<vector::VectorScaleOp>();
    return isConstant(value) || isa_and_nonnull<memref::GetGlobalOp, vector::VectorScaleOp>(op);
  }

  static Value remake(OpBuilder &builder, Value value) {
    IRMapping mapping;
    for (Value operand : value.getDefiningOp()->getOperands())
      mapping.map(operand, remake(builder, operand));
    return builder.clone(*value.getDefiningOp(), mapping)->getResult(0);
  }

  /// Makes parameters of the values from outside, but for known ones, which are copied in.
  static void capture(func::FuncOp body, SmallVectorImpl<Value> &operands) {
    auto builder = OpBuilder::atBlockBegin(&body.front());
    for (Value value : findCaptured(body.getBody())) {
      Value inside;
      if (isKnown(value)) {
        inside = remake(builder, value);
      } else {
        inside = body.front().addArgument(value.getType(), value.getLoc());
        operands.push_back(value);
      }
      replaceAllUsesInRegionWith(value, inside, body.getBody());
    }
    body.setType(builder.getFunctionType(body.front().getArgumentTypes(), {}));
  }

  scf::ParallelOp loop;
  FoldingBuilder b;
  SmallVector<Value> counts;
  Value total;
};

/// A record of captured values has a fixed size.
bool sharesScalableVectors(scf::ParallelOp loop) {
  return llvm::any_of(findCaptured(loop.getRegion()), [](Value value) {
    return isScalable(value.getType()) && !isConstant(value);
  });
}

bool canThread(scf::ParallelOp loop) {
  return loop->getParentOfType<func::FuncOp>() && loop.getNumReductions() == 0 &&
         !sharesScalableVectors(loop);
}

void askHostForThreads(ModuleOp module, int cap) {
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function->hasAttr(kThreadCountTag))
      continue;
    Operation *ret = function.front().getTerminator();
    FoldingBuilder b(function.getLoc(), ret);
    Value count = b.index(cap);
    if (cap > 1)
      count = arith::MinSIOp::create(
          b, count,
          callSupport(b, "__pleat_count_threads", b.getIndexType(), function.getArgument(0)));
    ret->setOperand(0, count);
  }
}

} // namespace

LogicalResult outlineParallelLoops(ModuleOp module, const CodegenOptions &options) {
  for (scf::ForallOp forall : collect<scf::ForallOp>(module))
    if (failed(upstream::turnIntoParallel(forall)))
      return emitError(forall.getLoc(), "cannot compile 'scf.forall' with results");
  // Each thread has a length of its own.
  int cap = changesVectorLength(module) ? 1 : options.threads;
  askHostForThreads(module, cap);
  if (cap == 1)
    return success();
  SmallVector<scf::ParallelOp> loops;
  module.walk<WalkOrder::PreOrder>([&](scf::ParallelOp loop) {
    if (!canThread(loop))
      return WalkResult::advance();
    loops.push_back(loop);
    return WalkResult::skip();
  });
  SymbolTable symbols(module);
  for (scf::ParallelOp loop : loops)
    ChunkOutliner(loop).run(symbols, cap);
  return success();
}

} // namespace pleat

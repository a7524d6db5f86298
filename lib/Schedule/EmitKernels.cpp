// Replaces each group, and each linalg op on memrefs, by its loops.

#include "Emit/ConstantPool.h"
#include "Emit/Cpu/Program.h"
#include "Emit/Cpu/Scan.h"
#include "Emit/Gpu/Grid.h"
#include "Emit/Group.h"
#include "Emit/Outline.h"
#include "Formula/Print.h"
#include "Fusion/Assertions.h"
#include "Fusion/Fusion.h"
#include "Fusion/RaiseScan.h"
#include "Fusion/TensorOps.h"
#include "Schedule/Passes.h"
#include "Support/DeadOps.h"
#include "Support/Elements.h"
#include "Support/LinalgLoops.h"
#include "Support/Memory.h"
#include "Support/Steps.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace pleat::schedule {

#define GEN_PASS_DEF_EMITKERNELSPASS
#include "pleat/Passes.h.inc"

namespace {

using MemrefPair = std::pair<Value, Value>;

/// The operands that must not overlap for `op`'s points to be visited in any order. Fails when the
/// order is known to matter, or `op` is no plain formula.
FailureOr<SmallVector<MemrefPair>> findPossibleOverlaps(linalg::LinalgOp op) {
  if (!isSchedulable(op))
    return failure();
  SmallVector<MemrefPair> pairs;
  for (OpOperand &init : op.getDpsInitsMutable()) {
    if (mayOverlapItself(cast<MemRefType>(init.get().getType())))
      return failure();
    for (OpOperand &other : op->getOpOperands().take_front(init.getOperandNumber())) {
      if (op.isScalar(&other) || (op.isDpsInput(&other) && !readsElements(other)))
        continue;
      if (other.get() != init.get()) {
        if (!areDistinct(other.get(), init.get()))
          pairs.emplace_back(other.get(), init.get());
      } else if (op.isDpsInit(&other) || !getReducedLoops(op).empty() ||
                 op.getMatchingIndexingMap(&other) != op.getMatchingIndexingMap(&init)) {
        return failure();
      }
    }
  }
  return pairs;
}

/// Whether two slices of one memref share elements, and yet do not start at the same one.
bool areShifted(Value left, Value right) {
  auto first = left.getDefiningOp<memref::SubViewOp>();
  auto second = right.getDefiningOp<memref::SubViewOp>();
  if (!first || !second || first.getSource() != second.getSource() || !first.hasUnitStride() ||
      !second.hasUnitStride() || first.getStaticOffsets() == second.getStaticOffsets())
    return false;
  return llvm::all_of(
      llvm::zip_equal(first.getStaticOffsets(), second.getStaticOffsets(), first.getStaticSizes()),
      [](auto dim) {
        auto [from, to, size] = dim;
        return ShapedType::isStatic(from) && ShapedType::isStatic(to) &&
               (ShapedType::isDynamic(size) ? std::abs(to - from) <= 1
                                            : std::abs(to - from) < size);
      });
}

/// An op that reads a shifted slice of its own output means its loops, in their order.
void unfoldRecurrence(linalg::LinalgOp op) {
  if (!op.hasPureBufferSemantics() || !isSchedulable(op) ||
      llvm::none_of(op.getDpsInputs(), [&](Value input) {
        return llvm::any_of(op.getDpsInits(), [&](Value init) { return areShifted(input, init); });
      }))
    return;
  buildLinalgLoops(OpBuilder(op), op);
  op->erase();
}

/// Guards that hold if no pair overlaps.
Guards findGaps(Emitter &emitter, ArrayRef<MemrefPair> pairs) {
  Program &program = emitter.program;
  auto bytesSpanned = [&](Value memref) {
    const Buffer &buffer = *emitter.wrap(memref);
    Index first = buffer.offset, last = buffer.offset;
    for (auto [size, stride] : llvm::zip_equal(buffer.shape, buffer.strides)) {
      first = first + emitter.min(program.multiply(size - 1, stride), 0);
      last = last + emitter.max(program.multiply(size - 1, stride), 0);
    }
    Index base =
        program.makeSymbol(memref::ExtractAlignedPointerAsIndexOp::create(emitter.builder, memref));
    int64_t bytes = bytesOf(buffer.element);
    return std::pair(base + first * bytes, base + (last + 1) * bytes);
  };
  Guards apart;
  for (auto [left, right] : pairs) {
    auto [leftBegin, leftEnd] = bytesSpanned(left);
    auto [rightBegin, rightEnd] = bytesSpanned(right);
    apart.push_back(emitter.max(leftBegin - rightEnd, rightBegin - leftEnd));
  }
  return apart;
}

/// Whether `memref` is part of a row-major buffer, with no element repeated.
bool isCutFromDense(Value memref) {
  if (cast<MemRefType>(memref.getType()).getLayout().isIdentity())
    return true;
  Operation *view = memref.getDefiningOp();
  if (auto slice = dyn_cast_if_present<memref::SubViewOp>(view))
    return llvm::none_of(slice.getStaticStrides(),
                         [](int64_t step) { return step == 0 || ShapedType::isDynamic(step); }) &&
           isCutFromDense(slice.getSource());
  return isa_and_nonnull<memref::CastOp, memref::CollapseShapeOp, memref::ExpandShapeOp,
                         memref::TransposeOp>(view) &&
         isa<MemRefType>(view->getOperand(0).getType()) && isCutFromDense(view->getOperand(0));
}

/// Adds guards that hold if each stride steps over all that the smaller ones reach, so that no two
/// elements of `memref` are one.
void requireOwnElements(Emitter &emitter, Value memref, Guards &guards) {
  if (isCutFromDense(memref))
    return;
  const Buffer &buffer = *emitter.wrap(memref);
  Indices steps = llvm::map_to_vector<4>(
      buffer.strides, [&](const Index &stride) { return emitter.max(stride, stride * -1); });
  for (auto [dim, step] : llvm::enumerate(steps)) {
    Index reach;
    for (auto [other, size, each] : llvm::enumerate(buffer.shape, steps))
      if (other != dim)
        reach = reach + emitter.select(step - each, emitter.program.multiply(size - 1, each), 0);
    guards.push_back(emitter.max(Index(1) - buffer.shape[dim], step - reach - 1));
  }
}

std::string explainUnscheduled(linalg::LinalgOp op) {
  if (isSchedulable(op))
    return "a result shares memory with an operand or with itself, so the order of points matters";
  for (Operation &inner : op.getBlock()->without_terminator()) {
    if (inner.getNumRegions() > 0)
      return llvm::formatv("its body has '{0}', which has a region", inner.getName());
    if (!isMemoryEffectFree(&inner))
      return llvm::formatv("its body has '{0}', which touches memory or has another effect",
                           inner.getName());
  }
  for (Type type : op->getOperandTypes())
    if (Type element = getElementTypeOrSelf(type); !element.isIntOrIndexOrFloat())
      return "its elements are " + spell(element);
  return "it is no formula that writes each element of its result exactly once";
}

bool isInStep(Operation *op) {
  return op && (op->hasAttr(weights::kStepTag) || isInStep(op->getParentOp()));
}

/// What prepares the weights is no part of a call, so it is neither reported, timed nor tuned.
CodegenOptions optionsAt(Operation *op, CodegenOptions options) {
  if (isInStep(op)) {
    options.onGroup = nullptr;
    options.profile = false;
  }
  return options;
}

Planning planningAt(Emitter &emitter, Operation *op) {
  return {emitter.program, emitter.options, *emitter.plans,
          !emitter.options.target.device && !op->getParentOfType<scf::ParallelOp>()};
}

/// Plans and emits the emitter's program, in the place of `op`.
LogicalResult schedule(Emitter &emitter, Operation *op, bool mayOutline) {
  if (emitter.options.target.device)
    return grid::emitProgram(emitter);
  FailureOr<std::vector<Group>> groups = planGroups(planningAt(emitter, op));
  if (succeeded(groups))
    emitGroups(emitter, *groups, mayOutline);
  return groups;
}

/// If the innermost `loop` is a scan of independent rows, replaces its nest.
LogicalResult vectorizeScan(scf::ForOp loop, const CodegenOptions &options) {
  Program program(loop.getLoc());
  std::optional<RaisedScan> raised = raiseScan(program, loop);
  if (!raised)
    return success();
  Emitter emitter(raised->nest, program, options);
  PlanMemory plans;
  emitter.plans = &plans;
  for (auto [memref, buffer] : raised->buffers)
    *buffer = *emitter.wrap(memref);
  if (findScanLanes(program, raised->scan).empty())
    return success();

  Stage stage = raised->scan.asStage();
  nameLoops(program, stage);
  GroupReport report{printFormula(program, stage, options)};
  report.key = keyOfFormula(report.formula);
  PlannedScan planned{};
  FailureOr<Plan> plan = choosePlan(options, report.key, loop.getLoc(), [&](Choices &choices) {
    planned = planScan(planningAt(emitter, raised->nest), raised->scan, choices);
  });
  if (failed(plan))
    return failure();
  report.plan = std::move(*plan);
  report.cycles = planned.cycles;
  report.stages.push_back(
      {{},
       printLoops(stage),
       llvm::formatv("a scan of {0} rows at a time", planned.vectors * planned.lanes)});
  for (Operation *each = loop; each != raised->nest->getParentOp(); each = each->getParentOp())
    report.stages.back().ops.push_back(each->getLoc());

  SmallVector<MemrefPair> pairs;
  for (auto [number, first] : llvm::enumerate(raised->buffers))
    for (auto [memref, buffer] : llvm::drop_begin(raised->buffers, number + 1))
      if ((raised->written.contains(buffer) || raised->written.contains(first.second)) &&
          !areDistinct(memref, first.first))
        pairs.emplace_back(memref, first.first);
  Guards conditions = findGaps(emitter, pairs);
  for (auto [memref, buffer] : raised->buffers)
    if (raised->written.contains(buffer))
      requireOwnElements(emitter, memref, conditions);
  for (Var var : llvm::concat<const Var>(raised->scan.rows, ArrayRef(raised->scan.along)))
    conditions.push_back(var->extent - 1);
  emitter.branch(
      emitter.allHold(conditions), {},
      [&] {
        emitGroup(emitter, report, stage, [&] { emitScan(emitter, raised->scan, planned); });
        return Values();
      },
      [&] {
        emitter.builder.clone(*raised->nest)->walk([](scf::ForOp each) { markFinished(each); });
        return Values();
      });
  raised->nest->erase();
  return success();
}

/// A nest has one innermost loop if it is a scan, so replacing it leaves the others.
LogicalResult vectorizeScans(Operation *root, const CodegenOptions &options) {
  SmallVector<scf::ForOp> innermost = collect<scf::ForOp>(root);
  llvm::erase_if(innermost, [](scf::ForOp loop) { return collect<scf::ForOp>(loop).size() > 1; });
  return success(llvm::all_of(innermost, [&](scf::ForOp loop) {
    return succeeded(vectorizeScan(loop, optionsAt(loop, options)));
  }));
}

class EmitKernelsPass : public impl::EmitKernelsPassBase<EmitKernelsPass> {
public:
  explicit EmitKernelsPass(CodegenOptions options) : options(std::move(options)) {}

  void getDependentDialects(DialectRegistry &registry) const override {
    insertShapedDependencies(registry);
    Base::getDependentDialects(registry);
    if (options.target.device)
      grid::insertDependencies(registry);
  }

  void runOnOperation() override {
    getOperation().walk(unfoldRecurrence);
    if (failed(vectorizeScans(getOperation(), options)))
      return signalPassFailure();
    SmallVector<Operation *> kernels;
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<kernel::GroupOp, linalg::LinalgOp, memref::CopyOp>(op))
        kernels.push_back(op);
      return isa<kernel::GroupOp>(op) ? WalkResult::skip() : WalkResult::advance();
    });
    auto functions = llvm::to_vector(getOperation().getOps<func::FuncOp>());
    SymbolTable symbols(getOperation());
    Shared shared{symbols, ConstantPool(symbols), Outliner(symbols), kernels.size() > 1};
    // Last first, so that an op inside another's body is done before that body is copied.
    for (Operation *op : llvm::reverse(kernels))
      if (failed(replace(op, shared)))
        return signalPassFailure();
    shared.constants.table.commit();
    for (func::FuncOp function : functions)
      if (options.profile && !isInStep(function))
        timeOwnLoops(function.getBody(), options);
    if (options.target.device)
      grid::launchParallelLoops(getOperation(), options);
    expandCheckedValues(getOperation(), /*canStop=*/!options.target.device);
    // Constants that were packed have no use left.
    for (auto function : getOperation().getOps<func::FuncOp>())
      eraseDeadOps(function);
  }

private:
  struct Shared {
    SymbolTable &symbols;
    ConstantPool constants;
    Outliner outliner;
    bool hasSeveralKernels;
    PlanMemory plans;
  };

  LogicalResult replace(Operation *op, Shared &shared) {
    if (op->getNumResults() != 0 || llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>))
      return op->emitOpError("cannot be compiled: it was not bufferized");
    if (auto copy = dyn_cast<memref::CopyOp>(op))
      return replaceCopy(copy, shared);
    Program program(op->getLoc());
    CodegenOptions own = optionsAt(op, options);
    Emitter emitter(op, program, own);
    emitter.symbols = &shared.symbols;
    emitter.constants = &shared.constants;
    emitter.plans = &shared.plans;
    emitter.outliner = &shared.outliner;
    // In a loop, a kernel's scratch memory must be able to leave for the outside.
    bool mayOutline =
        !op->getParentOfType<LoopLikeOpInterface>() && !op->getParentOfType<linalg::LinalgOp>();
    if (auto group = dyn_cast<kernel::GroupOp>(op)) {
      if (failed(buildStages(group, emitter)) ||
          failed(schedule(emitter, op,
                          mayOutline && (shared.hasSeveralKernels || program.stages.size() > 1))))
        return failure();
    } else if (failed(emitLinalg(cast<linalg::LinalgOp>(op), emitter,
                                 mayOutline && shared.hasSeveralKernels))) {
      return failure();
    }
    op->erase();
    return success();
  }

  /// A dense copy is left to `memcpy`.
  LogicalResult replaceCopy(memref::CopyOp copy, Shared &shared) {
    auto isStrided = [](Type type) {
      return isa<MemRefType>(type) && cast<MemRefType>(type).isStrided();
    };
    auto isDense = [](Type type) { return cast<MemRefType>(type).getLayout().isIdentity(); };
    if (!llvm::all_of(copy->getOperandTypes(), isStrided) ||
        llvm::all_of(copy->getOperandTypes(), isDense))
      return success();
    OpBuilder builder(copy);
    Operation *generic =
        linalg::makeMemRefCopyOp(builder, copy.getLoc(), copy.getSource(), copy.getTarget());
    copy.erase();
    return replace(generic, shared);
  }

  static LogicalResult emitLinalg(linalg::LinalgOp op, Emitter &emitter, bool mayOutline) {
    if (!op.getShapesToLoopsMap() || !op.hasPureBufferSemantics())
      return op->emitOpError("cannot be compiled: its loops cannot be derived from its operands");
    FailureOr<SmallVector<MemrefPair>> overlaps = findPossibleOverlaps(op);
    auto emitInSourceOrder = [&] {
      bool isForDevice = emitter.options.target.device != nullptr;
      SmallVector<Operation *> loops = buildLinalgLoops(
          emitter.builder, op, isForDevice && failed(overlaps) && grid::hasIndependentPoints(op));
      // LLVM takes seconds to unroll a small nest, and overlapping operands are rare.
      for (Operation *loop : loops)
        if (!isForDevice && (succeeded(overlaps) || loop != loops.back()))
          markFinished(loop);
      return Values();
    };
    if (failed(overlaps)) {
      emitGroup(emitter, {.stages = {{{op.getLoc()}, "", "", explainUnscheduled(op)}}}, {},
                emitInSourceOrder);
      return success();
    }
    LogicalResult result = success();
    Guards apart = findGaps(emitter, *overlaps);
    for (Value init : op.getDpsInits())
      requireOwnElements(emitter, init, apart);
    Value disjoint = emitter.allHold(apart);
    buildStage(op, emitter);
    emitter.branch(
        disjoint, {},
        [&] {
          result = schedule(emitter, op, mayOutline);
          return Values();
        },
        emitInSourceOrder);
    return result;
  }

  CodegenOptions options;
};

} // namespace

std::unique_ptr<Pass> createEmitKernelsPass(const CodegenOptions &options) {
  return std::make_unique<EmitKernelsPass>(options);
}

} // namespace pleat::schedule

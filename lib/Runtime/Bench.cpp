#include "Runtime/Bench.h"

#include "Load/Load.h"
#include "pleat/Dialect/Abstract/Passes.h"
#include "pleat/Dialect/Compute/Passes.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

#include <chrono>
#include <random>

using namespace mlir;

namespace pleat {
namespace {

/// A sample is a batch of calls that takes at least this long, so that the clock's cost is lost.
constexpr double kSampleSeconds = 1e-4;
constexpr std::chrono::milliseconds kTotalTime(500);
constexpr size_t kFewestSamples = 3;

void fillRandomly(Array &array, int valueBits, std::mt19937 &random) {
  ElementType element = array.element();
  int bytes = element.code == TypeCode::Complex ? element.bytes / 2 : element.bytes;
  const llvm::fltSemantics &half =
      element.code == TypeCode::BFloat ? APFloat::BFloat() : APFloat::IEEEhalf();
  const llvm::fltSemantics &wide = bytes == 4 ? APFloat::IEEEsingle() : APFloat::IEEEdouble();
  bool isInteger =
      llvm::is_contained({TypeCode::Int, TypeCode::UInt, TypeCode::Bool}, element.code);
  // Conversion is slow, so the elements are drawn from a pool.
  SmallVector<APInt> pool;
  for (int index = 0; index < 4096; ++index) {
    APFloat number(std::uniform_real_distribution(-1.0, 1.0)(random));
    bool inexact = false;
    number.convert(bytes == 2 ? half : wide, APFloat::rmNearestTiesToEven, &inexact);
    pool.push_back(isInteger ? APInt(8 * bytes, random() % (valueBits == 1 ? 2 : 4))
                             : number.bitcastToAPInt());
  }
  for (size_t at = 0; at < array.bytes().size(); at += bytes)
    llvm::StoreIntToMemory(pool[random() % pool.size()],
                           reinterpret_cast<uint8_t *>(&array.bytes()[at]), bytes);
}

/// Adds up the work of a function in which the sizes that can be known are constants.
class WorkCounter {
public:
  explicit WorkCounter(ModuleOp program) : symbols(program) {}

  FailureOr<Work> count(func::FuncOp original, ArrayRef<SmallVector<int64_t>> shapes) {
    if (!original.getBody().hasOneBlock() || !active.insert(original).second)
      return failure();
    OwningOpRef<func::FuncOp> function = original.clone();
    specialize(*function, shapes);
    Work work;
    LogicalResult result = add(function->front(), 1, work);
    active.erase(original);
    return failed(result) ? FailureOr<Work>(failure()) : work;
  }

private:
  static void specialize(func::FuncOp function, ArrayRef<SmallVector<int64_t>> shapes) {
    auto b = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
    for (auto [argument, shape] : llvm::zip_equal(function.getArguments(), shapes)) {
      auto type = dyn_cast<RankedShaped>(argument.getType());
      if (!isa_and_present<RankedTensorType, MemRefType>(Type(type)) || type.hasStaticShape())
        continue;
      argument.setType(
          type.cloneWith(fromBuiltinShape(shape), type.getElementType()).value_or(type));
      Operation *erased = isa<TensorType>(type) ? tensor::CastOp::create(b, type, argument)
                                                : memref::CastOp::create(b, type, argument);
      argument.replaceAllUsesExcept(erased->getResult(0), erased);
    }
    resolveSizes(function);
  }

  /// The shape of `value`, from its type or from how it was made.
  SmallVector<int64_t> shapeOf(Value value) {
    auto type = dyn_cast<RankedShaped>(value.getType());
    if (!type)
      return {};
    Operation *op = value.getDefiningOp();
    if (!type.hasStaticShape() && isa_and_present<tensor::CastOp, memref::CastOp>(op))
      return shapeOf(op->getOperand(0));
    if (auto tied = dyn_cast_if_present<DestinationStyleOpInterface>(op);
        tied && !type.hasStaticShape())
      return shapeOf(tied.getTiedOpOperand(cast<OpResult>(value))->get());
    return toBuiltinShape(type.getShape()).value_or(SmallVector<int64_t>());
  }

  static void tally(Type type, double count, Work &work) {
    (getElementTypeOrSelf(type).isIntOrIndex() ? work.integerOps : work.floatOps) += count;
  }

  LogicalResult addLinalg(linalg::LinalgOp op, double times, Work &work) {
    SmallVector<int64_t> sizes;
    for (Value operand : op->getOperands())
      sizes.append(shapeOf(operand));
    AffineMap loops = op.getShapesToLoopsMap();
    for (unsigned loop = 0; loop < loops.getNumResults(); ++loop) {
      int64_t size = sizes[loops.getDimPosition(loop)];
      if (ShapedType::isDynamic(size))
        return failure();
      times *= static_cast<double>(size);
    }
    for (Operation &inner : op.getBlock()->without_terminator())
      if (inner.hasTrait<OpTrait::Elementwise>() && !isa<CastOpInterface>(inner) &&
          !inner.getResult(0).getType().isIndex())
        tally(inner.getOperand(inner.getNumOperands() - 1).getType(), times, work);
    return success();
  }

  LogicalResult addCall(func::CallOp call, double times, Work &work) {
    FailureOr<Work> callee =
        count(symbols.lookup<func::FuncOp>(call.getCallee()),
              llvm::map_to_vector(call.getOperands(), [&](Value v) { return shapeOf(v); }));
    if (failed(callee))
      return failure();
    work.floatOps += times * callee->floatOps;
    work.integerOps += times * callee->integerOps;
    return success();
  }

  LogicalResult add(Block &block, double times, Work &work) {
    return success(
        llvm::all_of(block, [&](Operation &op) { return succeeded(add(&op, times, work)); }));
  }

  LogicalResult add(Operation *op, double times, Work &work) {
    if (auto linalg = dyn_cast<linalg::LinalgOp>(op))
      return addLinalg(linalg, times, work);
    if (auto call = dyn_cast<func::CallOp>(op))
      return addCall(call, times, work);
    if (auto contraction = dyn_cast<vector::ContractionOp>(op)) {
      SmallVector<int64_t> bounds;
      contraction.getIterationBounds(bounds);
      tally(contraction.getAccType(), 2 * times * static_cast<double>(llvm::product_of(bounds)),
            work);
      return success();
    }
    if (auto loop = dyn_cast<LoopLikeOpInterface>(op)) {
      std::optional<APInt> trips = loop.getStaticTripCount();
      return trips ? add(loop.getLoopRegions().front()->front(),
                         times * trips->roundToDouble(false), work)
                   : failure();
    }
    return failure(isa<RegionBranchOpInterface, linalg::SoftmaxOp>(op));
  }

  SymbolTable symbols;
  DenseSet<Operation *> active;
};

std::string formatTime(double seconds) {
  if (seconds >= 1)
    return llvm::formatv("{0:F3} s", seconds);
  return seconds >= 1e-3 ? llvm::formatv("{0:F3} ms", 1e3 * seconds).str()
                         : llvm::formatv("{0:F3} us", 1e6 * seconds).str();
}

} // namespace

llvm::Expected<std::vector<Array>> randomArguments(const Signature &function) {
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  std::vector<Array> arrays;
  for (const Operand &operand : function.arguments) {
    std::vector<int64_t> shape = operand.shape;
    llvm::replace(shape, Operand::kDynamic, kBenchSize);
    llvm::Expected<Array> array = Array::allocate(operand.element, shape);
    if (!array)
      return array.takeError();
    fillRandomly(arrays.emplace_back(std::move(*array)), operand.valueBits, random);
  }
  return arrays;
}

Work countWork(ModuleOp program, const Signature &function, ArrayRef<Array> arguments) {
  SmallVector<SmallVector<int64_t>> shapes;
  for (const Array &argument : arguments)
    shapes.emplace_back(argument.shape());
  // The counter knows linalg ops, so it gets a copy in which compute ops have become those.
  OwningOpRef<ModuleOp> copy = program.clone();
  PassManager pm(program.getContext());
  pm.addPass(compute::createLowerComputePass());
  pm.addPass(abstract::createLowerAbstractPass());
  ScopedDiagnosticHandler leaveErrorsToCompiler(program.getContext(), [](Diagnostic &) {});
  if (failed(pm.run(*copy)))
    return {};
  return WorkCounter(*copy)
      .count(copy->lookupSymbol<func::FuncOp>(function.name), shapes)
      .value_or(Work());
}

llvm::Expected<double> timeCalls(Kernel &kernel, int64_t calls) {
  auto start = std::chrono::steady_clock::now();
  for (int64_t call = 0; call < calls; ++call)
    if (llvm::Error error = kernel.call())
      return error;
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

llvm::Error benchmark(const Subject &subject, Work work, raw_ostream &os) {
  // The first call pays for page faults and for starting the threads.
  if (llvm::Error error = subject.call(1).takeError())
    return error;
  std::vector<double> samples;
  int64_t batch = 1;
  int64_t calls = 0;
  auto end = std::chrono::steady_clock::now() + kTotalTime;
  auto hasTime = [&] { return std::chrono::steady_clock::now() < end; };
  while (hasTime() || samples.size() < kFewestSamples) {
    llvm::Expected<double> seconds = subject.call(batch);
    if (!seconds)
      return seconds.takeError();
    // A device may have nothing to do in any number of calls.
    if (*seconds < kSampleSeconds && hasTime()) {
      batch *= 2;
      continue;
    }
    calls += batch;
    samples.push_back(*seconds / static_cast<double>(batch));
  }
  llvm::sort(samples);
  double median = samples[samples.size() / 2];
  double bytes = 0;
  for (const Array &array : llvm::concat<const Array>(subject.arguments, subject.results))
    bytes += static_cast<double>(array.bytes().size());

  os << "@" << subject.name << ": " << formatTime(median) << " (median of " << calls
     << " calls; best " << formatTime(samples.front()) << ")";
  if (median > 0 && work.floatOps + work.integerOps > 0)
    os << llvm::formatv(work.floatOps >= work.integerOps ? ", {0:F2} GFLOP/s" : ", {0:F2} GOP/s",
                        std::max(work.floatOps, work.integerOps) / median / 1e9);
  if (median > 0)
    os << llvm::formatv(", {0:F2} GB/s", bytes / median / 1e9);
  os << "\n";
  return llvm::Error::success();
}

} // namespace pleat

#include "Emit/Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pleat::schedule {

void markFinished(Operation *loop) {
  MLIRContext *context = loop->getContext();
  BoolAttr yes = BoolAttr::get(context, true);
  auto unroll = LLVM::LoopUnrollAttr::get(context, yes, {}, {}, {}, {}, {}, {});
  loop->setAttr("loop_annotation", LLVM::LoopAnnotationAttr::get(context, {}, {}, {}, unroll, {},
                                                                 {}, {}, {}, {}, {}, {},
                                                                 /*isVectorized=*/yes, {}, {}, {}));
}

Values Emitter::loop(const Index &begin, const Index &end, const Index &step, ValueRange carried,
                     function_ref<Values(const Index &, ValueRange)> body) {
  Range distance = (end - begin).getRange();
  if (distance.high <= 0)
    return carried;
  if (distance.low > 0 && (distance.high <= step.getRange().low || end - begin == step))
    return body(begin, carried);

  // Counting trips keeps the step visible as a factor, which tells what the index is a multiple of.
  // That is not worth a division at run time.
  bool countsTrips = step.getConstant() || (end - begin).isMultipleOf(step);
  Index limit = countsTrips ? ceilDiv(end - begin, step) : end - begin;
  Value zero = valueOf(Index(0)), bound = valueOf(limit), stride = valueOf(countsTrips ? 1 : step);
  auto forOp = scf::ForOp::create(builder, zero, bound, stride, carried,
                                  [](OpBuilder &, Location, Value, ValueRange) {});
  if (!leaveLoopsToLLVM)
    markFinished(forOp);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(forOp.getBody());
  Index counter = program.makeSymbol(forOp.getInductionVar(), {0, (limit - 1).getRange().high});
  Values next =
      body(begin + program.multiply(counter, countsTrips ? step : 1), forOp.getRegionIterArgs());
  scf::YieldOp::create(builder, next);
  return forOp.getResults();
}

Span Emitter::spanAt(const Index &origin, const Axis &axis) {
  return {origin, compute(program.spanAt(origin, axis).size)};
}

void Emitter::forEachSpan(const Index &extent, const Index &step,
                          function_ref<void(const Span &)> body) {
  loop(0, extent, step, {}, [&](const Index &origin, ValueRange) {
    body(spanAt(origin, {extent, step}));
    return Values();
  });
}

Values Emitter::branch(Value condition, TypeRange types, function_ref<Values()> then,
                       function_ref<Values()> otherwise) {
  std::optional<int64_t> known = condition ? getConstantIntValue(condition) : 1;
  if (known && *known)
    return then();
  if (known)
    return otherwise ? otherwise() : Values();
  auto ifOp = scf::IfOp::create(builder, types, condition, /*addThenBlock=*/true,
                                /*addElseBlock=*/static_cast<bool>(otherwise));
  OpBuilder::InsertionGuard guard(builder);
  for (auto [region, body] : llvm::zip_equal(ifOp->getRegions(), std::array{then, otherwise})) {
    if (!body)
      continue;
    builder.setInsertionPointToStart(&region.front());
    Values results = body();
    scf::YieldOp::create(builder, results);
  }
  return ifOp.getResults();
}

void Emitter::when(Value condition, function_ref<void()> body) {
  branch(condition, {}, [&] {
    body();
    return Values();
  });
}

void Emitter::allocate(Buffer &buffer) {
  Index size = program.countElements(buffer);
  Values dynamicSizes;
  if (!size.getConstant())
    dynamicSizes.push_back(valueOf(size));
  auto type = MemRefType::get({size.getConstant().value_or(ShapedType::kDynamic)}, buffer.element);
  buffer.memory = memref::AllocOp::create(builder, type, dynamicSizes,
                                          builder.getI64IntegerAttr(options.target.cacheLineBytes));
}

void Emitter::release(Buffer &buffer) { memref::DeallocOp::create(builder, buffer.memory); }

void Emitter::allocateScratch(Buffer &buffer) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(scopes.back().marker);
  allocate(buffer);
  scopes.back().buffers.push_back(&buffer);
}

Index Emitter::computeForScratch(function_ref<Index()> size) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(scopes.back().marker);
  return size();
}

Buffer *Emitter::makeScratch(Type element, ArrayRef<Index> shape) {
  Buffer *buffer = program.makeBuffer(element, shape);
  allocateScratch(*buffer);
  return buffer;
}

void Emitter::withOwnValues(Region &region, function_ref<void()> body) {
  llvm::SaveAndRestore<std::map<Index, Value>> outside(indexValues, {});
  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&region);
  body();
  scf::YieldOp::create(builder);
  program.forgetValuesIn(region);
}

void Emitter::withScratchScope(function_ref<void()> body) {
  scopes.push_back({arith::ConstantIndexOp::create(builder, 0)});
  body();
  ScratchScope scope = scopes.pop_back_val();
  for (Buffer *buffer : llvm::reverse(scope.buffers))
    release(*buffer);
  scope.marker->erase();
}

} // namespace pleat::schedule

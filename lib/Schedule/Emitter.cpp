#include "Schedule/Emitter.h"

#include "Schedule/Constants.h"
#include "Upstream/Fold.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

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

Emitter::Emitter(Operation *before, Program &program, const CodegenOptions &options)
    : builder(before->getLoc(), before), program(program), options(options),
      mayShare(!options.target.device && !before->getParentOfType<scf::ParallelOp>()),
      entry(&before->getParentWithTrait<OpTrait::IsIsolatedFromAbove>()->getRegion(0).front()) {
  if (options.target.scalableBits)
    program.vscale = readVscale();
}

Index Emitter::readVscale() {
  return program.makeSymbol(vector::VectorScaleOp::create(builder), {1, options.target.maxVscale});
}

Value Emitter::constant(TypedAttr value) {
  Value &result = scalars[value];
  if (!result) {
    OpBuilder atEntry = OpBuilder::atBlockBegin(entry);
    result = arith::ConstantOp::create(atEntry, builder.getLoc(), value);
  }
  return result;
}

bool Emitter::isAvailable(Value value) const {
  Operation *definition = value.getDefiningOp();
  if (!definition)
    return true;
  Block *block = builder.getInsertionBlock();
  Block::iterator point = builder.getInsertionPoint();
  while (block && block != definition->getBlock()) {
    point = block->getParentOp()->getIterator();
    block = block->getParentOp()->getBlock();
  }
  return block && (point == block->end() || definition->isBeforeInBlock(&*point));
}

Value Emitter::valueOf(const Atom *atom) {
  assert(atom->kind != Atom::Loop && "loop variables are substituted before emission");
  if (atom->kind == Atom::Symbol)
    return atom->value;
  Value left = valueOf(atom->left), right = valueOf(atom->right);
  if (atom->kind == Atom::Product)
    return arith::MulIOp::create(builder, left, right);
  if (atom->left.getRange().low >= 0)
    return arith::DivUIOp::create(builder, left, right);
  return arith::FloorDivSIOp::create(builder, left, right);
}

Value Emitter::valueOf(const Index &index) {
  if (std::optional<int64_t> known = index.getConstant())
    return constant(builder.getIndexAttr(*known));
  if (auto found = indexValues.find(index);
      found != indexValues.end() && isAvailable(found->second))
    return found->second;

  // The constant is added last, and older atoms first, so that partial sums are shared and
  // loop-invariant.
  auto [atom, factor] = index.getTerms().back();
  Index last = index.getOffset() ? Index(index.getOffset()) : Index(atom) * factor;
  Value value;
  if (last != index) {
    Value rest = valueOf(index - last);
    value = arith::AddIOp::create(builder, rest, valueOf(last));
  } else if (factor != 1) {
    Value unscaled = valueOf(Index(atom));
    value = arith::MulIOp::create(builder, unscaled, valueOf(Index(factor)));
  } else {
    value = valueOf(atom);
  }
  return indexValues[index] = value;
}

Value Emitter::allHold(ArrayRef<Index> guards) {
  if (llvm::any_of(guards, [](const Index &guard) { return guard.getRange().high < 0; }))
    return constant(builder.getBoolAttr(false));
  Value all;
  for (const Index &guard : guards) {
    if (guard.getRange().low >= 0)
      continue;
    Value left = valueOf(guard - guard.getOffset());
    Value holds = folded<arith::CmpIOp>(builder, arith::CmpIPredicate::sge, left,
                                        valueOf(Index(-guard.getOffset())));
    all = all ? arith::AndIOp::create(builder, all, holds) : holds;
  }
  return all;
}

Index Emitter::min(const Index &left, const Index &right) {
  Range difference = (left - right).getRange(), l = left.getRange(), r = right.getRange();
  if (difference.high <= 0)
    return left;
  if (difference.low >= 0)
    return right;
  Value first = valueOf(left);
  return program.makeSymbol(arith::MinSIOp::create(builder, first, valueOf(right)),
                            {std::min(l.low, r.low), std::min(l.high, r.high)});
}

Index Emitter::max(const Index &left, const Index &right) {
  Range difference = (left - right).getRange(), l = left.getRange(), r = right.getRange();
  if (difference.low >= 0)
    return left;
  if (difference.high <= 0)
    return right;
  Value first = valueOf(left);
  return program.makeSymbol(arith::MaxSIOp::create(builder, first, valueOf(right)),
                            {std::max(l.low, r.low), std::max(l.high, r.high)});
}

Index Emitter::select(const Index &guard, const Index &then, const Index &otherwise) {
  if (then == otherwise || guard.getRange().low >= 0)
    return then;
  if (guard.getRange().high < 0)
    return otherwise;
  Range t = then.getRange(), o = otherwise.getRange();
  Values operands{allHold(guard), valueOf(then), valueOf(otherwise)};
  return program.makeSymbol(arith::SelectOp::create(builder, operands),
                            {std::min(t.low, o.low), std::max(t.high, o.high)});
}

Index Emitter::floorDiv(const Index &index, const Index &divisor) {
  if (std::optional<int64_t> known = divisor.getConstant())
    return program.floorDiv(index, std::max<int64_t>(*known, 1));
  if (std::optional<int64_t> ratio = index.ratioTo(divisor))
    return *ratio;
  int64_t most = index.getRange().high;
  if (most != Range::kUnbounded)
    most /= std::max<int64_t>(divisor.getRange().low, 1);
  if (most <= 0)
    return 0;
  Value dividend = valueOf(index);
  return program.makeSymbol(arith::DivUIOp::create(builder, dividend, valueOf(divisor)), {0, most});
}

Index Emitter::sizeOf(Value shaped, unsigned dim) {
  auto [place, isNew] = sizes.try_emplace({shaped, dim});
  if (isNew) {
    Value size = createDimOp(builder, builder.getLoc(), shaped, dim);
    place->second = program.makeSymbol(size, {0, Range::kUnbounded});
  }
  return place->second;
}

Index Emitter::indexOf(Value scalar) {
  // Sizes are looked up by their source, so that equal sizes are equal indices.
  if (auto dim = scalar.getDefiningOp<memref::DimOp>())
    if (std::optional<int64_t> position = dim.getConstantIndex())
      if (auto type = dyn_cast<MemRefType>(dim.getSource().getType());
          type && *position >= 0 && *position < type.getRank())
        return sizeOf(dim.getSource(), *position);
  return program.makeSymbol(scalar);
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
  if (axis.extent.isMultipleOf(axis.step))
    return {origin, axis.step};
  // What divides both keeps dividing the lesser.
  Index rest = axis.extent - origin;
  int64_t unit = std::gcd(axis.step.getConstant().value_or(1), rest.getOffset());
  for (const Index::Term &term : rest.getTerms())
    unit = std::gcd(unit, term.factor);
  return {origin, min(program.floorDiv(axis.step, unit), program.floorDiv(rest, unit)) * unit};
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

Buffer *Emitter::wrap(Value memref) {
  auto type = cast<MemRefType>(memref.getType());
  Indices shape;
  for (int64_t dim : llvm::seq(type.getRank()))
    shape.push_back(sizeOf(memref, dim));
  Buffer *buffer = program.makeBuffer(type.getElementType(), shape);
  if (constants)
    buffer->bytes = constants->bytesOf(memref);
  auto metadata = memref::ExtractStridedMetadataOp::create(builder, memref);
  if (!type.getLayout().isIdentity()) {
    auto [strides, offset] = type.getStridesAndOffset();
    auto choose = [&](int64_t known, Value dynamic) {
      return ShapedType::isDynamic(known) ? program.makeSymbol(dynamic) : Index(known);
    };
    for (auto [dim, stride] : llvm::enumerate(strides))
      buffer->strides[dim] = choose(stride, metadata.getStrides()[dim]);
    buffer->offset = choose(offset, metadata.getOffset());
  }
  Index last = buffer->offset;
  for (auto [size, stride] : llvm::zip_equal(shape, buffer->strides))
    last = last + max(program.multiply(size - 1, stride), 0);
  auto flat = MemRefType::get({ShapedType::kDynamic}, buffer->element, MemRefLayoutAttrInterface(),
                              type.getMemorySpace());
  buffer->memory = memref::ReinterpretCastOp::create(
      builder, flat, metadata.getBaseBuffer(), builder.getIndexAttr(0),
      ArrayRef<OpFoldResult>{valueOf(last + 1)}, ArrayRef<OpFoldResult>{builder.getIndexAttr(1)});
  return buffer;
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

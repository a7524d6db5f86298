#include "Dialect/Array/Lower/Routine.h"

#include "Support/Assertions.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::array {
namespace {

/// Less work than this does not pay for a thread.
constexpr int64_t kCyclesOfAPiece = 32'000;
constexpr int64_t kMaxPieces = 64;
constexpr int64_t kMaxLanes = 16;
/// These loops have their vectors already, and LLVM would take long to unroll them.
constexpr StringLiteral kFinishedLoop =
    "#llvm.loop_annotation<unroll = <disable = true>, isVectorized = true>";

/// Each dimension alone, but for the `count` that start at `dim`.
SmallVector<ReassociationIndices> groupsWith(int64_t rank, int64_t dim, int64_t count) {
  SmallVector<ReassociationIndices> groups;
  for (int64_t each : llvm::seq(rank)) {
    if (each <= dim || each >= dim + count)
      groups.emplace_back();
    groups.back().push_back(each);
  }
  return groups;
}

RankedTensorType typeWithSizes(ArrayRef<OpFoldResult> sizes, Type element) {
  return RankedTensorType::get(decomposeMixedValues(sizes).first, element);
}

/// Of a slice that starts at 0 but in one dimension.
struct Placement {
  Placement(size_t rank, int64_t dim, Value start)
      : offsets(rank, getAsIndexOpFoldResult(start.getContext(), 0)),
        steps(rank, getAsIndexOpFoldResult(start.getContext(), 1)) {
    offsets[dim] = getAsOpFoldResult(start);
  }

  SmallVector<OpFoldResult> offsets, steps;
};

} // namespace

Variable::Variable(Routine &routine, Value start) : routine(routine), value(start) {
  routine.variables.push_back(this);
}

Variable::~Variable() { llvm::erase(routine.variables, this); }

Operand::Operand(Value tensor) : Operand(tensor, firstLoops(tensorTypeOf(tensor).getRank())) {}

SmallVector<int64_t> firstLoops(int64_t count) { return llvm::to_vector(llvm::seq(count)); }

SmallVector<int64_t> loopsEndingIn(int64_t axis, int64_t rank) {
  SmallVector<int64_t> loops = firstLoops(rank - 1);
  loops.insert(loops.begin() + axis, rank - 1);
  return loops;
}

//===--- Numbers ---===//

Value Routine::product(ValueRange sizes) {
  Value all = index(1);
  for (Value size : sizes)
    all = times(all, size);
  return all;
}

Value Routine::toReal(Value index, Type element) {
  return make<arith::SIToFPOp>(element, castInteger(index, getI64Type()));
}

int64_t Routine::lanesOf(Type element) const {
  return std::clamp<int64_t>(options.target.vectorBits / (8 * bytesOf(element)), 2, kMaxLanes);
}

Value Routine::splat(Value number, int64_t lanes) {
  if (lanes == 1)
    return number;
  return vector::BroadcastOp::create(*this, VectorType::get(lanes, number.getType()), number);
}

//===--- Tensors ---===//

Value Routine::empty(ValueRange sizes, Type element) {
  // A size that is negative fails its check when the program runs.
  SmallVector<OpFoldResult> mixed = llvm::map_to_vector(sizes, [](Value size) {
    return getConstantIntValue(size).value_or(0) < 0 ? OpFoldResult(size) : getAsOpFoldResult(size);
  });
  return tensor::EmptyOp::create(*this, mixed, element);
}

Value Routine::filled(ValueRange sizes, Value number) {
  return linalg::FillOp::create(*this, number, empty(sizes, number.getType())).getResult(0);
}

Value Routine::castTo(Value tensor, Type type) {
  if (!tensor || tensor.getType() == type)
    return tensor;
  // Sizes that are known to differ fail the second cast when the program runs.
  if (RankedTensorType own = tensorTypeOf(tensor); !tensor::CastOp::areCastCompatible(own, type))
    tensor = tensor::CastOp::create(
        *this, own.clone(SmallVector<int64_t>(own.getRank(), ShapedType::kDynamic)), tensor);
  return tensor::CastOp::create(*this, type, tensor);
}

Value Routine::load(Value tensor, ValueRange at, int64_t lanes) {
  if (lanes == 1)
    return tensor::ExtractOp::create(*this, tensor, at);
  Type element = getElementTypeOrSelf(tensor);
  Value unused = arith::ConstantOp::create(*this, getZeroAttr(element));
  return vector::TransferReadOp::create(*this, VectorType::get(lanes, element), tensor, at, unused,
                                        ArrayRef(true));
}

void Routine::store(Value numbers, Variable &tensor, ValueRange at) {
  if (isa<VectorType>(numbers.getType()))
    tensor =
        vector::TransferWriteOp::create(*this, numbers, tensor, at, ArrayRef(true)).getResult();
  else
    tensor = tensor::InsertOp::create(*this, numbers, tensor, at).getResult();
}

Values Routine::generic(ArrayRef<Operand> inputs, ArrayRef<Operand> outputs, Formula formula) {
  int64_t count = 0;
  for (const Operand &operand : llvm::concat<const Operand>(inputs, outputs))
    for (int64_t loop : operand.loops)
      count = std::max(count, loop + 1);
  Values tensors;
  SmallVector<AffineMap> maps;
  for (const Operand &operand : llvm::concat<const Operand>(inputs, outputs)) {
    auto indices = llvm::map_to_vector(operand.loops, [&](int64_t loop) {
      return loop == Operand::kFirst ? getAffineConstantExpr(0) : getAffineDimExpr(loop);
    });
    tensors.push_back(operand.tensor);
    maps.push_back(AffineMap::get(count, 0, indices, getContext()));
  }
  auto iterators = llvm::map_to_vector(llvm::seq(count), [&](int64_t loop) {
    return llvm::is_contained(outputs.front().loops, loop) ? utils::IteratorType::parallel
                                                           : utils::IteratorType::reduction;
  });
  ValueRange inits = ValueRange(tensors).take_back(outputs.size());
  auto build = [&](OpBuilder &inner, Location, ValueRange elements) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(inner.getBlock());
    linalg::YieldOp::create(*this, formula(elements));
  };
  return linalg::GenericOp::create(*this, TypeRange(inits),
                                   ValueRange(tensors).take_front(inputs.size()), inits, maps,
                                   iterators, build)
      .getResults();
}

Values Routine::map(ValueRange sizes, TypeRange elements, ArrayRef<Operand> inputs,
                    Formula formula) {
  SmallVector<Operand> outputs;
  for (Type element : elements)
    outputs.emplace_back(empty(sizes, element));
  return generic(inputs, outputs, formula);
}

Value Routine::map(ValueRange sizes, Type element, ArrayRef<Operand> inputs,
                   function_ref<Value(ValueRange)> formula) {
  return generic(inputs, Operand(empty(sizes, element)),
                 [&](ValueRange x) { return Values{formula(x)}; })[0];
}

Value Routine::reduce(const Operand &start, ArrayRef<Operand> inputs,
                      function_ref<Value(ValueRange)> formula) {
  return generic(inputs, start, [&](ValueRange x) { return Values{formula(x)}; })[0];
}

Value Routine::position(int64_t loop) { return linalg::IndexOp::create(*this, loop); }

Value Routine::trust(Value value) {
  value.getDefiningOp()->setDiscardableAttr(kTrustedTag, getUnitAttr());
  return value;
}

Value Routine::slice(Value tensor, int64_t dim, Value start, Value count) {
  SmallVector<OpFoldResult> sizes = foldedSizes(*this, getLoc(), tensor);
  sizes[dim] = getAsOpFoldResult(count);
  Placement place(sizes.size(), dim, start);
  return trust(tensor::ExtractSliceOp::create(*this, tensor, place.offsets, sizes, place.steps));
}

Value Routine::paste(Value part, Value whole, int64_t dim, Value start) {
  SmallVector<OpFoldResult> sizes = foldedSizes(*this, getLoc(), part);
  Placement place(sizes.size(), dim, start);
  return trust(
      tensor::InsertSliceOp::create(*this, part, whole, place.offsets, sizes, place.steps));
}

Value Routine::split(Value tensor, int64_t dim, ValueRange parts) {
  if (parts.size() == 1)
    return tensor;
  SmallVector<OpFoldResult> sizes = foldedSizes(*this, getLoc(), tensor);
  SmallVector<OpFoldResult> added = getAsOpFoldResult(parts);
  // A dimension is dynamic just if one of its parts is.
  SmallVector<int64_t> shape(tensorTypeOf(tensor).getShape());
  shape[dim] = getConstantIntValues(added) ? llvm::product_of(*getConstantIntValues(added))
                                           : ShapedType::kDynamic;
  sizes.insert(sizes.erase(sizes.begin() + dim), added.begin(), added.end());
  return trust(
      tensor::ExpandShapeOp::create(*this, typeWithSizes(sizes, getElementTypeOrSelf(tensor)),
                                    castTo(tensor, tensorTypeOf(tensor).clone(shape)),
                                    groupsWith(std::ssize(sizes), dim, std::ssize(parts)), sizes));
}

Value Routine::join(Value tensor, int64_t dim, int64_t count) {
  if (count == 1)
    return tensor;
  return tensor::CollapseShapeOp::create(*this, tensor,
                                         groupsWith(tensorTypeOf(tensor).getRank(), dim, count));
}

Value Routine::joinRows(Value tensor) {
  int64_t rank = tensorTypeOf(tensor).getRank();
  return rank > 1 ? join(tensor, 0, rank - 1) : split(tensor, 0, {index(1), sizesOf(tensor)[0]});
}

Value Routine::splitRows(Value rows, ValueRange leading) {
  return leading.empty() ? join(rows, 0, 2) : split(rows, 0, leading);
}

//===--- Control flow ---===//

Values Routine::state() const {
  return llvm::map_to_vector(variables, [](Variable *each) { return each->value; });
}

void Routine::restore(ValueRange values) {
  for (auto [variable, value] : llvm::zip_equal(variables, values))
    variable->value = value;
}

void Routine::carry(Operation *op, ValueRange more, ArrayRef<Variable *> changed) {
  Values operands(op->getOperands());
  llvm::append_range(operands, more);
  auto types = llvm::map_to_vector(changed, [](Variable *each) { return each->value.getType(); });
  Operation *carrier = rebuild(op, operands, types);
  op->erase();
  carrier->setDiscardableAttr(kTrustedTag, getUnitAttr());
  setInsertionPointAfter(carrier);
  for (auto [variable, result] : llvm::zip_equal(changed, carrier->getResults()))
    variable->value = result;
}

void Routine::loop(Value begin, Value end, int64_t step, Body body) {
  if (std::optional<int64_t> length = getConstantIntValue(minus(end, begin));
      length && *length <= 0)
    return;
  auto op = scf::ForOp::create(*this, begin, end, index(step));
  op->setDiscardableAttr("loop_annotation", parseAttribute(kFinishedLoop, getContext()));
  Block *block = op.getBody();
  Values before = state();
  for (Variable *variable : variables)
    variable->value = block->addArgument(variable->value.getType(), getLoc());
  setInsertionPointToStart(block);
  body(op.getInductionVar());

  SmallVector<Variable *> changed;
  Values starts, nexts;
  llvm::BitVector unchanged(block->getNumArguments());
  for (auto [variable, start, argument] :
       llvm::zip_equal(variables, before, block->getArguments().drop_front())) {
    if (variable->value == argument) {
      unchanged.set(argument.getArgNumber());
      continue;
    }
    changed.push_back(variable);
    starts.push_back(start);
    nexts.push_back(variable->value);
  }
  block->getTerminator()->setOperands(nexts);
  for (unsigned number : unchanged.set_bits())
    block->getArgument(number).replaceAllUsesWith(before[number - 1]);
  block->eraseArguments(unchanged);
  restore(before);
  carry(op, starts, changed);
}

void Routine::loopInVectors(Value begin, Value end, int64_t lanes,
                            function_ref<void(Value, int64_t)> body) {
  Value middle = begin;
  if (lanes > 1) {
    middle = plus(begin, roundDown(minus(end, begin), lanes));
    loop(begin, middle, lanes, [&](Value at) { body(at, lanes); });
  }
  loop(middle, end, 1, [&](Value at) { body(at, 1); });
}

void Routine::nest(ValueRange ends, function_ref<void(Values)> body) {
  if (ends.empty())
    return body({});
  loop(ends.front(), [&](Value outer) {
    nest(ends.drop_front(), [&](Values point) {
      point.insert(point.begin(), outer);
      body(point);
    });
  });
}

void Routine::when(Value condition, function_ref<void()> then, function_ref<void()> otherwise) {
  if (std::optional<int64_t> known = condition ? getConstantIntValue(condition) : 1) {
    if (function_ref<void()> taken = *known ? then : otherwise)
      taken();
    return;
  }
  auto op = scf::IfOp::create(*this, condition, /*withElseRegion=*/true);
  Values before = state();
  auto run = [&](Block *block, function_ref<void()> side) {
    setInsertionPointToStart(block);
    if (side)
      side();
    Values after = state();
    restore(before);
    return after;
  };
  Values ifTrue = run(op.thenBlock(), then), ifFalse = run(op.elseBlock(), otherwise);
  SmallVector<Variable *> changed;
  for (auto [variable, yes, no] : llvm::zip_equal(variables, ifTrue, ifFalse)) {
    if (yes == variable->value && no == variable->value)
      continue;
    changed.push_back(variable);
    op.thenYield().getResultsMutable().append(yes);
    op.elseYield().getResultsMutable().append(no);
  }
  carry(op, {}, changed);
}

Value Routine::countPieces(const Sharing &sharing, Value runs) {
  if (!sharing.cycles)
    return index(1);
  // The invocations of a device have no buffers of dynamic size.
  if (options.target.device)
    return isConstant(sharing.cycles) ? most(runs, index(1)) : index(1);
  Value worthwhile = with<arith::DivUIOp>(sharing.cycles, kCyclesOfAPiece);
  return most(least(least(runs, worthwhile), index(kMaxPieces)), index(1));
}

void Routine::share(const Sharing &sharing, ArrayRef<Variable *> outputs,
                    function_ref<void(Value, Value)> body) {
  Value runs = with<arith::CeilDivUIOp>(sharing.count, sharing.grain);
  Value pieces = countPieces(sharing, runs);
  Values wholes = llvm::map_to_vector(outputs, [](Variable *each) { return each->value; });
  // Even a single trip of an `scf.forall` shows that the results have the sizes of the outputs.
  bool isAlone = isOneInteger(pieces);
  if (isAlone &&
      llvm::all_of(wholes, [](Value each) { return tensorTypeOf(each).hasStaticShape(); }))
    return body(index(0), sharing.count);

  SmallVector<SmallVector<OpFoldResult>> sizes;
  for (Value whole : wholes)
    sizes.push_back(foldedSizes(*this, getLoc(), whole));
  auto op = scf::ForallOp::create(*this, ArrayRef(getAsOpFoldResult(pieces)), wholes, std::nullopt);
  op->setDiscardableAttr(kTrustedTag, getUnitAttr());
  setInsertionPoint(op.getTerminator());
  auto boundary = [&](Value piece) {
    Value earlier = make<arith::DivUIOp>(times(piece, runs), pieces);
    return least(times(earlier, sharing.grain), sharing.count);
  };
  Value begin = isAlone ? index(0) : boundary(op.getInductionVar(0));
  Value length = isAlone ? sharing.count : minus(boundary(plus(op.getInductionVar(0), 1)), begin);
  SmallVector<tensor::ExtractSliceOp> parts;
  for (auto [output, shared, size] : llvm::zip_equal(outputs, op.getRegionIterArgs(), sizes)) {
    size[sharing.dim] = getAsOpFoldResult(length);
    Placement place(size.size(), sharing.dim, begin);
    parts.push_back(
        tensor::ExtractSliceOp::create(*this, shared, place.offsets, size, place.steps));
    output->value = parts.back();
  }
  body(begin, length);
  setInsertionPointToStart(op.getTerminator().getBody());
  for (auto [output, part, result] : llvm::zip_equal(outputs, parts, op.getResults())) {
    tensor::ParallelInsertSliceOp::create(*this, output->value, part.getSource(),
                                          part.getMixedOffsets(), part.getMixedSizes(),
                                          part.getMixedStrides());
    output->value = result;
  }
  setInsertionPointAfter(op);
}

void Routine::require(Value condition, const Twine &fault) {
  if (condition && getConstantIntValue(condition).value_or(0) == 0)
    cf::AssertOp::create(*this, condition, ("'" + name + "' " + fault).str());
}

void Routine::requireSizes(Value tensor, ValueRange sizes, bool broadcasts) {
  Value agree;
  for (auto [stated, own, wanted] :
       llvm::zip_equal(tensorTypeOf(tensor).getShape(), sizesOf(tensor), sizes))
    if (!broadcasts || stated != 1)
      agree = both(agree, is(own, IntTest::eq, wanted));
  require(agree, "has operands whose sizes disagree");
}

} // namespace pleat::array

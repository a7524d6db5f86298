#include "LanesPrograms.h"

#include "Dialect/Lanes/Lanes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Verifier.h"

#include <random>

using namespace mlir;
using pleat::lanes::countLanes;
using pleat::lanes::getShape;

namespace pleat::test {
namespace {

/// Each step takes a vector and gives a vector, or null if it does not apply.
class Generator {
public:
  Generator(MLIRContext &context, ProgramKind kind, unsigned seed)
      : b(UnknownLoc::get(&context), &context), kind(kind), random(seed) {}
  OwningOpRef<ModuleOp> generate();

private:
  int64_t draw(int64_t below) { return static_cast<int64_t>(random() % below); }
  bool mayBePoison() const { return !kind.computes && !kind.hasOneSource; }
  int64_t drawSize() { return std::array{1, 1, 1, 2, 2, 3, 4, 4, 6}[draw(9)]; }
  SmallVector<int64_t> drawOrder(size_t rank);
  SmallVector<int64_t> drawPosition(ArrayRef<Count> shape);
  Shape drawRegrouping(const Count &lanes);
  VectorType vectorOf(ArrayRef<Count> shape) { return lanes::getVectorType(shape, b.getI64Type()); }
  Value index(int64_t value) { return arith::ConstantIndexOp::create(b, value); }
  Value addArgument(Type type) { return body->addArgument(type, b.getLoc()); }
  Value drawIndex(int64_t below) {
    return arith::RemUIOp::create(b, addArgument(b.getIndexType()), index(below));
  }
  Value asVector(Value value) {
    return isa<VectorType>(value.getType()) ? value
                                            : vector::BroadcastOp::create(b, vectorOf({}), value);
  }
  Value drawOperand(ArrayRef<Count> shape);
  Value drawOperandOrScalar(ArrayRef<Count> shape) {
    Value value = drawOperand(shape);
    return shape.empty() ? vector::ExtractOp::create(b, value) : value;
  }
  Value drawMask(const Shape &shape);
  Value drawSteps(Value value, int64_t count);
  Value drawRoundTrip(Value value);
  Value drawAccess(const Shape &shape, Value stored);

  Value reshape(Value v);
  Value transpose(Value v);
  Value broadcast(Value v);
  Value extract(Value v);
  Value insert(Value v);
  Value extractSlice(Value v);
  Value insertSlice(Value v);
  Value interleave(Value v);
  Value deinterleave(Value v);
  Value shuffle(Value v);
  Value elements(Value v);

  Value arithmetic(Value v);
  Value select(Value v);
  Value reduce(Value v);
  Value contract(Value v);
  Value loop(Value v);
  Value branch(Value v);
  Value store(Value v) { return drawAccess(getShape(v.getType()), v); }
  Value load(Value v) { return drawAccess(getShape(v.getType()), {}); }

  ImplicitLocOpBuilder b;
  ProgramKind kind;
  std::mt19937 random;
  Block *body = nullptr;
  /// The vectors that the next op may use.
  SmallVector<Value> known;
  int depth = 0;
};

SmallVector<int64_t> Generator::drawOrder(size_t rank) {
  SmallVector<int64_t> order;
  for (int64_t dim : llvm::seq<int64_t>(static_cast<int64_t>(rank)))
    order.insert(order.begin() + draw(dim + 1), dim);
  return order;
}

SmallVector<int64_t> Generator::drawPosition(ArrayRef<Count> shape) {
  return llvm::map_to_vector(shape, [&](const Count &size) { return draw(size.getCoefficient()); });
}

Shape Generator::drawRegrouping(const Count &lanes) {
  Shape shape(std::max<int64_t>(draw(5), lanes == 1 ? 0 : std::max(1U, lanes.getDegree())), 1);
  for (int64_t dim : ArrayRef(drawOrder(shape.size())).take_front(lanes.getDegree()).vec())
    shape[dim] = Count::term(1, 1);
  for (int64_t rest = lanes.getCoefficient(), factor = 2; rest > 1; ++factor) {
    for (; rest % factor == 0; rest /= factor) {
      Count &size = shape[draw(std::ssize(shape))];
      size = size * factor;
    }
  }
  return shape;
}

Value Generator::drawOperand(ArrayRef<Count> shape) {
  VectorType type = vectorOf(shape);
  for (Value value : known)
    if (countLanes(value.getType()) == countLanes(type) && draw(2))
      return value.getType() == type ? value : vector::ShapeCastOp::create(b, type, value);
  if (kind.hasOneSource)
    return vector::BroadcastOp::create(
        b, type,
        vector::ExtractOp::create(b, known.front(),
                                  drawPosition(getShape(known.front().getType()))));
  switch (draw(8)) {
  case 0: {
    SmallVector<int64_t> lanes(type.isScalable() || draw(2) ? 1 : type.getNumElements());
    for (int64_t &lane : lanes)
      lane = draw(100);
    return arith::ConstantOp::create(b, DenseElementsAttr::get(type, ArrayRef(lanes)));
  }
  case 1:
    return vector::BroadcastOp::create(
        b, type, drawOperandOrScalar(shape.drop_front(draw(std::ssize(shape) + 1))));
  case 2:
  case 3: {
    SmallVector<int64_t> order = drawOrder(shape.size());
    return vector::TransposeOp::create(b, addArgument(vectorOf(applyPermutation(shape, order))),
                                       invertPermutationVector(order));
  }
  default:
    return addArgument(type);
  }
}

/// A mask that is made in another shape, and moved into `shape`.
Value Generator::drawMask(const Shape &shape) {
  SmallVector<int64_t> order = drawOrder(shape.size());
  Shape made(applyPermutation(ArrayRef(shape), order));
  made.insert(made.begin(), 1 + draw(2));
  if (made.back().isFixed())
    made.back() = made.back() + draw(3);
  VectorType type = lanes::getVectorType(made, b.getI1Type());
  SmallVector<int64_t> sizes;
  SmallVector<Value> bounds;
  for (const Count &size : made) {
    sizes.push_back(size.getCoefficient() - (size.isFixed() ? draw(size.getCoefficient()) : 0));
    bounds.push_back(draw(2) ? index(sizes.back()) : drawIndex(2 * size.getCoefficient() + 1));
  }
  Value mask = draw(2) ? vector::CreateMaskOp::create(b, type, bounds).getResult()
                       : vector::ConstantMaskOp::create(b, type, sizes).getResult();
  mask = vector::ExtractOp::create(b, mask, draw(type.getDimSize(0)));
  SmallVector<int64_t> slice(type.getShape().drop_front());
  SmallVector<int64_t> offsets(slice.size());
  offsets.back() = slice.back() - shape[order.back()].getCoefficient();
  slice.back() -= offsets.back();
  mask = vector::ExtractStridedSliceOp::create(b, mask, offsets, slice,
                                               SmallVector<int64_t>(slice.size(), 1));
  return vector::TransposeOp::create(b, mask, invertPermutationVector(order));
}

Value Generator::reshape(Value v) {
  VectorType type = vectorOf(drawRegrouping(countLanes(v.getType())));
  if (draw(2))
    return vector::ShapeCastOp::create(b, type, v);
  return lanes::ShapeCastOp::create(b, type, v, ArrayAttr(), ArrayAttr());
}

Value Generator::transpose(Value v) {
  return vector::TransposeOp::create(b, v, drawOrder(getShape(v.getType()).size()));
}

Value Generator::broadcast(Value v) {
  Shape shape = getShape(v.getType());
  shape.insert(shape.begin(), draw(2), 1);
  bool mayScale = kind.isScalable && countLanes(v.getType()).getDegree() < 2;
  for (Count &size : shape)
    if (size == 1)
      size = Count::term(drawSize(), std::exchange(mayScale, false) ? draw(2) : 0);
  return vector::BroadcastOp::create(b, vectorOf(shape), v);
}

Value Generator::extract(Value v) {
  Shape shape = getShape(v.getType());
  shape.truncate(std::min<size_t>(shape.size(), 1 + draw(3) / 2));
  SmallVector<OpFoldResult> position = getAsIndexOpFoldResult(b.getContext(), drawPosition(shape));
  if (!shape.empty() && kind.computes && draw(3) == 0)
    position[0] = draw(2) ? drawIndex(shape[0].getCoefficient()) : index(drawPosition(shape)[0]);
  return asVector(vector::ExtractOp::create(b, v, position));
}

Value Generator::insert(Value v) {
  Shape shape = getShape(v.getType());
  if (shape.empty() || draw(2)) {
    Value part = shape.empty() ? vector::ExtractOp::create(b, v) : v;
    shape.insert(shape.begin(), drawSize());
    Value dest =
        draw(4) || !mayBePoison() ? drawOperand(shape) : ub::PoisonOp::create(b, vectorOf(shape));
    return vector::InsertOp::create(b, part, dest, drawPosition(shape)[0]);
  }
  Value part = drawOperandOrScalar(ArrayRef(shape).drop_front());
  if (kind.computes && draw(3) == 0)
    return vector::InsertOp::create(b, part, v, OpFoldResult(drawIndex(shape[0].getCoefficient())));
  return vector::InsertOp::create(b, part, v, drawPosition(shape)[0]);
}

Value Generator::extractSlice(Value v) {
  SmallVector<int64_t> offsets;
  SmallVector<int64_t> sizes;
  for (const Count &size : getShape(v.getType())) {
    int64_t whole = size.getCoefficient();
    sizes.push_back(size.isFixed() && draw(2) ? 1 + draw(whole) : whole);
    offsets.push_back(draw(whole - sizes.back() + 1));
  }
  if (sizes.empty())
    return {};
  return vector::ExtractStridedSliceOp::create(b, v, offsets, sizes,
                                               SmallVector<int64_t>(sizes.size(), 1));
}

Value Generator::insertSlice(Value v) {
  Shape shape = getShape(v.getType());
  if (shape.empty())
    return {};
  SmallVector<int64_t> strides(shape.size(), 1);
  shape.insert(shape.begin(), draw(2), 1);
  SmallVector<int64_t> offsets;
  for (Count &size : shape) {
    int64_t extra = size.isFixed() ? draw(2) * draw(3) : 0;
    offsets.push_back(draw(extra + 1));
    size = size + extra;
  }
  return vector::InsertStridedSliceOp::create(b, v, drawOperand(shape), offsets, strides);
}

Value Generator::interleave(Value v) {
  return vector::InterleaveOp::create(b, v, drawOperand(getShape(v.getType())));
}

Value Generator::deinterleave(Value v) {
  Shape shape = getShape(v.getType());
  if (shape.empty() || !shape.back().divide(2))
    return {};
  Operation *halves = vector::DeinterleaveOp::create(b, v);
  llvm::append_range(known, halves->getResults());
  return halves->getResult(draw(2));
}

Value Generator::shuffle(Value v) {
  Shape shape = getShape(v.getType());
  if (!countLanes(v.getType()).isFixed())
    return {};
  int64_t rows = 2;
  if (!shape.empty()) {
    rows = shape[0].getCoefficient();
    shape[0] = draw(2) ? rows : drawSize();
    rows += shape[0].getCoefficient();
  }
  SmallVector<int64_t> mask(drawSize());
  for (int64_t &row : mask)
    row = mayBePoison() && draw(16) == 0 ? -1 : draw(rows);
  return vector::ShuffleOp::create(b, v, drawOperand(shape), mask);
}

Value Generator::elements(Value v) {
  Count lanes = countLanes(v.getType());
  if (!lanes.isAtMost(24))
    return {};
  Operation *all = vector::ToElementsOp::create(b, v);
  VectorType type = vectorOf(drawRegrouping(drawSize() * drawSize()));
  SmallVector<Value> picks(type.getNumElements());
  for (Value &pick : picks)
    pick = draw(8) ? all->getResult(draw(lanes.getCoefficient())) : drawOperandOrScalar({});
  return vector::FromElementsOp::create(b, type, picks);
}

Value Generator::arithmetic(Value v) {
  Value other = drawOperand(getShape(v.getType()));
  if (draw(2))
    return arith::MulIOp::create(b, v, other);
  return arith::SubIOp::create(b, other, v);
}

Value Generator::select(Value v) {
  Shape shape = getShape(v.getType());
  Value condition = shape.empty() || draw(2)
                        ? arith::CmpIOp::create(b, arith::CmpIPredicate::ult, v, drawOperand(shape))
                        : drawMask(shape);
  return arith::SelectOp::create(b, condition, v, drawOperand(shape));
}

Value Generator::reduce(Value v) {
  Shape shape = getShape(v.getType());
  if (shape.empty())
    return {};
  SmallVector<bool> isReduced;
  Shape kept;
  for (const Count &size : shape)
    if (!isReduced.emplace_back(draw(2)))
      kept.push_back(size);
  Value mask = draw(3) ? Value() : drawMask(shape);
  Value acc = drawOperandOrScalar(kept);
  auto add = vector::CombiningKind::ADD;
  Operation *op = shape.size() == 1 && kept.empty()
                      ? vector::ReductionOp::create(b, add, v, acc).getOperation()
                      : vector::MultiDimReductionOp::create(b, v, acc, isReduced, add);
  return asVector(vector::maskOperation(b, op, mask)->getResult(0));
}

/// Contracts the first dimension of `v` with that of another operand.
Value Generator::contract(Value v) {
  Shape loops = getShape(v.getType());
  if (loops.empty() || !countLanes(v.getType()).isFixed())
    return {};
  auto rank = static_cast<unsigned>(loops.size());
  loops.push_back(drawSize());
  SmallVector<unsigned> outer = llvm::to_vector(llvm::seq(1U, rank + 1));
  SmallVector<AffineMap> maps;
  for (const SmallVector<unsigned> &dims :
       {llvm::to_vector(llvm::seq(rank)), SmallVector<unsigned>{0, rank},
        applyPermutation(outer, drawOrder(rank))})
    maps.push_back(AffineMap::getMultiDimMapWithTargets(rank + 1, dims, b.getContext()));
  SmallVector<Attribute> iterators;
  for (unsigned dim : llvm::seq(rank + 1))
    iterators.push_back(vector::IteratorTypeAttr::get(
        b.getContext(), dim ? vector::IteratorType::parallel : vector::IteratorType::reduction));
  Value rhs = drawOperand(applyPermutationMap(maps[1], ArrayRef(loops)));
  Value acc = drawOperand(applyPermutationMap(maps[2], ArrayRef(loops)));
  Value mask = draw(3) ? Value() : drawMask(loops);
  Operation *op = vector::ContractionOp::create(b, v, rhs, acc, b.getAffineMapArrayAttr(maps),
                                                b.getArrayAttr(iterators));
  return vector::maskOperation(b, op, mask)->getResult(0);
}

/// Moves `value`, computes, and ends in its type.
Value Generator::drawRoundTrip(Value value) {
  size_t outside = known.size();
  ++depth;
  Value moved = draw(2) ? reshape(value) : value;
  SmallVector<int64_t> order = drawOrder(getShape(moved.getType()).size());
  moved = arithmetic(vector::TransposeOp::create(b, moved, order));
  if (Value inner = draw(3) ? Value() : loop(moved))
    moved = inner;
  if (draw(4))
    moved = vector::TransposeOp::create(b, moved, invertPermutationVector(order));
  --depth;
  known.truncate(outside);
  return vector::ShapeCastOp::create(b, value.getType(), moved);
}

Value Generator::loop(Value v) {
  if (depth == 2)
    return {};
  Value first = index(0);
  Value end = index(draw(3));
  return scf::ForOp::create(b, first, end, index(1), v,
                            [&](OpBuilder &, Location, Value, ValueRange carried) {
                              scf::YieldOp::create(b, drawRoundTrip(carried[0]));
                            })
      .getResult(0);
}

Value Generator::branch(Value v) {
  Value bit = drawIndex(2);
  Value condition = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, bit, index(0));
  auto build = [&](OpBuilder &, Location) { scf::YieldOp::create(b, drawRoundTrip(v)); };
  return scf::IfOp::create(b, condition, build, build).getResult(0);
}

/// Stores `stored`, if there is one, in a new memref, and loads a vector of `shape` from it.
Value Generator::drawAccess(const Shape &shape, Value stored) {
  if (!getLaneCount(shape).isFixed())
    return {};
  SmallVector<int64_t> sizes(shape.size() + draw(2), 2);
  bool isDirect = draw(3) == 0 && !shape.empty();
  SmallVector<unsigned> dims;
  for (int64_t dim : isDirect || draw(2) ? llvm::to_vector(llvm::seq(std::ssize(sizes)))
                                         : drawOrder(sizes.size()))
    dims.push_back(dim);
  dims.erase(dims.begin(), dims.end() - shape.size());
  SmallVector<Value> indices(sizes.size(), index(1));
  SmallVector<bool> inBounds;
  for (auto [dim, size] : llvm::zip_equal(dims, shape)) {
    int64_t spare = draw(2) * draw(3);
    sizes[dim] = size.getCoefficient() + spare;
    inBounds.push_back(isDirect || draw(4));
    indices[dim] = drawIndex(spare + (inBounds.back() ? 1 : 2));
  }
  Value memory = addArgument(MemRefType::get(sizes, b.getI64Type()));
  if (isDirect) {
    if (stored)
      vector::StoreOp::create(b, stored, memory, indices);
    return vector::LoadOp::create(b, vectorOf(shape), memory, indices);
  }
  AffineMap map = AffineMap::getMultiDimMapWithTargets(sizes.size(), dims, b.getContext());
  Value mask = shape.empty() || draw(3)
                   ? Value()
                   : drawMask(getShape(vector::inferTransferOpMaskType(vectorOf(shape), map)));
  Value around = draw(2) ? std::exchange(mask, Value()) : Value();
  if (stored)
    vector::maskOperation(b,
                          vector::TransferWriteOp::create(b, stored, memory, indices,
                                                          AffineMapAttr::get(map), mask,
                                                          b.getBoolArrayAttr(inBounds)),
                          around);
  if (!mask && !around && !shape.empty() && draw(4) == 0) {
    int64_t repeated = draw(std::ssize(shape));
    map = map.dropResult(repeated).insertResult(b.getAffineConstantExpr(0), repeated);
    inBounds[repeated] = true;
    indices[dims[repeated]] = index(0);
  }
  Operation *read = vector::TransferReadOp::create(b, vectorOf(shape), memory, indices, map,
                                                   addArgument(b.getI64Type()), mask,
                                                   b.getBoolArrayAttr(inBounds));
  return vector::maskOperation(b, read, around)->getResult(0);
}

Value Generator::drawSteps(Value value, int64_t count) {
  using G = Generator;
  constexpr std::array moves{&G::reshape,     &G::reshape,    &G::transpose,    &G::transpose,
                             &G::broadcast,   &G::extract,    &G::insert,       &G::extractSlice,
                             &G::insertSlice, &G::interleave, &G::deinterleave, &G::shuffle,
                             &G::elements};
  constexpr std::array others{&G::arithmetic, &G::arithmetic, &G::arithmetic, &G::select,
                              &G::reduce,     &G::contract,   &G::loop,       &G::branch,
                              &G::store,      &G::load};
  while (count > 0) {
    known.push_back(value);
    auto step = kind.computes && draw(2) ? others[draw(others.size())] : moves[draw(moves.size())];
    Value next = (this->*step)(value);
    if (next && countLanes(next.getType()).getCoefficient() <= (kind.isLarge ? 16000 : 100) &&
        getShape(next.getType()).size() <= 5) {
      value = next;
      --count;
    }
  }
  return value;
}

OwningOpRef<ModuleOp> Generator::generate() {
  OwningOpRef<ModuleOp> module = ModuleOp::create(b);
  b.setInsertionPointToStart(module->getBody());
  auto function = func::FuncOp::create(b, "f", b.getFunctionType({}, {}));
  body = function.addEntryBlock();
  b.setInsertionPointToStart(body);
  int64_t lanes = kind.isLarge ? 4608 : drawSize() * drawSize() * drawSize();
  Value first = addArgument(vectorOf(drawRegrouping(Count::term(lanes, kind.isScalable))));
  SmallVector<Value> results{drawSteps(first, 1 + draw(8))};
  if (!kind.hasOneSource && draw(3) == 0)
    results.push_back(drawSteps(known[draw(std::ssize(known))], draw(3)));
  func::ReturnOp::create(b, results);
  function.setType(b.getFunctionType(body->getArgumentTypes(), ValueRange(results).getTypes()));
  return module;
}

} // namespace

OwningOpRef<ModuleOp> drawProgram(MLIRContext &context, ProgramKind kind, unsigned seed) {
  return Generator(context, kind, seed).generate();
}

} // namespace pleat::test

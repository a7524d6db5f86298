#include "Registers/Scalable/Lines.h"

#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;

namespace pleat::registers::scalable {

//===--- Shapes ---===//

VectorType lineType(int64_t size, Type element) { return VectorType::get(size, element, true); }

bool hasLines(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector && vector.getNumScalableDims() == 1;
}

size_t getScalableDim(Type type) {
  ArrayRef<bool> scales = cast<VectorType>(type).getScalableDims();
  return llvm::find(scales, true) - scales.begin();
}

Cut Cut::of(Type type) {
  ArrayRef<int64_t> shape = shapeOf(type);
  size_t dim = getScalableDim(type);
  return {llvm::product_of(shape.take_front(dim)), shape[dim],
          llvm::product_of(shape.drop_front(dim + 1))};
}

Sizes getLineOrigin(Type type, int64_t number) {
  Sizes origin(shapeOf(type));
  origin[getScalableDim(type)] = 1;
  for (int64_t &coordinate : llvm::reverse(origin))
    number /= std::exchange(coordinate, number % coordinate);
  return origin;
}

int64_t getLineAt(Type type, ArrayRef<int64_t> coordinates) {
  int64_t number = 0;
  for (auto [size, scales, coordinate] :
       llvm::zip_equal(shapeOf(type), cast<VectorType>(type).getScalableDims(), coordinates))
    number = scales ? number : number * size + coordinate;
  return number;
}

//===--- What holds a line ---===//

static IntegerType bitsOf(Type element) {
  return IntegerType::get(element.getContext(), element.getIntOrFloatBitWidth());
}

/// Whether `type` is one like i4, which does not fill its bytes. LLVM hangs on long vectors of it.
static bool isOdd(Type type) {
  return type.isIntOrFloat() && !type.isInteger(1) &&
         std::cmp_not_equal(type.getIntOrFloatBitWidth(), getLaneBits(type));
}

bool LineBuilder::isNative(Type type) {
  return !type.isIntOrFloat() || type.isF16() || type.isF32() || type.isF64() ||
         (type.isSignlessInteger() && !isWide(type) && !isOdd(type));
}

int64_t LineBuilder::paddedSize(int64_t size) const {
  return std::max<int64_t>(llvm::PowerOf2Ceil(size), machine.unit.minLanes);
}

int64_t LineBuilder::countRegisters(Value vector) const {
  return llvm::divideCeilSigned(countElements(vector.getType()) * getLaneBits(vector.getType()),
                                machine.target.scalableBits * machine.unit.groupRegisters);
}

VectorType LineBuilder::holderOf(VectorType line) {
  Type element = line.getElementType();
  int64_t size = paddedSize(line.getDimSize(0));
  if (isWide(element))
    return lineType(size * getLaneBits(element) / 64, getI64Type());
  if (isOdd(element))
    return lineType(size, getIntegerType(getLaneBits(element)));
  return lineType(size, isNative(element) ? element : bitsOf(element));
}

Value hide(VectorBuilder &b, Value scalar) {
  if (matchPattern(scalar, m_Constant()))
    return scalar;
  return LLVM::InlineAsmOp::create(b, scalar.getType(), scalar, "", "=r,0",
                                   /*has_side_effects=*/false, /*is_align_stack=*/false,
                                   LLVM::TailCallKind::None, nullptr, nullptr)
      .getResult(0);
}

Value LineBuilder::keepScalar(Value bits, Type element) {
  return element.isBF16() && !machine.unit.holdsBFloats ? hide(*this, bits) : bits;
}

Value LineBuilder::part(Value vector, int64_t at, int64_t size) {
  VectorType type = lineType(size, getElementTypeOrSelf(vector));
  if (type == vector.getType())
    return vector;
  Value piece = vector::ScalableExtractOp::create(*this, type, vector, at);
  if (size * getLaneBits(type) < machine.target.scalableBits &&
      (at != 0 || machine.unit.minLanes > 1))
    note(piece, machine.unit.slide);
  return piece;
}

Value LineBuilder::withSize(Value vector, int64_t size) {
  if (size <= countElements(vector.getType()))
    return part(vector, 0, size);
  return vector::ScalableInsertOp::create(*this, vector,
                                          poison(lineType(size, getElementTypeOrSelf(vector))), 0);
}

Line LineBuilder::adopt(Value value) {
  auto type = cast<VectorType>(value.getType());
  VectorType holder = holderOf(type);
  if (!isWide(type))
    return {withSize(recast(value, holder.getElementType()), holder.getDimSize(0)), type};
  return {vector::BitCastOp::create(*this, holder, withSize(value, paddedSize(type.getDimSize(0)))),
          type};
}

Value LineBuilder::release(Line line) {
  if (!isWide(line.type))
    return recast(withSize(line.value, line.size()), line.element());
  return withSize(vector::BitCastOp::create(
                      *this, lineType(paddedSize(line.size()), line.element()), line.value),
                  line.size());
}

Value LineBuilder::call(StringRef intrinsic, Type result, ValueRange arguments) {
  return LLVM::CallIntrinsicOp::create(*this, result, getStringAttr(intrinsic), arguments)
      .getResult(0);
}

void LineBuilder::note(Value result, StringRef instruction, int64_t count) {
  if (Operation *op = result.getDefiningOp())
    machine.notes[op] = {instruction, static_cast<int>(count)};
}

Value LineBuilder::constantLike(Value like, const Count &number) {
  if (number.isFixed())
    return integers(like.getType(), number.getCoefficient());
  return splat(castInteger(count(number), getElementTypeOrSelf(like)), like.getType());
}

//===--- Simple lines ---===//

Line LineBuilder::undefined(VectorType type) { return {poison(holderOf(type)), type}; }

Line LineBuilder::fill(Value scalar, VectorType type) {
  if (isWide(type))
    return generate(type, [&](Value) { return scalar; });
  VectorType holder = holderOf(type);
  return {splat(keepScalar(recast(scalar, holder.getElementType()), scalar.getType()), holder),
          type};
}

Line LineBuilder::ramp(VectorType type) {
  if (isWide(type))
    return generate(type, [&](Value lane) { return castInteger(lane, type.getElementType()); });
  VectorType holder = holderOf(type);
  VectorType whole = holder.clone(getIntegerType(getLaneBits(holder)));
  return {castInteger(LLVM::StepVectorOp::create(*this, whole), holder.getElementType()), type};
}

Line LineBuilder::below(Value bound, int64_t size) {
  VectorType type = lineType(size, getI1Type());
  Value first = index(0);
  Value end = folded<arith::MaxSIOp>(*this, bound, first);
  // The mask of what is left of a loop needs no subtraction.
  auto rest = bound.getDefiningOp<arith::SubIOp>();
  auto loop = rest ? scf::getForInductionVarOwner(rest.getRhs()) : nullptr;
  if (loop && loop.getUpperBound() == rest.getLhs() && !loop.getUnsignedCmp() &&
      getConstantIntValue(loop.getLowerBound()).value_or(-1) >= 0) {
    first = rest.getRhs();
    end = rest.getLhs();
  }
  return {LLVM::GetActiveLaneMaskOp::create(*this, holderOf(type), castInteger(first, getI64Type()),
                                            castInteger(end, getI64Type())),
          type};
}

Line LineBuilder::select(Value condition, Line chosen, Line other) {
  if (!isWide(chosen.type) || !isa<VectorType>(condition.getType()))
    return {folded<arith::SelectOp>(*this, condition, chosen.value, other.value), chosen.type};
  Line mask{condition, chosen.type.clone(getI1Type())};
  return generate(chosen.type, [&](Value lane) -> Value {
    Value first = getLane(chosen, lane);
    Value second = getLane(other, lane);
    return arith::SelectOp::create(*this, getLane(mask, lane), first, second);
  });
}

Line LineBuilder::pad(Line line, Value scalar) {
  if (paddedSize(line.size()) == line.size())
    return line;
  Line inside = below(count(Count::term(line.size(), 1)), line.size());
  return select(inside.value, line, fill(scalar, line.type));
}

//===--- Single lanes ---===//

Value LineBuilder::getLane(Line line, Value lane) {
  // The truncation that LLVM would make of this is then one that `hideNarrowedScalars` sees.
  if (line.element().isInteger(1)) {
    Line bytes{castInteger(line.value, getI8Type()), line.type.clone(getI8Type())};
    return recast(getLane(bytes, lane), line.element());
  }
  auto extract = [&](Value at) -> Value {
    std::optional<int64_t> known = getConstantIntValue(at);
    bool isStatic = known && *known >= 0 && *known < countElements(line.value.getType());
    return vector::ExtractOp::create(*this, line.value,
                                     isStatic ? getAsOpFoldResult(at) : OpFoldResult(at));
  };
  if (!isWide(line.type))
    return recast(keepScalar(extract(lane), line.element()), line.element());
  int limbs = getLaneBits(line.type) / 64;
  Type whole = getIntegerType(getLaneBits(line.type));
  Value first = times(lane, index(limbs));
  Value bits = zero(whole);
  for (int limb = 0; limb < limbs; ++limb) {
    Value wide = arith::ExtUIOp::create(*this, whole, extract(add(first, limb)));
    bits = folded<arith::OrIOp>(
        *this, folded<arith::ShLIOp>(*this, wide, integers(whole, 64 * limb)), bits);
  }
  return recast(castInteger(bits, bitsOf(line.element())), line.element());
}

Line LineBuilder::setLane(Line line, Value lane, Value scalar) {
  auto insert = [&](Value element, Value at) {
    line.value = vector::InsertOp::create(*this, element, line.value, OpFoldResult(at));
  };
  if (!isWide(line.type)) {
    insert(keepScalar(recast(scalar, getElementTypeOrSelf(line.value)), line.element()), lane);
    return line;
  }
  int limbs = getLaneBits(line.type) / 64;
  Type whole = getIntegerType(getLaneBits(line.type));
  Value bits = castInteger(recast(scalar, bitsOf(line.element())), whole);
  Value first = times(lane, index(limbs));
  for (int limb = 0; limb < limbs; ++limb)
    insert(
        castInteger(folded<arith::ShRUIOp>(*this, bits, integers(whole, 64 * limb)), getI64Type()),
        add(first, limb));
  return line;
}

Values LineBuilder::forEachLane(int64_t size, ValueRange state,
                                function_ref<Values(Value, ValueRange)> body) {
  auto loop = scf::ForOp::create(*this, index(0), count(Count::term(size, 1)), index(1), state);
  machine.notes[loop] = {};
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  Values next = body(loop.getInductionVar(), loop.getRegionIterArgs());
  if (!state.empty())
    scf::YieldOp::create(*this, next);
  return loop.getResults();
}

Line LineBuilder::generate(VectorType type, function_ref<Value(Value)> element) {
  Values filled =
      forEachLane(type.getDimSize(0), zero(holderOf(type)), [&](Value lane, ValueRange state) {
        return Values{setLane({state[0], type}, lane, element(lane)).value};
      });
  return {filled[0], type};
}

//===--- Arithmetic ---===//

Value LineBuilder::widenBFloats(Value bits) {
  bits = castInteger(bits, getI32Type());
  return recast(arith::ShLIOp::create(*this, bits, constantLike(bits, 16)), getF32Type());
}

Value LineBuilder::roundToBFloats(Value reals) {
  Value bits = recast(reals, getI32Type());
  auto upperHalf = [&](Value whole) -> Value {
    return arith::ShRUIOp::create(*this, whole, constantLike(bits, 16));
  };
  Value isOdd = arith::AndIOp::create(*this, upperHalf(bits), constantLike(bits, 1));
  Value half = arith::AddIOp::create(*this, isOdd, constantLike(bits, 0x7fff));
  // A NaN made from bf16 has a clear lower half, so it stays a NaN.
  return castInteger(upperHalf(arith::AddIOp::create(*this, bits, half)), getI16Type());
}

Values LineBuilder::computeWhole(ArrayRef<Line> operands, TypeRange elements, Formula formula) {
  constexpr int64_t kMaxOddLanes = 8;
  int64_t size = paddedSize(operands.front().size());
  bool hasOdd = llvm::any_of(elements, isOdd) ||
                llvm::any_of(operands, [](Line line) { return isOdd(line.element()); });
  int64_t step = hasOdd ? std::min(size, kMaxOddLanes) : size;
  Values results(elements.size());
  for (int64_t done = 0; done < operands.front().size(); done += step) {
    Values pieces = formula(llvm::map_to_vector(operands, [&](Line line) {
      Value piece = part(line.value, done, step);
      return line.element().isBF16() ? widenBFloats(piece) : recast(piece, line.element());
    }));
    for (auto [result, piece, element] : llvm::zip_equal(results, pieces, elements)) {
      if (element.isBF16()) {
        piece.setType(lineType(step, getF32Type()));
        piece = roundToBFloats(piece);
      }
      piece = recast(piece, holderOf(lineType(step, element)).getElementType());
      result = result ? vector::ScalableInsertOp::create(*this, piece, result, done)
                      : withSize(piece, size);
    }
  }
  return results;
}

Lines LineBuilder::compute(ArrayRef<Line> operands, TypeRange elements, bool hasInstruction,
                           Formula formula) {
  int64_t size = operands.front().size();
  Lines results;
  for (Type element : elements)
    results.push_back({{}, lineType(size, element)});
  Values values;
  auto isWhole = [&](Type type) {
    return isNative(type) || (type.isSignlessInteger() && !isWide(type)) ||
           (type.isBF16() && operands.front().element().isBF16());
  };
  if (hasInstruction && llvm::all_of(elements, isWhole) &&
      llvm::all_of(operands, [&](Line line) { return isWhole(line.element()); })) {
    values = computeWhole(operands, elements, formula);
  } else {
    for (Line result : results)
      values.push_back(zero(holderOf(result.type)));
    values = forEachLane(size, values, [&](Value lane, ValueRange state) {
      Values scalars =
          formula(llvm::map_to_vector(operands, [&](Line line) { return getLane(line, lane); }));
      for (auto [scalar, held, result] : llvm::zip_equal(scalars, state, results))
        scalar = setLane({held, result.type}, lane, scalar).value;
      return scalars;
    });
  }
  for (auto [result, value] : llvm::zip_equal(results, values))
    result.value = value;
  return results;
}

Line LineBuilder::combineLines(vector::CombiningKind kind, Line first, Line second) {
  return compute({first, second}, first.element(), /*hasInstruction=*/true,
                 [&](ValueRange x) { return Values{combine(kind, x[0], x[1])}; })[0];
}

Line LineBuilder::bitCast(Line line, VectorType type) {
  int64_t from = getElementBits(line.type);
  int64_t to = getElementBits(type);
  Type held = getElementTypeOrSelf(holderOf(type));
  Value bits = line.value;
  if (line.element().isIndex())
    bits = castInteger(bits, getI64Type());
  auto finish = [&](Value value) -> Line { return {recast(value, held), type}; };
  if (from == to)
    return finish(bits);
  if (from == getLaneBits(line.type) && to == getLaneBits(type)) {
    // Either side may have more padding than the other.
    int64_t total = std::max(paddedSize(line.size()) * from, paddedSize(type.getDimSize(0)) * to);
    from = std::min<int64_t>(from, 64);
    to = std::min<int64_t>(to, 64);
    bits = vector::BitCastOp::create(*this, lineType(total / to, getIntegerType(to)),
                                     withSize(bits, total / from));
    return finish(withSize(bits, holderOf(type).getDimSize(0)));
  }

  // LLVM pads such elements in a scalable register, so they are cut and joined by shifts.
  int64_t width = std::gcd(from, to);
  Line source = bitCast(line, line.type.clone(getIntegerType(from)));
  Lines pieces;
  for (int64_t low = 0; low < from; low += width)
    pieces.push_back(compute(source, getIntegerType(width), true, [&](ValueRange x) {
      return Values{castInteger(folded<arith::ShRUIOp>(*this, x[0], constantLike(x[0], low)),
                                getIntegerType(width))};
    })[0]);
  pieces = deinterleave(interleave(pieces), to / width);
  if (pieces.size() == 1)
    return bitCast(pieces[0], type);
  Lines joined = compute(pieces, getIntegerType(to), true, [&](ValueRange x) {
    Value all;
    for (auto [number, piece] : llvm::enumerate(x)) {
      Value wide =
          arith::ExtUIOp::create(*this, withElement(piece.getType(), getIntegerType(to)), piece);
      wide = folded<arith::ShLIOp>(*this, wide, constantLike(wide, number * width));
      all = all ? arith::OrIOp::create(*this, all, wide) : wide;
    }
    return Values{all};
  });
  return bitCast(joined[0], type);
}

} // namespace pleat::registers::scalable

#include "Registers/RegisterBuilder.h"
#include "Support/Sorting.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat::registers {

Value RegisterBuilder::slice(Value value, int64_t first, int64_t lanes) {
  if (!value)
    return value;
  int64_t size = countElements(value.getType());
  Type type = registerType(lanes, value.getType());
  if (first == 0 && type == value.getType())
    return value;
  if (!isa<VectorType>(value.getType()))
    return InsertOp::create(*this, value, poison(type), 0);
  if (lanes == 1)
    return ExtractOp::create(*this, value, first);
  return ShuffleOp::create(*this, value, value,
                           llvm::map_to_vector(llvm::seq(first, first + lanes), [&](int64_t lane) {
                             return lane < size ? lane : ShuffleOp::kPoisonIndex;
                           }));
}

Value RegisterBuilder::concatenate(ArrayRef<Value> registers, int64_t from, int64_t lanes) {
  if (registers.empty() || lanes == from)
    return registers.empty() ? Value() : registers.front();
  size_t half = std::min<size_t>(registers.size(), lanes / from / 2);
  Value low = concatenate(registers.take_front(half), from, lanes / 2);
  Value high = concatenate(registers.drop_front(half), from, lanes / 2);
  if (!high)
    return slice(low, 0, lanes);
  low = low ? low : poison(high.getType());
  if (lanes == 2)
    return FromElementsOp::create(*this, registerType(2, low.getType()), ValueRange{low, high});
  return ShuffleOp::create(*this, low, high, llvm::to_vector(llvm::seq(lanes)));
}

Registers RegisterBuilder::regroup(ArrayRef<Value> registers, int64_t from, int64_t lanes,
                                   int64_t count) {
  Registers result;
  for (int64_t first = 0; first < count * lanes; first += lanes) {
    ArrayRef<Value> rest = registers.drop_front(std::min<size_t>(first / from, registers.size()));
    result.push_back(lanes >= from || rest.empty()
                         ? concatenate(rest.take_front(lanes / from), from, lanes)
                         : slice(rest.front(), first % from, lanes));
  }
  return result;
}

Value RegisterBuilder::shuffleRun(const Step &step, Value first, Value second) {
  // The run is the low lanes of its input, which may have more.
  auto isInserted = [&](int from) { return from >= step.lanes; };
  int64_t start = second ? llvm::find_if(step.mask, isInserted) - step.mask.begin() : 0;
  int64_t length = *llvm::max_element(step.mask) % step.lanes + 1;
  int64_t bits = length * getLaneBits(first.getType());
  Type element = getElementTypeOrSelf(first);
  bool isPlain = llvm::all_of(llvm::seq<int64_t>(step.lanes), [&](int64_t lane) {
    bool isInRun = !second || (start <= lane && lane < start + length);
    return step.mask[lane] == kAny ||
           step.mask[lane] == (isInRun ? (second ? step.lanes : 0) + lane % length : lane);
  });
  if (!isPlain || !llvm::isPowerOf2_64(length) || start % length != 0 || bits > 64 ||
      element.isIndex())
    return nullptr;
  Type lane = length == 1                             ? element
              : bits == 64 && isa<FloatType>(element) ? Type(getF64Type())
                                                      : getIntegerType(bits);
  auto wide = VectorType::get(step.lanes / length, lane);
  Value run = slice(second ? second : first, 0, length);
  if (length > 1)
    run = ExtractOp::create(*this, BitCastOp::create(*this, VectorType::get(1, lane), run), 0);
  Value result = second
                     ? InsertOp::create(*this, run,
                                        folded<BitCastOp>(*this, wide, slice(first, 0, step.lanes)),
                                        start / length)
                     : splat(run, wide);
  return folded<BitCastOp>(*this, registerType(step.lanes, element), result);
}

Value RegisterBuilder::shuffle(const Step &step, Value first, Value second) {
  if (Value result = step.isPartOfLoad() ? shuffleRun(step, first, second) : nullptr)
    return result;
  first = slice(first, 0, step.lanes);
  return ShuffleOp::create(*this, first, second ? slice(second, 0, step.lanes) : first,
                           SmallVector<int64_t>(step.mask.begin(), step.mask.end()));
}

Value RegisterBuilder::fence(Value value, bool mayHavePoison) {
  Type element = getElementTypeOrSelf(value);
  if (!unit.mergesShuffles ||
      countElements(value.getType()) * getLaneBits(element) < unit.narrowestBits ||
      !element.isIntOrFloat() ||
      std::cmp_not_equal(element.getIntOrFloatBitWidth(), getLaneBits(element)))
    return value;
  // The intrinsic takes only floats, and a narrow lane's poison must not spread over one.
  auto type = cast<VectorType>(value.getType());
  if (mayHavePoison && getLaneBits(element) < 32) {
    // LLVM has no floats of 8 bits.
    if (getLaneBits(element) == 8)
      value = folded<BitCastOp>(*this, type.clone(getI8Type()), value);
    value = LLVM::FreezeOp::create(*this, value);
  }
  auto floats =
      VectorType::get(countElements(value.getType()) * getLaneBits(element) / 32, getF32Type());
  auto call = LLVM::CallIntrinsicOp::create(*this, floats, getStringAttr("llvm.arithmetic.fence"),
                                            folded<BitCastOp>(*this, floats, value));
  return folded<BitCastOp>(*this, type, call.getResult(0));
}

Value RegisterBuilder::interleave(ArrayRef<Value> fields) {
  if (fields.size() == 1)
    return fields.front();
  int64_t lanes = countElements(fields.front().getType());
  Registers halves = regroup(fields, lanes, fields.size() == 2 ? lanes : 2 * lanes, 2);
  auto count = std::ssize(fields);
  return ShuffleOp::create(*this, halves[0], halves[1],
                           llvm::map_to_vector(llvm::seq(count * lanes), [&](int64_t at) {
                             return at % count * lanes + at / count;
                           }));
}

Value RegisterBuilder::blend(Value base, Value other, function_ref<bool(int64_t)> takesOther) {
  if (!base)
    return other;
  int64_t lanes = countElements(base.getType());
  return ShuffleOp::create(*this, base, other,
                           llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
                             return takesOther(lane) ? lanes + lane : lane;
                           }));
}

Value RegisterBuilder::complete(Value planned, ArrayRef<Lane> lanes, Type type) {
  Value result = slice(planned, 0, std::ssize(lanes));
  SmallVector<Attribute> constants = llvm::map_to_vector(lanes, getConstant);
  if (auto *some = llvm::find_if(constants, [](Attribute each) { return bool(each); });
      some != constants.end())
    result =
        blend(result,
              constant(type, llvm::map_to_vector(
                                 constants, [&](Attribute each) { return each ? each : *some; })),
              [&](int64_t lane) { return bool(constants[lane]); });
  llvm::MapVector<Value, Sizes> scalars;
  for (auto [number, lane] : llvm::enumerate(lanes))
    if (lane.source && !constants[number] && !isa<VectorType>(lane.source.getType()))
      scalars[lane.source].push_back(static_cast<int64_t>(number));
  if (!result && scalars.size() == 1)
    return splat(scalars.front().first, type);
  auto order = scalars.takeVector();
  sortBy(order, [](const auto &each) { return -std::ssize(each.second); });
  for (auto &[scalar, places] : order) {
    // LLVM would turn the broadcast into an insertion for each lane.
    if (places.size() > 1)
      result = blend(result,
                     places.size() > 2 ? fence(splat(scalar, type), /*mayHavePoison=*/false)
                                       : splat(scalar, type),
                     [&](int64_t lane) { return lanes[lane].source == scalar; });
    else
      result = InsertOp::create(*this, scalar, result ? result : poison(type), places.front());
  }
  return result;
}

Value RegisterBuilder::assemble(ArrayRef<Value> registers, int64_t lanes, VectorType type) {
  int64_t length = type.getRank() == 0 ? 1 : type.getShape().back();
  ArrayRef<int64_t> outer = type.getShape().drop_back(type.getRank() > 0);
  int64_t perRow = llvm::divideCeilSigned(length, lanes);
  Value whole = outer.empty() ? Value() : poison(type);
  for (int64_t number : llvm::seq(llvm::product_of(outer))) {
    Value row = slice(
        concatenate(registers.slice(number * perRow, perRow), lanes, llvm::PowerOf2Ceil(length)), 0,
        length);
    Type rowType = type.getRank() == 0 ? type : vectorOrScalar(length, type);
    row = !row ? poison(rowType) : length == 1 ? BroadcastOp::create(*this, rowType, row) : row;
    whole = whole ? InsertOp::create(*this, row, whole, delinearize(number, computeStrides(outer)))
                  : row;
  }
  return whole;
}

Registers RegisterBuilder::disassemble(Value vector, int64_t lanes) {
  ArrayRef<int64_t> shape = shapeOf(vector.getType());
  if (shape.empty())
    return {ExtractOp::create(*this, vector, ArrayRef<int64_t>())};
  Registers registers;
  ArrayRef<int64_t> outer = shape.drop_back();
  for (int64_t number : llvm::seq(llvm::product_of(outer))) {
    Value row = outer.empty()
                    ? vector
                    : ExtractOp::create(*this, vector, delinearize(number, computeStrides(outer)));
    for (int64_t first = 0; first < shape.back(); first += lanes)
      registers.push_back(slice(row, first, lanes));
  }
  return registers;
}

} // namespace pleat::registers

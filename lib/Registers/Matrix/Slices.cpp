#include "Registers/Matrix/Slices.h"

#include "Support/VectorLength.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::registers {
namespace {

constexpr int64_t kTileBits = 128;
constexpr int kParts = 8;
/// The slices of a grid are unrolled, so a larger one is left to the loops.
constexpr int64_t kMaxGridTiles = 16;

VectorType getRegisterType(int64_t lanes, Type like) {
  return VectorType::get(lanes, getElementTypeOrSelf(like), /*scalableDims=*/true);
}

bool isPlane(Type type) {
  return shapeOf(type).size() == 2 && cast<VectorType>(type).allDimsScalable();
}

/// There are as many tiles of a type as its elements have bytes.
int countTiles(VectorType type) { return static_cast<int>(type.getElementTypeBitWidth() / 8); }

unsigned getPartsOfTile(VectorType type, int number) {
  unsigned parts = 0;
  for (int part = number; part < kParts; part += countTiles(type))
    parts |= 1U << part;
  return parts;
}

Value word(MatrixBuilder &b, int64_t number) { return b.integers(b.getI32Type(), number); }

Value callIntrinsic(MatrixBuilder &b, const Twine &name, ValueRange operands, Type result = {}) {
  StringAttr full = b.getStringAttr(kTileIntrinsicPrefix + name);
  if (result)
    return LLVM::CallIntrinsicOp::create(b, result, full, operands).getResult(0);
  LLVM::CallIntrinsicOp::create(b, full, operands);
  return {};
}

StringRef direction(const Slice &slice) { return slice.isColumn ? ".vert" : ".horiz"; }

/// The operands that name a slice of a tile.
std::pair<Value, Value> name(MatrixBuilder &b, const TileGrid &grid, const Slice &slice) {
  int64_t row = slice.isColumn ? slice.piece : slice.band;
  int64_t column = slice.isColumn ? slice.band : slice.piece;
  Value tile = word(b, grid.numbers[row * (grid.type.getDimSize(1) / grid.getLanes()) + column]);
  return {tile, b.castInteger(slice.index, b.getI32Type())};
}

Value orAll(MatrixBuilder &b, Value mask, int64_t lanes) {
  return mask ? mask : b.constant(getRegisterType(lanes, b.getI1Type()), b.getBoolAttr(true));
}

/// A matrix whose rows, or columns, or lanes, are all alike.
struct Broadcast {
  static std::optional<Broadcast> of(Value value) {
    std::optional<lanes::Movement> movement = lanes::getMovement(value);
    if (!movement || movement->sources.size() != 1)
      return std::nullopt;
    Value source = movement->sources.front();
    Shape shape = lanes::getShape(value.getType());
    Shape line{lanes::countLanes(source.getType())};
    for (int64_t dim : {Axes::none, int64_t{0}, int64_t{1}}) {
      Axes axes{{dim == 0 ? 0 : Axes::none, dim == 1 ? 0 : Axes::none}, {0}};
      if (line[0] == (dim == Axes::none ? Count(1) : shape[dim]) &&
          movement->map == axes.toMap(line, shape))
        return Broadcast{source, dim};
    }
    return std::nullopt;
  }

  Value source;
  /// The dimension along which the source's lanes lie, if it has several.
  int64_t dim;
};

} // namespace

int64_t getTileLanes(Type type) {
  Type element = getElementTypeOrSelf(type);
  bool isNative = isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(element) ||
                  (element.isSignlessInteger() &&
                   llvm::is_contained({8U, 16U, 32U, 64U}, element.getIntOrFloatBitWidth()));
  if (!isPlane(type) || !isNative)
    return 0;
  int64_t lanes = kTileBits / element.getIntOrFloatBitWidth();
  bool isGrid = shapeOf(type)[0] % lanes == 0 && shapeOf(type)[1] % lanes == 0;
  return isGrid && countElements(type) <= kMaxGridTiles * lanes * lanes ? lanes : 0;
}

//===--- Tiles ---===//

std::optional<TileGrid> TileGrid::allocate(VectorType type, unsigned used) {
  TileGrid grid{type};
  if (!grid.getLanes())
    return std::nullopt;
  int64_t needed = type.getNumElements() / grid.getLanes() / grid.getLanes();
  for (int number : llvm::seq(countTiles(type))) {
    if (!(getPartsOfTile(type, number) & used))
      grid.numbers.push_back(number);
    if (std::ssize(grid.numbers) == needed)
      return grid;
  }
  return std::nullopt;
}

unsigned TileGrid::getParts() const {
  unsigned parts = 0;
  for (int number : numbers)
    parts |= getPartsOfTile(type, number);
  return parts;
}

VectorType TileGrid::getSliceType() const { return getRegisterType(getLanes(), type); }

void TileGrid::clear(MatrixBuilder &b) const { callIntrinsic(b, "zero", word(b, getParts())); }

Value TileGrid::read(MatrixBuilder &b, const Slice &slice) const {
  auto [tile, index] = name(b, *this, slice);
  return callIntrinsic(b, "read" + direction(slice),
                       {b.poison(getSliceType()), orAll(b, {}, getLanes()), tile, index},
                       getSliceType());
}

void TileGrid::write(MatrixBuilder &b, const Slice &slice, Value value, Value mask) const {
  auto [tile, index] = name(b, *this, slice);
  callIntrinsic(b, "write" + direction(slice), {tile, index, orAll(b, mask, getLanes()), value});
}

void TileGrid::transfer(MatrixBuilder &b, const Slice &slice, Value pointer, Value mask,
                        bool isStore) const {
  auto [tile, index] = name(b, *this, slice);
  char width = "bhwd"[llvm::Log2_32(countTiles(type))];
  callIntrinsic(b, Twine(isStore ? "st1" : "ld1") + Twine(width) + direction(slice),
                {orAll(b, mask, getLanes()), pointer, tile, index});
}

void TileGrid::addOuterProduct(MatrixBuilder &b, Value column, Value row, ValueRange bounds) const {
  int64_t lanes = getLanes();
  auto enable = [&](size_t dim, int64_t piece) -> Value {
    if (bounds.empty())
      return orAll(b, {}, lanes);
    Value bound = folded<arith::MaxSIOp>(b, bounds[dim], b.index(0));
    return vector::CreateMaskOp::create(b, getRegisterType(lanes, b.getI1Type()),
                                        b.minus(bound, b.count(Count::term(piece * lanes, 1))));
  };
  for (auto [place, number] : llvm::enumerate(numbers)) {
    auto [down, across] = std::div(static_cast<int64_t>(place), type.getDimSize(1) / lanes);
    callIntrinsic(b, "mopa",
                  {word(b, number), enable(0, down), enable(1, across),
                   getPiece(b, column, down, lanes), getPiece(b, row, across, lanes)});
  }
}

//===--- Slices ---===//

void forEachSlice(MatrixBuilder &b, Type type, bool byColumns,
                  function_ref<void(const Slice &)> body) {
  int64_t lanes = getTileLanes(type);
  b.forEach(Count::term(lanes, 1), [&](ValueRange index) {
    for (int64_t band : llvm::seq(shapeOf(type)[byColumns ? 1 : 0] / lanes))
      for (int64_t piece : llvm::seq(shapeOf(type)[byColumns ? 0 : 1] / lanes))
        body({byColumns, band, index[0], piece});
  });
}

std::pair<Value, Value> locate(MatrixBuilder &b, const Slice &slice, int64_t lanes) {
  Value number = b.plus(slice.index, b.count(Count::term(slice.band * lanes, 1)));
  return {number, b.count(Count::term(slice.piece * lanes, 1))};
}

Value getSliceOffset(MatrixBuilder &b, VectorType type, const Slice &slice) {
  auto [row, column] = locate(b, slice, getTileLanes(type));
  return b.linearize({row, column}, lanes::getShape(type));
}

Value saveSlices(MatrixBuilder &b, VectorType type, function_ref<Value(const Slice &)> get) {
  Value buffer = b.allocateLanes(type);
  forEachSlice(b, type, /*byColumns=*/false, [&](const Slice &slice) {
    Value row = get(slice);
    vector::StoreOp::create(b, row, buffer, getSliceOffset(b, type, slice));
  });
  return buffer;
}

Value getPiece(MatrixBuilder &b, Value vector, int64_t piece, int64_t lanes) {
  VectorType type = getRegisterType(lanes, vector.getType());
  if (vector.getType() == type)
    return vector;
  return vector::ScalableExtractOp::create(b, type, vector, piece * lanes);
}

Value getTransposed(Value value) {
  std::optional<lanes::Movement> movement = lanes::getMovement(value);
  if (!movement || movement->sources.size() != 1 || !isPlane(value.getType()))
    return {};
  Value source = movement->sources.front();
  Shape shape = lanes::getShape(value.getType());
  Shape flipped{shape[1], shape[0]};
  return lanes::getShape(source.getType()) == flipped &&
                 movement->map == Axes{{1, 0}, {0, 0}}.toMap(flipped, shape)
             ? source
             : Value();
}

bool isSliceable(Operation *op) {
  auto isNarrow = [](Type type) { return getLaneBits(type) <= 64; };
  if (op->getNumResults() != 1 || !isPlane(op->getResult(0).getType()) ||
      !llvm::all_of(op->getOperandTypes(), isNarrow) || !isNarrow(op->getResult(0).getType()))
    return false;
  Value result = op->getResult(0);
  SplatElementsAttr splat;
  return isa<ub::PoisonOp>(op) || matchPattern(result, m_Constant(&splat)) || isLanewise(op) ||
         MatrixBuilder::hasBounds(result) || getTransposed(result) || Broadcast::of(result);
}

Slicer::Slicer(Value matrix, int64_t lanes, const DenseMap<Value, int> &fused, FindTiles findTiles)
    : matrix(matrix), lanes(lanes) {
  SetVector<Leaf> parts;
  parts.insert({matrix, 0});
  for (size_t next = 0; next < parts.size(); ++next) {
    auto [value, isFlipped] = parts[next];
    if (!fused.contains(value)) {
      const TileGrid *grid = findTiles(value);
      leaves[parts[next]] = grid && grid->getLanes() == lanes ? grid : nullptr;
    } else if (Value source = getTransposed(value)) {
      parts.insert({source, 1 - isFlipped});
    } else {
      for (Value operand : value.getDefiningOp()->getOperands())
        if (isMatrix(operand.getType()))
          parts.insert({operand, isFlipped});
    }
  }
}

bool Slicer::reads(const TileGrid &grid) const {
  return llvm::any_of(llvm::make_second_range(leaves), [&](const TileGrid *other) {
    return other && (other->getParts() & grid.getParts());
  });
}

bool Slicer::mayOverwrite(const TileGrid &grid) const {
  return llvm::all_of(leaves, [&](const auto &entry) {
    auto [leaf, other] = entry;
    return !other || !(other->getParts() & grid.getParts()) ||
           (other->numbers == grid.numbers && !leaf.second);
  });
}

void Slicer::prepare(MatrixBuilder &b, bool byColumns) {
  for (auto [leaf, grid] : leaves) {
    if (grid)
      continue;
    Value laidOut = byColumns != (leaf.second != 0) ? b.transposed(leaf.first) : leaf.first;
    buffers[leaf] = b.allocateLanes(laidOut.getType());
    b.writeLanes(laidOut, buffers[leaf]);
  }
}

Value Slicer::get(MatrixBuilder &b, const Slice &slice) {
  built.clear();
  return get(b, {matrix, 0}, slice);
}

Value Slicer::get(MatrixBuilder &b, Leaf part, const Slice &slice) {
  if (Value known = built.lookup(part))
    return known;
  Value value = compute(b, part, slice);
  return built[part] = value;
}

Value Slicer::compute(MatrixBuilder &b, Leaf part, const Slice &slice) {
  auto [value, isFlipped] = part;
  Slice own = slice;
  own.isColumn = slice.isColumn != (isFlipped != 0);
  if (const TileGrid *grid = leaves.lookup(part))
    return grid->read(b, own);
  VectorType type = getRegisterType(lanes, value.getType());
  int64_t along = own.isColumn ? 0 : 1;
  auto [number, first] = locate(b, slice, lanes);
  if (Value buffer = buffers.lookup(part))
    return vector::LoadOp::create(
        b, type, buffer, b.plus(b.times(number, lanes::getShape(value.getType())[along]), first));

  Operation *op = value.getDefiningOp();
  if (isa<ub::PoisonOp>(op))
    return b.poison(type);
  if (Attribute splat = getConstant({value}))
    return b.constant(type, splat);
  if (MatrixBuilder::hasBounds(value)) {
    Values bounds = b.getBounds(value);
    Value length = b.minus(folded<arith::MaxSIOp>(b, bounds[along], first), first);
    Value isInside = b.is(number, IntTest::slt, bounds[1 - along]);
    return vector::CreateMaskOp::create(b, type, b.choose(isInside, length, b.index(0)));
  }
  if (Value source = getTransposed(value))
    return get(b, {source, 1 - isFlipped}, slice);
  if (std::optional<Broadcast> broadcast = Broadcast::of(value)) {
    Count size = lanes::countLanes(broadcast->source.getType());
    Value line = lanes::applyMap(b, broadcast->source, IndexMap::identity(size),
                                 size == 1 ? Shape() : Shape{size});
    if (broadcast->dim == along)
      return getPiece(b, line, slice.piece, lanes);
    return b.splat(size == 1 ? line : vector::ExtractOp::create(b, line, number), type);
  }
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return isMatrix(operand.getType()) ? get(b, {operand, part.second}, slice) : operand;
  });
  return b.cloneOn(op, operands).front();
}

} // namespace pleat::registers

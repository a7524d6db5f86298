#include "Registers/Tiles.h"
#include "Support/Sorting.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace pleat::registers {

/// A copy moves this many registers in each iteration.
constexpr int64_t kRegistersPerCopy = 4;
/// The side of a tile that is transposed.
constexpr int64_t kMaxTileSide = 16;

Box FlatBuffer::view(VectorBuilder &b, ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides,
                     int64_t start) const {
  OpFoldResult first = offset ? getAsOpFoldResult(b.add(offset, start)) : b.getIndexAttr(start);
  return Box::whole(b, b.reinterpret(memory, first, sizes, strides));
}

Box FlatBuffer::shaped(VectorBuilder &b, ArrayRef<int64_t> shape, int64_t start) const {
  return view(b, shape, computeStrides(shape), start);
}

void growTile(Sizes &tile, ArrayRef<int64_t> shape, ArrayRef<int64_t> dims, int64_t lanes) {
  for (int64_t dim : dims) {
    bool isWhole = shape[dim] <= lanes;
    tile[dim] =
        std::max<int64_t>(tile[dim], isWhole ? shape[dim] : llvm::bit_floor<uint64_t>(lanes));
    if (!isWhole)
      return;
    lanes /= shape[dim];
  }
}

Sizes getRowTile(ArrayRef<int64_t> shape, int64_t lanes) {
  Sizes tile(shape.size(), 1);
  growTile(tile, shape, llvm::to_vector(llvm::reverse(llvm::seq(std::ssize(shape)))), lanes);
  return tile;
}

/// A tile is unrolled already. More would make compile time follow the size of the vector.
static Attribute getNoUnrolling(Builder &b) {
  auto unroll = LLVM::LoopUnrollAttr::get(b.getContext(), /*disable=*/b.getBoolAttr(true), {}, {},
                                          {}, {}, {}, {});
  return LLVM::LoopAnnotationAttr::get(b.getContext(), {}, {}, {}, unroll, {}, {}, {}, {}, {}, {},
                                       {}, {}, {}, {}, {});
}

void forEachTile(VectorBuilder &b, ArrayRef<int64_t> shape, ArrayRef<int64_t> tile,
                 function_ref<void(ValueRange, ArrayRef<int64_t>)> visit) {
  SmallVector<Value> offsets(shape.size());
  Sizes sizes(shape.size());
  auto descend = [&](auto &self, size_t dim) -> void {
    if (dim == shape.size())
      return visit(offsets, sizes);
    int64_t rest = shape[dim] % tile[dim];
    offsets[dim] = b.index(0);
    sizes[dim] = tile[dim];
    {
      OpBuilder::InsertionGuard guard(b);
      if (shape[dim] >= 2 * tile[dim]) {
        auto loop =
            scf::ForOp::create(b, offsets[dim], b.index(shape[dim] - rest), b.index(tile[dim]));
        loop->setAttr("loop_annotation", getNoUnrolling(b));
        b.setInsertionPointToStart(loop.getBody());
        offsets[dim] = loop.getInductionVar();
      }
      self(self, dim + 1);
    }
    if (rest > 0) {
      offsets[dim] = b.index(shape[dim] - rest);
      sizes[dim] = rest;
      self(self, dim + 1);
    }
  };
  descend(descend, 0);
}

static bool findCommonDigits(const IndexMap &first, const IndexMap &second, Sizes &shape,
                             std::array<Sizes, 2> &strides) {
  std::array digits{llvm::to_vector(first.getDigits()), llvm::to_vector(second.getDigits())};
  while (!digits[0].empty()) {
    int64_t common = std::gcd(digits[0].back().extent.at(1), digits[1].back().extent.at(1));
    if (common == 1)
      return false;
    shape.insert(shape.begin(), common);
    for (auto [side, steps] : llvm::zip(digits, strides)) {
      Digit last = side.pop_back_val();
      steps.insert(steps.begin(), last.stride.at(1));
      if (last.extent != common)
        side.push_back({last.extent.at(1) / common, last.stride * common});
    }
  }
  return true;
}

bool haveCommonDigits(const IndexMap &first, const IndexMap &second) {
  Sizes shape;
  std::array<Sizes, 2> strides;
  return findCommonDigits(first, second, shape, strides);
}

void copyStrided(VectorBuilder &b, const Target &target, FlatBuffer from, const IndexMap &fromMap,
                 FlatBuffer to, const IndexMap &toMap) {
  Sizes shape;
  std::array<Sizes, 2> strides;
  findCommonDigits(fromMap, toMap, shape, strides);
  // The tile is contiguous for a while on each side.
  int64_t lanes = getNativeLanes(target, from.memory.getType());
  std::array<Sizes, 2> order;
  for (auto [dims, steps] : llvm::zip(order, strides)) {
    llvm::copy_if(llvm::seq(std::ssize(shape)), std::back_inserter(dims),
                  [&](int64_t dim) { return steps[dim] != 0; });
    sortBy(dims, [&](int64_t dim) { return steps[dim]; });
  }
  Sizes tile(shape.size(), 1);
  for (const Sizes &dims : order)
    growTile(tile, shape, dims, std::min(lanes, kMaxTileSide));
  if (llvm::product_of(tile) <= std::min(lanes, kMaxTileSide))
    growTile(tile, shape, order[1], kRegistersPerCopy * lanes);
  Box source = from.view(b, shape, strides[0], fromMap.getOffset().at(1));
  Box destination = to.view(b, shape, strides[1], toMap.getOffset().at(1));
  forEachTile(b, shape, tile, [&](ValueRange offsets, ArrayRef<int64_t> sizes) {
    destination.moved(b, offsets).write(b, source.moved(b, offsets).read(b, sizes));
  });
}

void copyRows(VectorBuilder &b, const Target &target, FlatBuffer from, int64_t fromRows,
              ArrayRef<int64_t> rows, int64_t length, FlatBuffer to) {
  auto count = std::ssize(rows);
  Value table = b.keepInMemory(
      b.integers(VectorType::get(count, b.getI32Type()),
                 llvm::map_to_vector(rows, [](int64_t row) { return std::max<int64_t>(row, 0); })));
  Box source = from.shaped(b, {fromRows, length});
  Box destination = to.shaped(b, {count, length});
  int64_t lanes = kRegistersPerCopy * getNativeLanes(target, from.memory.getType());
  forEachTile(
      b, {count, length}, {1, std::min(length, lanes)},
      [&](ValueRange offsets, ArrayRef<int64_t> sizes) {
        Value row = b.castInteger(memref::LoadOp::create(b, table, offsets[0]), b.getIndexType());
        destination.moved(b, offsets).write(b, source.moved(b, {row, offsets[1]}).read(b, sizes));
      });
}

} // namespace pleat::registers

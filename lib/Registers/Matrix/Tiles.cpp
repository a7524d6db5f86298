// Loads, outer products, insertions and `scf.for` put their matrices in tiles, while any are free.
// Elementwise ops, broadcasts, masks and transposes take none: they are computed slice by slice
// where they are used. A matrix in tiles that some other op needs is also copied to memory.

#include "Registers/Matrix/Residents.h"
#include "Registers/VectorAccess.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace pleat::registers {
namespace {

/// Whether the rows or the columns of `access` are consecutive in memory, and a grid of tiles.
bool fitsTiles(const MatrixAccess &access) {
  auto memory = cast<MemRefType>(access.memory.getType());
  return getTileLanes(access.type) && !llvm::is_contained(access.walks, Axes::none) &&
         llvm::is_contained(access.walks, memory.getRank() - 1) && memory.isLastDimUnitStride();
}

class TileMapper {
public:
  explicit TileMapper(Operation *function) : function(function), residents(function) {}

  void run() {
    visitRegions(function);
    function->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      if (op->getNumResults() == 1 && op->use_empty() && isSliceable(op))
        op->erase();
    });
    residents.finish();
  }

private:
  /// Slices gain nothing over loops if all that they read is in memory.
  static bool isWorthSlicing(const Slicer &slicer) {
    return slicer.getLeaves().empty() || llvm::any_of(slicer.getLeaves(), [](const auto &leaf) {
             return leaf.second != nullptr;
           });
  }

  //===--- Ops ---===//

  void visitRegions(Operation *parent) {
    for (Region &region : parent->getRegions())
      for (Block &block : region)
        for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
          visit(op);
  }

  void visit(Operation *root) {
    auto masking = dyn_cast<vector::MaskOp>(root);
    Operation *op = masking && masking.getMaskableOp() ? masking.getMaskableOp() : root;
    if (auto loop = dyn_cast<scf::ForOp>(op); loop && touchesMatrix(op))
      return mapLoop(loop);
    if (!masking)
      visitRegions(op);
    if (!touchesMatrix(op))
      return;
    MatrixBuilder b(root);
    bool isMapped = false;
    if (auto grids = carried.find(op); grids != carried.end())
      isMapped = mapYield(b, op, grids->second);
    else if (auto product = dyn_cast<vector::OuterProductOp>(op))
      isMapped = mapOuterProduct(b, product);
    else if (auto extract = dyn_cast<vector::ExtractOp>(op))
      isMapped = mapExtract(b, extract);
    else if (auto insert = dyn_cast<vector::InsertOp>(op))
      isMapped = mapInsert(b, insert);
    else if (std::optional<MatrixAccess> access = MatrixAccess::of(op);
             access && fitsTiles(*access))
      isMapped = access->stored ? mapStore(b, op, *access) : mapLoad(b, op, *access);
    if (isMapped) {
      carried.erase(root);
      root->walk([&](Operation *gone) { residents.ends.erase(gone); });
      root->erase();
    }
  }

  bool mapOuterProduct(MatrixBuilder &b, vector::OuterProductOp op) {
    auto [root, mask] = getRootAndMask(op);
    Value sum = op.getAcc();
    if (!sum) {
      sum = b.neutral(vector::CombiningKind::ADD, op.getType());
      residents.fuse(sum);
    }
    std::optional<TileGrid> grid = residents.own(b, sum, root);
    if (!grid)
      return false;
    grid->addOuterProduct(b, op.getLhs(), op.getRhs(), mask ? b.getBounds(mask) : Values());
    residents.settle(b, root->getResult(0), *grid);
    return true;
  }

  using SliceAccess = function_ref<void(const Slice &, const Values &indices, Value mask)>;

  /// Builds `body` for each slice that is consecutive in memory.
  void forEachAccess(MatrixBuilder &b, Operation *op, const MatrixAccess &access,
                     SliceAccess body) {
    int64_t lanes = getTileLanes(access.type);
    bool byColumns = access.walks[0] > access.walks[1];
    std::optional<Slicer> masks;
    if (access.mask)
      masks.emplace(residents.slice(access.mask, lanes, op)).prepare(b, /*byColumns=*/false);
    size_t across = byColumns ? 1 : 0;
    forEachSlice(b, access.type, byColumns, [&](const Slice &slice) {
      Value mask = masks ? masks->get(b, {false, slice.band, slice.index, slice.piece}) : Value();
      Values indices = access.indices;
      auto [number, first] = locate(b, slice, lanes);
      indices[access.walks[across]] = b.plus(indices[access.walks[across]], number);
      indices.back() = b.plus(indices.back(), first);
      auto countLeft = [&](size_t dim) {
        int64_t walked = access.walks[dim];
        return access.inBounds[dim]
                   ? b.count(Count::term(lanes, 1))
                   : b.minus(folded<memref::DimOp>(b, access.memory, walked), indices[walked]);
      };
      if (llvm::is_contained(access.inBounds, false)) {
        Value zero = b.index(0);
        Value isInside = b.is(zero, IntTest::slt, countLeft(across));
        mask = b.both(
            mask, vector::CreateMaskOp::create(b, VectorType::get(lanes, b.getI1Type(), true),
                                               b.choose(isInside, countLeft(1 - across), zero)));
      }
      body(slice, indices, mask);
    });
  }

  bool mapLoad(MatrixBuilder &b, Operation *op, const MatrixAccess &access) {
    std::optional<TileGrid> grid = residents.allocate(access.type, op);
    if (!grid)
      return false;
    std::optional<Slicer> others;
    bool pads = access.padding && !isZero(access.padding);
    if (pads && isMatrix(access.padding.getType()))
      others.emplace(residents.slice(access.padding, op)).prepare(b, /*byColumns=*/false);
    forEachAccess(b, op, access, [&](const Slice &slice, const Values &indices, Value mask) {
      grid->transfer(b, slice, getPointer(b, access.memory, indices), mask, /*isStore=*/false);
      if (!mask || !pads)
        return;
      Value padding =
          others ? others->get(b, slice) : b.splat(access.padding, grid->getSliceType());
      grid->write(b, slice, b.choose(mask, grid->read(b, slice), padding));
    });
    residents.settle(b, op->getResult(0), *grid);
    return true;
  }

  bool mapStore(MatrixBuilder &b, Operation *op, const MatrixAccess &access) {
    Slicer slicer = residents.slice(access.stored, op);
    if (!isWorthSlicing(slicer))
      return false;
    slicer.prepare(b, access.walks[0] > access.walks[1]);
    Value flipped = getTransposed(access.stored);
    const TileGrid *grid = slicer.getLeaves().lookup(flipped ? Slicer::Leaf{flipped, 1}
                                                             : Slicer::Leaf{access.stored, 0});
    forEachAccess(b, op, access, [&](Slice slice, const Values &indices, Value mask) {
      if (grid) {
        slice.isColumn ^= flipped != nullptr;
        grid->transfer(b, slice, getPointer(b, access.memory, indices), mask, /*isStore=*/true);
      } else if (mask) {
        vector::MaskedStoreOp::create(b, access.memory, indices, mask, slicer.get(b, slice));
      } else {
        vector::StoreOp::create(b, slicer.get(b, slice), access.memory, indices);
      }
    });
    return true;
  }

  /// Builds `body` for each slice that may be part of row `row`, with the condition that it is.
  static void forEachPiece(MatrixBuilder &b, VectorType type, Value row,
                           function_ref<void(const Slice &, Value)> body) {
    int64_t lanes = getTileLanes(type);
    int64_t bands = type.getDimSize(0) / lanes;
    Value index = bands > 1 ? b.remainder(row, Count::term(lanes, 1)) : row;
    for (int64_t band : llvm::seq(bands)) {
      Value isWanted = bands > 1
                           ? b.is(b.divide(row, Count::term(lanes, 1)), IntTest::eq, b.index(band))
                           : Value();
      for (int64_t piece : llvm::seq(type.getDimSize(1) / lanes))
        body({false, band, index, piece}, isWanted);
    }
  }

  static Value readRow(MatrixBuilder &b, VectorType type, Value row,
                       function_ref<Value(const Slice &)> get) {
    int64_t lanes = getTileLanes(type);
    Values pieces(type.getDimSize(1) / lanes);
    forEachPiece(b, type, row, [&](const Slice &slice, Value isWanted) {
      Value &piece = pieces[slice.piece];
      piece = b.choose(piece ? isWanted : Value(), get(slice), piece);
    });
    if (pieces.size() == 1)
      return pieces.front();
    Value whole = b.poison(VectorType::Builder(type).dropDim(0));
    for (auto [number, piece] : llvm::enumerate(pieces))
      whole = vector::ScalableInsertOp::create(b, piece, whole, number * lanes);
    return whole;
  }

  bool mapExtract(MatrixBuilder &b, vector::ExtractOp op) {
    VectorType type = op.getSourceVectorType();
    if (!getTileLanes(type) || op.getNumIndices() == 0)
      return false;
    Slicer slicer = residents.slice(op.getSource(), op);
    if (!isWorthSlicing(slicer))
      return false;
    slicer.prepare(b, /*byColumns=*/false);
    Values position = b.clampPosition(op.getMixedPosition(), type);
    Value row =
        readRow(b, type, position[0], [&](const Slice &slice) { return slicer.get(b, slice); });
    op.replaceAllUsesWith(position.size() == 1 ? row
                                               : vector::ExtractOp::create(b, row, position[1]));
    return true;
  }

  bool mapInsert(MatrixBuilder &b, vector::InsertOp op) {
    std::optional<TileGrid> grid =
        op.getNumIndices() > 0 ? residents.own(b, op.getDest(), op) : std::nullopt;
    if (!grid)
      return false;
    Values position = b.clampPosition(op.getMixedPosition(), grid->type);
    Value row = op.getValueToStore();
    if (position.size() == 2)
      row = vector::InsertOp::create(
          b, row,
          readRow(b, grid->type, position[0],
                  [&](const Slice &slice) { return grid->read(b, slice); }),
          position[1]);
    VectorType type = grid->getSliceType();
    forEachPiece(b, grid->type, position[0], [&](const Slice &slice, Value isWanted) {
      Value piece = getPiece(b, row, slice.piece, grid->getLanes());
      grid->write(b, slice, piece,
                  isWanted ? b.splat(isWanted, type.clone(b.getI1Type())) : Value());
    });
    residents.settle(b, op.getResult(), *grid);
    return true;
  }

  //===--- Loops ---===//

  /// Makes a loop without the carried values that got tiles. An op without results takes them at
  /// the end of its body.
  void mapLoop(scf::ForOp loop) {
    MatrixBuilder b(loop);
    unsigned outer = residents.reserved;
    SmallVector<std::pair<unsigned, TileGrid>> mapped;
    BitVector isMapped(loop.getNumResults());
    Values inits;
    for (auto [number, init] : llvm::enumerate(loop.getInitArgs())) {
      if (std::optional<TileGrid> grid = residents.own(b, init, loop)) {
        residents.reserved |= grid->getParts();
        mapped.emplace_back(number, *grid);
        isMapped.set(number);
      } else {
        inits.push_back(init);
      }
    }
    if (mapped.empty())
      return visitRegions(loop);

    Operation *yield = loop.getBody()->getTerminator();
    b.setInsertionPoint(yield);
    Operation *sink = UnrealizedConversionCastOp::create(
        b, TypeRange(), llvm::map_to_vector(isMapped.set_bits(), [&](unsigned at) {
          return yield->getOperand(at);
        }));
    residents.ends[sink] = residents.ends.lookup(yield);
    carried[sink] = llvm::to_vector(llvm::make_second_range(mapped));
    yield->eraseOperands(isMapped);
    b.setInsertionPointToStart(loop.getBody());
    for (auto &[number, grid] : mapped)
      residents.settle(b, loop.getRegionIterArg(number), grid);
    loop.getBody()->eraseArguments([&](BlockArgument argument) {
      return argument.getArgNumber() > 0 && isMapped[argument.getArgNumber() - 1];
    });

    b.setInsertionPoint(loop);
    auto rebuilt =
        scf::ForOp::create(b, loop.getLowerBound(), loop.getUpperBound(), loop.getStep(), inits);
    rebuilt->setAttrs(loop->getAttrDictionary());
    rebuilt.getRegion().takeBody(loop.getRegion());
    residents.ends[rebuilt] = residents.ends.lookup(loop);
    residents.ends.erase(loop);
    loop->dropAllReferences();
    visitRegions(rebuilt);
    residents.reserved = outer;
    for (auto &[number, grid] : mapped)
      residents.settle(b, loop.getResult(number), grid);
    unsigned next = 0;
    for (OpResult result : loop.getResults())
      if (!isMapped[result.getResultNumber()])
        result.replaceAllUsesWith(rebuilt.getResult(next++));
    loop.erase();
  }

  /// Brings each value back to its tiles. It waits in memory if they are still to be read.
  bool mapYield(MatrixBuilder &b, Operation *sink, ArrayRef<TileGrid> grids) {
    auto slicers = llvm::map_to_vector<0>(
        sink->getOperands(), [&](Value value) { return residents.slice(value, sink); });
    SmallVector<std::pair<TileGrid, Value>> waiting;
    for (auto [number, grid, value] : llvm::enumerate(grids, sink->getOperands())) {
      Slicer &slicer = slicers[number];
      const TileGrid *held = slicer.getLeaves().lookup({value, 0});
      bool isNeeded = llvm::any_of(llvm::drop_begin(slicers, number + 1),
                                   [&](const Slicer &later) { return later.reads(grid); });
      if ((held && *held == grid) || (!isNeeded && slicer.mayOverwrite(grid))) {
        residents.fill(b, grid, value, slicer);
        continue;
      }
      slicer.prepare(b, /*byColumns=*/false);
      waiting.emplace_back(
          grid, saveSlices(b, grid.type, [&](const Slice &slice) { return slicer.get(b, slice); }));
    }
    for (auto &[grid, buffer] : waiting)
      forEachSlice(b, grid.type, /*byColumns=*/false, [&](const Slice &slice) {
        grid.transfer(b, slice, getPointer(b, buffer, getSliceOffset(b, grid.type, slice)), {},
                      /*isStore=*/false);
      });
    return true;
  }

  Operation *function;
  Residents residents;
  DenseMap<Operation *, SmallVector<TileGrid>> carried;
};

} // namespace

void mapToTiles(Operation *function) { TileMapper(function).run(); }

} // namespace pleat::registers

// The loops of a contraction, outermost first:
//
//     batch, share of rows or columns   shared among threads
//       row chunk, column block
//         depth block                   pack the right factor into panels that fill half of L2
//           row strip                   pack the left factor, unless it can be read where it lies
//             register tile             sums over the whole depth block
//           (after the last one)        the stage's own stores
//
// Both packings and the stores are ordinary stages. So any formula can stand in a factor or follow
// the sum, in any layout and with any edges. A right factor that is constant, or the same for a run
// of a band's tiles, is packed whole beforehand. With scalable vectors, the width of a panel is
// known only at run time.

#include "Emit/Cpu/Contraction.h"

#include "Emit/ConstantPool.h"
#include "Emit/Cpu/MatrixTile.h"
#include "Emit/Cpu/Nest.h"
#include "Emit/Cpu/Prefetch.h"
#include "Emit/Cpu/RegisterTile.h"
#include "Emit/Evaluator.h"
#include "Emit/Report.h"
#include "Formula/Constants.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Plan/Cpu/Product.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// For so few rows, streaming the right factor once for each beats packing it.
constexpr int64_t kMaxStreamedRows = 2;
/// Each piece keeps a copy of its own.
constexpr int64_t kMaxKeptBytes = 16 << 20;
/// Threads that share a batch of this many need not share any one product.
constexpr int64_t kManyProducts = 64;

/// `middle`, between the given indices.
Indices surround(Indices before, ArrayRef<Var> middle, ArrayRef<Index> after = {}) {
  before.append(middle.begin(), middle.end());
  before.append(after.begin(), after.end());
  return before;
}

class ContractionEmitter {
public:
  ContractionEmitter(Emitter &emitter, const Stage &stage, const Contraction &plan)
      : emitter(emitter), program(emitter.program),
        product(prepareProduct(program, stage, plan, emitter.options.target)),
        type(product.left->type), vectorWidth(product.scale * product.lanes),
        panelWidth(vectorWidth * product.tileVectors) {}

  void emit();

private:
  /// One depth block of one column block.
  struct Block {
    Substitution batch;
    Span columns;
    SmallVector<Var> depth;
    const Node *left;
    /// Where the block starts in the packed factor.
    Indices packedOrigin;
    Value isFirst, isLast;
  };

  /// One register tile's worth of rows.
  struct Rows {
    SmallVector<Index> positions;
    SmallVector<const Node *> lefts;
    Index firstSum;
  };

  Packing choosePacking() const;
  Stage packingOf(const Node *right, ArrayRef<Var> batch, const Span &columns, ArrayRef<Var> depth);
  void packWhole();
  Index inWholePanels(const Index &step);
  void allocateScratch();
  void emitShare(const Substitution &batch, const Span &rows, const Span &columns);
  void emitColumnBlock(const Substitution &batch, const Span &chunk, const Span &columns);
  void emitStrip(const Block &block, const Span &chunk, const Span &local);
  void emitRegisterTiles(const Block &block, const Span &strip, const Index &firstSum);
  void emitMatrixTiles(const Block &block, const Index &rows, const Index &firstSum);
  void repeatLastRow(const Block &block, const Index &rows);
  const Node *leftAt(const Block &block, const Index &row);
  const Node *packedRightAt(const Block &block, const Index &panel, const Index &column);
  void emitPanels(const Block &block, const Rows &rows);
  void emitTile(const Block &block, const Rows &rows, const Index &panel, const Index &firstVector,
                int64_t vectors);
  Stage storesOf(const Node *sum, const Substitution &place,
                 const std::optional<Index> &guard = std::nullopt);

  Emitter &emitter;
  Program &program;
  Product product;
  Type type;
  Index vectorWidth, panelWidth;
  Packing packing = Packing::PerBlock;
  Blocking blocks;
  Index blockColumns, blockPanels;
  /// The batch loops that index a right factor that is packed whole.
  SmallVector<Var> packedBatch;
  Buffer *packedLeft = nullptr, *packedRight = nullptr, *sums = nullptr;
  SmallVector<Stream, 0> streams;
};

Packing ContractionEmitter::choosePacking() const {
  SetVector<Var> loops(llvm::from_range, product.right->vars);
  loops.insert_range(product.depth);
  int64_t bytes = estimatePoints(loops.getArrayRef()) * bytesOf(type), sourceBytes = 0;
  for (const Access &load : loadsUnder(product.right))
    sourceBytes += std::ssize(load.buffer->bytes);
  // Packing a window or a broadcast would multiply the constant's size.
  if (emitter.constants && product.scale == 1 && isConstantMovement(product.right) &&
      bytes <= 2 * sourceBytes &&
      llvm::all_of(loops, [](Var var) { return var->extent.getConstant().has_value(); }))
    return Packing::Constant;
  if (emitter.run && staysInRun(product.right, emitter.run->position) && bytes <= kMaxKeptBytes)
    return Packing::Kept;
  return Packing::PerBlock;
}

/// Stores `right` as [batch..., panel, depth..., column in the panel], with zeros past the edge.
Stage ContractionEmitter::packingOf(const Node *right, ArrayRef<Var> batch, const Span &columns,
                                    ArrayRef<Var> depth) {
  Var panel = program.makeLoop(emitter.ceilDiv(columns.size, panelWidth));
  Var within = program.makeLoop(panelWidth);
  Index local = (panel->extent == 1 ? 0 : program.multiply(panel, panelWidth)) + within;
  const Node *value = program.rewrite(right, {{{product.column, columns.origin + local}}});
  if (!columns.size.isMultipleOf(panelWidth)) {
    Index exists = columns.size - 1 - local;
    value =
        program.choose({exists}, program.rewrite(value, {.protect = exists}), program.zero(type));
  }

  // The loops follow the source, which comes from further away.
  bool readsAlongColumns = llvm::any_of(loadsUnder(value), [&](const Access &load) {
    return program.addressOf(load).strideOf(within) == 1;
  });
  Stage pack{.parallel = SmallVector<Var>(depth)};
  pack.parallel.insert(readsAlongColumns ? pack.parallel.end() : pack.parallel.begin(),
                       {panel, within});
  pack.parallel.insert(pack.parallel.begin(), batch.begin(), batch.end());
  Indices place = surround(surround({}, batch, Index(panel)), depth, Index(within));
  pack.stores.push_back({packedRight, place, value});
  return panel->extent == 1 ? program.replaceVar(pack, panel, 0) : pack;
}

void ContractionEmitter::packWhole() {
  packedBatch =
      llvm::filter_to_vector(product.batch, [&](Var var) { return product.right->dependsOn(var); });
  Indices shape = extentsOf(packedBatch);
  shape.push_back(emitter.computeForScratch(
      [&] { return emitter.ceilDiv(product.column->extent, panelWidth); }));
  shape.append(extentsOf(product.depth));
  shape.push_back(panelWidth);
  packedRight = program.makeBuffer(type, shape);
  Stage pack = packingOf(product.right, packedBatch, {0, product.column->extent}, product.depth);
  if (packing == Packing::Constant)
    return emitter.constants->fold(emitter, pack);
  emitter.allocateScratch(*packedRight);
  emitter.when(emitter.run->isFirst, [&] { emitNest(emitter, pack); });
}

/// A step along the columns that cuts no panel.
Index ContractionEmitter::inWholePanels(const Index &step) {
  if (product.scale == 1 || (step - product.column->extent).getRange().low >= 0)
    return step;
  return program.multiply(emitter.max(emitter.ceilDiv(step, panelWidth), 1), panelWidth);
}

void ContractionEmitter::emit() {
  Index cycles =
      program.floorDiv(cyclesAtRunTime(program, product.stage, emitter.options.target), 2);
  packing = choosePacking();
  blocks = chooseBlocking(emitter, product, packing);
  blockColumns = inWholePanels(blocks.columns);
  blockPanels =
      emitter.computeForScratch([&] { return emitter.ceilDiv(blocks.columns, panelWidth); });
  reportProduct(emitter, product, blocks, packing);
  if (packing != Packing::PerBlock)
    packWhole();

  SmallVector<Axis> axes;
  for (Var var : product.batch)
    axes.push_back({var->extent});
  // Each piece of one product fetches a whole factor again.
  Workload work{cycles};
  Axis rows{product.row->extent, product.tileRows}, columns{product.column->extent, panelWidth};
  Index byRows;
  if (llvm::all_of(product.batch, [](Var var) { return var->extent.getConstant().has_value(); }) &&
      estimatePoints(product.batch) >= kManyProducts) {
    rows.step = emitter.max(rows.extent, 1);
  } else if (emitter.usesThreads(cycles)) {
    work.piecesPerThread = 1;
    byRows = prefersSharingRows(program, product);
  }
  axes.push_back({emitter.select(byRows, rows.extent, columns.extent),
                  emitter.select(byRows, rows.step, columns.step)});
  emitter.forEachStripe(axes, work, [&](ArrayRef<Span> spans) {
    Substitution batch;
    for (auto [var, span] : llvm::zip(product.batch, spans))
      batch[var] = span.origin;
    auto choose = [&](const Span &then, const Span &otherwise) -> Span {
      return {emitter.select(byRows, then.origin, otherwise.origin),
              emitter.select(byRows, then.size, otherwise.size)};
    };
    allocateScratch();
    emitter.withoutThreads([&] {
      emitShare(batch, choose(spans.back(), {0, rows.extent}),
                choose({0, columns.extent}, spans.back()));
    });
  });
}

void ContractionEmitter::emitShare(const Substitution &batch, const Span &rows,
                                   const Span &columns) {
  auto emitChunk = [&](const Span &chunk) {
    emitter.forEachSpan(columns.size, blockColumns, [&](const Span &local) {
      emitColumnBlock(batch, {rows.origin + chunk.origin, chunk.size},
                      {columns.origin + local.origin, local.size});
    });
  };
  if (blocks.isDeep)
    emitter.forEachSpan(rows.size, blocks.chunkRows, emitChunk);
  else
    emitChunk({0, rows.size});
}

void ContractionEmitter::allocateScratch() {
  Indices depth = extentsOf(product.depth);
  depth.front() = blocks.depth;
  auto shape = [&](ArrayRef<Index> outer, ArrayRef<Index> inner) {
    return llvm::to_vector<4>(llvm::concat<const Index>(outer, depth, inner));
  };
  if (packing == Packing::PerBlock)
    packedRight = emitter.makeScratch(type, shape(blockPanels, panelWidth));
  if (product.packsLeft) {
    packedLeft = program.makeBuffer(type, shape(Index(blocks.stripRows), {}));
    if (product.interleavesRows) {
      packedLeft->shape.front() =
          blocks.stripRows - product.tileRows + llvm::alignTo(product.tileRows, product.lanes);
      packedLeft->innermost = 0;
      program.setDenseStrides(*packedLeft);
    }
    emitter.allocateScratch(*packedLeft);
  }
  // The extra line keeps the rows out of each other's cache sets.
  Index pitch = program.multiply(blockPanels, panelWidth) +
                emitter.options.target.cacheLineBytes / bytesOf(type);
  if (blocks.isDeep || !product.storesFromRegisters)
    sums = emitter.makeScratch(type,
                               {(blocks.isDeep ? blocks.chunkRows : 0) + blocks.stripRows, pitch});
}

void ContractionEmitter::emitColumnBlock(const Substitution &batch, const Span &chunk,
                                         const Span &columns) {
  // An empty sum still has its results to store, so there is always one block.
  const Index &extent = product.depth.front()->extent;
  emitter.loop(0, emitter.max(extent, 1), blocks.depth, {}, [&](const Index &origin, ValueRange) {
    Block block{batch, columns, product.depth};
    block.depth[0] = program.makeLoop(extent.isMultipleOf(blocks.depth) && extent.getConstant()
                                          ? blocks.depth
                                          : emitter.min(blocks.depth, extent - origin));
    Rewrite place{batch};
    place.substitution[product.depth.front()] = origin + block.depth[0];
    block.left = program.rewrite(product.left, place);
    if (packing == Packing::PerBlock) {
      emitNest(emitter, packingOf(program.rewrite(product.right, place), {}, columns, block.depth));
    } else {
      for (Var var : packedBatch)
        block.packedOrigin.push_back(batch.at(var));
      block.packedOrigin.append({emitter.floorDiv(columns.origin, panelWidth), origin});
    }
    block.packedOrigin.resize(packedRight->shape.size());
    block.isFirst = emitter.allHold(Index(0) - origin);
    block.isLast = emitter.allHold(origin + blocks.depth - extent);
    streams = streamNextRight(emitter, {product, blocks, block.batch, block.depth}, packing,
                              {packedRight, block.packedOrigin, nullptr}, estimate(chunk.size));
    emitter.forEachSpan(chunk.size, blocks.stripRows,
                        [&](const Span &local) { emitStrip(block, chunk, local); });
    return Values();
  });
}

void ContractionEmitter::emitStrip(const Block &block, const Span &chunk, const Span &local) {
  Index origin = chunk.origin + local.origin;
  streamNextStrip(emitter, {product, blocks, block.batch, block.depth}, origin, streams);
  if (product.packsLeft) {
    Var row = program.makeLoop(local.size);
    Stage pack{.parallel = {row}};
    pack.parallel.append(block.depth);
    pack.stores.push_back({packedLeft, surround({row}, block.depth), leftAt(block, origin + row)});
    emitNest(emitter, pack);
    if (product.interleavesRows && !product.usesMatrixTiles)
      repeatLastRow(block, local.size);
  }

  // With one depth block, every strip uses the same few rows of the sums.
  Index firstSum =
      emitter.select(product.depth.front()->extent - blocks.depth - 1, local.origin, 0);
  if (product.usesMatrixTiles)
    emitMatrixTiles(block, local.size, firstSum);
  else
    emitRegisterTiles(block, {origin, local.size}, firstSum);

  if (product.storesFromRegisters)
    return;
  emitter.when(block.isLast, [&] {
    Var row = product.row, column = product.column;
    Stage stores = storesOf(
        program.load(sums, {firstSum + row - origin, Index(column) - block.columns.origin}),
        block.batch);
    stores = program.confine(stores, row, origin, local.size);
    emitNest(emitter, program.confine(stores, column, block.columns.origin, block.columns.size));
  });
}

/// Fills up the last tile of packed rows.
void ContractionEmitter::repeatLastRow(const Block &block, const Index &rows) {
  if (product.row->extent.isMultipleOf(product.tileRows))
    return;
  Index end = program.ceilDiv(rows, product.tileRows) * product.tileRows;
  emitter.loop(rows, end, 1, {}, [&](const Index &row, ValueRange) {
    const Node *last = program.load(packedLeft, surround({rows - 1}, block.depth));
    emitNest(emitter, {.parallel = block.depth,
                       .stores = {{packedLeft, surround({row}, block.depth), last}}});
    return Values();
  });
}

const Node *ContractionEmitter::leftAt(const Block &block, const Index &row) {
  return program.rewrite(block.left, {{{product.row, row}}});
}

const Node *ContractionEmitter::packedRightAt(const Block &block, const Index &panel,
                                              const Index &column) {
  Indices place = surround(surround(Indices(packedBatch.size()), {}, panel), block.depth, column);
  for (auto [index, origin] : llvm::zip_equal(place, block.packedOrigin))
    index = index + origin;
  return program.load(packedRight, place);
}

void ContractionEmitter::emitMatrixTiles(const Block &block, const Index &rows,
                                         const Index &firstSum) {
  Var row = program.makeLoop(rows), panel = program.makeLoop(blockPanels);
  Var within = program.makeLoop(panelWidth);
  emitMatrixStrip(
      emitter,
      {.row = row,
       .panel = panel,
       .within = within,
       .depth = block.depth,
       .columns = block.columns.size,
       .left = program.load(packedLeft, surround({row}, block.depth)),
       .right = packedRightAt(block, panel, within),
       .sum = program.load(sums, {firstSum + row, program.multiply(panel, panelWidth) + within}),
       .start = product.start,
       .isFirst = block.isFirst});
}

void ContractionEmitter::emitRegisterTiles(const Block &block, const Span &strip,
                                           const Index &firstSum) {
  Index end = blocks.stripRows == product.tileRows ? product.tileRows : strip.size;
  emitter.loop(0, end, product.tileRows, {}, [&](const Index &top, ValueRange) {
    Rows rows{.firstSum = firstSum + top};
    for (int64_t offset : llvm::seq(product.tileRows)) {
      // Past the edge the last row is repeated.
      Index row = top + offset;
      if (offset && !product.row->extent.isMultipleOf(product.tileRows))
        row = emitter.min(row, strip.size - 1);
      rows.positions.push_back(strip.origin + row);
      if (product.interleavesRows)
        row = top + offset;
      rows.lefts.push_back(product.packsLeft
                               ? program.load(packedLeft, surround({row}, block.depth))
                               : leftAt(block, strip.origin + row));
    }
    emitPanels(block, rows);
    return Values();
  });
}

void ContractionEmitter::emitPanels(const Block &block, const Rows &rows) {
  Index vectors = emitter.ceilDiv(block.columns.size, vectorWidth);
  Index panels = program.floorDiv(vectors, product.tileVectors);
  emitter.loop(0, panels, 1, {}, [&](const Index &panel, ValueRange) {
    emitTile(block, rows, panel, 0, product.tileVectors);
    return Values();
  });
  // A narrower tile does the vectors that are left: all at once, if it is known how many.
  Index spare =
      program.mod(program.ceilDiv(product.column->extent, product.lanes), product.tileVectors);
  int64_t width = product.scale == 1 ? spare.getConstant().value_or(1) : product.tileVectors > 1;
  if (width == 0)
    return;
  emitter.loop(0, vectors - panels * product.tileVectors, width, {},
               [&](const Index &first, ValueRange) {
                 emitTile(block, rows, panels, first, width);
                 return Values();
               });
}

void ContractionEmitter::emitTile(const Block &block, const Rows &rows, const Index &panel,
                                  const Index &firstVector, int64_t vectors) {
  Var lane = program.makeLoop(vectorWidth);
  RegisterTile tile{lane, block.depth, rows.lefts, {}, product.dot};
  tile.areLeftsAdjacent = product.interleavesRows;
  Indices columns;
  for (int64_t number : llvm::seq(vectors)) {
    Index within = program.multiply(firstVector + number, vectorWidth) + lane;
    tile.rights.push_back(packedRightAt(block, panel, within));
    columns.push_back(program.multiply(panel, panelWidth) + within);
  }
  tile.streams = streams;

  auto sumsAt = [&](size_t number) -> Indices {
    return {rows.firstSum + number / vectors, columns[number % vectors]};
  };
  size_t count = rows.lefts.size() * vectors;
  Values totals = emitter.branch(
      block.isFirst,
      SmallVector<Type>(count, VectorType::get(product.lanes, type, product.scale != 1)),
      [&] { return Values(count, evaluate(emitter, lane, product.start)[0]); },
      [&] {
        return evaluate(emitter, lane, llvm::map_to_vector(llvm::seq(count), [&](size_t number) {
                          return program.load(sums, sumsAt(number));
                        }));
      });
  totals = emitRegisterTile(emitter, tile, totals);

  auto store = [&](bool isFinal) {
    std::vector<Store> stores;
    for (auto [number, total] : llvm::enumerate(totals)) {
      if (!isFinal) {
        stores.push_back({sums, sumsAt(number), program.known(total, lane)});
        continue;
      }
      Substitution point = block.batch;
      point[product.row] = rows.positions[number / vectors];
      point[product.column] = block.columns.origin + columns[number % vectors];
      std::optional<Index> exists;
      if (product.scale != 1)
        exists = block.columns.size - 1 - columns[number % vectors];
      llvm::append_range(stores, storesOf(program.known(total, lane), point, exists).stores);
    }
    evaluateStores(emitter, lane, stores);
    return Values();
  };
  if (product.storesFromRegisters)
    emitter.branch(block.isLast, {}, [&] { return store(true); }, [&] { return store(false); });
  else
    store(false);
}

/// The stage's own stores for a finished sum, with the loops of `place` fixed.
Stage ContractionEmitter::storesOf(const Node *sum, const Substitution &place,
                                   const std::optional<Index> &guard) {
  const Node *init = product.stage.accumulators.front().init;
  if (init != product.start)
    sum = program.apply(isa<FloatType>(type) ? arith::AddFOp::getOperationName()
                                             : arith::AddIOp::getOperationName(),
                        init, sum);
  Stage stores = program.rewrite(epilogueOf(program, product.stage, sum),
                                 {.substitution = place, .protect = guard});
  llvm::erase_if(stores.parallel, [&](Var var) { return place.contains(var); });
  return stores;
}

} // namespace

void emitContraction(Emitter &emitter, const Stage &stage, const Contraction &plan) {
  Var row = plan.rows.front();
  auto emitBlocked = [&] {
    ContractionEmitter(emitter, stage, plan).emit();
    return Values();
  };
  if (plan.rows.size() > 1 || row->extent.getRange().high != Range::kUnbounded || emitter.run) {
    emitBlocked();
    return;
  }
  emitter.branch(emitter.allHold(row->extent - kMaxStreamedRows - 1), {}, emitBlocked, [&] {
    return emitter.loop(0, row->extent, 1, {}, [&](const Index &position, ValueRange) {
      emitNest(emitter, emitter.program.replaceVar(stage, row, position));
      return Values();
    });
  });
}

} // namespace pleat::schedule

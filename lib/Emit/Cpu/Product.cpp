#include "Emit/Cpu/Product.h"

#include "Emit/Cpu/MatrixTile.h"
#include "Emit/Cpu/Nest.h"
#include "Emit/Cpu/Prefetch.h"
#include "Emit/Cpu/RegisterTile.h"
#include "Emit/Cpu/Threads.h"
#include "Emit/Evaluator.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Support/Elements.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// `middle`, between the given indices.
Indices surround(Indices before, ArrayRef<Var> middle, ArrayRef<Index> after = {}) {
  before.append(middle.begin(), middle.end());
  before.append(after.begin(), after.end());
  return before;
}

/// The even or the odd of four unsigned `bytes`, in 16 bits each.
const Node *keepBytes(Program &program, const Node *bytes, int parity) {
  auto integer = [&](int64_t value) {
    return program.constant(IntegerAttr::get(bytes->type, value));
  };
  return program.apply(
      arith::AndIOp::getOperationName(),
      program.apply(arith::ShRUIOp::getOperationName(), bytes, integer(int64_t(8) * parity)),
      integer(0x00ff00ff));
}

class ProductEmitter {
public:
  ProductEmitter(Emitter &emitter, const Product &product)
      : emitter(emitter), program(emitter.program), product(product), type(product.left->type),
        vectorWidth(product.scale * product.lanes), panelWidth(vectorWidth * product.tileVectors) {}

  void emit();

private:
  /// One depth block of one column block.
  struct Block {
    Substitution batch;
    Span columns;
    SmallVector<Var> depth;
    Index depthOrigin;
    const Node *left, *right;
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

  ProductEmitter withBytesApart() const {
    ProductEmitter other = *this;
    other.parities = 2;
    other.leftPacking = LeftPacking::Packed;
    return other;
  }
  bool interleavesRows() const { return leftPacking == LeftPacking::Interleaved; }
  bool packsStrips() const { return leftPacking == LeftPacking::Packed || interleavesRows(); }
  /// What seldom runs is not worth long code.
  void copy(const Stage &stage) {
    if (product.stage.condition.isRare)
      emitNest(emitter, {stage});
    else
      emitCopy(emitter, stage);
  }
  Stage packingOf(const Node *right, ArrayRef<Var> batch, const Span &columns, ArrayRef<Var> depth);
  /// `after` counts the dimensions of `packed` that follow those of the depth.
  void pairLanes(Buffer &packed, size_t after) {
    if (product.usesBlocks())
      program.setInnermost(packed, packed.shape.size() - 1 - after);
  }
  void packWholeLeft();
  void packWholeRight();
  Indices placeInWholeLeft(const Block &block, const Index &top, int64_t offset);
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
  Index emitShortTiles(const Block &block, const Rows &rows, const Index &count);
  void emitPanels(const Block &block, const Rows &rows, const Index &first);
  void emitTile(const Block &block, const Rows &rows, const Index &firstPanel,
                const Index &firstVector, int64_t vectors, bool isMasked);
  void prefetchResults(const Substitution &point, Var lane, int64_t vector);
  Stage storesOf(const Node *sum, const Substitution &place,
                 const std::optional<Index> &guard = std::nullopt);

  Emitter &emitter;
  Program &program;
  const Product &product;
  Type type;
  LeftPacking leftPacking = product.leftPacking;
  /// 2 if the even and the odd bytes are multiplied apart. A strip then has the rows of each.
  int parities = 1;
  Index vectorWidth, panelWidth;
  Index blockColumns, blockPanels;
  /// The batch loops that index a factor that is packed whole.
  SmallVector<Var> leftBatch, rightBatch;
  Buffer *packedLeft = nullptr, *packedRight = nullptr, *sums = nullptr;
  SmallVector<Stream, 0> streams;
};

/// Stores `right` as [batch..., panel, depth..., column in the panel], with zeros past the edge.
Stage ProductEmitter::packingOf(const Node *right, ArrayRef<Var> batch, const Span &columns,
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

/// As [batch..., register tile, depth..., row in the tile], with the last row repeated past the
/// edge.
void ProductEmitter::packWholeLeft() {
  const Index &rows = product.row->extent;
  leftBatch =
      llvm::filter_to_vector(product.batch, [&](Var var) { return product.left->dependsOn(var); });
  Var tile = program.makeLoop(program.ceilDiv(rows, product.tileRows));
  Var within = program.makeLoop(product.tileRows);
  Index row = Index(tile) * product.tileRows + within, exists = rows - 1 - row;
  const Node *value = program.rewrite(product.left, {{{product.row, row}}});
  if (!rows.isMultipleOf(product.tileRows))
    value = program.choose({exists}, program.rewrite(value, {.protect = exists}),
                           program.rewrite(product.left, {{{product.row, rows - 1}}}));
  Stage pack{.parallel = leftBatch};
  pack.parallel.push_back(tile);
  pack.parallel.append(product.depth);
  pack.parallel.push_back(within);
  packedLeft = program.makeBuffer(type, extentsOf(pack.parallel));
  pack.stores.push_back({packedLeft, surround({}, pack.parallel), value});
  emitConstant(emitter, pack);
}

/// Of the constant left factor, in the register tile that starts at row `top`.
Indices ProductEmitter::placeInWholeLeft(const Block &block, const Index &top, int64_t offset) {
  Indices place = llvm::map_to_vector<4>(leftBatch, [&](Var var) { return block.batch.at(var); });
  place.push_back(emitter.floorDiv(top, product.tileRows));
  place = surround(place, block.depth, Index(offset));
  place[leftBatch.size() + 1] = place[leftBatch.size() + 1] + block.depthOrigin;
  return place;
}

void ProductEmitter::packWholeRight() {
  rightBatch =
      llvm::filter_to_vector(product.batch, [&](Var var) { return product.right->dependsOn(var); });
  Indices shape = extentsOf(rightBatch);
  shape.push_back(emitter.computeForScratch(
      [&] { return emitter.ceilDiv(product.column->extent, panelWidth); }));
  shape.append(extentsOf(product.depth));
  shape.push_back(panelWidth);
  packedRight = program.makeBuffer(type, shape);
  pairLanes(*packedRight, 1);
  Stage pack = packingOf(product.right, rightBatch, {0, product.column->extent}, product.depth);
  if (product.rightPacking == RightPacking::Constant)
    return emitConstant(emitter, pack);
  emitter.allocateScratch(*packedRight);
  emitter.when(emitter.isFirstTile, [&] { copy(pack); });
}

/// A step along the columns that cuts no panel.
Index ProductEmitter::inWholePanels(const Index &step) {
  if (product.scale == 1 || (step - product.column->extent).getRange().low >= 0)
    return step;
  return program.multiply(emitter.max(emitter.ceilDiv(step, panelWidth), 1), panelWidth);
}

void ProductEmitter::emit() {
  blockColumns = inWholePanels(product.blockColumns);
  blockPanels =
      emitter.computeForScratch([&] { return emitter.ceilDiv(product.blockColumns, panelWidth); });
  if (product.rightPacking == RightPacking::Constant || product.rightPacking == RightPacking::Kept)
    packWholeRight();
  if (product.leftPacking == LeftPacking::Constant)
    packWholeLeft();

  Value isSmall = product.isSmall ? evaluate(emitter, nullptr, product.isSmall)[0] : nullptr;
  auto axes = llvm::map_to_vector(product.batch, [](Var var) { return Axis{var->extent}; });
  Axis rows{product.row->extent, product.tileRows}, columns{product.column->extent, panelWidth};
  // At least zero where the threads share rows.
  Index byRows;
  if (!usesThreads(emitter, product.work) || product.split == ProductSplit::Batch)
    rows.step = emitter.max(rows.extent, 1);
  else if (product.split != ProductSplit::Rows)
    byRows = product.split == ProductSplit::Longer ? rows.extent - columns.extent : -1;
  axes.push_back({emitter.select(byRows, rows.extent, columns.extent),
                  emitter.select(byRows, rows.step, columns.step)});
  forEachStripe(emitter, axes, product.work, [&](ArrayRef<Span> spans) {
    Substitution batch;
    for (auto [var, span] : llvm::zip(product.batch, spans))
      batch[var] = span.origin;
    auto choose = [&](const Span &then, const Span &otherwise) -> Span {
      return {emitter.select(byRows, then.origin, otherwise.origin),
              emitter.select(byRows, then.size, otherwise.size)};
    };
    auto emitWith = [&](ProductEmitter own) {
      own.allocateScratch();
      own.emitShare(batch, choose(spans.back(), {0, rows.extent}),
                    choose({0, columns.extent}, spans.back()));
      return Values();
    };
    emitter.branch(
        isSmall, {}, [&] { return emitWith(*this); }, [&] { return emitWith(withBytesApart()); });
  });
}

void ProductEmitter::emitShare(const Substitution &batch, const Span &rows, const Span &columns) {
  auto emitChunk = [&](const Span &chunk) {
    emitter.forEachSpan(columns.size, blockColumns, [&](const Span &local) {
      emitColumnBlock(batch, {rows.origin + chunk.origin, chunk.size},
                      {columns.origin + local.origin, local.size});
    });
  };
  if (product.chunkRows)
    emitter.forEachSpan(rows.size, product.chunkRows, emitChunk);
  else
    emitChunk({0, rows.size});
}

void ProductEmitter::allocateScratch() {
  Indices depth = extentsOf(product.depth);
  depth.front() = product.blockDepth;
  auto shape = [&](ArrayRef<Index> outer, ArrayRef<Index> inner) {
    return llvm::to_vector<4>(llvm::concat<const Index>(outer, depth, inner));
  };
  if (product.rightPacking == RightPacking::PerBlock) {
    packedRight = program.makeBuffer(type, shape(blockPanels, panelWidth));
    pairLanes(*packedRight, 1);
    emitter.allocateScratch(*packedRight);
  }
  if (packsStrips()) {
    packedLeft = program.makeBuffer(type, shape(Index(parities * product.stripRows), {}));
    if (interleavesRows()) {
      packedLeft->shape.front() =
          product.stripRows - product.tileRows + llvm::alignTo(product.tileRows, product.lanes);
      program.setInnermost(*packedLeft, 0);
      pairLanes(*packedLeft, 0);
    }
    emitter.allocateScratch(*packedLeft);
  }
  // The extra line keeps the rows out of each other's cache sets.
  Index pitch =
      program.multiply(blockPanels, panelWidth) + countLineElements(emitter.options.target, type);
  if (product.chunkRows || !product.storesFromRegisters)
    sums = emitter.makeScratch(type, {(product.chunkRows) + product.stripRows, pitch});
}

void ProductEmitter::emitColumnBlock(const Substitution &batch, const Span &chunk,
                                     const Span &columns) {
  // An empty sum still has its results to store, so there is always one block.
  const Index &extent = product.depth.front()->extent;
  emitter.loop(
      0, emitter.max(extent, 1), product.blockDepth, {}, [&](const Index &origin, ValueRange) {
        Block block{batch, columns, product.depth, origin};
        block.depth[0] =
            program.makeLoop(extent.isMultipleOf(product.blockDepth) && extent.getConstant()
                                 ? product.blockDepth
                                 : emitter.min(product.blockDepth, extent - origin));
        Rewrite place{batch};
        place.substitution[product.depth.front()] = origin + block.depth[0];
        block.left = program.rewrite(product.left, place);
        block.right = program.rewrite(product.right, place);
        streams = emitter.streams;
        if (product.rightPacking == RightPacking::PerBlock) {
          copy(packingOf(block.right, {}, columns, block.depth));
        } else if (packedRight) {
          for (Var var : rightBatch)
            block.packedOrigin.push_back(batch.at(var));
          block.packedOrigin.append({emitter.floorDiv(columns.origin, panelWidth), origin});
        }
        block.packedOrigin.resize(packedRight ? packedRight->shape.size() : 0);
        block.isFirst = emitter.allHold(Index(0) - origin);
        block.isLast = emitter.allHold(origin + product.blockDepth - extent);
        if (product.prefetchesRight()) {
          int64_t elements = product.blockColumns * product.blockDepth *
                             estimatePoints(ArrayRef(block.depth).drop_front());
          startStreams(
              emitter,
              {{packedRight, program.addressOf(*packedRight, block.packedOrigin) + elements,
                chunk.size.getConstant() ? 1 / real(estimate(chunk.size)) : 1,
                chunk.size.getConstant() ? 1 : emitter.max(chunk.size, 1)}},
              {}, streams);
        }
        startStreams(emitter, product.nextRight, batch, streams);
        emitter.forEachSpan(chunk.size, product.stripRows,
                            [&](const Span &local) { emitStrip(block, chunk, local); });
        return Values();
      });
}

void ProductEmitter::emitStrip(const Block &block, const Span &chunk, const Span &local) {
  Index origin = chunk.origin + local.origin;
  Substitution place = block.batch;
  place[product.row] = origin;
  startStreams(emitter, product.nextStrip, place, streams);
  if (product.prefetchesLeft() && parities == 1) {
    Substitution start;
    for (Var var : block.depth)
      start[var] = 0;
    Index next =
        program.addressOf(*packedLeft, placeInWholeLeft(block, origin + product.stripRows, 0));
    startStreams(emitter, {{packedLeft, next, 1 / real(estimate(block.columns.size))}}, start,
                 streams);
  }
  if (packsStrips()) {
    Var row = program.makeLoop(local.size);
    Stage pack{.parallel = {row}};
    pack.parallel.append(block.depth);
    const Node *left = leftAt(block, origin + row);
    for (int parity : llvm::seq(parities))
      pack.stores.push_back({packedLeft,
                             surround({Index(row) + parity * product.stripRows}, block.depth),
                             parities == 1 ? left : keepBytes(program, left, parity)});
    copy(pack);
    if (interleavesRows() && !product.usesMatrixTiles())
      repeatLastRow(block, local.size);
  }

  // With one depth block, every strip uses the same few rows of the sums.
  Index firstSum =
      emitter.select(product.depth.front()->extent - product.blockDepth - 1, local.origin, 0);
  if (product.usesMatrixTiles())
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
    copy(program.confine(stores, column, block.columns.origin, block.columns.size));
  });
}

/// Fills up the last tile of packed rows.
void ProductEmitter::repeatLastRow(const Block &block, const Index &rows) {
  if (product.row->extent.isMultipleOf(product.tileRows))
    return;
  Index end = program.ceilDiv(rows, product.tileRows) * product.tileRows;
  emitter.loop(rows, end, 1, {}, [&](const Index &row, ValueRange) {
    const Node *last = program.load(packedLeft, surround({rows - 1}, block.depth));
    copy({.parallel = block.depth, .stores = {{packedLeft, surround({row}, block.depth), last}}});
    return Values();
  });
}

const Node *ProductEmitter::leftAt(const Block &block, const Index &row) {
  return program.rewrite(block.left, {{{product.row, row}}});
}

const Node *ProductEmitter::packedRightAt(const Block &block, const Index &panel,
                                          const Index &column) {
  Indices place = surround(surround(Indices(rightBatch.size()), {}, panel), block.depth, column);
  for (auto [index, origin] : llvm::zip_equal(place, block.packedOrigin))
    index = index + origin;
  return program.load(packedRight, place);
}

void ProductEmitter::emitMatrixTiles(const Block &block, const Index &rows, const Index &firstSum) {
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

void ProductEmitter::emitRegisterTiles(const Block &block, const Span &strip,
                                       const Index &firstSum) {
  Index end = product.stripRows == product.tileRows ? product.tileRows : strip.size;
  emitter.loop(0, end, product.tileRows, {}, [&](const Index &top, ValueRange) {
    Rows rows{.firstSum = firstSum + top};
    for (int64_t offset : llvm::seq(product.tileRows)) {
      // Past the edge the last row is repeated.
      Index row = top + offset;
      if (offset && !product.row->extent.isMultipleOf(product.tileRows))
        row = emitter.min(row, strip.size - 1);
      rows.positions.push_back(strip.origin + row);
      if (interleavesRows())
        row = top + offset;
      rows.lefts.push_back(
          leftPacking == LeftPacking::Constant
              ? program.load(packedLeft, placeInWholeLeft(block, strip.origin + top, offset))
          : packsStrips() ? program.load(packedLeft, surround({row}, block.depth))
                          : leftAt(block, strip.origin + row));
    }
    emitPanels(block, rows, emitShortTiles(block, rows, strip.size - top));
    return Values();
  });
}

/// Gives the panels that are done, which are none unless the `count` of rows that are left is
/// small.
Index ProductEmitter::emitShortTiles(const Block &block, const Rows &rows, const Index &count) {
  Index done;
  int64_t fewest = 1;
  for (ShortTile tile : listShortTiles(product, product)) {
    Rows some = rows;
    some.positions.resize(tile.rows);
    some.lefts.resize(tile.rows);
    Index groups = program.floorDiv(emitter.floorDiv(block.columns.size, panelWidth), tile.panels);
    groups = emitter.select(emitter.min(count - fewest, tile.rows - count), groups, 0);
    emitter.loop(0, groups, 1, {}, [&](const Index &group, ValueRange) {
      emitTile(block, some, group * tile.panels, 0, tile.panels * product.tileVectors,
               /*isMasked=*/false);
      return Values();
    });
    done = done + groups * tile.panels;
    fewest = tile.rows + 1;
  }
  return done;
}

void ProductEmitter::emitPanels(const Block &block, const Rows &rows, const Index &first) {
  // Packed panels and the sums have room past the edge. Other memory is masked there.
  const Index &extent = product.column->extent;
  bool isMasked =
      (product.storesFromRegisters || !packedRight) && !extent.isMultipleOf(vectorWidth);
  Index vectors = emitter.ceilDiv(block.columns.size, vectorWidth);
  Index panels = isMasked ? emitter.floorDiv(block.columns.size, panelWidth)
                          : program.floorDiv(vectors, product.tileVectors);
  emitter.loop(first, panels, 1, {}, [&](const Index &panel, ValueRange) {
    emitTile(block, rows, panel, 0, product.tileVectors, /*isMasked=*/false);
    return Values();
  });
  // A narrower tile does the vectors that are left: all at once, if it is known how many.
  Index spare = isMasked ? program.ceilDiv(program.mod(extent, product.tileVectors * product.lanes),
                                           product.lanes)
                         : program.mod(program.ceilDiv(extent, product.lanes), product.tileVectors);
  int64_t width =
      product.scale == 1 ? spare.getConstant().value_or(1) : isMasked || product.tileVectors > 1;
  if (width == 0)
    return;
  emitter.loop(0, vectors - panels * product.tileVectors, width, {},
               [&](const Index &vector, ValueRange) {
                 emitTile(block, rows, panels, vector, width, isMasked);
                 return Values();
               });
}

void ProductEmitter::emitTile(const Block &block, const Rows &rows, const Index &firstPanel,
                              const Index &firstVector, int64_t vectors, bool isMasked) {
  Var lane = program.makeLoop(vectorWidth);
  RegisterTile tile{product, lane, block.depth, rows.lefts};
  Indices columns;
  SmallVector<std::optional<Index>> guards(vectors);
  for (int64_t number : llvm::seq(vectors)) {
    Index panel = firstPanel + number / product.tileVectors;
    Index within = program.multiply(firstVector + number % product.tileVectors, vectorWidth) + lane;
    columns.push_back(program.multiply(panel, panelWidth) + within);
    if (isMasked && number + 1 == vectors)
      guards.back() = block.columns.size - 1 - columns.back();
    tile.rights.push_back(
        packedRight
            ? packedRightAt(block, panel, within)
            : program.rewrite(block.right, {.substitution = {{product.column, block.columns.origin +
                                                                                  columns.back()}},
                                            .protect = guards[number]}));
  }
  tile.streams = streams;

  auto sumsAt = [&](size_t number) -> Indices {
    return {rows.firstSum + number / vectors, columns[number % vectors]};
  };
  auto pointAt = [&](size_t number) {
    Substitution point = block.batch;
    point[product.row] = rows.positions[number / vectors];
    point[product.column] = block.columns.origin + columns[number % vectors];
    return point;
  };
  size_t count = rows.lefts.size() * vectors;
  if (!product.resultLines.empty())
    emitter.when(block.isLast, [&] {
      for (size_t number : llvm::seq(count))
        prefetchResults(pointAt(number), lane, static_cast<int64_t>(number) % vectors);
    });
  Values totals = emitter.branch(
      block.isFirst,
      SmallVector<Type>(count, VectorType::get(product.lanes, type, product.scale != 1)),
      [&] { return Values(count, evaluate(emitter, lane, product.start)[0]); },
      [&] {
        return evaluate(emitter, lane, llvm::map_to_vector(llvm::seq(count), [&](size_t number) {
                          return program.load(sums, sumsAt(number));
                        }));
      });
  for (int parity : llvm::seq(parities)) {
    if (parities > 1)
      tile.parity = parity;
    if (parity > 0)
      for (const Node *&left : tile.lefts)
        left = program.load(packedLeft,
                            surround({left->indices.front() + product.stripRows}, block.depth));
    totals = emitRegisterTile(emitter, tile, totals);
  }

  auto store = [&](bool isFinal) {
    std::vector<Store> stores;
    for (auto [number, total] : llvm::enumerate(totals)) {
      if (!isFinal) {
        stores.push_back({sums, sumsAt(number), program.known(total, lane)});
        continue;
      }
      llvm::append_range(
          stores,
          storesOf(program.known(total, lane), pointAt(number), guards[number % vectors]).stores);
    }
    evaluateStores(emitter, lane, stores);
    return Values();
  };
  if (product.storesFromRegisters)
    emitter.branch(block.isLast, {}, [&] { return store(true); }, [&] { return store(false); });
  else
    store(false);
}

/// For the vector at `point`, which is number `vector` of its row in the register tile.
void ProductEmitter::prefetchResults(const Substitution &point, Var lane, int64_t vector) {
  for (const Prefetch &each : product.resultLines)
    if (vector * product.lanes % countLineElements(emitter.options.target, each.buffer->element) ==
        0)
      prefetchLine(emitter, *each.buffer,
                   program.substitute(program.substitute(each.address, point), {{lane, 0}}),
                   Cache::First);
}

/// The stage's own stores for a finished sum, with the loops of `place` fixed.
Stage ProductEmitter::storesOf(const Node *sum, const Substitution &place,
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

void emitProduct(Emitter &emitter, const Product &product) {
  auto emitBlocked = [&] {
    ProductEmitter(emitter, product).emit();
    return Values();
  };
  const Index &rows = product.row->extent;
  emitter.branch(product.oneRow ? emitter.allHold(rows - product.fewRows - 1) : nullptr, {},
                 emitBlocked, [&] {
                   return emitter.loop(0, rows, 1, {}, [&](const Index &row, ValueRange) {
                     emitter.program.bind(product.rowNumber, emitter.valueOf(row));
                     emitNest(emitter, *product.oneRow);
                     return Values();
                   });
                 });
}

} // namespace pleat::schedule

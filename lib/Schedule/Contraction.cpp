// The loops of a contraction, outermost first:
//
//     row chunk, batch, column block    shared among threads
//       depth block                     pack the right factor into panels that fill half of L2
//         row strip                     pack the left factor, unless it can be read where it lies
//           register tile               sums over the whole depth block, into a small buffer
//         (after the last depth block)  the stage's own stores, from that buffer
//
// Both packings and the stores are ordinary stages. So any formula can stand in a factor or follow
// the sum, in any layout and with any edges, and only the register tile is written out here.

#include "Schedule/Contraction.h"

#include "Schedule/Cost.h"
#include "Schedule/Evaluator.h"
#include "Schedule/Loops.h"
#include "Schedule/Nest.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Rows whose partial sums are kept between depth blocks.
constexpr int64_t kMaxChunkRows = 1024;
/// Rows that a transposition handles at once.
constexpr int64_t kTransposedRows = 16;
/// Inner reduction loops with at most this many points are unrolled.
constexpr int64_t kMaxUnrolledSteps = 4;

/// Whether `factor` is a widened integer that fits in a signed 16-bit one.
bool fitsHalfWord(const Node *factor) {
  if (!factor->is<arith::ExtSIOp, arith::ExtUIOp>())
    return false;
  return factor->operands[0]->type.getIntOrFloatBitWidth() <=
         (factor->is<arith::ExtSIOp>() ? 16 : 15);
}

/// The largest step up to `limit`, in whole `unit`s, that divides `extent` into level blocks.
int64_t levelStep(const Index &extent, int64_t limit, int64_t unit) {
  int64_t units = std::max<int64_t>(limit / unit, 1);
  if (extent.getRange().high == Range::kUnbounded)
    return units * unit;
  int64_t all = llvm::divideCeilSigned(estimate(extent), unit);
  return llvm::divideCeilSigned(all, llvm::divideCeilSigned(all, units)) * unit;
}

class ContractionEmitter {
public:
  ContractionEmitter(Emitter &emitter, const Stage &original, const Contraction &plan);

  void emit();

private:
  /// The factors and the loops of one depth block of one column block.
  struct Block {
    const Node *left, *right;
    SmallVector<Var> depth;
    Span columns;
  };

  void mergeRows();
  void pairUpDepth();
  bool canReadInPlace() const;
  void chooseBlocks(int threads);
  void emitColumnBlock(const Substitution &batch, const Span &chunk, const Span &columns);
  void emitStrip(const Block &block, const Span &strip, const Index &firstSum, Value isFirst);
  void emitPanels(const Block &block, ArrayRef<const Node *> lefts, const Index &sumRow,
                  Value isFirst);
  void emitRegisterTile(const Block &block, ArrayRef<const Node *> lefts, const Index &sumRow,
                        const Index &panel, const Index &firstVector, int64_t vectors,
                        Value isFirst);
  Value multiplyAdd(Value left, Value right, Value sum);
  void packRight(const Block &block);
  void emitStores(const Substitution &batch, const Span &strip, const Span &columns,
                  const Index &firstSum);
  Indices depthShape() const;

  Emitter &emitter;
  Program &program;
  const Target &target;
  Stage stage;
  Contraction plan;
  Type type;
  Var row = nullptr;
  SmallVector<Var> depth;
  int64_t panelWidth;
  /// Whether each element of a factor holds two neighbours along the depth, as halves.
  bool isPaired = false;
  bool packsLeft = false;
  /// What the sums start from, and whether the stage's own start value is still to be added.
  const Node *start = nullptr;
  bool addsInit = false;
  int64_t chunkRows = 0, stripRows = 0, blockColumns = 0, blockDepth = 0;
  Buffer *packedLeft = nullptr, *packedRight = nullptr, *sums = nullptr;
};

ContractionEmitter::ContractionEmitter(Emitter &emitter, const Stage &original,
                                       const Contraction &plan)
    : emitter(emitter), program(emitter.program), target(emitter.options.target), stage(original),
      plan(plan), type(plan.product->type), depth(original.reduction),
      panelWidth(plan.tileVectors * plan.lanes) {
  mergeRows();
  if (!target.pairwiseDot.empty() && type.isInteger(32) && plan.lanes * 32 == target.vectorBits &&
      fitsHalfWord(plan.left) && fitsHalfWord(plan.right))
    pairUpDepth();
  packsLeft = !canReadInPlace();

  start = stage.accumulators.front().init;
  addsInit = start->kind != Node::Constant && start->kind != Node::Known;
  if (addsInit)
    start =
        isa<FloatType>(type) ? program.constant(FloatAttr::get(type, -0.0)) : program.zero(type);
}

void ContractionEmitter::mergeRows() {
  // The factors ride along as stores, so that they go through the same substitutions.
  stage.stores.append({{.value = plan.left}, {.value = plan.right}});
  row = plan.rows.front();
  for (Var inner : llvm::drop_begin(plan.rows))
    stage = mergeLoops(program, stage, row, inner);
  plan.right = stage.stores.pop_back_val().value;
  plan.left = stage.stores.pop_back_val().value;
}

void ContractionEmitter::pairUpDepth() {
  Var single = depth.back();
  depth.back() = program.makeLoop(program.ceilDiv(single->extent, 2));
  auto integer = [&](int64_t value) { return program.constant(IntegerAttr::get(type, value)); };
  Index even = Index(depth.back()) * 2, hasOdd = single->extent - 2 - even;
  for (const Node **factor : {&plan.left, &plan.right}) {
    const Node *low = program.rewrite(*factor, {{{single, even}}});
    const Node *high = program.rewrite(*factor, {{{single, even + 1}}});
    if (!single->extent.isMultipleOf(2))
      high = program.choose({hasOdd}, program.rewrite(high, {.protect = hasOdd}), integer(0));
    *factor = program.apply(arith::OrIOp::getOperationName(),
                            program.apply(arith::AndIOp::getOperationName(), low, integer(0xffff)),
                            program.apply(arith::ShLIOp::getOperationName(), high, integer(16)));
  }
  isPaired = true;
}

/// A row must be a plain load that walks along cache lines as the depth advances.
bool ContractionEmitter::canReadInPlace() const {
  const Node *left = plan.left;
  if (left->kind != Node::Load || !left->guards.empty() || !left->operands.empty())
    return false;
  Index address = program.addressOf(*left->buffer, left->indices);
  return llvm::all_of(depth, [&](Var var) { return program.slope(address, var).has_value(); }) &&
         (depth.size() > 1 || address.strideOf(depth.front()) == 1);
}

Indices ContractionEmitter::depthShape() const {
  Indices shape{emitter.min(blockDepth, estimate(depth.front()->extent))};
  if (!depth.front()->extent.getConstant())
    shape[0] = blockDepth;
  for (Var var : llvm::drop_begin(depth))
    shape.push_back(var->extent);
  return shape;
}

void ContractionEmitter::chooseBlocks(int threads) {
  int64_t budget = target.l2Bytes / 2 / bytesOf(type);
  int64_t innerDepth = std::max<int64_t>(estimatePoints(ArrayRef(depth).drop_front()), 1);
  const Index &outerDepth = depth.front()->extent;
  bool fitsWhole = outerDepth.getRange().high <= budget * 3 / 4 / panelWidth / innerDepth;
  blockDepth = fitsWhole ? estimate(outerDepth)
                         : levelStep(outerDepth, budget / (2 * panelWidth * innerDepth), 1);
  blockColumns = levelStep(plan.column->extent, budget / (blockDepth * innerDepth), panelWidth);

  bool storesAcross = llvm::any_of(stage.stores, [&](const Store &store) {
    return program.addressOf(*store.buffer, store.indices).strideOf(plan.column) != 1;
  });
  bool packsAcross = packsLeft && llvm::any_of(loadsUnder(plan.left), [&](const Access &load) {
                       return program.addressOf(load).strideOf(row) == 1;
                     });
  stripRows =
      storesAcross || packsAcross ? std::lcm(plan.tileRows, kTransposedRows) : plan.tileRows;

  // Threads that share rows pack the same columns twice, so that is the last resort.
  Index blocks = program.ceilDiv(plan.column->extent, blockColumns);
  for (Var var : stage.parallel)
    if (var != row && var != plan.column)
      blocks = program.multiply(blocks, var->extent);
  int64_t known = blocks.getConstant().value_or(1);
  int64_t chunks = known >= 8 * threads ? 1 : threads / std::gcd(known, threads);
  if (!fitsWhole)
    chunks *= llvm::divideCeilSigned(estimate(row->extent), chunks * kMaxChunkRows);
  chunkRows = chunks;
}

void ContractionEmitter::emit() {
  Index cycles = program.floorDiv(cyclesAtRunTime(program, stage, target), 2);
  int threads = emitter.threadsFor(cycles);
  chooseBlocks(threads);
  int64_t chunks = chunkRows;
  bool isBlocked = depth.front()->extent.getRange().high > blockDepth;
  Index chunk =
      emitter.max(program.ceilDiv(row->extent, chunks * plan.tileRows), 1) * plan.tileRows;
  if (isBlocked)
    chunk = emitter.min(chunk, static_cast<int64_t>(llvm::alignTo(kMaxChunkRows, plan.tileRows)));
  chunkRows = isBlocked ? estimate(chunk) : 0;

  SmallVector<Var> batch = llvm::filter_to_vector(
      stage.parallel, [&](Var var) { return var != row && var != plan.column; });
  SmallVector<Axis> axes{{row->extent, chunk}};
  for (Var var : batch)
    axes.push_back({var->extent});
  axes.push_back({plan.column->extent, blockColumns});
  emitter.forEachBlock(axes, threads, cycles, [&](ArrayRef<Span> spans) {
    Substitution place;
    for (auto [var, span] : llvm::zip(batch, spans.drop_front()))
      place[var] = span.origin;
    emitter.withoutThreads([&] { emitColumnBlock(place, spans.front(), spans.back()); });
  });
}

void ContractionEmitter::emitColumnBlock(const Substitution &batch, const Span &chunk,
                                         const Span &columns) {
  auto around = [&](const Index &outer, std::optional<Index> inner) {
    Indices shape = depthShape();
    shape.insert(shape.begin(), outer);
    if (inner)
      shape.push_back(*inner);
    return shape;
  };
  packedRight = emitter.makeScratch(type, around(blockColumns / panelWidth, panelWidth));
  if (packsLeft)
    packedLeft = emitter.makeScratch(type, around(stripRows, std::nullopt));
  // The extra line keeps the rows out of each other's cache sets.
  sums = emitter.makeScratch(
      type, {chunkRows + stripRows, blockColumns + target.cacheLineBytes / bytesOf(type)});

  // An empty sum still has its results to store, so there is always one block.
  const Index &extent = depth.front()->extent;
  Index severalBlocks = emitter.min(emitter.max(extent - blockDepth, 0), 1);
  emitter.loop(0, emitter.max(extent, 1), blockDepth, {}, [&](const Index &origin, ValueRange) {
    Block block{.depth = depth, .columns = columns};
    block.depth[0] = program.makeLoop(extent.isMultipleOf(blockDepth) && extent.getConstant()
                                          ? blockDepth
                                          : emitter.min(blockDepth, extent - origin));
    Rewrite place{batch};
    place.substitution[depth.front()] = origin + block.depth[0];
    block.left = program.rewrite(plan.left, place);
    block.right = program.rewrite(plan.right, place);
    packRight(block);

    Value isFirst = emitter.allHold(Index(0) - origin);
    Value isLast = emitter.allHold(origin + blockDepth - extent);
    emitter.forEachSpan(chunk.size, stripRows, [&](const Span &local) {
      Span strip{chunk.origin + local.origin, local.size};
      Index firstSum = program.multiply(local.origin, severalBlocks);
      emitStrip(block, strip, firstSum, isFirst);
      emitter.when(isLast, [&] { emitStores(batch, strip, columns, firstSum); });
    });
    return Values();
  });
}

void ContractionEmitter::packRight(const Block &block) {
  Var panel = program.makeLoop(program.ceilDiv(block.columns.size, panelWidth));
  Var within = program.makeLoop(panelWidth);
  Index local = (panel->extent == 1 ? 0 : Index(panel) * panelWidth) + within;
  const Node *value = program.rewrite(block.right, {{{plan.column, block.columns.origin + local}}});
  if (!block.columns.size.isMultipleOf(panelWidth)) {
    Index exists = block.columns.size - 1 - local;
    value =
        program.choose({exists}, program.rewrite(value, {.protect = exists}), program.zero(type));
  }

  // The loops follow the source, which comes from further away.
  bool readsAlongColumns = llvm::any_of(loadsUnder(value), [&](const Access &load) {
    return program.addressOf(load).strideOf(within) == 1;
  });
  Stage pack{.parallel = block.depth};
  pack.parallel.insert(readsAlongColumns ? pack.parallel.end() : pack.parallel.begin(),
                       {panel, within});
  Indices place{panel};
  place.append(block.depth.begin(), block.depth.end());
  place.push_back(within);
  pack.stores.push_back({packedRight, place, value});
  if (panel->extent == 1)
    pack = program.replaceVar(pack, panel, 0);
  emitNest(emitter, pack);
}

void ContractionEmitter::emitStrip(const Block &block, const Span &strip, const Index &firstSum,
                                   Value isFirst) {
  auto placeInPack = [&](const Index &local) {
    Indices place{local};
    place.append(block.depth.begin(), block.depth.end());
    return place;
  };
  if (packsLeft) {
    Var local = program.makeLoop(strip.size);
    Stage pack{.parallel = {local}};
    pack.parallel.append(block.depth);
    pack.stores.push_back({packedLeft, placeInPack(local),
                           program.rewrite(block.left, {{{row, strip.origin + local}}})});
    emitNest(emitter, pack);
  }

  Index end = stripRows == plan.tileRows ? plan.tileRows : strip.size;
  emitter.loop(0, end, plan.tileRows, {}, [&](const Index &top, ValueRange) {
    SmallVector<const Node *> lefts;
    for (int64_t offset : llvm::seq(plan.tileRows)) {
      // Past the edge the last row is repeated, and its sums are never stored.
      Index local = top + offset;
      if (offset && !row->extent.isMultipleOf(plan.tileRows))
        local = emitter.min(local, strip.size - 1);
      lefts.push_back(packsLeft ? program.load(packedLeft, placeInPack(local))
                                : program.rewrite(block.left, {{{row, strip.origin + local}}}));
    }
    emitPanels(block, lefts, firstSum + top, isFirst);
    return Values();
  });
}

void ContractionEmitter::emitPanels(const Block &block, ArrayRef<const Node *> lefts,
                                    const Index &sumRow, Value isFirst) {
  Index vectors = program.ceilDiv(block.columns.size, plan.lanes);
  Index panels = program.floorDiv(vectors, plan.tileVectors);
  emitter.loop(0, panels, 1, {}, [&](const Index &panel, ValueRange) {
    emitRegisterTile(block, lefts, sumRow, panel, 0, plan.tileVectors, isFirst);
    return Values();
  });
  // A narrower tile does the vectors that are left: all at once, if it is known how many.
  Index spare = program.mod(program.ceilDiv(plan.column->extent, plan.lanes), plan.tileVectors);
  int64_t width = spare.getConstant().value_or(1);
  if (width == 0)
    return;
  emitter.loop(0, vectors - panels * plan.tileVectors, width, {},
               [&](const Index &first, ValueRange) {
                 emitRegisterTile(block, lefts, sumRow, panels, first, width, isFirst);
                 return Values();
               });
}

Value ContractionEmitter::multiplyAdd(Value left, Value right, Value sum) {
  ImplicitLocOpBuilder &builder = emitter.builder;
  if (isa<FloatType>(type)) {
    auto fusable = arith::FastMathFlags::contract;
    return arith::AddFOp::create(builder, arith::MulFOp::create(builder, left, right, fusable), sum,
                                 fusable);
  }
  if (!isPaired)
    return arith::AddIOp::create(builder, arith::MulIOp::create(builder, left, right), sum);
  auto halves = VectorType::get(2 * plan.lanes, builder.getI16Type());
  Values operands{vector::BitCastOp::create(builder, halves, left),
                  vector::BitCastOp::create(builder, halves, right)};
  auto dot = LLVM::CallIntrinsicOp::create(builder, sum.getType(),
                                           builder.getStringAttr(target.pairwiseDot), operands);
  return arith::AddIOp::create(builder, dot.getResult(0), sum);
}

void ContractionEmitter::emitRegisterTile(const Block &block, ArrayRef<const Node *> lefts,
                                          const Index &sumRow, const Index &panel,
                                          const Index &firstVector, int64_t vectors,
                                          Value isFirst) {
  Var lane = program.makeLoop(plan.lanes);
  SmallVector<const Node *> rights, earlier;
  for (int64_t number : llvm::seq(vectors)) {
    Indices place{panel};
    place.append(block.depth.begin(), block.depth.end());
    place.push_back((firstVector + number) * plan.lanes + lane);
    rights.push_back(program.load(packedRight, place));
  }
  for (int64_t offset : llvm::seq(plan.tileRows))
    for (const Node *right : rights)
      earlier.push_back(
          program.load(sums, {sumRow + offset, panel * panelWidth + right->indices.back()}));

  Substitution point;
  auto accumulate = [&](auto &self, size_t level, ValueRange carried) -> Values {
    if (level == block.depth.size()) {
      auto at = [&](const Node *node) { return program.rewrite(node, {point}); };
      Values columns = evaluate(emitter, lane, llvm::map_to_vector(rights, at)), next;
      for (const Node *left : lefts) {
        Value element = evaluate(emitter, lane, at(left))[0];
        for (Value column : columns)
          next.push_back(multiplyAdd(element, column, carried[next.size()]));
      }
      return next;
    }
    Var var = block.depth[level];
    auto step = [&](const Index &position, ValueRange now) {
      point[var] = position;
      return self(self, level + 1, now);
    };
    std::optional<int64_t> extent = var->extent.getConstant();
    if (level + 1 < block.depth.size() || !extent || *extent > kMaxUnrolledSteps)
      return emitter.loop(0, var->extent, 1, carried, step);
    Values values = carried;
    for (int64_t position : llvm::seq(*extent))
      values = step(position, values);
    return values;
  };

  SmallVector<Type> types(earlier.size(), VectorType::get(plan.lanes, type));
  Values initial = emitter.branch(
      isFirst, types, [&] { return Values(earlier.size(), evaluate(emitter, lane, start)[0]); },
      [&] { return evaluate(emitter, lane, earlier); });
  std::vector<Store> stores;
  for (auto [place, value] : llvm::zip_equal(earlier, accumulate(accumulate, 0, initial)))
    stores.push_back({sums, place->indices, program.known(value, lane)});
  evaluateStores(emitter, lane, stores);
}

void ContractionEmitter::emitStores(const Substitution &batch, const Span &strip,
                                    const Span &columns, const Index &firstSum) {
  const Node *sum =
      program.load(sums, {firstSum + row - strip.origin, Index(plan.column) - columns.origin});
  if (addsInit)
    sum = program.apply(isa<FloatType>(type) ? arith::AddFOp::getOperationName()
                                             : arith::AddIOp::getOperationName(),
                        stage.accumulators.front().init, sum);
  Stage stores = program.rewrite(epilogueOf(program, stage, sum), {batch});
  llvm::erase_if(stores.parallel, [&](Var var) { return batch.contains(var); });
  Var localRow = row, localColumn = plan.column;
  stores = program.confine(stores, localRow, strip.origin, strip.size);
  emitNest(emitter, program.confine(stores, localColumn, columns.origin, columns.size));
}

} // namespace

void emitContraction(Emitter &emitter, const Stage &stage, const Contraction &plan) {
  ContractionEmitter(emitter, stage, plan).emit();
}

} // namespace pleat::schedule

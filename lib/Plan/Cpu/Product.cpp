#include "Plan/Cpu/Product.h"

#include "Algorithms/DotProducts.h"
#include "Analysis/Reordering.h"
#include "Formula/Constants.h"
#include "Formula/Loops.h"
#include "Plan/Cpu/Prefetching.h"
#include "Plan/Cpu/ProductCost.h"
#include "Support/Elements.h"
#include "Target/VectorUnit.h"

#include <numeric>

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr int64_t kMostTileRows = 16, kMostTileVectors = 8, kMostTileRegisters = 64;
/// The side of the panels that matrix tiles read: two tiles of 512 bits.
constexpr int64_t kMatrixPanel = 32;
/// The most bytes that each piece of work packs at once.
constexpr int64_t kMostPackedBytes = 16 << 20;
/// A constant that is packed before any call takes at most so many times its source's memory: if it
/// is only moved and padded, and if it is computed.
constexpr double kMostMovedGrowth = 2, kMostComputedGrowth = 1.3;
/// Rows that a transposition handles at once.
constexpr int64_t kTransposedRows = 16;

void mergeRows(Program &program, ProductForm &product, ArrayRef<Var> rows) {
  // The factors ride along as stores, so that they go through the same substitutions.
  Stage &stage = product.stage;
  stage.stores.append({{.value = product.left}, {.value = product.right}});
  for (Var inner : rows.drop_front())
    stage = mergeLoops(program, stage, product.row, inner);
  product.right = stage.stores.pop_back_val().value;
  product.left = stage.stores.pop_back_val().value;
}

/// The order in which the left factor lies in memory. The right one is packed to match.
void orderDepth(Program &program, ProductForm &product) {
  SmallVector<Access> loads = loadsUnder(product.left);
  if (loads.empty())
    return;
  Index address = program.addressOf(loads.front());
  std::multimap<int64_t, Var, std::greater<>> byStride;
  for (Var var : product.depth) {
    std::optional<int64_t> stride = address.strideOf(var);
    if (!stride)
      return;
    byStride.emplace(std::abs(*stride), var);
  }
  product.depth = llvm::to_vector(llvm::make_second_range(byStride));
}

/// Each choice of the factor that is broadcast, and of the loop that runs across the lanes.
SmallVector<ProductForm, 0> listForms(const Planning &planning, const Stage &stage,
                                      const Contraction &contraction) {
  Program &program = planning.program;
  SmallVector<ProductForm, 0> forms;
  for (int side : {0, 1}) {
    ArrayRef<Var> rows = contraction.ownLoops[side];
    // The rows are counted as one loop, which needs constant extents after the first.
    while (llvm::any_of(rows.drop_front(), [](Var var) { return !var->extent.getConstant(); }))
      rows = rows.drop_front();
    ProductForm form{stage, contraction.factor(side), contraction.factor(1 - side),
                     {},    stage.reduction,          rows.front()};
    mergeRows(program, form, rows);
    orderDepth(program, form);
    form.scale = program.vscale;
    ArrayRef<Var> columns = contraction.ownLoops[1 - side];
    for (auto [number, column] : llvm::enumerate(columns)) {
      // Of two unknown extents, the outer is usually a small batch.
      if (isUnknown(column) && llvm::any_of(columns.drop_front(number + 1), isUnknown))
        continue;
      form.column = column;
      form.batch = llvm::filter_to_vector(
          form.stage.parallel, [&](Var var) { return var != form.row && var != column; });
      form.lanes = planning.target().vectorBits / 8 / bytesOf(form.left->type);
      forms.push_back(form);
    }
  }
  return forms;
}

/// The same product with each instruction that can compute it.
SmallVector<ProductForm, 0> listInstructions(const Planning &planning, const ProductForm &plain) {
  Program &program = planning.program;
  SmallVector<ProductForm, 0> forms;
  for (Multiply multiply :
       findMultiplies(plain.left, plain.right,
                      plain.scale != 1 ? kScalableRegister : planning.target().vectorBits,
                      planning.target(), /*takesBlocks=*/plain.row->extent.getRange().high > 1)) {
    ProductForm &form = forms.emplace_back(plain);
    form.multiply = multiply;
    if (multiply.maySaturate && !(form.isSmall = testForSmallBytes(program, form.right))) {
      forms.pop_back();
      continue;
    }
    form.multipliesByLane = form.scale != 1 ? multiply.instruction->shape == MultiplyShape::ByLane
                                            : !planning.target().vectorUnit->foldsLoads;
    int64_t fields = multiply.instruction->countFields();
    if (form.usesMatrixTiles())
      form.scale = 1;
    else if (form.scale == 1 && multiply.instruction->intrinsic.empty())
      form.lanes = std::min(
          form.lanes, static_cast<int64_t>(llvm::bit_ceil<uint64_t>(
                          estimate(form.column->extent) + (estimate(form.column->extent) == 1))));
    if (fields == 1)
      continue;
    Var single = form.depth.back();
    int64_t step = fields * form.getRowUnit();
    form.depth.back() = program.makeLoop(program.ceilDiv(single->extent, step), single->name);
    Index first = Index(form.depth.back()) * step;
    if (form.usesBlocks())
      first = first + Index(form.depth.emplace_back(program.makeLoop(2))) * fields;
    for (const Node **factor : {&form.left, &form.right})
      *factor = packFields(program, *factor, single, first, fields, step);
  }
  return forms;
}

/// Decides the settings of a `Blocking` in turn. A candidate costs what it does with the best of
/// the settings that follow it.
class BlockPlanner {
public:
  BlockPlanner(const Planning &planning, const ProductForm &form, bool mayChooseLayout = false);

  double sketch() const { return model.cycles(complete(complete(first, 0), 0)); }
  Blocking choose(Choices &choices) const;

  ProductCost model;

private:
  enum Step : uint8_t { Left, Right, TileShape, Stores, Ahead, Depth, Columns, Steps };

  SmallVector<Blocking> vary(const Blocking &now, int step) const;
  Blocking complete(Blocking blocking, int from) const;
  SmallVector<Var> loopsOf(const Node *factor) const;
  bool mayPackOnce(const Node *factor) const;
  bool mayKeep() const;
  int64_t mostDepth(const Blocking &blocking) const;
  int64_t mostColumns(const Blocking &blocking) const;

  const Planning &planning;
  const ProductForm &form;
  SmallVector<LeftPacking> lefts{LeftPacking::Interleaved};
  SmallVector<RightPacking> rights{RightPacking::PerBlock};
  bool mayStoreFromRegisters = false;
  Blocking first;
};

SmallVector<Var> BlockPlanner::loopsOf(const Node *factor) const {
  SetVector<Var> loops(llvm::from_range, factor->vars);
  loops.insert_range(form.depth);
  return llvm::to_vector(loops);
}

bool BlockPlanner::mayPackOnce(const Node *factor) const {
  SmallVector<Var> loops = loopsOf(factor);
  llvm::SmallDenseMap<Buffer *, int64_t> sourceBytes;
  for (const Access &load : loadsUnder(factor)) {
    Range places = planning.program.addressOf(load).getRange();
    int64_t &bytes = sourceBytes[load.buffer], all = std::ssize(load.buffer->bytes);
    bytes = std::min(
        bytes + std::min(places.high - places.low + 1, all) * bytesOf(load.buffer->element), all);
  }
  // Packing a window, a broadcast or a wider type would multiply the constant's size.
  return form.scale == 1 && canPrepare(factor) &&
         real(estimatePoints(loops) * bytesOf(factor->type)) <=
             (isConstantMovement(factor) ? kMostMovedGrowth : kMostComputedGrowth) *
                 real(llvm::sum_of(sourceBytes.values())) &&
         llvm::all_of(loops, [](Var var) { return var->extent.getConstant().has_value(); });
}

/// Whether the right factor is the same from each tile of the shared loops to the next.
bool BlockPlanner::mayKeep() const {
  auto moves = [&](const Index &index) { return index.mentions(planning.fastest); };
  auto varies = [&](Var var) {
    return llvm::any_of(planning.positions, [&](const Atom *position) {
      return position && var->extent.mentions(position);
    });
  };
  return planning.fastest &&
         llvm::none_of(llvm::concat<const Var>(form.right->vars, form.depth), varies) &&
         llvm::none_of(reachableFrom(form.right), [&](const Node *node) {
           return llvm::any_of(llvm::concat<const Index>(node->indices, node->guards), moves);
         });
}

BlockPlanner::BlockPlanner(const Planning &planning, const ProductForm &form, bool mayChooseLayout)
    : model(planning, form, mayChooseLayout), planning(planning), form(form) {
  if (mayPackOnce(form.right))
    rights.insert(rights.begin(), RightPacking::Constant);
  else if (mayKeep() &&
           estimatePoints(loopsOf(form.right)) * model.elementBytes <= kMostPackedBytes)
    rights.insert(rights.begin(), RightPacking::Kept);

  if (!form.usesMatrixTiles() && !form.usesBlocks()) {
    lefts = {LeftPacking::InPlace, LeftPacking::Packed, LeftPacking::Interleaved};
    if (!form.multipliesByLane && form.row->extent.getConstant() && mayPackOnce(form.left))
      lefts.insert(lefts.begin(), LeftPacking::Constant);
    if (isVectorizable(Stage{.stores = {{.value = form.right}}}, form.column))
      rights.push_back(RightPacking::InPlace);
  }
  mayStoreFromRegisters =
      !form.usesMatrixTiles() && !form.stage.condition.isRare &&
      isVectorizable(epilogueOf(planning.program, form.stage, form.stage.accumulators.front().self),
                     form.column);
  first = vary({lefts.front(), rights.front()}, TileShape).back();
  first.blockDepth = vary(first, Depth).front().blockDepth;
  first.blockColumns =
      planning.target().l2Bytes / 2 / model.elementBytes / model.innerDepth / first.blockDepth;
}

int64_t BlockPlanner::mostDepth(const Blocking &blocking) const {
  return std::clamp<int64_t>(kMostPackedBytes / model.elementBytes / model.innerDepth /
                                 (blocking.tileVectors * form.lanes),
                             1, std::max<int64_t>(form.depth.front()->extent.getRange().high, 1));
}

int64_t BlockPlanner::mostColumns(const Blocking &blocking) const {
  int64_t panel = blocking.tileVectors * form.lanes;
  int64_t most = std::min(kMostPackedBytes / model.elementBytes /
                              std::max(model.innerDepth * blocking.blockDepth, kMostChunkRows),
                          form.column->extent.getRange().high);
  return std::max<int64_t>(llvm::divideCeilSigned(most, panel), 1) * panel;
}

SmallVector<Blocking> BlockPlanner::vary(const Blocking &now, int step) const {
  SmallVector<Blocking> all;
  auto add = [&](auto Blocking::*setting, auto value) {
    if (all.empty() || all.back().*setting != value)
      all.emplace_back(now).*setting = value;
  };
  int64_t cached = planning.target().l2Bytes / model.elementBytes / model.innerDepth,
          panel = now.tileVectors * form.lanes;
  switch (step) {
  case Left:
    for (LeftPacking packing : lefts)
      add(&Blocking::leftPacking, packing);
    break;
  case Right:
    for (RightPacking packing : rights)
      add(&Blocking::rightPacking, packing);
    break;
  case TileShape:
    if (form.usesMatrixTiles()) {
      add(&Blocking::tileRows, kMatrixPanel);
      all.back().tileVectors = kMatrixPanel / form.lanes;
      break;
    }
    for (int64_t wide =
             std::min<int64_t>(llvm::divideCeilSigned(model.columns, form.lanes), kMostTileVectors);
         wide > 0; --wide) {
      int64_t most = std::min({(countVectors(planning.target(), form.scale != 1) - 1) / wide,
                               model.rows, kMostTileRows});
      int64_t unit = form.getRowUnit();
      for (int64_t tall = std::max<int64_t>(most / 3 / unit, 1) * unit; tall < most + unit;
           tall += unit) {
        all.emplace_back(now).tileRows = tall;
        all.back().tileVectors = wide;
      }
    }
    break;
  case Stores:
    add(&Blocking::storesFromRegisters, mayStoreFromRegisters);
    add(&Blocking::storesFromRegisters, false);
    break;
  case Ahead:
    add(&Blocking::prefetchesConstant, false);
    add(&Blocking::prefetchesConstant,
        (now.rightPacking == RightPacking::Constant || now.leftPacking == LeftPacking::Constant) &&
            !form.usesMatrixTiles());
    break;
  case Depth:
    for (int64_t limit = std::max<int64_t>(cached / 2 / panel, 1);
         all.empty() || limit * model.innerDepth >= 16; limit /= 2)
      add(&Blocking::blockDepth,
          std::min(levelStep(form.depth.front()->extent, limit, 1), mostDepth(now)));
    break;
  default:
    // The left factor, the results and perhaps another thread need some of the cache too.
    for (int64_t eighths : {5, 4, 3, 2, 1, 0}) {
      Blocking wider = now;
      wider.blockColumns = std::min(eighths ? cached * eighths / 8 / now.blockDepth
                                            : planning.target().l1Bytes / 2 / model.elementBytes /
                                                  model.innerDepth / now.blockDepth,
                                    mostColumns(now));
      add(&Blocking::blockColumns, model.levelColumns(wider));
    }
    add(&Blocking::blockColumns, panel);
  }
  return all;
}

Blocking BlockPlanner::complete(Blocking blocking, int from) const {
  for (int step = from; step < Steps; ++step) {
    double lowest = kNever;
    int64_t depth = blocking.blockDepth;
    for (Blocking each : vary(blocking, step)) {
      // A block keeps its bytes as its depth changes.
      each.blockColumns = std::max<int64_t>(each.blockColumns * depth / each.blockDepth, 1);
      if (double cycles = model.cycles(each); cycles < lowest)
        std::tie(lowest, blocking) = std::pair(cycles, each);
    }
  }
  return blocking;
}

Blocking BlockPlanner::choose(Choices &choices) const {
  bool isPriced = !choices.isRecalled();
  auto completed = [&](const Blocking &blocking, int from) {
    return isPriced ? complete(blocking, from) : blocking;
  };
  Blocking now = completed(first, 0);
  SmallVector<Blocking> options;
  auto list = [&](Step step, auto spell) {
    options = vary(now, step);
    return llvm::map_to_vector(options, [&](const Blocking &each) {
      return Candidate{spell(each), isPriced ? model.cycles(complete(each, step + 1)) : 1};
    });
  };
  auto pickWord = [&](Step step, StringRef name, auto spell) {
    size_t chosen = choices.pick(name, list(step, spell));
    now = completed(options[chosen], step + 1);
  };
  pickWord(Left, "left", [](const Blocking &each) {
    return std::array{"in place", "packed", "interleaved",
                      "constant"}[static_cast<int>(each.leftPacking)];
  });
  pickWord(Right, "right", [](const Blocking &each) {
    return std::array{"in place", "packed", "kept",
                      "constant"}[static_cast<int>(each.rightPacking)];
  });
  if (!form.usesMatrixTiles()) {
    SmallVector<int64_t> tile = choices.pickNumbers(
        "tile",
        {{form.getRowUnit(), kMostTileRows, form.getRowUnit()},
         {form.lanes, kMostTileVectors * form.lanes, form.lanes}},
        kMostTileRegisters * form.lanes, list(TileShape, [&](const Blocking &each) {
          return llvm::json::Array{each.tileRows, each.tileVectors * form.lanes};
        }));
    now.tileRows = tile[0];
    now.tileVectors = tile[1] / form.lanes;
    now = completed(now, Stores);
  }
  pickWord(Stores, "stores",
           [](const Blocking &each) { return each.storesFromRegisters ? "registers" : "strips"; });
  pickWord(Ahead, "ahead", [](const Blocking &each) { return each.prefetchesConstant; });
  now.blockDepth =
      choices.pickNumber("depth", {.most = mostDepth(now)},
                         list(Depth, [](const Blocking &each) { return each.blockDepth; }));
  int64_t panel = now.tileVectors * form.lanes;
  now.blockColumns =
      choices.pickNumber("columns", {panel, mostColumns(now), panel},
                         list(Columns, [](const Blocking &each) { return each.blockColumns; }));
  return now;
}

/// A strip is one tile high, unless its packing or its stores transpose.
void chooseStrips(Product &product, const ProductCost &model, Choices &choices) {
  bool transposes = (!product.storesFromRegisters && !model.storesAlongColumns) ||
                    (product.leftPacking == LeftPacking::Packed && model.leftAlongRows);
  int64_t tile = product.tileRows,
          square = std::min(std::lcm(tile, kTransposedRows),
                            llvm::divideCeilSigned(model.rows, tile) * tile);
  Numbers legal{tile, kTransposedRows * tile, tile};
  product.stripRows = choices.pickNumber(
      "strip", legal,
      transposes ? preferring(square, {std::lcm(tile, kTransposedRows / 2)}, legal)
                 : preferring(tile, {}, legal));
}

void chooseUnrolledDepth(Program &program, Product &product, Choices &choices) {
  // Unrolled, LLVM would keep each row's element for the next row, in registers that it lacks.
  auto slidesAlongRows = [&](Var var) {
    if (product.leftPacking != LeftPacking::InPlace || product.left->kind != Node::Load)
      return false;
    Index address = program.addressOf(*product.left->buffer, product.left->indices);
    std::optional<int64_t> step = address.strideOf(var);
    std::optional<int64_t> pitch =
        (program.substitute(address, {{product.row, product.tileRows - 1}}) -
         program.substitute(address, {{product.row, 0}}))
            .getConstant();
    return step && pitch && *pitch < *step * var->extent.getOffset() * (product.tileRows - 1);
  };
  int64_t best = 0, most = 0, points = 1;
  for (Var var : llvm::reverse(product.depth)) {
    points *= var->extent.getConstant().value_or(2 * kMaxUnrolledPoints + 1);
    if (product.usesMatrixTiles() || points > 2 * kMaxUnrolledPoints ||
        (var == product.depth.front() && product.chunkRows))
      break;
    best += best == most++ && points <= kMaxUnrolledPoints && !slidesAlongRows(var);
  }
  product.unrolledLoops =
      choices.pickNumber("unrolled", {0, most}, preferring(best, {0, 1, 2}, {0, most}));
}

void choosePrefetches(const Planning &planning, Product &product, const ProductCost &model,
                      Choices &choices) {
  // With more multiply-adds for each element moved, prefetches cost more than they save.
  constexpr double kMostUses = 80;
  if (product.usesMatrixTiles())
    return;
  int64_t depth = model.outerDepth * model.innerDepth,
          blockElements = product.blockColumns * product.blockDepth * model.innerDepth;
  bool hasAllColumns = product.blockColumns >= model.columns;
  SmallVector<Prefetch, 0> found;
  size_t ofRight = 0;
  if (!product.chunkRows &&
      kMostUses * (1 / real(model.rows) + 1 / real(model.columns) + 1 / real(depth)) >= 1) {
    if (product.rightPacking == RightPacking::PerBlock && !product.batch.empty() && hasAllColumns)
      findNextBlock(planning, loadsUnder(product.right),
                    {product.batch.back(), 1, product.batch, model.rows * blockElements}, found);
    ofRight = found.size();
    SmallVector<Access> accesses = loadsUnder(product.left);
    if (hasAllColumns)
      for (const Store &store : product.stage.stores)
        accesses.push_back({store.buffer, store.indices, nullptr});
    Blocks strips{product.row, product.stripRows, product.batch, product.stripRows * blockElements};
    strips.outer.push_back(product.row);
    findNextBlock(planning, accesses, strips, found);
  }
  if (pickPrefetch(choices, !found.empty(),
                   planning.core().prefetchesStores ||
                       (planning.core().prefetchesLoads && ofRight > 0))) {
    product.nextRight.assign(found.begin(), found.begin() + ofRight);
    product.nextStrip.assign(found.begin() + ofRight, found.end());
  }
  found = findResultLines(planning, product.stage, product.row, product.column);
  choices.ignore("results");
  if (!found.empty() && product.scale == 1 &&
      pickFlag(choices, "results", planning.core().prefetchesLoads && product.nextStrip.empty()))
    product.resultLines = found;
}

void chooseSplit(const Planning &planning, Product &product, const ProductCost &model,
                 Choices &choices) {
  // Bringing in the right factor takes as long as multiplying it by this many rows.
  constexpr double kRowsPerFetch = 10;
  Program &program = planning.program;
  int64_t panel = product.tileVectors * product.lanes, batch = estimatePoints(product.batch);
  // In a model, the next layer wants whole rows, and so would fetch results from the other cores.
  double exchange =
      product.rightPacking == RightPacking::Constant
          ? real(model.rows) * real(model.columns) / real(model.outerDepth * model.innerDepth)
          : 0;
  // What the threads would wait for and repeat, on a small machine and on a large one.
  auto time = [&](int64_t rowUnit, int64_t columnUnit) {
    double total = 0;
    for (int64_t threads : {2, 16}) {
      int64_t units = llvm::divideCeilSigned(model.rows, rowUnit) *
                      llvm::divideCeilSigned(model.columns, columnUnit);
      double products = std::ceil(real(batch) * real(units) / real(threads)) / real(units);
      double fetch = rowUnit < model.rows ? real(model.columns)
                     : columnUnit < model.columns
                         ? real(model.rows) * (product.packsStrips() ? 2 : 0.5) + exchange
                         : 0;
      total += products * real(model.rows) * real(model.columns) +
               (batch % threads ? kRowsPerFetch * fetch * (1 - 1 / real(threads)) : 0);
    }
    return total;
  };
  Index cycles = scaleCycles(
      program, product.cycles,
      llvm::to_vector(llvm::concat<const Var>(product.stage.parallel, product.stage.reduction)));
  // However few the rows turn out to be, all of a constant must be fetched.
  if (isUnknown(product.row) && product.rightPacking == RightPacking::Constant) {
    double bytes = real(batch * model.columns) *
                   real(model.outerDepth * model.innerDepth * model.elementBytes);
    cycles = cycles + std::llround(bytes * cyclesPerByte(planning.target(), bytes));
  }
  double whole = 2 * real(batch) * real(model.rows) * real(model.columns);
  bool isWorthy = countPieces(planning, cycles) > 1,
       isKnown = (product.row->extent - product.column->extent).getConstant().has_value();
  auto price = [&](double cost, bool isApt) {
    return !isApt || !planning.mayThread ? kNever
           : isWorthy                    ? cost / whole
                                         : real(2 * planning.core().pieceCycles) / product.cycles;
  };
  bool isBatchKnown =
      llvm::all_of(product.batch, [](Var var) { return var->extent.getConstant().has_value(); });
  double byRows = time(product.tileRows, model.columns), byColumns = time(model.rows, panel);
  product.split = static_cast<ProductSplit>(choices.pick(
      "threads", {{"none", 1},
                  {"batch", price(time(model.rows, model.columns), isBatchKnown && batch > 1)},
                  {"rows", price(byRows, isKnown)},
                  {"columns", price(byColumns, isKnown)},
                  {"longer", price(std::min(byRows, byColumns), !isKnown)}}));
  if (product.split == ProductSplit::None)
    return;
  Index blocks =
      product.split == ProductSplit::Batch  ? 1
      : product.split == ProductSplit::Rows ? program.ceilDiv(product.row->extent, product.tileRows)
      : product.split == ProductSplit::Columns ? program.ceilDiv(product.column->extent, panel)
                                               : product.row->extent + product.column->extent;
  for (Var var : product.batch)
    blocks = program.multiply(blocks, var->extent);
  // Each piece of one product fetches a whole factor again.
  product.work =
      planWorkload(planning, choices, cycles, blocks, product.split == ProductSplit::Batch ? 4 : 1);
}

} // namespace

SmallVector<ShortTile, 2> listShortTiles(const ProductForm &form, const Blocking &blocking) {
  constexpr int64_t kLeastSavedShare = 64;
  int64_t tall = blocking.tileRows;
  SmallVector<int64_t, 2> heights;
  if (std::optional<int64_t> rows = form.row->extent.getConstant()) {
    if (*rows % tall != 0 && (tall - *rows % tall) * kLeastSavedShare > *rows)
      heights = {*rows % tall};
  } else if (isUnknown(form.row) && blocking.rightPacking == RightPacking::Constant && tall > 3) {
    heights = {1, tall / 2, 2 * tall / 3};
    heights.erase(llvm::unique(heights), heights.end());
  }
  if (form.scale != 1 || form.usesMatrixTiles() || form.multipliesByLane ||
      form.stage.condition.isRare || blocking.leftPacking == LeftPacking::Interleaved)
    return {};
  return llvm::map_to_vector<2>(heights, [&](int64_t rows) {
    int64_t panels = blocking.blockColumns / (blocking.tileVectors * form.lanes);
    // Each vector of the right factor takes a register too, or else each row does.
    int64_t fitting = (tall + 1) / (rows + (rows > 1));
    if (2 * rows <= tall && rows <= blocking.tileVectors + 1)
      fitting = std::max<int64_t>(fitting, 2);
    panels = std::min(panels, fitting);
    return ShortTile{rows, std::clamp<int64_t>(panels, 1, kMostShortPanels)};
  });
}

std::pair<double, Var> sketchProduct(const Planning &planning, const Stage &stage,
                                     const Contraction &contraction, bool mayChooseLayout) {
  std::pair<double, Var> best{kNever, nullptr};
  SmallVector<ProductForm, 0> forms = listForms(planning, stage, contraction);
  // An unknown extent may turn out too short for the lanes, and a constant would be packed for it.
  auto isLong = [](const ProductForm &form) {
    return form.column->extent.getRange().low >= form.lanes;
  };
  if (mayChooseLayout && llvm::any_of(forms, isLong))
    llvm::erase_if(forms, [&](const ProductForm &form) {
      return !isLong(form) && !form.column->extent.getConstant() &&
             (form.column != stage.parallel.back() || canPrepare(form.left));
    });
  for (const ProductForm &plain : forms)
    for (const ProductForm &form : listInstructions(planning, plain))
      if (double cycles = BlockPlanner(planning, form, mayChooseLayout).sketch();
          cycles < best.first)
        best = {cycles, form.column};
  return best;
}

Product planProduct(const Planning &planning, const Stage &stage, const Contraction &contraction,
                    Choices &choices) {
  SmallVector<SmallVector<ProductForm, 0>> forms;
  SmallVector<SmallVector<Candidate>> instructions;
  SmallVector<Candidate> columns;
  for (const ProductForm &plain : listForms(planning, stage, contraction)) {
    instructions.emplace_back();
    columns.push_back({plain.column->name, kNever});
    for (const ProductForm &form : forms.emplace_back(listInstructions(planning, plain))) {
      instructions.back().push_back(
          {form.multiply.instruction->name,
           choices.isRecalled() ? 1 : BlockPlanner(planning, form).sketch()});
      columns.back().cost = std::min(columns.back().cost, instructions.back().back().cost);
    }
  }
  size_t column = choices.pick("lanes", columns);
  const ProductForm &form = forms[column][choices.pick("instruction", instructions[column])];
  BlockPlanner planner(planning, form);
  Product product{form, planner.choose(choices)};
  product.cycles = planner.model.cycles(product);

  Program &program = planning.program;
  Type type = form.left->type;
  product.start = form.stage.accumulators.front().init;
  if (product.start->kind != Node::Constant && product.start->kind != Node::Known)
    product.start =
        isa<FloatType>(type) ? program.constant(FloatAttr::get(type, -0.0)) : program.zero(type);
  if (form.depth.front()->extent.getRange().high > product.blockDepth)
    product.chunkRows =
        levelStep(form.row->extent, kMostChunkRows + product.tileRows, product.tileRows);
  chooseStrips(product, planner.model, choices);
  chooseUnrolledDepth(program, product, choices);
  choosePrefetches(planning, product, planner.model, choices);
  if (planning.positions.empty())
    chooseSplit(planning, product, planner.model, choices);
  // For so few rows, reading the right factor once for each beats packing it.
  if (form.row->extent.getRange().high > INT32_MAX &&
      product.rightPacking == RightPacking::PerBlock) {
    Numbers legal{0, 64};
    product.fewRows = choices.pickNumber("few", legal, preferring(2, {0}, legal));
  }
  if (product.fewRows) {
    Choices cheapest;
    product.rowNumber = program.makeUnknown({0, product.fewRows - 1});
    product.oneRow =
        planNest(planning, program.replaceVar(form.stage, form.row, product.rowNumber), cheapest);
  }
  return product;
}

} // namespace pleat::schedule

#include "Plan/Cpu/Product.h"

#include "Algorithms/DotProducts.h"
#include "Analysis/Reordering.h"
#include "Formula/Constants.h"
#include "Formula/Loops.h"
#include "Plan/Cpu/BlockPlanner.h"
#include "Plan/Cpu/Prefetching.h"
#include "Plan/Cpu/ProductCost.h"
#include "Support/Elements.h"
#include "Target/VectorUnit.h"

#include <numeric>

using namespace mlir;

namespace pleat::schedule {
namespace {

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

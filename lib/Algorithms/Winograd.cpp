// Winograd's convolution. The results are cut into tiles of 2 or 4 along each of one or two
// windows. A tile's data and the filter are transformed, so that one multiplication for each point
// of the data suffices: 36 instead of 144 for 4x4 results of a 3x3 filter. Summed over the
// channels, those are a batch of matrix products.
//
// The transforms mix the numbers of a tile, so an infinity would spread, and a huge number would
// drown its neighbours. The data is therefore looked over first, and where it has such numbers, the
// stage runs as it was. docs/using/differences.md has the bound on the error.

#include "Algorithms/Algorithms.h"

#include "Algorithms/TiledConvolution.h"
#include "Algorithms/ToomCook.h"
#include "Analysis/Contraction.h"
#include "Formula/Constants.h"
#include "Formula/Loops.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Along each of two windows. Their errors multiply.
constexpr int64_t kMostSquarePoints = 6;
/// With fewer channels, the transforms take longer than the multiplications that they save.
constexpr int64_t kLeastChannels = 16;

std::optional<Window> findWindow(Program &program, const Node *data, ArrayRef<Var> outs, Var tap) {
  SmallVector<Access> loads = loadsUnder(data);
  const Access *load =
      llvm::find_if(loads, [&](const Access &each) { return each.load->dependsOn(tap); });
  if (load == loads.end())
    return std::nullopt;
  for (const Index &index : load->indices) {
    for (Var out : outs) {
      int64_t step = index.strideOf(out).value_or(0), reach = index.strideOf(tap).value_or(0);
      if (step > 0 && reach > 0 && reach % step == 0 &&
          program.rewrite(data, {{{out, Index(out) + Index(tap) * (reach / step)}, {tap, 0}}}) ==
              data)
        return Window{out, tap, reach / step};
    }
  }
  return std::nullopt;
}

class Winograd : TiledConvolution {
public:
  Winograd(Program &program, const Stage &stage, const CodegenOptions &options, int64_t outputs)
      : TiledConvolution{program, stage, outputs}, options(options) {}

  bool match(const Contraction &contraction, int side);
  std::vector<Stage> rewrite();

private:
  using Transform = ToomCook::Line (ToomCook::*)(ArrayRef<const Node *>) const;

  void cutTiles();
  int64_t pointsOf(const Window &window) const { return outputs + window.taps() - 1; }
  Grid transform(Grid grid, function_ref<int64_t(const Window &)> side, Transform along) const;
  Buffer *makeTileBuffer(ArrayRef<Var> channels);
  Indices placeInTile(const Index &point, ArrayRef<Var> channels) const;
  void addTileStage(Stage added);

  const Node *transformFilter(Var point);
  const Node *transformData(Var point);
  void transformResults(Buffer *products);
  Stage makeFallback() const;

  const CodegenOptions &options;
  const Node *term = nullptr;
  /// The tiles' loops from this one on become one.
  size_t firstMerged = 0;
  Condition condition;
  std::vector<Stage> stages;
};

bool Winograd::match(const Contraction &contraction, int side) {
  term = contraction.term;
  data = contraction.factor(side);
  filter = contraction.factor(1 - side);
  images = contraction.ownLoops[side];
  columns = contraction.ownLoops[1 - side];
  groups = llvm::filter_to_vector(stage.parallel, [&](Var var) {
    return !llvm::is_contained(images, var) && !llvm::is_contained(columns, var);
  });
  for (Var tap : stage.reduction) {
    int64_t taps = tap->extent.getConstant().value_or(0);
    if (taps < 3 || taps % 2 == 0 || outputs + taps - 1 > ToomCook::kMostPoints)
      continue;
    std::optional<Window> window = findWindow(program, data, images, tap);
    if (window && estimate(window->out->extent) >= window->dilation * outputs &&
        llvm::none_of(windows, [&](const Window &other) { return other.out == window->out; }))
      windows.push_back(*window);
  }
  while (windows.size() > 2 ||
         (windows.size() == 2 &&
          std::max(pointsOf(windows[0]), pointsOf(windows[1])) > kMostSquarePoints))
    windows.erase(windows.begin());
  depth = llvm::filter_to_vector(stage.reduction, [&](Var var) {
    return llvm::none_of(windows, [&](const Window &window) { return window.tap == var; });
  });
  return !windows.empty() && term->type.isF32() &&
         llvm::all_of(join({groups, depth, columns}),
                      [](Var var) { return var->extent.getConstant() > 0; }) &&
         std::min(estimatePoints(depth), estimatePoints(columns)) >= kLeastChannels &&
         llvm::none_of(reachableFrom(term), [](const Node *node) { return node->canTrap(); });
}

/// The results of a tile lie a dilation apart, so that many tiles are interleaved.
void Winograd::cutTiles() {
  origins.resize(windows.size());
  for (Var var : images) {
    const Window *window = llvm::find_if(windows, [&](auto &each) { return each.out == var; });
    if (window == windows.end()) {
      tiles.push_back(var);
      continue;
    }
    Index &origin = origins[window - windows.begin()];
    for (const auto &[extent, step] :
         {std::pair(program.ceilDiv(var->extent, window->dilation * outputs),
                    window->dilation * outputs),
          std::pair(Index(window->dilation), int64_t(1))})
      if (extent != 1 || (tiles.empty() && step != 1))
        origin = origin + Index(tiles.emplace_back(program.makeLoop(extent))) * step;
  }
  firstMerged = tiles.size() - 1;
  while (firstMerged > 0 && tiles[firstMerged]->extent.getConstant())
    --firstMerged;
}

/// Each round transforms the lines along one window, and moves that window to the front.
Winograd::Grid Winograd::transform(Grid grid, function_ref<int64_t(const Window &)> side,
                                   Transform along) const {
  for (const Window &window : llvm::reverse(windows)) {
    ToomCook rule(program, options.target.hasFMA, outputs, window.taps());
    size_t length = side(window), lines = grid.size() / length;
    Grid next;
    for (size_t line : llvm::seq(lines)) {
      ToomCook::Line values = (rule.*along)(ArrayRef(grid).slice(line * length, length));
      next.resize(values.size() * lines);
      for (auto [point, value] : llvm::enumerate(values))
        next[point * lines + line] = value;
    }
    grid = std::move(next);
  }
  return grid;
}

Indices Winograd::placeInTile(const Index &point, ArrayRef<Var> channels) const {
  Indices place = indicesOf(ArrayRef(tiles).take_front(firstMerged + 1));
  for (Var var : ArrayRef(tiles).drop_front(firstMerged + 1))
    place.back() = place.back() * var->extent.getOffset() + var;
  place.push_back(point);
  place.append(indicesOf(join({groups, channels})));
  return place;
}

Buffer *Winograd::makeTileBuffer(ArrayRef<Var> channels) {
  Indices shape = extentsOf(ArrayRef(tiles).take_front(firstMerged + 1));
  shape.back() = shape.back() * estimatePoints(ArrayRef(tiles).drop_front(firstMerged + 1));
  shape.push_back(llvm::product_of(
      llvm::map_to_vector(windows, [&](const Window &window) { return pointsOf(window); })));
  shape.append(extentsOf(join({groups, channels})));
  // A spare line keeps the points of a tile out of each other's cache sets.
  int64_t line = options.target.cacheLineBytes / static_cast<int64_t>(sizeof(float));
  if (shape.back().isMultipleOf(2 * line))
    shape.back() = shape.back() + line;
  return program.makeBuffer(term->type, shape);
}

/// `added` has `tiles` among its loops.
void Winograd::addTileStage(Stage added) {
  added.ops = stage.ops;
  added.condition = condition;
  Var merged = tiles[firstMerged];
  for (Var inner : ArrayRef(tiles).drop_front(firstMerged + 1))
    added = mergeLoops(program, added, merged, inner);
  stages.push_back(withOwnLoops(program, added));
}

/// Gives the transformed filter at `point`.
const Node *Winograd::transformFilter(Var point) {
  auto side = [](const Window &window) { return window.taps(); };
  Grid taps = tabulate(side, [&](ArrayRef<int64_t> numbers) {
    Substitution place;
    for (auto [window, number] : llvm::zip_equal(windows, numbers))
      place[window.tap] = number;
    return program.rewrite(filter, {place});
  });
  Stage added{.parallel = join({groups, depth, columns}), .ops = stage.ops};
  SmallVector<Var> dims = join({point, added.parallel});
  Buffer *buffer = program.makeBuffer(term->type, extentsOf(dims));
  for (auto [number, value] : llvm::enumerate(transform(taps, side, &ToomCook::filter))) {
    added.stores.push_back({buffer, indicesOf(dims), value});
    added.stores.back().indices.front() = number;
  }
  if (!tryToPrepare(program, added = withOwnLoops(program, added)))
    stages.emplace_back(added).condition = condition;
  return program.load(buffer, indicesOf(dims));
}

const Node *Winograd::transformData(Var point) {
  auto side = [&](const Window &window) { return pointsOf(window); };
  Grid inputs = tabulate(side, [&](ArrayRef<int64_t> numbers) {
    Substitution place;
    Guards exists;
    for (auto [window, origin, number] : llvm::zip_equal(windows, origins, numbers)) {
      place.insert({{window.out, origin + window.dilation * number}, {window.tap, 0}});
      // The first result whose window has it.
      if (int64_t first = std::max<int64_t>(number - window.taps() + 1, 0);
          first > 0 || window.dilation > 1)
        exists.push_back(window.out->extent - 1 - origin - window.dilation * first);
    }
    const Node *value = program.rewrite(data, {place});
    simplify(exists);
    for (const Index &guard : exists)
      value = program.rewrite(value, {.protect = guard});
    return program.choose(exists, value, program.zero(term->type));
  });
  Stage added{.parallel = join({tiles, groups, depth})};
  Buffer *buffer = makeTileBuffer(depth);
  for (auto [number, value] : llvm::enumerate(transform(inputs, side, &ToomCook::data)))
    added.stores.push_back({buffer, placeInTile(number, depth), value});
  addTileStage(added);
  return program.load(buffer, placeInTile(point, depth));
}

void Winograd::transformResults(Buffer *products) {
  auto side = [&](const Window &window) { return pointsOf(window); };
  int64_t point = 0;
  Grid sums = transform(tabulate(side,
                                 [&](ArrayRef<int64_t>) {
                                   return program.load(products, placeInTile(point++, columns));
                                 }),
                        side, &ToomCook::results);
  Stage added{.parallel = join({tiles, groups, columns})};
  const Node **sum = sums.begin();
  tabulate([&](const Window &) { return outputs; },
           [&](ArrayRef<int64_t> numbers) {
             // The sum is put in last, as its loads need no guard.
             const Accumulator &own = stage.accumulators.front();
             Stage stores =
                 epilogueOf(program, stage,
                            program.apply(arith::AddFOp::getOperationName(), own.init, own.self));
             for (auto [window, origin, number] : llvm::zip_equal(windows, origins, numbers)) {
               Index result = origin + window.dilation * number;
               stores = program.rewrite(stores, {{{window.out, result}}});
               if (number > 0 || window.dilation > 1)
                 stores = program.rewrite(stores, {.protect = window.out->extent - 1 - result});
             }
             added.stores.append(program.rewrite(stores, withAccumulators(stage, *sum)).stores);
             return *sum++;
           });
  addTileStage(added);
}

/// It reads a constant filter where that lies, so that no further copy is kept.
Stage Winograd::makeFallback() const {
  Rewrite forget;
  for (const Access &load : loadsUnder(filter)) {
    if (load.buffer->bytes.empty() || !load.buffer->memory)
      continue;
    Buffer *plain = forget.buffers[load.buffer] = program.makeBuffer(load.buffer->element, {});
    *plain = *load.buffer;
    plain->bytes = {};
  }
  return withOwnLoops(program, program.rewrite(stage, forget));
}

std::vector<Stage> Winograd::rewrite() {
  cutTiles();
  const Node *isUnfit = testForUnfitNumbers(*this, stages);
  condition.test = program.compare(Test::eq, isUnfit, program.zero(isUnfit->type));

  Buffer *products = makeTileBuffer(columns);
  Var point = program.makeLoop(products->shape[firstMerged + 1]);
  const Node *right = transformFilter(point), *left = transformData(point);
  Accumulator sum = stage.accumulators.front();
  sum.init = program.zero(term->type);
  sum.update = program.reapply(sum.update, {sum.self, program.reapply(term, {left, right})});
  addTileStage({.parallel = join({tiles, point, groups, columns}),
                .reduction = depth,
                .accumulators = {sum},
                .stores = {{products, placeInTile(point, columns), sum.self}}});
  transformResults(products);

  stages.push_back(makeFallback());
  stages.back().condition = {isUnfit, /*isRare=*/true};
  return std::move(stages);
}

std::vector<Stage> convolveInTiles(Program &program, const Stage &stage,
                                   const CodegenOptions &options, int64_t outputs) {
  std::optional<Contraction> contraction = findContraction(stage, options);
  for (int side : {0, 1})
    if (Winograd winograd(program, stage, options, outputs);
        contraction && contraction->isWide && winograd.match(*contraction, side))
      return winograd.rewrite();
  return {};
}

} // namespace

std::vector<Stage> convolveInPairs(Program &program, const Stage &stage,
                                   const CodegenOptions &options) {
  return convolveInTiles(program, stage, options, 2);
}

std::vector<Stage> convolveInFours(Program &program, const Stage &stage,
                                   const CodegenOptions &options) {
  return convolveInTiles(program, stage, options, 4);
}

} // namespace pleat::schedule

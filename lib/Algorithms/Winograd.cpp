// Winograd's convolution. The results are cut into tiles of 2 or 4 along each of one or two windows.
// A tile's data and the filter are transformed, so that one multiplication for each point of the
// data suffices: 36 instead of 144 for 4x4 results of a 3x3 filter. Summed over the channels, those
// are a batch of matrix products.
//
// The transforms mix the numbers of a tile, so an infinity would spread, and a huge number would
// drown its neighbours. The data is therefore looked over first, and where it has such numbers, the
// stage runs as it was. docs/using/differences.md has the bound on the error.

#include "Algorithms/Algorithms.h"

#include "Algorithms/ToomCook.h"
#include "Analysis/Contraction.h"
#include "Formula/Constants.h"
#include "Formula/Loops.h"

#include <bit>

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Along each of two windows. Their errors multiply.
constexpr int64_t kMostSquarePoints = 6;
/// With fewer channels, the transforms take longer than the multiplications that they save.
constexpr int64_t kLeastChannels = 16;
/// The largest number of the filter, and that of each tile, lie between these. Nothing then
/// overflows, and what underflows is far below the other errors.
constexpr float kTiniestPeak = 0x1p-40F, kHugestPeak = 0x1p40F;
/// The largest number of a tile is at most this many times that of any of its windows.
constexpr float kMostSpread = 256;
/// A *round* number has none of these bits, so the product of two is exact.
constexpr int32_t kFineBits = 0xfff;

enum Verdict : uint8_t { Round, Fit, Unfit };
using Test = arith::CmpIPredicate;

int32_t bitsOf(float number) { return std::bit_cast<int32_t>(number); }

/// The data is read at `out + dilation * tap`.
struct Window {
  Var out, tap;
  int64_t dilation;

  int64_t taps() const { return tap->extent.getOffset(); }
};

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

class Winograd {
public:
  Winograd(Program &program, const Stage &stage, const CodegenOptions &options, int64_t outputs)
      : program(program), stage(stage), options(options), outputs(outputs),
        word(IntegerType::get(program.location.getContext(), 32)) {}

  bool match(const Contraction &contraction, int side);
  std::vector<Stage> rewrite();

private:
  /// Values at each point of a tile, with the last window's running fastest.
  using Grid = SmallVector<const Node *, 0>;
  using Transform = ToomCook::Line (ToomCook::*)(ArrayRef<const Node *>) const;

  void cutTiles();
  int64_t pointsOf(const Window &window) const { return outputs + window.taps() - 1; }
  Grid tabulate(function_ref<int64_t(const Window &)> side,
                function_ref<const Node *(ArrayRef<int64_t>)> value) const;
  Grid transform(Grid grid, function_ref<int64_t(const Window &)> side, Transform along) const;
  Buffer *makeTileBuffer(ArrayRef<Var> channels);
  Indices placeInTile(const Index &point, ArrayRef<Var> channels) const;
  void addTileStage(Stage added);

  template <typename Op>
  const Node *apply(const Node *left, const Node *right) const {
    return program.apply(Op::getOperationName(), left, right);
  }
  const Node *number(int32_t value) const { return program.constant(IntegerAttr::get(word, value)); }
  const Node *reduceToPeak(ArrayRef<Var> kept, ArrayRef<Var> reduced, const Node *value);
  const Node *isOutOfRange(const Node *peak) const;
  const Node *isRound(const Node *peak) const;
  const Node *findWindowPeak(ArrayRef<Index> results, const Guards &exists);
  const Node *judgeData();
  const Node *lookOver();
  const Node *transformFilter(Var point);
  const Node *transformData(Var point);
  void transformResults(Buffer *products);
  Stage makeFallback() const;

  Program &program;
  const Stage &stage;
  const CodegenOptions &options;
  int64_t outputs;
  Type word;
  const Node *term = nullptr, *data = nullptr, *filter = nullptr;
  SmallVector<Window, 2> windows;
  /// The loops of the data alone, of the filter alone, of both, and those summed but for the taps.
  SmallVector<Var> images, columns, groups, depth;
  /// They take the place of `images`. Those from `firstMerged` on become one loop.
  SmallVector<Var> tiles;
  size_t firstMerged = 0;
  /// For each window, the tile's first result.
  Indices origins;
  Condition condition;
  std::vector<Stage> stages;
};

SmallVector<Var> join(std::initializer_list<ArrayRef<Var>> lists) {
  SmallVector<Var> all;
  for (ArrayRef<Var> list : lists)
    llvm::append_range(all, list);
  return all;
}

Indices indicesOf(ArrayRef<Var> loops) { return {loops.begin(), loops.end()}; }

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
    for (auto [extent, step] :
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

Winograd::Grid Winograd::tabulate(function_ref<int64_t(const Window &)> side,
                                  function_ref<const Node *(ArrayRef<int64_t>)> value) const {
  Grid grid;
  for (int64_t first : llvm::seq(windows.size() > 1 ? side(windows.front()) : 1))
    for (int64_t last : llvm::seq(side(windows.back())))
      grid.push_back(value(ArrayRef({first, last}).take_back(windows.size())));
  return grid;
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

/// Adds a stage for the largest magnitude of `value`, and loads its result. That is given as bits,
/// which are ordered as the numbers are, with NaN the largest.
const Node *Winograd::reduceToPeak(ArrayRef<Var> kept, ArrayRef<Var> reduced, const Node *value) {
  if (value->type != word)
    value = apply<arith::AndIOp>(program.convert(arith::BitcastOp::getOperationName(), value, word),
                                 number(INT32_MAX));
  const Node *peak = program.fresh(Node::Accumulator, word);
  Buffer *peaks = program.makeBuffer(word, extentsOf(kept));
  Stage added = withOwnLoops(
      program,
      {SmallVector<Var>(kept),
       SmallVector<Var>(reduced),
       {{peak, number(0), apply<arith::MaxUIOp>(peak, value)}},
       {{peaks, indicesOf(kept), peak}},
       /*reorderable=*/true,
       stage.ops});
  if (!tryToPrepare(program, added))
    stages.push_back(added);
  return program.load(peaks, indicesOf(kept));
}

const Node *Winograd::isOutOfRange(const Node *peak) const {
  return apply<arith::OrIOp>(program.compare(Test::sgt, peak, number(bitsOf(kHugestPeak))),
                             program.compare(Test::slt, peak, number(bitsOf(kTiniestPeak))));
}

const Node *Winograd::isRound(const Node *peak) const {
  return program.compare(Test::eq, apply<arith::AndIOp>(peak, number(kFineBits)), number(0));
}

/// Adds the stages that find the peak of each window, and gives that of one result. `results` are
/// its place along the windows.
const Node *Winograd::findWindowPeak(ArrayRef<Index> results, const Guards &exists) {
  Substitution toPoints;
  SmallVector<Var> loops = images, points;
  for (const Window &window : windows) {
    const Index &extent = window.out->extent;
    int64_t halo = window.dilation * (window.taps() - 1);
    points.push_back(program.makeLoop(program.min(extent + halo, extent * (halo + 1))));
    toPoints.insert({{window.out, points.back()}, {window.tap, 0}});
    *llvm::find(loops, window.out) = points.back();
  }
  const Node *atPoint = reduceToPeak(join({loops, groups}), depth, program.rewrite(data, {toPoints}));
  Grid peaks = tabulate([](const Window &window) { return window.taps(); }, [&](ArrayRef<int64_t> taps) {
    Substitution place;
    for (auto [window, point, result, tap] : llvm::zip_equal(windows, points, results, taps))
      place[point] = result + window.dilation * tap;
    return program.load(atPoint->buffer, program.rewrite(atPoint, {place})->indices, exists);
  });
  return llvm::accumulate(ArrayRef(peaks).drop_front(), peaks.front(),
                          [&](auto *left, auto *right) { return apply<arith::MaxUIOp>(left, right); });
}

/// Adds the stages that find the gravest `Verdict` of any tile, and loads it.
const Node *Winograd::judgeData() {
  Stage judge{.parallel = join({tiles, groups}), .ops = stage.ops};
  Indices results;
  Guards exists;
  for (auto [window, origin] : llvm::zip_equal(windows, origins)) {
    judge.reduction.push_back(program.makeLoop(outputs));
    results.push_back(origin + Index(judge.reduction.back()) * window.dilation);
    exists.push_back(window.out->extent - 1 - results.back());
  }
  const Node *peak = findWindowPeak(results, exists), *none = number(0), *all = number(INT32_MAX);
  const Node *high = program.fresh(Node::Accumulator, word);
  const Node *low = program.fresh(Node::Accumulator, word);
  judge.accumulators = {{high, none, apply<arith::MaxUIOp>(high, program.choose(exists, peak, none))},
                        {low, all, apply<arith::MinUIOp>(low, program.choose(exists, peak, all))}};
  const Node *isUnfit = isOutOfRange(high);
  // In a tile of two, each result is made of its own window alone.
  if (outputs > 2)
    isUnfit = apply<arith::OrIOp>(
        isUnfit, program.compare(Test::sgt, apply<arith::SubIOp>(high, low),
                                 number(bitsOf(kMostSpread) - bitsOf(1))));
  const Node *verdict = program.select(
      apply<arith::AndIOp>(isUnfit, program.compare(Test::ne, high, none)), number(Unfit),
      program.select(isRound(high), number(Round), number(Fit)));
  Buffer *verdicts = program.makeBuffer(word, extentsOf(judge.parallel));
  judge.stores = {{verdicts, indicesOf(judge.parallel), verdict}};
  stages.push_back(withOwnLoops(program, judge));
  return reduceToPeak({}, judge.parallel, program.load(verdicts, indicesOf(judge.parallel)));
}

/// Gives the test for running the stage as it was.
const Node *Winograd::lookOver() {
  const Node *verdict = judgeData();
  const Node *peak = reduceToPeak({}, join({groups, columns, stage.reduction}), filter);
  const Node *isUnfit =
      apply<arith::OrIOp>(program.compare(Test::eq, verdict, number(Unfit)), isOutOfRange(peak));
  // Sums of round numbers are exact, and stay so if the transforms only halve. Numbers of half
  // precision are all round.
  if (llvm::all_of(windows, [&](const Window &window) { return pointsOf(window) == 4; }) ||
      data->is<arith::ExtFOp>())
    return isUnfit;
  return apply<arith::OrIOp>(
      isUnfit, apply<arith::AndIOp>(program.compare(Test::eq, verdict, number(Round)), isRound(peak)));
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
             Stage stores = epilogueOf(
                 program, stage, apply<arith::AddFOp>(own.init, own.self));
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
  const Node *isUnfit = lookOver();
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

// A *peak* is a largest magnitude. It is held as bits, which are ordered as the numbers are, with
// NaN the largest.

#include "Algorithms/TiledConvolution.h"

#include "Formula/Constants.h"
#include "Formula/Loops.h"

#include <bit>

using namespace mlir;

namespace pleat::schedule {
namespace {

/// The peak of the filter, and that of each tile, lie between these. Nothing then overflows, and
/// what underflows is far below the other errors.
constexpr float kTiniestPeak = 0x1p-40F, kHugestPeak = 0x1p40F;
/// The peak of a tile is at most this many times that of any of its windows.
constexpr float kMostSpread = 256;
/// A *round* number has none of these bits. Sums of products of such are mostly exact.
constexpr int32_t kFineBitsOfFilter = 0xfff, kFineBitsOfData = 0xf;

enum Verdict : uint8_t { Round, Fit, Unfit };
using Test = arith::CmpIPredicate;

int32_t bitsOf(float number) { return std::bit_cast<int32_t>(number); }

class Inspector : TiledConvolution {
public:
  Inspector(const TiledConvolution &convolution, std::vector<Stage> &stages)
      : TiledConvolution(convolution), stages(stages),
        word(IntegerType::get(program.location.getContext(), 32)) {}

  const Node *run();

private:
  template <typename Op>
  const Node *apply(const Node *left, const Node *right) const {
    return program.apply(Op::getOperationName(), left, right);
  }
  const Node *number(int32_t value) const {
    return program.constant(IntegerAttr::get(word, value));
  }
  const Node *addStage(const Stage &added);
  const Node *reduceToPeak(ArrayRef<Var> kept, ArrayRef<Var> reduced, const Node *value);
  const Node *isOutOfRange(const Node *peak) const {
    return apply<arith::OrIOp>(program.compare(Test::sgt, peak, number(bitsOf(kHugestPeak))),
                               program.compare(Test::slt, peak, number(bitsOf(kTiniestPeak))));
  }
  const Node *isRound(const Node *peak, int32_t fineBits) const {
    return program.compare(Test::eq, apply<arith::AndIOp>(peak, number(fineBits)), number(0));
  }
  const Node *weighChannel(const Node *ownPeak, const Node *filterPeak);
  const Node *findWindowPeak(const Node *weighed, ArrayRef<Index> results, const Guards &exists);
  const Node *judgeData(const Node *weighed);

  std::vector<Stage> &stages;
  Type word;
};

/// Gives a load of its result.
const Node *Inspector::addStage(const Stage &added) {
  if (Stage own = withOwnLoops(program, added); !tryToPrepare(program, own))
    stages.push_back(own);
  return program.load(added.stores.front().buffer, added.stores.front().indices);
}

const Node *Inspector::reduceToPeak(ArrayRef<Var> kept, ArrayRef<Var> reduced, const Node *value) {
  if (value->type != word)
    value = apply<arith::AndIOp>(program.convert(arith::BitcastOp::getOperationName(), value, word),
                                 number(INT32_MAX));
  const Node *peak = program.fresh(Node::Accumulator, word);
  return addStage({.parallel = SmallVector<Var>(kept),
                   .reduction = SmallVector<Var>(reduced),
                   .accumulators = {{peak, number(0), apply<arith::MaxUIOp>(peak, value)}},
                   .stores = {{program.makeBuffer(word, extentsOf(kept)), indicesOf(kept), peak}},
                   .ops = stage.ops});
}

/// A power of two near the channel's share of the filter's peak. Otherwise a channel that is large,
/// but hardly counts, would hide what happens in the others.
const Node *Inspector::weighChannel(const Node *ownPeak, const Node *filterPeak) {
  auto powerOf = [&](const Node *peak) {
    return apply<arith::AndIOp>(peak, number(bitsOf(INFINITY)));
  };
  const Node *raised = apply<arith::MaxUIOp>(
      apply<arith::AddIOp>(powerOf(ownPeak), number(bitsOf(1))),
      apply<arith::AddIOp>(powerOf(filterPeak), number(bitsOf(kTiniestPeak))));
  const Node *weight =
      program.convert(arith::BitcastOp::getOperationName(),
                      apply<arith::SubIOp>(raised, powerOf(filterPeak)), data->type);
  SmallVector<Var> channels = join({groups, depth});
  return addStage({.parallel = channels,
                   .stores = {{program.makeBuffer(data->type, extentsOf(channels)),
                               indicesOf(channels), weight}},
                   .ops = stage.ops});
}

/// Adds the stage that finds the peak at each place, and gives that of one result's window.
/// `results` are its place along the windows.
const Node *Inspector::findWindowPeak(const Node *weighed, ArrayRef<Index> results,
                                      const Guards &exists) {
  Substitution toPoints;
  SmallVector<Var> loops = images, points;
  for (const Window &window : windows) {
    const Index &extent = window.out->extent;
    int64_t halo = window.dilation * (window.taps() - 1);
    points.push_back(program.makeLoop(program.min(extent + halo, extent * (halo + 1))));
    toPoints.insert({{window.out, points.back()}, {window.tap, 0}});
    *llvm::find(loops, window.out) = points.back();
  }
  const Node *atPoint =
      reduceToPeak(join({loops, groups}), depth, program.rewrite(weighed, {toPoints}));
  Grid peaks = tabulate(
      [](const Window &window) { return window.taps(); },
      [&](ArrayRef<int64_t> taps) {
        Substitution place;
        for (auto [window, point, result, tap] : llvm::zip_equal(windows, points, results, taps))
          place[point] = result + window.dilation * tap;
        return program.load(atPoint->buffer, program.rewrite(atPoint, {place})->indices, exists);
      });
  return llvm::accumulate(
      ArrayRef(peaks).drop_front(), peaks.front(),
      [&](auto *left, auto *right) { return apply<arith::MaxUIOp>(left, right); });
}

/// Adds the stages that find the gravest `Verdict` of any tile, and loads it.
const Node *Inspector::judgeData(const Node *weighed) {
  Stage judge{.parallel = join({tiles, groups}), .ops = stage.ops};
  Indices results;
  Guards exists;
  for (auto [window, origin] : llvm::zip_equal(windows, origins)) {
    judge.reduction.push_back(program.makeLoop(outputs));
    results.push_back(origin + Index(judge.reduction.back()) * window.dilation);
    exists.push_back(window.out->extent - 1 - results.back());
  }
  const Node *peak = findWindowPeak(weighed, results, exists);
  const Node *none = number(0), *all = number(INT32_MAX);
  const Node *high = program.fresh(Node::Accumulator, word);
  const Node *low = program.fresh(Node::Accumulator, word);
  judge.accumulators = {
      {high, none, apply<arith::MaxUIOp>(high, program.choose(exists, peak, none))},
      {low, all, apply<arith::MinUIOp>(low, program.choose(exists, peak, all))}};
  const Node *isUnfit = apply<arith::OrIOp>(
      isOutOfRange(high), program.compare(Test::sgt, apply<arith::SubIOp>(high, low),
                                          number(bitsOf(kMostSpread) - bitsOf(1))));
  const Node *verdict = program.select(
      apply<arith::AndIOp>(isUnfit, program.compare(Test::ne, high, none)), number(Unfit),
      program.select(isRound(high, kFineBitsOfData), number(Round), number(Fit)));
  judge.stores = {
      {program.makeBuffer(word, extentsOf(judge.parallel)), indicesOf(judge.parallel), verdict}};
  return reduceToPeak({}, judge.parallel, addStage(judge));
}

const Node *Inspector::run() {
  SmallVector<Var> channels = join({groups, depth}), others = columns;
  for (const Window &window : windows)
    others.push_back(window.tap);
  const Node *ownPeak = reduceToPeak(channels, others, filter);
  const Node *peak = reduceToPeak({}, channels, ownPeak);
  const Node *verdict = judgeData(apply<arith::MulFOp>(data, weighChannel(ownPeak, peak)));
  const Node *isUnfit =
      apply<arith::OrIOp>(program.compare(Test::eq, verdict, number(Unfit)), isOutOfRange(peak));
  // Numbers of half precision are all round.
  if (data->is<arith::ExtFOp>())
    return isUnfit;
  return apply<arith::OrIOp>(isUnfit,
                             apply<arith::AndIOp>(program.compare(Test::eq, verdict, number(Round)),
                                                  isRound(peak, kFineBitsOfFilter)));
}

} // namespace

TiledConvolution::Grid
TiledConvolution::tabulate(function_ref<int64_t(const Window &)> side,
                           function_ref<const Node *(ArrayRef<int64_t>)> value) const {
  Grid grid;
  for (int64_t first : llvm::seq(windows.size() > 1 ? side(windows.front()) : 1))
    for (int64_t last : llvm::seq(side(windows.back())))
      grid.push_back(value(ArrayRef({first, last}).take_back(windows.size())));
  return grid;
}

const Node *testForUnfitNumbers(const TiledConvolution &convolution, std::vector<Stage> &stages) {
  return Inspector(convolution, stages).run();
}

} // namespace pleat::schedule

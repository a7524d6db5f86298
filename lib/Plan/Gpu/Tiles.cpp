#include "Plan/Gpu/Tiles.h"

#include "Support/Elements.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

constexpr int64_t kDrawnSide = 8;

struct Panel {
  StringRef title;
  std::function<int64_t(const Place<> &)> numberAt;
};

/// The first rows and columns of each, side by side.
std::string drawPanels(Place<> shape, ArrayRef<Panel> panels) {
  SmallVector<std::string> lines(1 + std::min(shape[0], kDrawnSide));
  size_t start = 0;
  for (const Panel &panel : panels) {
    size_t end = start;
    for (auto [number, line] : llvm::enumerate(lines)) {
      line.resize(start, ' ');
      if (number == 0)
        line += panel.title;
      for (int64_t column : llvm::seq(number == 0 ? 0 : std::min(shape[1], kDrawnSide)))
        line += llvm::formatv("{0,4}", panel.numberAt({static_cast<int64_t>(number) - 1, column}));
      end = std::max(end, line.size());
    }
    start = end + 4;
  }
  return llvm::join(lines, "\n") + "\n";
}

Panel holdersIn(StringRef title, const ThreadLayout &layout) {
  return {title, [&](const Place<> &place) { return layout.findHolder<int64_t>(place, 0).first; }};
}

/// Either layout may be null.
TileReport drawShared(const Twine &what, const Swizzle &swizzle, int64_t elementBytes,
                      const ThreadLayout *from, const ThreadLayout *to) {
  SmallVector<Panel> panels;
  if (from)
    panels.push_back(holdersIn("from invocation", *from));
  panels.push_back({"in bank", [&](const Place<> &place) {
                      return swizzle.addressOf(place) * elementBytes / 4 % 32;
                    }});
  if (to)
    panels.push_back(holdersIn("to invocation", *to));
  return {llvm::formatv("{0}, {1} by {2}: through shared memory, with {3}", what.str(),
                        swizzle.shape[0], swizzle.shape[1], swizzle.describe()),
          drawPanels(swizzle.shape, panels), swizzle.conflicts};
}

TileReport drawConversion(const Twine &what, const Conversion &conversion, Type element) {
  if (conversion.kind == Conversion::Shared)
    return drawShared(what, conversion.swizzle, bytesOf(element), &conversion.from, &conversion.to);
  constexpr std::array kMeans{"free", "in registers", "by subgroup shuffles"};
  Place<> shape = conversion.swizzle.shape;
  return {llvm::formatv("{0}, {1} by {2}: {3}", what.str(), shape[0], shape[1],
                        kMeans[conversion.kind]),
          drawPanels(shape, {holdersIn("from invocation", conversion.from),
                             holdersIn("to invocation", conversion.to)})};
}

TileReport drawSlab(const Twine &what, const ProductPlan &plan, const Side &side) {
  ThreadLayout readers = plan.readersOf(side, side.swizzle.fast);
  return drawShared(what, side.swizzle, bytesOf(side.factor->type), &side.fetched,
                    plan.usesMatrices() ? nullptr : &readers);
}

} // namespace

std::vector<TileReport> drawTiles(const MapPlan &plan) {
  if (plan.transposed.empty())
    return {};
  return {drawConversion("a transposed load", plan.transposition, plan.transposed.front()->type)};
}

std::vector<TileReport> drawTiles(const RowPass &pass) {
  std::vector<TileReport> tiles;
  for (auto [number, round] : llvm::enumerate(pass.rounds))
    tiles.push_back(drawConversion("round " + Twine(number + 1) + " of the partial results", round,
                                   pass.merging.merged.front()->type));
  return tiles;
}

std::vector<TileReport> drawTiles(const ProductPlan &plan) {
  std::vector<TileReport> tiles{drawSlab("the rows' factor", plan, plan.rows),
                                drawSlab("the columns' factor", plan, plan.columns)};
  if (plan.usesMatrices())
    tiles.push_back(drawShared("the sums", plan.drain, 4, nullptr, &plan.sums));
  return tiles;
}

std::vector<TileReport> drawTiles(const AttentionPlan &plan) {
  const ProductPlan &weighing = plan.weighing;
  return {drawSlab("the queries", plan.scoring, plan.scoring.rows),
          drawSlab("the keys", plan.scoring, plan.scoring.columns),
          drawShared("the scores", plan.scores, 4, nullptr, &plan.owners),
          drawShared("the weights", weighing.rows.swizzle, bytesOf(weighing.columns.factor->type),
                     &plan.owners, nullptr),
          drawSlab("the values", weighing, weighing.columns)};
}

} // namespace pleat::schedule::grid

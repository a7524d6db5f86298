#include "Emit/Gpu/Tiling.h"

#include "Analysis/Reordering.h"
#include "Emit/Gpu/Launch.h"
#include "Formula/Cost.h"

#include <set>

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

/// Stands for a stride that is known only at run time.
constexpr int64_t kFarStride = int64_t(1) << 40;
/// Past this cost of a tile, more copies only take registers and compile time.
constexpr int64_t kMaxTileCost = 256;

/// One place of a tile's number.
struct Digit {
  Var var;
  Index count;
  int64_t step;
};

/// The points of `var` that one block of tiles covers.
int64_t spanOf(const Tiling &tiling, Var var) {
  int64_t span = tiling.sizeOf(var);
  for (auto [loop, tiles] : tiling.block)
    span *= loop == var ? tiles : 1;
  return span;
}

SmallVector<Digit> digitsOf(Program &program, const Tiling &tiling) {
  SmallVector<Digit> digits;
  for (Var var : tiling.loops)
    digits.push_back({var, program.ceilDiv(var->extent, spanOf(tiling, var)), spanOf(tiling, var)});
  for (auto [var, tiles] : tiling.block)
    digits.push_back({var, tiles, tiling.sizeOf(var)});
  llvm::erase_if(digits, [](const Digit &digit) { return digit.count == 1; });
  return digits;
}

} // namespace

int64_t Tiling::countCopies() const {
  int64_t count = 1;
  for (Var var : loops)
    count *= copiesOf(var);
  return count;
}

Index Tiling::countTiles(Program &program) const {
  Index count = 1;
  for (const Digit &digit : digitsOf(program, *this))
    count = program.multiply(count, digit.count);
  return count;
}

int64_t Tiling::estimateTiles() const {
  return std::max<int64_t>(llvm::divideCeilSigned(estimatePoints(loops), lanes * countCopies()), 1);
}

std::string Tiling::describe() const {
  if (lanes > 1)
    return (Twine(countCopies()) + " x " + Twine(lanes) + " lanes").str();
  return countCopies() == 1 ? "one point" : std::to_string(countCopies()) + " points";
}

SmallVector<Point, 1> Tiling::pointsOf(Emitter &emitter, const Index &number, Var lane) const {
  Program &program = emitter.program;
  Substitution origin;
  SmallVector<Digit> digits = digitsOf(program, *this);
  Index rest = number;
  for (const Digit &digit : llvm::reverse(digits)) {
    Index slower = &digit == digits.begin() ? 0 : divide(emitter, rest, digit.count);
    Index place = assumeWithin(emitter, rest - program.multiply(slower, digit.count),
                               (digit.count - 1).getRange().high);
    origin[digit.var] = origin[digit.var] + place * digit.step;
    rest = slower;
  }

  SmallVector<Point, 1> points(1);
  for (Var var : loops) {
    SmallVector<Point, 1> longer;
    for (const Point &point : points) {
      for (int64_t copy : llvm::seq(copiesOf(var))) {
        Index index = origin[var] + copy * widthOf(var) + (widthOf(var) > 1 ? Index(lane) : 0);
        longer.emplace_back(point).position[var] = index;
        if (!var->extent.isMultipleOf(spanOf(*this, var)))
          longer.back().bounds.emplace_back(var, var->extent - 1 - index);
      }
    }
    points = std::move(longer);
  }
  return points;
}

SmallVector<Point, 1> Tiling::pointsNear(Emitter &emitter, const Index &number, Var lane) const {
  Index count = countTiles(emitter.program);
  SmallVector<Point, 1> points = pointsOf(emitter, clampBelow(emitter, number, count), lane);
  for (Point &point : points)
    point.wanted.push_back(count - 1 - number);
  return points;
}

int64_t Stream::strideOf(Program &program, Var var) const {
  if (!address.dependsOn(var))
    return kNoStride;
  Index step = program.substitute(address, {{var, 1}}) - program.substitute(address, {{var, 0}});
  if (std::optional<int64_t> known = step.getConstant())
    return std::max<int64_t>(std::abs(*known), 1);
  // Under a quotient, a step is not always the same. A product of more sizes is the larger.
  if (!program.slope(address, var))
    return 2;
  int64_t sizes = 0;
  for (const Atom *atom = step.getTerms().back().atom; atom->kind == Atom::Product; ++sizes)
    atom = atom->right.getTerms().back().atom;
  return kFarStride + sizes;
}

SmallVector<Var> Stream::sort(Program &program, ArrayRef<Var> loops) const {
  std::multimap<int64_t, Var, std::greater<>> byStride;
  for (Var var : loops)
    byStride.emplace(strideOf(program, var), var);
  return llvm::to_vector(llvm::make_second_range(byStride));
}

Var Stream::fastestOf(Program &program, ArrayRef<Var> loops) const {
  SmallVector<Var> sorted = sort(program, loops);
  return !sorted.empty() && address.dependsOn(sorted.back()) ? sorted.back() : nullptr;
}

bool Stream::isAlignedAlong(Program &program, Var var, ArrayRef<Var> unrolled) const {
  if (strideOf(program, var) > kLanes)
    return false;
  Substitution tile;
  for (Var other : unrolled)
    tile[other] = 0;
  Index origin = tile[var] = Index(program.makeLoop(program.ceilDiv(var->extent, kLanes))) * kLanes;
  Index first = program.substitute(address, tile);
  tile[var] = origin + (kLanes - 1);
  return (program.substitute(address, tile) - first).getConstant() &&
         vectorWidthAt(element, first) > 1;
}

Stream streamOf(Program &program, const Store &store) {
  return {store.buffer->element, program.addressOf(*store.buffer, store.indices)};
}

Stream largestLoad(Program &program, ArrayRef<const Node *> roots) {
  Stream largest{roots.front()->type, 0};
  int64_t most = 0;
  for (const Access &load : loadsUnder(roots)) {
    Index address = program.addressOf(load);
    SmallVector<Var> vars;
    address.collectVars(vars);
    if (int64_t bytes = estimatePoints(vars) * bytesOf(load.buffer->element); bytes > most) {
      most = bytes;
      largest = {load.buffer->element, address};
    }
  }
  return largest;
}

Tiling tileAlong(Program &program, ArrayRef<Var> loops, const Stream &stream,
                 ArrayRef<Stage> stages) {
  Tiling tiling{stream.sort(program, loops)};
  int64_t cost = 1;
  for (const Stage &stage : stages)
    cost += costOf(stage.getRoots());

  // A short loop inside the lanes, over the colours of a pixel or the halves of a byte, is
  // unrolled.
  SmallVector<Var> unrolled;
  auto unroll = [&](Var var) {
    int64_t extent = var->extent.getConstant().value_or(0);
    if (extent < 1 || extent >= kLanes || tiling.countCopies() * extent > kLanes ||
        cost * extent > kMaxTileCost)
      return false;
    tiling.copies[var] = extent;
    unrolled.push_back(var);
    return true;
  };
  for (Var var : tiling.loops)
    if (!stream.address.dependsOn(var))
      unroll(var);
  for (Var var : llvm::reverse(tiling.loops)) {
    if (llvm::is_contained(unrolled, var) || unroll(var))
      continue;
    if (estimate(var->extent) >= kLanes && stream.isAlignedAlong(program, var, unrolled) &&
        llvm::all_of(stages, [&](const Stage &stage) { return isVectorizable(stage, var); })) {
      tiling.along = var;
      tiling.lanes = kLanes;
    }
    break;
  }
  return tiling;
}

void shareLoads(Program &program, Tiling &tiling, ArrayRef<const Node *> roots,
                int64_t fewestTiles) {
  Stream largest = largestLoad(program, roots);
  SmallVector<Var> vars;
  largest.address.collectVars(vars);
  // What stays the same along the fastest loop is fetched once for a whole subgroup anyway.
  Var fastest = largest.fastestOf(program, vars);
  auto loads = llvm::filter_to_vector(loadsUnder(roots), [&](const Access &load) {
    return load.load->dependsOn(fastest) && load.load->operands.empty();
  });
  if (loads.empty())
    return;
  std::pair<Var, int64_t> best{};
  double lowest = 0.75;
  for (Var var : llvm::reverse(tiling.loops)) {
    int64_t copies = std::min(kLanes, estimate(var->extent));
    if (tiling.sizeOf(var) > 1 || var == fastest || tiling.estimateTiles() < fewestTiles * copies ||
        costOf(roots) * tiling.countCopies() * copies > kMaxTileCost)
      continue;
    std::set<std::pair<Buffer *, Index>> distinct;
    for (const Access &load : loads)
      for (int64_t copy : llvm::seq(copies))
        distinct.emplace(load.buffer,
                         program.substitute(program.addressOf(load), {{var, Index(var) + copy}}));
    int64_t extent = estimate(var->extent);
    double share = static_cast<double>(distinct.size()) *
                   static_cast<double>(llvm::divideCeilSigned(extent, copies)) /
                   static_cast<double>(extent) / static_cast<double>(loads.size());
    if (share < lowest)
      std::tie(lowest, best) = std::pair(share, std::pair(var, copies));
  }
  if (best.first)
    tiling.copies.insert(best);
}

} // namespace pleat::schedule::grid

#include "Plan/Cpu/BlockPlanner.h"

#include "Analysis/Reordering.h"
#include "Formula/Constants.h"
#include "Formula/Loops.h"
#include "Support/Elements.h"
#include "Target/VectorUnit.h"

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

} // namespace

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

} // namespace pleat::schedule

#include "Plan/Cpu/Product.h"

#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Plan/Cpu/TilePlan.h"
#include "Target/VectorUnit.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Rows whose partial sums are kept between depth blocks.
constexpr int64_t kMaxChunkRows = 1024;
constexpr int64_t kMinBlockDepth = 32;
/// Rows that a transposition handles at once.
constexpr int64_t kTransposedRows = 16;
/// A costlier epilogue runs as a loop of its own, and not once for each register of the tile.
constexpr int kMaxRegisterEpilogueCost = 16;
/// Bringing in the right factor takes as long as multiplying it by this many rows.
constexpr double kRowsPerFetch = 10;
/// With more rows, the wait for the right factor does not matter.
constexpr int64_t kMaxPrefetchingRows = 400;

void mergeRows(Program &program, Product &product, ArrayRef<Var> rows) {
  // The factors ride along as stores, so that they go through the same substitutions.
  Stage &stage = product.stage;
  stage.stores.append({{.value = product.left}, {.value = product.right}});
  for (Var inner : rows.drop_front())
    stage = mergeLoops(program, stage, product.row, inner);
  product.right = stage.stores.pop_back_val().value;
  product.left = stage.stores.pop_back_val().value;
}

/// The order in which the left factor lies in memory. The right one is packed to match.
void orderDepth(Program &program, Product &product) {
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

void groupDepth(Program &program, Product &product) {
  Var single = product.depth.back();
  Var group = program.makeLoop(program.ceilDiv(single->extent, product.dot.fields));
  product.depth.back() = group;
  for (const Node **factor : {&product.left, &product.right})
    *factor = packFields(program, *factor, single, group, product.dot.fields);
}

/// Where loads are instructions of their own, so are the steps of each row's address, and with a
/// tall tile the front end cannot keep up. Interleaved rows share one address.
bool gainsByInterleaving(const Product &product, const Target &target) {
  constexpr int64_t kMinColumns = 32;
  return !target.vectorUnit->foldsLoads && target.vectorRegisters > 16 &&
         estimate(product.column->extent) >= kMinColumns;
}

bool canStoreFromRegisters(Program &program, const Product &product) {
  Stage stores = epilogueOf(program, product.stage, product.stage.accumulators.front().init);
  return !product.usesMatrixTiles &&
         (product.scale != 1 || product.column->extent.isMultipleOf(product.lanes)) &&
         costOf(stores.getRoots()) <= kMaxRegisterEpilogueCost &&
         isVectorizable(product.stage, product.column) &&
         llvm::all_of(accessesOf(stores), [&](const Access &access) {
           std::optional<int64_t> stride = program.addressOf(access).strideOf(product.column);
           return (stride == 0 || stride == 1) && (!access.load || access.load->operands.empty());
         });
}

/// The cycles that blocks of this shape lose, for each element of the right factor.
double blockingCost(Program &program, const Product &product, Packing packing, const Target &target,
                    int64_t depth, int64_t columns) {
  constexpr double kFarCost = 0.3, kNearCost = 0.02, kPackCost = 0.5, kTileCost = 0.4;
  // Prefetchers need runs of about this many elements.
  constexpr double kRun = 256;
  int64_t cached = target.l2Bytes / 2 / bytesOf(product.left->type);
  int64_t rowCount = estimate(product.row->extent), allDepth = estimatePoints(product.depth);
  auto rows = static_cast<double>(rowCount);

  // The left factor comes by once for each column block, and the sums for each depth block.
  double cost = rows / static_cast<double>(columns) *
                (product.packsLeft              ? kPackCost
                 : rowCount * allDepth > cached ? kFarCost
                                                : kNearCost);
  if (depth < allDepth)
    cost += rows / static_cast<double>(depth) *
            (kTileCost + (rowCount * columns > cached / 2 ? 2 * kFarCost : 0));
  bool readsAlongColumns = llvm::any_of(loadsUnder(product.right), [&](const Access &load) {
    return program.addressOf(load).strideOf(product.column) == 1;
  });
  if (packing == Packing::PerBlock && estimatePoints(product.right->vars) > 2 * cached)
    cost += kFarCost * kRun / static_cast<double>(readsAlongColumns ? columns : depth);
  return cost;
}

int64_t chooseStripRows(Program &program, const Product &product) {
  bool storesAcross = llvm::any_of(product.stage.stores, [&](const Store &store) {
    return program.addressOf(*store.buffer, store.indices).strideOf(product.column) != 1;
  });
  bool packsAcross = product.packsLeft && !product.interleavesRows &&
                     llvm::any_of(loadsUnder(product.left), [&](const Access &load) {
                       return program.addressOf(load).strideOf(product.row) == 1;
                     });
  return storesAcross || packsAcross ? std::lcm(product.tileRows, kTransposedRows)
                                     : product.tileRows;
}

} // namespace

Product prepareProduct(Program &program, const Stage &stage, const Contraction &plan,
                       const Target &target) {
  Product product{stage,           plan.left,         plan.right,  {},
                  stage.reduction, plan.rows.front(), plan.column, plan.lanes,
                  plan.tileRows,   plan.tileVectors,  plan.scale,  plan.usesMatrixTiles};
  mergeRows(program, product, plan.rows);
  product.batch = llvm::filter_to_vector(
      product.stage.parallel, [&](Var var) { return var != product.row && var != product.column; });
  orderDepth(program, product);
  Type type = product.left->type;
  if (type.isInteger(32) && plan.lanes * 32 == target.vectorBits)
    product.dot = chooseDotProduct(product.left, product.right, target);
  if (product.dot.fields > 1)
    groupDepth(program, product);
  product.interleavesRows = plan.usesMatrixTiles || gainsByInterleaving(product, target);
  product.packsLeft =
      product.interleavesRows || !canReadInPlace(program, product.left, product.depth);
  product.storesFromRegisters = canStoreFromRegisters(program, product);

  product.start = product.stage.accumulators.front().init;
  if (product.start->kind != Node::Constant && product.start->kind != Node::Known)
    product.start =
        isa<FloatType>(type) ? program.constant(FloatAttr::get(type, -0.0)) : program.zero(type);
  return product;
}

Blocking chooseBlocking(Emitter &emitter, const Product &product, Packing packing) {
  int64_t panelWidth = product.panelWidth();
  int64_t budget = emitter.options.target.l2Bytes / 2 / bytesOf(product.left->type);
  // While one block of a large constant is in use, the next comes into the other half of its room.
  bool prefetches = packing == Packing::Constant && estimatePoints(product.right->vars) > budget &&
                    product.row->extent.getRange().high <= kMaxPrefetchingRows &&
                    !product.usesMatrixTiles;
  if (prefetches)
    budget /= 2;

  Blocking blocks{.stripRows = chooseStripRows(emitter.program, product)};
  int64_t inner = std::max<int64_t>(estimatePoints(ArrayRef(product.depth).drop_front()), 1);
  const Index &outer = product.depth.front()->extent;
  bool fitsWhole = outer.getRange().high <= budget * 3 / 4 / panelWidth / inner;
  blocks.depth =
      fitsWhole ? estimate(outer) : levelStep(outer, budget / (2 * panelWidth * inner), 1);
  auto cost = [&](int64_t depth) {
    int64_t columns =
        std::clamp<int64_t>(budget / (depth * inner), 1, estimate(product.column->extent));
    return blockingCost(emitter.program, product, packing, emitter.options.target, depth * inner,
                        columns);
  };
  for (int64_t limit = blocks.depth / 2;
       limit > 0 && limit * inner >= kMinBlockDepth && !prefetches; limit /= 2)
    if (int64_t depth = levelStep(outer, limit, 1); cost(depth) < cost(blocks.depth))
      blocks.depth = depth;
  blocks.isDeep = outer.getRange().high > blocks.depth;
  blocks.chunkRows =
      levelStep(product.row->extent, kMaxChunkRows + product.tileRows, product.tileRows);

  // Blocks of several panels and part of the depth would not lie one after another.
  int64_t columns = prefetches && blocks.isDeep ? 0 : budget / (blocks.depth * inner);
  blocks.columns = levelStep(product.column->extent, columns, panelWidth);
  blocks.prefetches = prefetches;
  return blocks;
}

Index prefersSharingRows(Program &program, const Product &product) {
  Index excess = product.row->extent - product.column->extent;
  if (!excess.getConstant())
    return excess;
  // What the threads would wait for and repeat, on a small machine and on a large one.
  auto time = [&](bool sharesRows) {
    double total = 0;
    for (int64_t threads : {2, 16}) {
      auto share = [&](Var var, int64_t unit, bool isShared) {
        int64_t units = estimate(program.ceilDiv(var->extent, unit));
        return static_cast<double>(llvm::divideCeilSigned(units, isShared ? threads : 1) * unit);
      };
      double rows = share(product.row, product.tileRows, sharesRows);
      double columns = share(product.column, product.panelWidth(), !sharesRows);
      total +=
          rows * columns + kRowsPerFetch * (columns + (product.packsLeft ? 2 * rows : rows / 2));
    }
    return total;
  };
  return time(true) <= time(false) ? 0 : -1;
}

} // namespace pleat::schedule

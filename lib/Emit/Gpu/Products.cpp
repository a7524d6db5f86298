#include "Emit/Gpu/Methods.h"
#include "Emit/Gpu/TileSums.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

void emitWorkgroup(const Workgroup &group, const ProductPlan &plan, const MergingStage &merging,
                   const Tiling &tiles, const Part &part) {
  Emitter &emitter = group.emitter;
  Program &program = emitter.program;
  TileSums::Origin origin = originOf(group, plan, tiles);
  Fetcher left(group, plan, plan.rows), right(group, plan, plan.columns);
  TileSums tile(group, plan, merging);
  auto [begin, end] = part.boundsAt(emitter, origin.batch,
                                    program.ceilDiv(countPoints(program, plan.depth), plan.slab));
  Values sums = tile.multiply(left, right, origin, begin, end);
  Stores stores;
  for (auto [piece, sum] : llvm::zip_equal(tile.pieces, knownNodes(program, sums, tile.lane))) {
    Point point = tile.pointAt(origin, piece);
    point.bind(merging.stage.accumulators, sum);
    stores.append(instantiate(program, merging.stage.stores, point));
  }
  Invocation(emitter).store(tile.lane, stores);
}

} // namespace

void launchProduct(Emitter &emitter, const ProductPlan &plan, const Cut &cut) {
  launchInParts(emitter, plan.merging, cut, [&](const MergingStage &merging, const Part &part) {
    Tiling tiles = plan.tiles;
    if (part.number)
      tiles.loops.insert(tiles.loops.begin(), part.number);
    launch(emitter, tiles.countTiles(emitter.program), plan.invocations(),
           [&](const Workgroup &group) { emitWorkgroup(group, plan, merging, tiles, part); });
  });
}

} // namespace pleat::schedule::grid

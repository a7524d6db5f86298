#include "Emit/Gpu/Methods.h"
#include "Emit/Gpu/SharedTile.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

void launchTransposition(Emitter &emitter, const MapPlan &plan) {
  Program &program = emitter.program;
  const Conversion &conversion = plan.transposition;
  int64_t side = conversion.swizzle.shape[0], area = side * side;
  Index tiles = program.floorDiv(plan.tiling.countTiles(program), area);
  launch(emitter, tiles, plan.workgroup, [&](const Workgroup &group) {
    auto pointAt = [&](const ThreadLayout &layout, int64_t reg) {
      Spot spot = spotOf(group, layout, reg);
      return pointsOf(emitter, plan.tiling, group.number * area + spot[0] * side + spot[1],
                      nullptr)[0];
    };
    SmallVector<Nodes> loaded(plan.transposed.size());
    for (int64_t reg : llvm::seq(conversion.from.countRegisters()))
      for (auto [tile, value] : llvm::zip_equal(
               loaded, instantiate(program, plan.transposed, pointAt(conversion.from, reg))))
        tile.push_back(value);
    loaded = Converter(group).convert(conversion, loaded);
    Stores results;
    for (int64_t reg : llvm::seq(conversion.to.countRegisters())) {
      Point point = pointAt(conversion.to, reg);
      for (auto [load, tile] : llvm::zip_equal(plan.transposed, loaded))
        point.values[load] = tile[reg];
      results.append(instantiate(program, plan.stage.stores, point));
    }
    Invocation(emitter).store(nullptr, results);
  });
}

} // namespace

void launchMap(Emitter &emitter, const MapPlan &plan) {
  if (!plan.transposed.empty())
    return launchTransposition(emitter, plan);
  Program &program = emitter.program;
  launchEach(emitter, plan.tiling.countTiles(program), plan.workgroup, [&](const Index &number) {
    Var lane = makeLane(program, plan.tiling.lanes);
    Stores stores;
    for (const Point &point : pointsOf(emitter, plan.tiling, number, lane))
      stores.append(instantiate(program, plan.stage.stores, point));
    Invocation(emitter).store(lane, stores);
  });
}

} // namespace pleat::schedule::grid

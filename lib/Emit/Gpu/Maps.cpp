#include "Emit/Gpu/Methods.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

void transposeInSharedMemory(Emitter &emitter, const MapPlan &plan) {
  Program &program = emitter.program;
  const Tiling &writing = plan.tiling;
  Tiling reading = writing;
  std::swap(reading.block[0], reading.block[1]);
  int64_t side = writing.block[0].second, area = side * side, pitch = paddedArea(side) / side;
  Index tiles = program.floorDiv(reading.countTiles(program), area);
  launch(emitter, tiles, plan.workgroup, [&](const Workgroup &group) {
    auto shared = llvm::map_to_vector(plan.transposed, [&](const Node *load) {
      return group.share(load->type, paddedArea(side));
    });
    Stores fills, results;
    for (int64_t first = 0; first < area; first += group.size) {
      Index slot = group.invocation + first, number = group.number * area + slot;
      Index slow = program.floorDiv(slot, side), fast = program.mod(slot, side);
      Nodes values =
          instantiate(program, plan.transposed, pointsOf(emitter, reading, number, nullptr)[0]);
      Point point = pointsOf(emitter, writing, number, nullptr)[0];
      for (auto [load, value, tile] : llvm::zip_equal(plan.transposed, values, shared)) {
        fills.push_back({tile, {slow * pitch + fast}, value});
        point.values[load] = program.load(tile, fast * pitch + slow);
      }
      results.append(instantiate(program, plan.stage.stores, point));
    }
    Invocation(emitter).store(nullptr, fills);
    group.barrier();
    Invocation(emitter).store(nullptr, results);
  });
}

} // namespace

void launchMap(Emitter &emitter, const MapPlan &plan) {
  if (!plan.transposed.empty())
    return transposeInSharedMemory(emitter, plan);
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

// The invocations of a row merge their accumulators: within a subgroup by its own instructions, and
// otherwise in rounds. All of them merge in one order, and so agree.

#include "Emit/Gpu/Methods.h"
#include "Emit/Gpu/SharedTile.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

gpu::AllReduceOperation subgroupReductionOf(const Node *merged) {
  StringRef name = merged->name->stripDialect();
  return *gpu::symbolizeAllReduceOperation(
      llvm::StringSwitch<StringRef>(name)
          .Cases({"addf", "addi", "mulf", "muli", "andi", "ori", "xori"}, name.drop_back())
          .Default(name));
}

} // namespace

Values mergeAcrossRow(const Workgroup &group, const RowPass &pass, Values state) {
  Emitter &emitter = group.emitter;
  const MergingStage &merging = pass.merging;
  size_t count = merging.merged.size();
  if (pass.usesSubgroups)
    for (auto [number, value] : llvm::enumerate(state))
      value = gpu::SubgroupReduceOp::create(emitter.builder, value,
                                            subgroupReductionOf(merging.merged[number % count]),
                                            /*uniform=*/true);
  Converter converter(group);
  for (const Conversion &round : pass.rounds) {
    SmallVector<Nodes> tiles = converter.convert(
        round, llvm::map_to_vector(state, [&](Value value) { return splitLanes(emitter, value); }));
    int64_t lanes = round.to.elements.extent;
    // For each value, its lanes.
    Nodes totals(state.size() * lanes);
    for (size_t first = 0; first < state.size(); first += count) {
      for (int64_t lane : llvm::seq(lanes)) {
        Nodes total;
        for (int64_t slot = lane; slot < round.to.countSlots(); slot += lanes) {
          Nodes part = llvm::map_to_vector(ArrayRef(tiles).slice(first, count),
                                           [&](const Nodes &tile) { return tile[slot]; });
          total = total.empty() ? part : merging.merge(emitter.program, total, part);
        }
        for (auto [number, node] : llvm::enumerate(total))
          totals[(first + number) * lanes + lane] = node;
      }
    }
    Values scalars = Invocation(emitter).evaluate(nullptr, totals);
    for (auto [number, value] : llvm::enumerate(state))
      value = lanes == 1
                  ? scalars[number]
                  : vector::FromElementsOp::create(emitter.builder, value.getType(),
                                                   ArrayRef(scalars).slice(number * lanes, lanes));
  }
  return state;
}

} // namespace pleat::schedule::grid

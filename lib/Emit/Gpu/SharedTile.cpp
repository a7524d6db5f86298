#include "Emit/Gpu/SharedTile.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;

namespace pleat::schedule::grid {

Index IndexDigits::operator()(const Index &number, int64_t weight, int64_t extent) const {
  Index rest = emitter.program.floorDiv(number, weight);
  if (Range range = rest.getRange(); range.low >= 0 && range.high < extent)
    return rest;
  Index digit = emitter.program.mod(rest, extent);
  SmallVector<Var> lanes;
  digit.collectVars(lanes);
  return lanes.empty() ? assumeWithin(emitter, digit, extent - 1) : digit;
}

Spot spotOf(const Workgroup &group, const ThreadLayout &layout, int64_t reg, Var lane) {
  return layout.at(group.invocation, reg, lane ? Index(lane) : 0, IndexDigits{group.emitter});
}

Index takesPart(const Workgroup &group, const ThreadLayout &layout) {
  return Index(layout.countInvocations() - 1) - group.invocation;
}

SmallVector<Nodes> Converter::throughMemory(const Conversion &conversion, ArrayRef<Nodes> tiles) {
  Emitter &emitter = group.emitter;
  auto spotAt = [&](const ThreadLayout &layout, int64_t slot) {
    return layout.atSlot(group.invocation, slot, IndexDigits{emitter});
  };
  if (!buffers.empty())
    group.barrier();
  Stores stores;
  SmallVector<Nodes> results(tiles.size());
  for (auto [number, values, result] : llvm::enumerate(tiles, results)) {
    if (number == buffers.size())
      buffers.push_back(group.share(values.front()->type, conversion.swizzle.countElements()));
    SharedTile tile(emitter, buffers[number], conversion.swizzle);
    for (auto [slot, value] : llvm::enumerate(values))
      stores.push_back(tile.store(spotAt(conversion.from, static_cast<int64_t>(slot)), value,
                                  takesPart(group, conversion.from)));
    for (int64_t slot : llvm::seq(conversion.to.countSlots()))
      result.push_back(tile.load(spotAt(conversion.to, slot)));
  }
  Invocation(emitter).store(nullptr, stores);
  group.barrier();
  return results;
}

const Node *Converter::fetch(const Conversion &conversion, int64_t slot,
                             ArrayRef<const Node *> tile) {
  Emitter &emitter = group.emitter;
  IndexDigits digitOf{emitter};
  auto [holder, wanted] = conversion.from.findHolder(
      conversion.to.atSlot(group.invocation, slot, digitOf), group.invocation, digitOf);
  const Node *chosen = nullptr;
  for (int64_t source : conversion.sources[slot]) {
    const Node *value = tile[source];
    if (conversion.kind == Conversion::Shuffles) {
      ImplicitLocOpBuilder &b = emitter.builder;
      int64_t subgroup = Limits(emitter.options.target).subgroup;
      Value own = Invocation(emitter).evaluate(nullptr, value)[0];
      Value lane = arith::IndexCastOp::create(b, b.getI32Type(),
                                              emitter.valueOf(digitOf(holder, 1, subgroup)));
      Value width = emitter.constant(b.getI32IntegerAttr(static_cast<int32_t>(subgroup)));
      value = emitter.program.known(
          gpu::ShuffleOp::create(b, own, lane, width, gpu::ShuffleMode::IDX).getShuffleResult());
    }
    chosen =
        chosen ? emitter.program.choose({wanted - source, source - wanted}, value, chosen) : value;
  }
  return chosen;
}

SmallVector<Nodes> Converter::convert(const Conversion &conversion, ArrayRef<Nodes> tiles) {
  if (conversion.kind == Conversion::Shared)
    return throughMemory(conversion, tiles);
  return llvm::map_to_vector(tiles, [&](ArrayRef<const Node *> tile) {
    return llvm::map_to_vector(llvm::seq(conversion.to.countSlots()),
                               [&](int64_t slot) { return fetch(conversion, slot, tile); });
  });
}

} // namespace pleat::schedule::grid

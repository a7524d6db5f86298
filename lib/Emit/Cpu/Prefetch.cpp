#include "Emit/Cpu/Prefetch.h"

#include "Formula/Cost.h"
#include "Support/Elements.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <set>

using namespace mlir;

namespace pleat::schedule {
namespace {

void setCursor(Emitter &emitter, const Stream &stream, const Index &address) {
  ImplicitLocOpBuilder &builder = emitter.builder;
  Value word = arith::IndexCastOp::create(builder, builder.getI64Type(), emitter.valueOf(address));
  memref::StoreOp::create(builder, word, stream.cursor->memory, emitter.valueOf(Index(0)));
}

} // namespace

void prefetchLine(Emitter &emitter, const Buffer &buffer, const Index &address, Cache into) {
  memref::PrefetchOp::create(emitter.builder, buffer.memory, emitter.valueOf(address),
                             /*isWrite=*/false, static_cast<uint32_t>(into), /*isDataCache=*/true);
}

void startStreams(Emitter &emitter, ArrayRef<Prefetch> prefetches, const Substitution &origin,
                  SmallVectorImpl<Stream> &streams) {
  for (const Prefetch &each : prefetches) {
    streams.push_back({each.buffer, emitter.makeScratch(emitter.builder.getI64Type(), Index(1)),
                       each.pace, each.rounds});
    setCursor(emitter, streams.back(), emitter.program.substitute(each.address, origin));
  }
}

void advanceStreams(Emitter &emitter, ArrayRef<Stream> streams, int64_t points) {
  ImplicitLocOpBuilder &builder = emitter.builder;
  for (const Stream &stream : streams) {
    Value word = memref::LoadOp::create(builder, stream.cursor->memory, emitter.valueOf(Index(0)));
    Index address = emitter.program.makeSymbol(
        arith::IndexCastOp::create(builder, builder.getIndexType(), word));
    int64_t line = countLineElements(emitter.options.target, stream.buffer->element);
    Index elements =
        std::min(static_cast<int64_t>(std::ceil(stream.pace * static_cast<double>(points))),
                 kMaxTileLines * line);
    if (stream.rounds != 1)
      elements = emitter.min(emitter.ceilDiv(elements, stream.rounds), line);
    for (int64_t offset = 0; offset < elements.getRange().high; offset += line)
      prefetchLine(emitter, *stream.buffer, address + offset, Cache::Second);
    setCursor(emitter, stream, address + elements);
  }
}

void prefetchStores(Emitter &emitter, const Stage &tile, const StoreLeads &leads) {
  for (const Store &store : tile.stores) {
    if (!leads.contains(store.buffer))
      continue;
    Index address = emitter.program.addressOf(*store.buffer, store.indices);
    int64_t line = countLineElements(emitter.options.target, store.buffer->element);
    std::set<Index> places{address};
    for (Var var : tile.parallel) {
      int64_t stride = std::abs(address.strideOf(var).value_or(line));
      int64_t step = std::max<int64_t>(line / std::max<int64_t>(stride, 1), 1);
      for (const Index &place : std::exchange(places, {}))
        for (int64_t point = 0; point < estimate(var->extent); point += step)
          places.insert(emitter.program.substitute(place, {{var, point}}));
    }
    if (std::ssize(places) > kMaxTileLines)
      continue;
    // Lines that lie rows apart would push each other out of the first cache's few sets.
    const Index &lead = leads.at(store.buffer);
    bool isFar = estimate(lead) > emitter.options.target.l1Bytes / bytesOf(store.buffer->element);
    for (const Index &place : places)
      prefetchLine(emitter, *store.buffer, place + lead, isFar ? Cache::Second : Cache::First);
  }
}

} // namespace pleat::schedule

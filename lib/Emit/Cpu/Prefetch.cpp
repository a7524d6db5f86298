#include "Emit/Cpu/Prefetch.h"

#include "Formula/Cost.h"
#include "Target/VectorUnit.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <set>

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Each stream takes an address register, and two instructions in every step.
constexpr size_t kMaxStreams = 3;
/// Stores are fetched this far ahead, which is about as many lines as a core can wait for.
constexpr int64_t kLeadLines = 16;
/// Near the end of a loop the lead points past it, so the loop must be this many leads long.
constexpr int64_t kMinLeads = 6;
constexpr int64_t kMaxTileLines = 32;
/// With more multiply-adds for each element moved, prefetches cost more than they save.
constexpr double kMaxStreamedUses = 80;

enum class Cache : uint8_t { Second = 2, First = 3 };

void prefetch(Emitter &emitter, const Buffer &buffer, const Index &address, Cache into) {
  memref::PrefetchOp::create(emitter.builder, buffer.memory, emitter.valueOf(address),
                             /*isWrite=*/false, static_cast<uint32_t>(into), /*isDataCache=*/true);
}

int64_t lineElements(const Emitter &emitter, const Buffer &buffer) {
  return emitter.options.target.cacheLineBytes / bytesOf(buffer.element);
}

bool deservesPrefetch(Emitter &emitter, const Buffer &buffer) {
  const Target &target = emitter.options.target;
  return target.vectorUnit->needsPrefetch && buffer.memory &&
         emitter.program.countElements(buffer).getRange().high >
             target.l2Bytes / bytesOf(buffer.element);
}

void setCursor(Emitter &emitter, const Stream &stream, const Index &address) {
  ImplicitLocOpBuilder &builder = emitter.builder;
  Value word = arith::IndexCastOp::create(builder, builder.getI64Type(), emitter.valueOf(address));
  memref::StoreOp::create(builder, word, stream.cursor->memory, emitter.valueOf(Index(0)));
}

/// Starts to fetch `buffer` from `address` on, at `pace` elements for each point of work.
Stream startStream(Emitter &emitter, Buffer *buffer, const Index &address, double pace) {
  Stream stream{buffer, emitter.makeScratch(emitter.builder.getI64Type(), Index(1)), pace};
  setCursor(emitter, stream, address);
  return stream;
}

/// Whether the product does so little with each element that fetching them takes a large share.
bool waitsForMemory(const Product &product, const Blocking &blocks) {
  double elements = 0;
  for (int64_t uses : {estimate(product.row->extent), estimate(product.column->extent),
                       estimatePoints(product.depth)})
    elements += 1 / static_cast<double>(std::max<int64_t>(uses, 1));
  return !blocks.isDeep && elements * kMaxStreamedUses >= 1;
}

} // namespace

void streamNextBlock(Emitter &emitter, ArrayRef<Access> accesses, const Sweep &sweep,
                     SmallVectorImpl<Stream> &streams) {
  Program &program = emitter.program;
  for (const Access &access : accesses) {
    if (streams.size() == kMaxStreams || !deservesPrefetch(emitter, *access.buffer) ||
        (access.load && !access.load->operands.empty()) ||
        llvm::any_of(streams, [&](const Stream &each) { return each.buffer == access.buffer; }))
      continue;
    Index address = program.addressOf(access),
          pitch = program.slope(address, sweep.along).value_or(0);
    SmallVector<Var> inner;
    address.collectVars(inner);
    llvm::erase_if(inner, [&](Var var) { return sweep.origin.contains(var); });
    int64_t elements = estimate(pitch) * sweep.step;
    bool isDense = pitch.getRange().high > 0 && estimatePoints(inner) * 4 >= estimate(pitch) * 3;
    if (!isDense || elements < lineElements(emitter, *access.buffer) * kMinLeads ||
        elements > emitter.options.target.l2Bytes / 8 / bytesOf(access.buffer->element))
      continue;
    Substitution first = sweep.origin;
    for (Var var : inner)
      first[var] = 0;
    streams.push_back(startStream(emitter, access.buffer,
                                  program.substitute(address, first) + pitch * sweep.step,
                                  static_cast<double>(elements) / static_cast<double>(sweep.work)));
  }
}

SmallVector<Stream, 0> streamNextRight(Emitter &emitter, const ProductBlock &block, Packing packing,
                                       const Access &packed, int64_t rows) {
  const auto &[product, blocks, batch, depth] = block;
  SmallVector<Stream, 0> streams;
  int64_t elements = blocks.columns * blocks.depth * estimatePoints(depth.drop_front());
  if (blocks.prefetches)
    streams.push_back(startStream(emitter, packed.buffer,
                                  emitter.program.addressOf(packed) + elements,
                                  1.0 / static_cast<double>(rows)));
  else if (packing == Packing::PerBlock && !product.batch.empty() &&
           waitsForMemory(product, blocks) && blocks.columns >= estimate(product.column->extent))
    streamNextBlock(emitter, loadsUnder(product.right),
                    {product.batch.back(), 1, batch, rows * elements}, streams);
  return streams;
}

void streamNextStrip(Emitter &emitter, const ProductBlock &block, const Index &origin,
                     SmallVectorImpl<Stream> &streams) {
  const auto &[product, blocks, batch, depth] = block;
  if (!waitsForMemory(product, blocks))
    return;
  Sweep sweep{product.row, blocks.stripRows, batch,
              blocks.stripRows * blocks.columns * estimatePoints(depth)};
  sweep.origin[product.row] = origin;
  SmallVector<Access> accesses = loadsUnder(product.left);
  if (blocks.columns >= estimate(product.column->extent))
    for (const Store &store : product.stage.stores)
      accesses.push_back({store.buffer, store.indices, nullptr});
  streamNextBlock(emitter, accesses, sweep, streams);
}

void advanceStreams(Emitter &emitter, ArrayRef<Stream> streams, int64_t points) {
  ImplicitLocOpBuilder &builder = emitter.builder;
  for (const Stream &stream : streams) {
    Value word = memref::LoadOp::create(builder, stream.cursor->memory, emitter.valueOf(Index(0)));
    Index address = emitter.program.makeSymbol(
        arith::IndexCastOp::create(builder, builder.getIndexType(), word));
    int64_t line = lineElements(emitter, *stream.buffer);
    int64_t elements =
        std::min(static_cast<int64_t>(std::ceil(stream.pace * static_cast<double>(points))),
                 kMaxTileLines * line);
    for (int64_t offset = 0; offset < elements; offset += line)
      prefetch(emitter, *stream.buffer, address + offset, Cache::Second);
    setCursor(emitter, stream, address + elements);
  }
}

StoreLeads chooseStoreLeads(Emitter &emitter, const Stage &stage, const TilePlan &plan) {
  StoreLeads leads;
  if (!plan.lane || estimatePoints(stage.reduction) > kMaxTileLines)
    return leads;
  for (const Store &store : stage.stores) {
    if (!deservesPrefetch(emitter, *store.buffer) ||
        llvm::any_of(emitter.streams, [&](auto &each) { return each.buffer == store.buffer; }))
      continue;
    Index address = emitter.program.addressOf(*store.buffer, store.indices);
    int64_t wanted = kLeadLines * lineElements(emitter, *store.buffer), perTrip = 1;
    for (Var var : stage.parallel)
      perTrip *= plan.sizeOf(var);
    for (Var var : llvm::reverse(stage.parallel)) {
      int64_t trips = llvm::divideCeilSigned(estimate(var->extent), plan.sizeOf(var));
      int64_t lead = llvm::divideCeilSigned(wanted, perTrip);
      std::optional<Index> slope = emitter.program.slope(address, var);
      if (!slope || perTrip > kMaxTileLines * wanted)
        break;
      if (trips >= kMinLeads * lead || !var->extent.getConstant()) {
        leads[store.buffer] = *slope * (lead * plan.sizeOf(var));
        break;
      }
      perTrip *= trips;
    }
  }
  return leads;
}

void prefetchStores(Emitter &emitter, const Stage &tile, const StoreLeads &leads) {
  for (const Store &store : tile.stores) {
    if (!leads.contains(store.buffer))
      continue;
    Index address = emitter.program.addressOf(*store.buffer, store.indices);
    int64_t line = lineElements(emitter, *store.buffer);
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
      prefetch(emitter, *store.buffer, place + lead, isFar ? Cache::Second : Cache::First);
  }
}

} // namespace pleat::schedule

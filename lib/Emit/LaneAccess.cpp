#include "Emit/LaneAccess.h"

#include "Analysis/Shuffles.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Stands in a list of lane numbers for an element that belongs to no lane.
constexpr int64_t kNoLane = -1;
/// Guards with slopes under this are compared in 32 bits.
constexpr int64_t kSmallSlope = 1 << 16;

int64_t nearStride(const Index &slope) {
  int64_t stride = slope.getConstant().value_or(0);
  return stride > 1 && stride <= kMaxShuffledStride ? stride : 0;
}

/// How many of `members`, from the first, lie at consecutive addresses.
int64_t runLength(ArrayRef<Place> places, ArrayRef<size_t> members) {
  int64_t length = 1;
  while (length < std::ssize(members) &&
         places[members[length]].address == places[members[0]].address + length)
    ++length;
  return length;
}

int64_t transposedLength(int64_t run, int64_t lanes) {
  auto length = static_cast<int64_t>(llvm::bit_floor<uint64_t>(run));
  return length < kMinTransposedRun ? 0 : std::min(length, std::max(lanes, kMinTransposedRun));
}

} // namespace

LaneAccess::LaneAccess(Emitter &emitter, Var lane)
    : emitter(emitter), builder(emitter.builder), program(emitter.program), lane(lane),
      isScalable(lane && !lane->extent.getConstant()),
      lanes(lane ? lane->extent.getRange().low : 1), allLanes(llvm::to_vector(llvm::seq(lanes))) {}

VectorType LaneAccess::vectorOf(Type element, int64_t fields) const {
  return VectorType::get(lanes * fields, element, isScalable);
}

Value LaneAccess::broadcast(Value value) {
  if (!lane || isa<VectorType>(value.getType()))
    return value;
  return vector::BroadcastOp::create(builder, vectorOf(value.getType()), value);
}

Index LaneAccess::atLane(const Index &index, int64_t number) {
  return lane ? program.substitute(index, {{lane, number}}) : index;
}

Value LaneAccess::constantVector(Type element, ArrayRef<int64_t> values) {
  auto attributes = llvm::map_to_vector(
      values, [&](int64_t value) -> Attribute { return builder.getIntegerAttr(element, value); });
  return emitter.constant(DenseElementsAttr::get(vectorOf(element), attributes));
}

Value LaneAccess::zeros(Type type) {
  if (getElementTypeOrSelf(type).isSignlessIntOrIndexOrFloat())
    return emitter.constant(builder.getZeroAttr(type));
  return ub::PoisonOp::create(builder, type);
}

Value LaneAccess::allLanesOn() { return broadcast(emitter.constant(builder.getBoolAttr(true))); }

Value LaneAccess::indexVector(const Index &index, ArrayRef<int64_t> laneNumbers) {
  Index uniform = index;
  Value sum;
  auto add = [&](Value term) { sum = sum ? arith::AddIOp::create(builder, sum, term) : term; };
  for (auto [atom, factor] : index.getTerms()) {
    if (!llvm::is_contained(atom->vars, lane))
      continue;
    uniform = uniform - Index(atom) * factor;
    Value value;
    if (atom == lane && isScalable) {
      value = vector::StepOp::create(builder, vectorOf(builder.getIndexType()));
    } else if (atom == lane) {
      value = constantVector(builder.getIndexType(), laneNumbers);
    } else {
      Value left = indexVector(atom->left, laneNumbers);
      Value right = indexVector(atom->right, laneNumbers);
      if (atom->kind == Atom::Product)
        value = arith::MulIOp::create(builder, left, right);
      else if (atom->left.getRange().low >= 0)
        value = arith::DivUIOp::create(builder, left, right);
      else
        value = arith::FloorDivSIOp::create(builder, left, right);
    }
    add(factor == 1 ? value : arith::MulIOp::create(builder, value, indexVector(factor, {})));
  }
  if (!sum || uniform != 0)
    add(broadcast(emitter.valueOf(uniform)));
  return sum;
}

Value LaneAccess::valueOf(const Index &index) {
  return index.dependsOn(lane) ? indexVector(index, allLanes) : emitter.valueOf(index);
}

Value LaneAccess::maskVector(ArrayRef<Index> guards, ArrayRef<int64_t> laneNumbers) {
  if (isScalable)
    return scalableMask(guards);
  Value mask;
  auto require = [&](Value holds) {
    mask = mask ? arith::AndIOp::create(builder, mask, holds) : holds;
  };
  if (llvm::is_contained(laneNumbers, kNoLane)) {
    auto used = llvm::map_to_vector(laneNumbers, [](int64_t number) { return number != kNoLane; });
    require(
        emitter.constant(DenseElementsAttr::get(vectorOf(builder.getI1Type()), ArrayRef(used))));
  }
  for (const Index &guard : guards) {
    std::optional<int64_t> slope = guard.strideOf(lane);
    Value left, right;
    if (slope && std::abs(*slope) < kSmallSlope) {
      constexpr int64_t kLimit = 1 << 30;
      Index bound = emitter.max(emitter.min(atLane(guard, 0), kLimit), -kLimit);
      left = broadcast(
          arith::IndexCastOp::create(builder, builder.getI32Type(), emitter.valueOf(bound)));
      right = constantVector(
          builder.getI32Type(),
          llvm::map_to_vector(laneNumbers, [&](int64_t number) { return -*slope * number; }));
    } else {
      left = indexVector(guard, laneNumbers);
      right = indexVector(0, {});
    }
    require(arith::CmpIOp::create(builder, arith::CmpIPredicate::sge, left, right));
  }
  return mask;
}

std::pair<Guards, Guards> LaneAccess::splitUniform(ArrayRef<Index> guards) const {
  Guards uniform, varying;
  for (const Index &guard : guards)
    (guard.dependsOn(lane) ? varying : uniform).push_back(guard);
  return {uniform, varying};
}

Value LaneAccess::maskOf(ArrayRef<Index> guards) {
  return splitUniform(guards).second.empty() ? emitter.allHold(guards)
                                             : maskVector(guards, allLanes);
}

SmallVector<LaneAccess::Cluster> LaneAccess::cluster(ArrayRef<Place> places) {
  SmallVector<Cluster> clusters;
  for (auto [number, place] : llvm::enumerate(places)) {
    Index stride = program.slope(place.address, lane).value_or(0);
    bool isAlone = stride == 0 || stride == 1 || !place.guards.empty();
    auto *home = llvm::find_if(clusters, [&](const Cluster &other) {
      const Place &first = places[other.members.front()];
      return !isAlone && other.stride == stride && first.buffer == place.buffer &&
             first.address.getTerms() == place.address.getTerms();
    });
    if (home == clusters.end())
      clusters.push_back({isAlone ? 0 : stride, {number}});
    else
      home->members.push_back(number);
  }
  for (Cluster &each : clusters)
    llvm::sort(each.members,
               [&](size_t a, size_t b) { return places[a].address < places[b].address; });
  return clusters;
}

Value LaneAccess::loadRun(Buffer &buffer, const Index &address, int64_t length, Value mask) {
  auto type = VectorType::get(length, buffer.element, isScalable);
  Value start = emitter.valueOf(address);
  if (mask)
    return vector::MaskedLoadOp::create(builder, type, buffer.memory, start, mask, zeros(type));
  return vector::LoadOp::create(builder, type, buffer.memory, start);
}

Value LaneAccess::loadIf(Value condition, Type type, function_ref<Value()> load) {
  return emitter.branch(
      condition, type, [&] { return Values{load()}; }, [&] { return Values{zeros(type)}; })[0];
}

Value LaneAccess::reverse(Value vector) {
  return vector::ShuffleOp::create(builder, vector, vector,
                                   llvm::to_vector(llvm::reverse(allLanes)));
}

Values LaneAccess::transpose(ValueRange rows) {
  auto row = cast<VectorType>(rows.front().getType());
  Value matrix = ub::PoisonOp::create(
      builder, VectorType::get({std::ssize(rows), row.getNumElements()}, row.getElementType()));
  for (auto [number, value] : llvm::enumerate(rows))
    matrix = vector::InsertOp::create(builder, value, matrix, static_cast<int64_t>(number));
  matrix = vector::TransposeOp::create(builder, matrix, ArrayRef<int64_t>{1, 0});
  Values columns;
  for (int64_t number : llvm::seq(row.getNumElements()))
    columns.push_back(vector::ExtractOp::create(builder, matrix, number));
  return columns;
}

/// Reads the stretch of memory that holds all lanes, and picks a vector from it for each offset.
Values LaneAccess::loadStrided(const Place &first, int64_t stride, ArrayRef<int64_t> offsets,
                               ArrayRef<Index> laneGuards) {
  Index base = atLane(first.address, 0);
  int64_t span = (lanes - 1) * stride + offsets.back() + 1;
  Values results;
  if (span == lanes * stride && laneGuards.empty()) {
    Value whole = loadRun(*first.buffer, base, span);
    for (int64_t offset : offsets)
      results.push_back(vector::ShuffleOp::create(
          builder, whole, whole,
          llvm::map_to_vector(allLanes, [&](int64_t number) { return number * stride + offset; })));
    return results;
  }

  for (int64_t next = 0; next < span; next += lanes) {
    // The last piece overlaps the one before, so that nothing past the last lane is read.
    int64_t start = std::min(next, span - lanes);
    Value mask;
    if (!laneGuards.empty())
      mask = maskVector(laneGuards, llvm::map_to_vector(allLanes, [&](int64_t element) {
                          return (start + element) % stride ? kNoLane : (start + element) / stride;
                        }));
    Value piece = loadRun(*first.buffer, base + start, lanes, mask);
    results.resize(offsets.size(), piece);
    for (auto [result, offset] : llvm::zip_equal(results, offsets)) {
      auto picks = llvm::map_to_vector(allLanes, [&](int64_t number) {
        int64_t element = number * stride + offset - start;
        return element >= 0 && element < lanes ? lanes + element : number;
      });
      result = vector::ShuffleOp::create(builder, result, piece, picks);
    }
  }
  return results;
}

Value LaneAccess::gather(const Place &place, Value offsets) {
  Value base = emitter.valueOf(Index(0)), addresses;
  if (offsets)
    addresses = arith::AddIOp::create(builder, indexVector(place.address, allLanes), offsets);
  else
    std::tie(base, addresses) = baseAndOffsets(place.address);
  Value mask = maskVector(place.guards, allLanes);
  if (!mask)
    mask = allLanesOn();
  VectorType type = vectorOf(place.buffer->element);
  return vector::GatherOp::create(builder, type, place.buffer->memory, base, addresses, mask,
                                  zeros(type));
}

Value LaneAccess::loadVector(const Place &place, ArrayRef<Index> laneGuards) {
  Buffer &buffer = *place.buffer;
  Index slope = program.slope(place.address, lane).value_or(0);
  if (slope == 1)
    return loadRun(buffer, atLane(place.address, 0), lanes, maskVector(laneGuards, allLanes));
  if (isScalable)
    return gather({&buffer, place.address, Guards(laneGuards)}, {});
  if (slope == -1)
    return reverse(loadRun(buffer, atLane(place.address, lanes - 1), lanes,
                           maskVector(laneGuards, llvm::to_vector(llvm::reverse(allLanes)))));
  if (int64_t stride = nearStride(slope))
    return loadStrided(place, stride, 0, laneGuards)[0];
  if (!laneGuards.empty())
    return gather({&buffer, place.address, Guards(laneGuards)}, {});
  Values elements;
  for (int64_t number : allLanes)
    elements.push_back(memref::LoadOp::create(builder, buffer.memory,
                                              emitter.valueOf(atLane(place.address, number))));
  return vector::FromElementsOp::create(builder, vectorOf(buffer.element), elements);
}

Value LaneAccess::loadOne(const Place &place) {
  auto [uniform, varying] = splitUniform(place.guards);
  Type element = place.buffer->element;
  if (place.address.dependsOn(lane))
    return loadIf(emitter.allHold(uniform), vectorOf(element),
                  [&] { return loadVector(place, varying); });
  Value condition = maskOf(place.guards);
  if (!varying.empty())
    condition = vector::ReductionOp::create(builder, vector::CombiningKind::OR, condition);
  return loadIf(condition, element, [&] {
    return memref::LoadOp::create(builder, place.buffer->memory, emitter.valueOf(place.address));
  });
}

Values LaneAccess::load(ArrayRef<Place> places) {
  Values results(places.size());
  for (const Cluster &each : cluster(places)) {
    for (ArrayRef<size_t> rest = each.members; !rest.empty();) {
      const Place &first = places[rest.front()];
      int64_t stride = nearStride(each.stride);
      int64_t run = transposedLength(runLength(places, rest), lanes);
      Values loaded;
      if (isScalable) {
        loaded = loadFields(places, rest, each.stride);
      } else if (run && (!stride || run == kMaxShuffledStride)) {
        Values rows;
        for (int64_t number : allLanes)
          rows.push_back(loadRun(*first.buffer, atLane(first.address, number), run));
        loaded = transpose(rows);
      } else if (stride) {
        SmallVector<int64_t> offsets;
        for (size_t member : rest)
          if (int64_t offset = (places[member].address - first.address).getOffset();
              offset < stride)
            offsets.push_back(offset);
        loaded = loadStrided(first, stride, offsets, {});
      } else {
        loaded = {loadOne(first)};
      }
      for (auto [member, value] : llvm::zip(rest, loaded))
        results[member] = value;
      rest = rest.drop_front(loaded.size());
    }
  }
  return results;
}

void LaneAccess::storeOne(const Place &place, Value value) {
  auto [uniform, varying] = splitUniform(place.guards);
  Value memory = place.buffer->memory;
  emitter.when(emitter.allHold(uniform), [&] {
    if (!lane) {
      memref::StoreOp::create(builder, value, memory, emitter.valueOf(place.address));
      return;
    }
    Value mask = maskVector(varying, allLanes);
    if (place.address.strideOf(lane) == 1) {
      Value start = emitter.valueOf(atLane(place.address, 0));
      if (mask)
        vector::MaskedStoreOp::create(builder, memory, start, mask, value);
      else
        vector::StoreOp::create(builder, value, memory, start);
    } else if (mask || isScalable) {
      auto [base, offsets] = baseAndOffsets(place.address);
      vector::ScatterOp::create(builder, Type(), memory, base, offsets, mask ? mask : allLanesOn(),
                                value);
    } else {
      for (int64_t number : allLanes) {
        Value element = vector::ExtractOp::create(builder, value, number);
        memref::StoreOp::create(builder, element, memory,
                                emitter.valueOf(atLane(place.address, number)));
      }
    }
  });
}

void LaneAccess::storeInterleaved(const Place &first, ValueRange values) {
  // A shuffle takes two vectors of one type, so the values are joined in a balanced tree.
  Values parts(values);
  parts.resize(llvm::bit_ceil(parts.size()), parts.back());
  for (int64_t width = 2 * lanes; parts.size() > 2; width *= 2) {
    for (size_t pair = 0; pair < parts.size() / 2; ++pair)
      parts[pair] = vector::ShuffleOp::create(builder, parts[2 * pair], parts[2 * pair + 1],
                                              llvm::to_vector(llvm::seq(width)));
    parts.truncate(parts.size() / 2);
  }
  SmallVector<int64_t> picks;
  for (int64_t number : allLanes)
    for (int64_t source : llvm::seq<int64_t>(std::ssize(values)))
      picks.push_back(source * lanes + number);
  Value all = vector::ShuffleOp::create(builder, parts[0], parts[1], picks);
  vector::StoreOp::create(builder, all, first.buffer->memory,
                          emitter.valueOf(atLane(first.address, 0)));
}

void LaneAccess::store(ArrayRef<Place> places, ValueRange values) {
  for (const Cluster &each : cluster(places)) {
    for (ArrayRef<size_t> rest = each.members; !rest.empty();) {
      const Place &first = places[rest.front()];
      auto take = [&](int64_t count) {
        Values taken = llvm::map_to_vector(
            rest.take_front(count), [&](size_t member) { return broadcast(values[member]); });
        rest = rest.drop_front(count);
        return taken;
      };
      int64_t stride = nearStride(each.stride), run = runLength(places, rest);
      if (isScalable) {
        if (stride && stride <= std::min(run, kMaxFields))
          storeFields(first, take(stride));
        else
          storeOne(first, take(1)[0]);
      } else if (stride && run >= stride && stride != kMaxShuffledStride) {
        storeInterleaved(first, take(stride));
      } else if (int64_t length = transposedLength(stride ? std::min(run, stride) : run, lanes)) {
        for (auto [number, row] : llvm::enumerate(transpose(take(length))))
          vector::StoreOp::create(
              builder, row, first.buffer->memory,
              emitter.valueOf(atLane(first.address, static_cast<int64_t>(number))));
      } else {
        storeOne(first, take(1)[0]);
      }
    }
  }
}

} // namespace pleat::schedule

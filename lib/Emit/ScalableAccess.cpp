// What `LaneAccess` does differently where the number of lanes is known only at run time: no
// shuffle can list them, so records are split by reshaping, and other strides are gathered.

#include "Analysis/Shuffles.h"
#include "Emit/LaneAccess.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule {

Value LaneAccess::firstLanes(const Index &count, int64_t fields) {
  return vector::CreateMaskOp::create(builder, vectorOf(builder.getI1Type(), fields),
                                      emitter.valueOf(count));
}

Value LaneAccess::scalableMask(ArrayRef<Index> guards) {
  // A linear guard holds up to some lane, or from some lane on.
  std::optional<Index> begin, end;
  Values parts;
  for (const Index &guard : guards) {
    std::optional<int64_t> slope = guard.strideOf(lane);
    if (!slope || *slope == 0) {
      Value left = indexVector(guard, {});
      parts.push_back(
          arith::CmpIOp::create(builder, arith::CmpIPredicate::sge, left, indexVector(0, {})));
    } else if (*slope < 0) {
      Index count = program.floorDiv(atLane(guard, 0), -*slope) + 1;
      end = end ? emitter.min(*end, count) : count;
    } else {
      Index count = program.ceilDiv(atLane(guard, 0) * -1, *slope);
      begin = begin ? emitter.max(*begin, count) : count;
    }
  }
  if (end)
    parts.push_back(firstLanes(*end));
  if (begin) {
    Value before = firstLanes(*begin);
    parts.push_back(arith::XOrIOp::create(builder, before, allLanesOn()));
  }
  Value mask;
  for (Value part : parts)
    mask = mask ? arith::AndIOp::create(builder, mask, part) : part;
  return mask;
}

/// For a gather or a scatter. Offsets of 32 bits take half the registers.
std::pair<Value, Value> LaneAccess::baseAndOffsets(const Index &address) {
  std::optional<int64_t> stride = address.strideOf(lane);
  if (!isScalable || !stride || std::abs(*stride) > INT32_MAX / lane->extent.getRange().high)
    return {emitter.valueOf(Index(0)), indexVector(address, allLanes)};
  Value numbers =
      arith::IndexCastOp::create(builder, vectorOf(builder.getI32Type()), indexVector(lane, {}));
  Value strides =
      broadcast(emitter.constant(builder.getI32IntegerAttr(static_cast<int32_t>(*stride))));
  return {emitter.valueOf(atLane(address, 0)), arith::MulIOp::create(builder, numbers, strides)};
}

/// Loads the first of `members`, and those after it that lie in the same record.
Values LaneAccess::loadFields(ArrayRef<Place> places, ArrayRef<size_t> members,
                              const Index &stride) {
  const Place &first = places[members.front()];
  int64_t fields = stride.getConstant().value_or(0);
  if (fields < 2 || fields > kMaxFields)
    return {loadOne(first)};
  SmallVector<int64_t> offsets;
  for (size_t member : members)
    if (int64_t offset = (places[member].address - first.address).getOffset(); offset < fields)
      offsets.push_back(offset);

  // Nothing may be read past the last field that is wanted.
  Value mask;
  if (offsets.back() + 1 < fields)
    mask = firstLanes((lane->extent - 1) * fields + offsets.back() + 1, fields);
  Value records = loadRun(*first.buffer, atLane(first.address, 0), lanes * fields, mask);
  records = vector::ShapeCastOp::create(
      builder, VectorType::get({lanes, fields}, first.buffer->element, {true, false}), records);
  Value byField = vector::TransposeOp::create(builder, records, ArrayRef<int64_t>{1, 0});
  return llvm::map_to_vector(offsets, [&](int64_t offset) -> Value {
    return vector::ExtractOp::create(builder, byField, offset);
  });
}

void LaneAccess::storeFields(const Place &first, ValueRange values) {
  Type element = first.buffer->element;
  Value byField = ub::PoisonOp::create(
      builder, VectorType::get({std::ssize(values), lanes}, element, {false, true}));
  for (auto [field, value] : llvm::enumerate(values))
    byField = vector::InsertOp::create(builder, value, byField, static_cast<int64_t>(field));
  Value records = vector::TransposeOp::create(builder, byField, ArrayRef<int64_t>{1, 0});
  records = vector::ShapeCastOp::create(builder, vectorOf(element, std::ssize(values)), records);
  vector::StoreOp::create(builder, records, first.buffer->memory,
                          emitter.valueOf(atLane(first.address, 0)));
}

} // namespace pleat::schedule

// Loads and stores of single lines. Padding never reaches memory.

#include "Registers/Scalable/Lines.h"
#include "Registers/VectorAccess.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace pleat::registers::scalable {

/// The most registers that a structured access fills.
constexpr int64_t kMaxRecordRegisters = 8;

static bool isMasked(Line mask) { return mask && !matchPattern(mask.value, m_One()); }

Value LineBuilder::asHolders(Value memory) {
  auto type = cast<MemRefType>(memory.getType());
  Type held = holderOf(lineType(1, type.getElementType())).getElementType();
  if (held == type.getElementType())
    return memory;
  return relabel(Type(type.clone(held)), memory);
}

Value LineBuilder::getEnabled(Line mask, int64_t size) {
  if (isMasked(mask))
    return pad(mask, zero(getI1Type())).value;
  if (paddedSize(size) != size)
    return below(count(Count::term(size, 1)), size).value;
  return constant(lineType(size, getI1Type()), Attribute(getBoolAttr(true)));
}

Address LineBuilder::advance(Address address, const Count &elements) {
  address.indices.back() = plus(address.indices.back(), count(elements));
  return address;
}

/// The distance of each lane from the first.
static Line getOffsets(LineBuilder &b, const Address &address, int64_t size) {
  Line offsets = b.ramp(lineType(size, b.getIndexType()));
  if (address.stride)
    offsets.value =
        arith::MulIOp::create(b, offsets.value, b.splat(address.stride, offsets.value.getType()));
  return offsets;
}

/// The powers of two that make up a line of whole registers, which then needs no mask.
static SmallVector<int64_t> getPieces(const Machine &machine, VectorType type) {
  int64_t size = type.getDimSize(0);
  if (size % machine.unit.minLanes != 0 ||
      (!llvm::isPowerOf2_64(size) && size * getLaneBits(type) % machine.target.scalableBits != 0))
    return {};
  SmallVector<int64_t> pieces;
  for (; size > 0; size -= pieces.back())
    pieces.push_back(static_cast<int64_t>(llvm::bit_floor<uint64_t>(size)));
  return pieces;
}

Line LineBuilder::load(const Address &address, VectorType type, Line mask, Line other) {
  int64_t size = type.getDimSize(0);
  if (address.stride || isWide(type))
    return gather(address, getOffsets(*this, address, size), type, mask, other);
  Value memory = asHolders(address.memory);
  SmallVector<int64_t> pieces = getPieces(machine, type);
  Line line{{}, type};
  if (isMasked(mask) || pieces.empty()) {
    Value enabled = getEnabled(mask, size);
    line.value = vector::MaskedLoadOp::create(*this, holderOf(type), memory, address.indices,
                                              enabled, (other ? other : undefined(type)).value);
  } else {
    int64_t done = 0;
    for (int64_t piece : pieces) {
      VectorType own = lineType(piece, type.getElementType());
      Value loaded = vector::LoadOp::create(*this, holderOf(own), memory,
                                            advance(address, Count::term(done, 1)).indices);
      line = copy({loaded, own}, 0, piece, line, done);
      done += piece;
    }
  }
  if (!isMasked(mask))
    machine.loaded[{line.value, line.element()}] = address;
  return line;
}

void LineBuilder::store(const Address &address, Line line, Line mask) {
  if (address.stride || isWide(line.type))
    return scatter(address, getOffsets(*this, address, line.size()), line, mask);
  if (!isMasked(mask) && storeFields(address, line))
    return;
  Value memory = asHolders(address.memory);
  SmallVector<int64_t> pieces = getPieces(machine, line.type);
  if (isMasked(mask) || pieces.empty()) {
    vector::MaskedStoreOp::create(*this, memory, address.indices, getEnabled(mask, line.size()),
                                  line.value);
    return;
  }
  int64_t done = 0;
  for (int64_t piece : pieces) {
    Value value = part(line.value, done, piece);
    vector::StoreOp::create(*this, value, memory, advance(address, Count::term(done, 1)).indices);
    done += piece;
  }
}

//===--- Records ---===//

bool LineBuilder::hasStructuredAccess(VectorType field, int64_t count) const {
  int64_t size = field.getDimSize(0);
  int64_t bits = size * getLaneBits(field);
  bool isWhole = !isWide(field) && !field.getElementType().isInteger(1) &&
                 field.getElementType().isIntOrIndexOrFloat();
  // Where a short vector is spread over its register, such an access would fill all of it.
  bool fillsRegister = bits >= machine.target.scalableBits || machine.unit.groupRegisters > 1;
  return count > 1 && count <= machine.unit.maxFields && isWhole && paddedSize(size) == size &&
         fillsRegister && count * bits <= kMaxRecordRegisters * machine.target.scalableBits;
}

bool LineBuilder::prefersStrides(int64_t count) const {
  return machine.unit.hasGather && (count >> llvm::countr_zero<uint64_t>(count)) > 3;
}

Value LineBuilder::getPointer(const Address &address) {
  return registers::getPointer(*this, address.memory, address.indices);
}

/// Intrinsics take no `index`.
static Type withoutIndex(Type element) {
  return element.isIndex() ? IntegerType::get(element.getContext(), 64) : element;
}

static Type getStructOf(VectorType field, int64_t count) {
  return LLVM::LLVMStructType::getLiteral(field.getContext(), SmallVector<Type>(count, field));
}

Value LineBuilder::joinFields(ValueRange fields) {
  Type field = fields[0].getType();
  return call("llvm.vector.interleave" + std::to_string(fields.size()),
              lineType(countElements(field) * std::ssize(fields), getElementTypeOrSelf(field)),
              fields);
}

Values LineBuilder::splitFields(Value result, int64_t count) {
  note(result, "ld", 0);
  Values fields;
  for (int64_t number = 0; number < count; ++number)
    fields.push_back(LLVM::ExtractValueOp::create(*this, result, number));
  return fields;
}

Lines LineBuilder::loadRecords(const Address &address, VectorType field, int64_t count, Line mask) {
  int64_t size = field.getDimSize(0);
  Type held = holderOf(field).getElementType();
  Type element = withoutIndex(held);
  Values values(count);
  if (isMasked(mask) && !machine.unit.loadRecords.empty()) {
    int64_t step = machine.target.scalableBits / getLaneBits(field);
    for (int64_t done = 0; done < size; done += step) {
      Value parts = call(llvm::formatv(machine.unit.loadRecords.str().c_str(), count).str(),
                         getStructOf(lineType(step, element), count),
                         {part(mask.value, done, step),
                          getPointer(advance(address, Count::term(done * count, 1)))});
      for (auto [value, piece] : llvm::zip_equal(values, splitFields(parts, count)))
        value = value ? vector::ScalableInsertOp::create(*this, piece, value, done)
                      : withSize(piece, size);
    }
  } else {
    Value memory = asHolders(address.memory);
    VectorType records = lineType(size * count, held);
    Value all =
        isMasked(mask)
            ? vector::MaskedLoadOp::create(*this, records, memory, address.indices,
                                           joinFields(Values(count, mask.value)), poison(records))
                  .getResult()
            : vector::LoadOp::create(*this, records, memory, address.indices).getResult();
    values = splitFields(call("llvm.vector.deinterleave" + std::to_string(count),
                              getStructOf(field.clone(element), count), castInteger(all, element)),
                         count);
  }
  return llvm::map_to_vector<4>(values,
                                [&](Value value) { return Line{castInteger(value, held), field}; });
}

void LineBuilder::storeRecords(const Address &address, ArrayRef<Line> fields, Line mask) {
  auto count = std::ssize(fields);
  Type held = getElementTypeOrSelf(fields[0].value);
  auto values = llvm::map_to_vector(
      fields, [&](Line field) { return castInteger(field.value, withoutIndex(held)); });
  if (isMasked(mask) && !machine.unit.storeRecords.empty()) {
    int64_t step = machine.target.scalableBits / getLaneBits(held);
    for (int64_t done = 0; done < fields[0].size(); done += step) {
      auto arguments =
          llvm::map_to_vector(values, [&](Value all) { return part(all, done, step); });
      arguments.append({part(mask.value, done, step),
                        getPointer(advance(address, Count::term(done * count, 1)))});
      LLVM::CallIntrinsicOp::create(
          *this, getStringAttr(llvm::formatv(machine.unit.storeRecords.str().c_str(), count)),
          arguments);
    }
    return;
  }
  Value all = joinFields(values);
  note(all, "st", 0);
  all = castInteger(all, held);
  if (isMasked(mask))
    vector::MaskedStoreOp::create(*this, asHolders(address.memory), address.indices,
                                  joinFields(Values(count, mask.value)), all);
  else
    vector::StoreOp::create(*this, all, asHolders(address.memory), address.indices);
}

Lines LineBuilder::loadFields(Line records, int64_t count) {
  auto found = machine.loaded.find({records.value, records.element()});
  VectorType field = lineType(records.size() / count, records.element());
  bool isStructured = hasStructuredAccess(field, count);
  if (found == machine.loaded.end() || !(isStructured || prefersStrides(count)))
    return {};
  Address address = found->second;
  InsertionGuard guard(*this);
  setInsertionPointAfterValue(records.value);
  if (isStructured)
    return loadRecords(address, field, count);
  address.stride = index(count);
  Lines fields;
  for (int64_t number = 0; number < count; ++number)
    fields.push_back(load(advance(address, number), field));
  return fields;
}

bool LineBuilder::storeFields(const Address &address, Line records) {
  Lines fields = machine.fields.lookup(records.value);
  auto count = std::ssize(fields);
  // A line that was cut short, or cast to the type that holds it, keeps its value.
  if (fields.empty() || count * fields[0].size() != records.size() ||
      fields[0].element() != records.element())
    return false;
  if (hasStructuredAccess(fields[0].type, count)) {
    Location own = getLoc();
    setLoc(records.value.getLoc());
    storeRecords(address, fields);
    setLoc(own);
    return true;
  }
  if (!prefersStrides(count))
    return false;
  for (auto [number, field] : llvm::enumerate(fields))
    store(advance({address.memory, address.indices, index(count)}, number), field);
  return true;
}

//===--- Lanes with addresses of their own ---===//

/// Runs `access` on a view that begins at the element of `lane`, if that is enabled.
static scf::IfOp accessLane(LineBuilder &b, Address address, Line offsets, Line mask, Value lane,
                            TypeRange results, function_ref<void(Value memory)> access) {
  Value isOn = mask ? b.getLane(mask, lane) : b.truth(true);
  auto branch = scf::IfOp::create(b, results, isOn, /*withElseRegion=*/!results.empty());
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  address.indices.back() = arith::AddIOp::create(
      b, address.indices.back(), b.castInteger(b.getLane(offsets, lane), b.getIndexType()));
  access(flatten(b, address.memory, address.indices).first);
  return branch;
}

Line LineBuilder::gather(const Address &address, Line offsets, VectorType type, Line mask,
                         Line other) {
  if (!other)
    other = undefined(type);
  if (machine.unit.hasGather && !isWide(type) && isNative(offsets.element())) {
    Value enabled = getEnabled(mask, offsets.size());
    return {vector::GatherOp::create(*this, holderOf(type), asHolders(address.memory),
                                     address.indices, offsets.value, enabled, other.value),
            type};
  }
  return generate(type, [&](Value lane) {
    scf::IfOp branch =
        accessLane(*this, address, offsets, mask, lane, type.getElementType(), [&](Value memory) {
          scf::YieldOp::create(*this, readWhole(memory, type.getElementType()));
        });
    InsertionGuard guard(*this);
    setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(*this, getLane(other, lane));
    return branch.getResult(0);
  });
}

void LineBuilder::scatter(const Address &address, Line offsets, Line line, Line mask) {
  if (machine.unit.hasGather && !isWide(line.type) && isNative(offsets.element())) {
    Value enabled = getEnabled(mask, offsets.size());
    vector::ScatterOp::create(*this, Type(), asHolders(address.memory), address.indices,
                              offsets.value, enabled, line.value);
    return;
  }
  forEachLane(line.size(), {}, [&](Value lane, ValueRange) {
    accessLane(*this, address, offsets, mask, lane, {},
               [&](Value memory) { writeWhole(getLane(line, lane), memory); });
    return Values();
  });
}

} // namespace pleat::registers::scalable

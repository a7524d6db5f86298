// Moves lanes between lines. Every reshape is an interleave, a copy of runs whose lengths are
// multiples of vscale, and a deinterleave. Powers of two take zips, unzips and unpacks; the rest
// takes table lookups, and where those would be too many, a loop.
//
// Nothing here divides by vscale, which LLVM takes for a power of two although SVE once had others.

#include "Registers/Scalable/Lines.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using arith::CmpIPredicate;

namespace pleat::registers::scalable {

/// A line that would take more lookups is made in a loop.
constexpr int64_t kMaxLookups = 64;

Line LineBuilder::resize(Line line, int64_t size) {
  VectorType type = lineType(size, line.element());
  return {withSize(line.value, holderOf(type).getDimSize(0)), type};
}

//===--- Tables ---===//

VectorType LineBuilder::getTableType(Type element, int64_t size, int64_t reach) {
  if (!element.isIntOrIndexOrFloat() || isWide(element))
    return nullptr;
  // A lane holds an index too, and one that is negative must not seem to be in range.
  int64_t indexBits = llvm::isInt<16>(2 * paddedSize(reach) * machine.target.maxVscale) ? 16 : 32;
  int64_t bits = std::max<int64_t>(getLaneBits(element), indexBits);
  int64_t lanes =
      std::min(paddedSize(size), machine.target.scalableBits * machine.unit.groupRegisters / bits);
  return lineType(lanes, getIntegerType(std::max(bits, machine.target.scalableBits / lanes)));
}

Value LineBuilder::toTableLanes(Line line, VectorType table) {
  Value bits = line.value;
  if (getElementTypeOrSelf(bits).isFloat())
    bits = recast(bits, getIntegerType(getLaneBits(line.type)));
  bits = withSize(bits, std::max(paddedSize(line.size()), table.getDimSize(0)));
  if (line.element().isIndex() || getElementTypeOrSelf(bits) == table.getElementType())
    return castInteger(bits, table.getElementType());
  return arith::ExtUIOp::create(
      *this, cast<VectorType>(bits.getType()).clone(table.getElementType()), bits);
}

Line LineBuilder::fromTableLanes(Value lanes, VectorType type) {
  Type held = holderOf(type).getElementType();
  lanes = castInteger(lanes, held.isFloat() ? getIntegerType(held.getIntOrFloatBitWidth()) : held);
  return {recast(withSize(lanes, holderOf(type).getDimSize(0)), held), type};
}

Line LineBuilder::permute(ArrayRef<Line> sources, int64_t size,
                          function_ref<Value(Value, int64_t)> indexOf) {
  Line first = sources.front();
  VectorType type = lineType(size, first.element());
  int64_t longest = std::max(size, first.size());
  VectorType table = getTableType(first.element(), longest, longest);
  int64_t step = table ? table.getDimSize(0) : 1;
  if (!table || llvm::divideCeilSigned(size, step) * llvm::divideCeilSigned(first.size(), step) *
                        std::ssize(sources) >
                    kMaxLookups)
    return generate(type, [&](Value lane) {
      Value element;
      for (auto [number, source] : llvm::enumerate(sources)) {
        Value at = indexOf(lane, static_cast<int64_t>(number));
        Value isInside = is(at, IntTest::ult, count(Count::term(source.size(), 1)));
        Value found = getLane(source, arith::SelectOp::create(*this, isInside, at, index(0)));
        element = element ? arith::SelectOp::create(*this, isInside, found, element) : found;
      }
      return element;
    });

  const ScalableUnit::Intrinsic &lookup = machine.unit.table;
  auto tables = llvm::map_to_vector(sources, [&](Line line) { return toTableLanes(line, table); });
  Value numbers = ramp(table).value;
  Value result = poison(lineType(std::max(paddedSize(size), step), table.getElementType()));
  for (int64_t to = 0; to < size; to += step) {
    Value lanes = plus(numbers, constantLike(numbers, Count::term(to, 1)));
    Value piece;
    for (auto [number, source] : llvm::enumerate(tables)) {
      Value at = indexOf(lanes, static_cast<int64_t>(number));
      for (int64_t from = 0; from < first.size(); from += step) {
        Values arguments{part(source, from, step),
                         minus(at, constantLike(at, Count::term(from, 1)))};
        if (lookup.takesLength) {
          arguments.insert(arguments.begin(), poison(table));
          arguments.push_back(integers(getI64Type(), -1));
        }
        Value found = call(lookup.name, table, arguments);
        note(found, lookup.instruction);
        piece = piece ? arith::OrIOp::create(*this, piece, found) : found;
      }
    }
    result = piece.getType() == result.getType()
                 ? piece
                 : vector::ScalableInsertOp::create(*this, piece, result, to);
  }
  return fromTableLanes(result, type);
}

//===--- Records and fields ---===//

Line LineBuilder::zipFields(ArrayRef<Line> fields) {
  auto count = std::ssize(fields);
  int64_t size = count * fields[0].size();
  if (count == 1)
    return fields[0];
  if (count % 2 == 0 && !isWide(fields[0].type)) {
    std::array<Lines, 2> halves;
    for (auto [number, field] : llvm::enumerate(fields))
      halves[number % 2].push_back(field);
    Value even = zipFields(halves[0]).value;
    Value odd = zipFields(halves[1]).value;
    // LLVM would fold two constant masks into a vector of i2, which it cannot cast back.
    Type held = getElementTypeOrSelf(even);
    bool asBytes = held.isInteger(1) && even != odd;
    if (asBytes) {
      even = castInteger(even, getI8Type());
      odd = castInteger(odd, getI8Type());
    }
    Value zipped = vector::InterleaveOp::create(*this, even, odd);
    note(zipped, machine.unit.zip, countRegisters(zipped));
    if (asBytes)
      zipped = castInteger(zipped, held);
    return resize({zipped, cast<VectorType>(zipped.getType()).clone(fields[0].element())}, size);
  }
  // Fields that are all alike are one table.
  bool repeats = llvm::all_of(fields, [&](Line field) { return field.value == fields[0].value; });
  return permute(repeats ? fields.take_front() : fields, size, [&](Value lanes, int64_t field) {
    Value record = arith::DivUIOp::create(*this, lanes, constantLike(lanes, count));
    if (repeats)
      return record;
    Value place = arith::RemUIOp::create(*this, lanes, constantLike(lanes, count));
    Value isOwn = is(place, IntTest::eq, constantLike(lanes, field));
    return arith::SelectOp::create(*this, isOwn, record, constantLike(lanes, -1)).getResult();
  });
}

Line LineBuilder::interleave(ArrayRef<Line> fields) {
  Line records = zipFields(fields);
  if (fields.size() > 1)
    machine.fields[records.value] = Lines(fields);
  return records;
}

Lines LineBuilder::unzipFields(Line records, int64_t count) {
  if (count == 1)
    return {records};
  Lines fields(count);
  if (count % 2 == 0 && !isWide(records.type)) {
    VectorType half = lineType(records.size() / 2, records.element());
    auto unzipped = vector::DeinterleaveOp::create(
        *this, withSize(records.value, 2 * holderOf(half).getDimSize(0)));
    note(unzipped.getRes1(), machine.unit.unzip, countRegisters(unzipped.getRes1()));
    for (auto [parity, value] : llvm::enumerate(unzipped.getResults()))
      for (auto [number, field] : llvm::enumerate(unzipFields({value, half}, count / 2)))
        fields[2 * number + parity] = field;
    return fields;
  }
  for (int64_t field = 0; field < count; ++field)
    fields[field] = permute(records, records.size() / count, [&](Value lanes, int64_t) {
      return plus(times(lanes, constantLike(lanes, count)), constantLike(lanes, field));
    });
  return fields;
}

Lines LineBuilder::deinterleave(Line records, int64_t count) {
  Lines fields = loadFields(records, count);
  return fields.empty() ? unzipFields(records, count) : fields;
}

//===--- Runs ---===//

/// Copies a run that begins or ends where no vector type of LLVM's does.
Line LineBuilder::shift(Line source, int64_t from, int64_t length, Line dest, int64_t to) {
  int64_t longest = std::max(source.size(), dest.size());
  VectorType table = getTableType(source.element(), longest, 1);
  bool isLast = to + length == dest.size();
  if (const ScalableUnit::Intrinsic &splice = machine.unit.splice; !splice.name.empty() && table &&
                                                                   longest <= table.getDimSize(0) &&
                                                                   dest && from == 0 && isLast) {
    Value spliced = call(splice.name, table,
                         {below(count(Count::term(to, 1)), table.getDimSize(0)).value,
                          toTableLanes(dest, table), toTableLanes(source, table)});
    note(spliced, splice.instruction);
    return fromTableLanes(spliced, dest.type);
  }
  Line moved = from == to ? resize(source, dest.size())
                          : permute(source, dest.size(), [&](Value lanes, int64_t) -> Value {
                              return arith::AddIOp::create(
                                  *this, lanes, constantLike(lanes, Count::term(from - to, 1)));
                            });
  if (dest && to != 0)
    moved = select(below(count(Count::term(to, 1)), dest.size()).value, dest, moved);
  if (dest && !isLast)
    moved = select(below(count(Count::term(to + length, 1)), dest.size()).value, moved, dest);
  return moved;
}

Line LineBuilder::copy(Line source, int64_t from, int64_t length, Line dest, int64_t to) {
  if (!dest && from == 0 && to == 0)
    return resize(source, dest.size());
  // What follows the run may be overwritten, if it is padding or not yet filled.
  int64_t least = machine.unit.minLanes;
  bool mayOverrun = !dest || to + length == dest.size();
  int64_t whole = mayOverrun ? static_cast<int64_t>(llvm::alignTo(length, least)) : length;
  if ((from | to | whole) % least != 0)
    return shift(source, from, length, dest, to);
  if (!dest)
    dest = undefined(dest.type);
  int64_t limbs = holderOf(dest.type).getDimSize(0) / paddedSize(dest.size());
  for (int64_t done = 0; done < whole;) {
    auto size = static_cast<int64_t>(
        llvm::MinAlign((from + done) | (to + done), llvm::bit_floor<uint64_t>(whole - done)));
    Value piece = part(source.value, (from + done) * limbs, size * limbs);
    if (piece.getType() == dest.value.getType()) {
      dest.value = piece;
    } else {
      dest.value = vector::ScalableInsertOp::create(*this, piece, dest.value, (to + done) * limbs);
      if (size * getLaneBits(dest.type) < machine.target.scalableBits)
        note(dest.value, machine.unit.slide);
    }
    done += size;
  }
  return dest;
}

Lines LineBuilder::recut(ArrayRef<Line> lines, Cut from, Cut to) {
  // Lines that differ only in what both shapes have innermost never meet.
  int64_t shared = std::gcd(from.inner, to.inner);
  Lines result(to.countLines());
  for (int64_t apart = 0; apart < shared; ++apart) {
    Lines runs;
    for (int64_t outer = 0; outer < from.outer; ++outer) {
      Lines fields;
      for (int64_t inner = apart; inner < from.inner; inner += shared)
        fields.push_back(lines[outer * from.inner + inner]);
      runs.push_back(interleave(fields));
    }
    int64_t given = runs[0].size();
    int64_t wanted = to.size * to.inner / shared;
    for (int64_t outer = 0; outer < to.outer; ++outer) {
      Line run{{}, lineType(wanted, runs[0].element())};
      for (int64_t filled = 0; filled < wanted;) {
        int64_t at = outer * wanted + filled;
        int64_t length = std::min(wanted - filled, given - at % given);
        // The lanes after a run are still free, so each is copied as if it were the last.
        Line upTo =
            run ? resize(run, filled + length) : Line{{}, lineType(filled + length, run.element())};
        run = copy(runs[at / given], at % given, length, upTo, filled);
        filled += length;
      }
      for (auto [number, field] : llvm::enumerate(deinterleave(run, to.inner / shared)))
        result[outer * to.inner + number * shared + apart] = field;
    }
  }
  return result;
}

} // namespace pleat::registers::scalable

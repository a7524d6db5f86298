#include "Layout/IndexMap.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <algorithm>
#include <numeric>
#include <utility>

using llvm::ArrayRef;
using llvm::SmallVector;

namespace pleat {

static Shape getExtents(ArrayRef<Digit> digits) {
  Shape extents;
  for (const Digit &digit : digits)
    extents.push_back(digit.extent);
  return extents;
}

/// The only digits that `entries` can have. Coalesced digits end where their run ends, so each
/// is read off the start of the table; the caller checks the rest.
static std::optional<SmallVector<Digit>> guessDigits(ArrayRef<int64_t> entries) {
  SmallVector<Digit> digits;
  auto size = static_cast<int64_t>(entries.size());
  for (int64_t step = 1; step < size;) {
    int64_t stride = entries[step] - entries[0];
    int64_t extent = 2;
    while (extent * step < size && entries[extent * step] == entries[0] + extent * stride)
      ++extent;
    step *= extent;
    if (stride < 0 || size % step != 0)
      return std::nullopt;
    digits.insert(digits.begin(), {extent, stride});
  }
  return digits;
}

IndexMap IndexMap::strided(ArrayRef<Digit> digits, const Count &offset) {
  IndexMap map;
  map.size = 1;
  map.offset = offset;
  for (const Digit &digit : digits) {
    if (digit.extent == 1)
      continue;
    map.size = map.size * digit.extent;
    if (!map.digits.empty() && map.digits.back().stride == digit.extent * digit.stride)
      map.digits.back() = {map.digits.back().extent * digit.extent, digit.stride};
    else
      map.digits.push_back(digit);
  }
  return map;
}

IndexMap IndexMap::table(std::vector<int64_t> entries) {
  if (entries.front() != poison) {
    if (std::optional<SmallVector<Digit>> digits = guessDigits(entries)) {
      IndexMap map = strided(*digits, entries.front());
      if (map.tabulate() == entries)
        return map;
    }
  }
  IndexMap map;
  map.form = Form::Table;
  map.size = static_cast<int64_t>(entries.size());
  map.entries = std::move(entries);
  return map;
}

IndexMap IndexMap::insertion(const IndexMap &place, const Count &size) {
  if (place.size == size)
    return identity(size);
  IndexMap patch = place;
  patch.form = Form::Patch;
  patch.size = size;
  if (!patch.isSmall())
    return patch;
  std::vector<int64_t> entries(size.getCoefficient());
  std::iota(entries.begin(), entries.end(), place.size.getCoefficient());
  int64_t next = 0;
  for (int64_t lane : place.tabulate())
    entries[lane] = next++;
  return table(std::move(entries));
}

std::optional<IndexMap> IndexMap::concatenate(ArrayRef<IndexMap> parts) {
  const IndexMap &first = parts.front();
  // The parts' starts must be strided too, counted in units of one power of vscale.
  Count unit = Count::term(1, (parts.back().offset - first.offset).getDegree());
  std::vector<int64_t> starts;
  for (const IndexMap &part : parts) {
    std::optional<Count> start = (part.offset - first.offset).divide(unit);
    if (!part.isStrided() || part.digits != first.digits || !start || !start->isFixed() ||
        start->hasNegativeTerm())
      return std::nullopt;
    starts.push_back(start->getCoefficient());
  }
  IndexMap outer = table(std::move(starts));
  if (!outer.isStrided())
    return std::nullopt;
  for (Digit &digit : outer.digits)
    digit.stride = digit.stride * unit;
  llvm::append_range(outer.digits, first.digits);
  return strided(outer.digits, first.offset);
}

bool IndexMap::isFixed() const {
  return size.isFixed() && offset.isFixed() &&
         llvm::all_of(digits, [](const Digit &digit) { return digit.stride.isFixed(); });
}

bool IndexMap::hasPoison() const { return llvm::is_contained(entries, poison); }

Count IndexMap::getReach() const {
  if (form == Form::Table)
    return *llvm::max_element(entries) + 1;
  if (form == Form::Patch)
    return getLaneCount(getExtents(digits)) + size;
  Count reach = offset + 1;
  for (const Digit &digit : digits)
    reach = reach + (digit.extent - 1) * digit.stride;
  return reach;
}

int64_t IndexMap::patchAt(int64_t lane, int64_t vscale) const {
  int64_t rest = lane - offset.at(vscale);
  bool inside = rest >= 0;
  int64_t index = 0;
  int64_t inserted = 1;
  for (const Digit &digit : digits) {
    int64_t extent = digit.extent.at(vscale);
    int64_t stride = digit.stride.at(vscale);
    inside = inside && rest / stride < extent;
    index = inside ? index * extent + rest / stride : 0;
    inserted *= extent;
    rest %= stride;
  }
  return inside && rest == 0 ? index : inserted + lane;
}

int64_t IndexMap::at(int64_t lane, int64_t vscale) const {
  if (form == Form::Table)
    return entries[lane];
  if (form == Form::Patch)
    return patchAt(lane, vscale);
  int64_t source = offset.at(vscale);
  for (const Digit &digit : llvm::reverse(digits)) {
    int64_t extent = digit.extent.at(vscale);
    source += lane % extent * digit.stride.at(vscale);
    lane /= extent;
  }
  return source;
}

std::vector<int64_t> IndexMap::tabulate(int64_t vscale) const {
  if (form == Form::Table)
    return entries;
  std::vector<int64_t> result(size.at(vscale));
  if (form == Form::Patch) {
    for (auto [lane, source] : llvm::enumerate(result))
      source = patchAt(static_cast<int64_t>(lane), vscale);
    return result;
  }
  // Each digit repeats the lanes of the faster ones, which saves dividing for every lane.
  result.front() = offset.at(vscale);
  int64_t period = 1;
  for (const Digit &digit : llvm::reverse(digits)) {
    int64_t end = period * digit.extent.at(vscale);
    int64_t stride = digit.stride.at(vscale);
    for (int64_t lane = period; lane < end; ++lane)
      result[lane] = result[lane - period] + stride;
    period = end;
  }
  return result;
}

/// Treats `inner`'s digits as a counter, to which each digit of this map adds. As long as no
/// addition can carry, the source position is linear in this map's digits.
std::optional<IndexMap> IndexMap::afterStrided(const IndexMap &inner) const {
  Shape radices = getExtents(inner.digits);
  Shape highest = getCoordinates(offset, radices);
  auto toSource = [&](ArrayRef<Count> coordinates) {
    Count position;
    for (auto [coordinate, digit] : llvm::zip(coordinates, inner.digits))
      position = position + coordinate * digit.stride;
    return position;
  };
  Count start = inner.offset + toSource(highest);

  SmallVector<Digit> reversed;
  for (Digit rest : llvm::reverse(digits)) {
    while (rest.extent != 1) {
      Shape steps = getCoordinates(rest.stride, radices);
      Count extent = rest.extent;
      // A digit that would wrap one of the counter's is split where it does so.
      for (auto [step, radix] : llvm::zip(steps, radices)) {
        std::optional<Count> period = radix.divide(step);
        if (period && *period != 1 && extent.divide(*period))
          extent = *period;
      }
      Count stride = toSource(steps);
      if (!stride.isSingleTerm())
        return std::nullopt;
      for (auto [high, step] : llvm::zip(highest, steps))
        high = high + step * (extent - 1);
      reversed.push_back({extent, stride});
      rest = {rest.extent.quotient(extent), rest.stride * extent};
    }
  }
  for (auto [high, radix] : llvm::zip(highest, radices))
    if (!(high + 1).isAtMost(radix))
      return std::nullopt;
  std::reverse(reversed.begin(), reversed.end());
  return strided(reversed, start);
}

std::optional<IndexMap> IndexMap::afterPatch(const IndexMap &inner) const {
  IndexMap place = strided(inner.digits, inner.offset);
  if (*this == place)
    return identity(size);
  if (getReach().isAtMost(place.offset) || place.getReach().isAtMost(offset))
    return strided(digits, offset + place.size);
  Count start = offset - place.offset;
  bool isContiguous = strided(place.digits).isIdentity();
  if (isContiguous && !start.hasNegativeTerm() && getReach().isAtMost(place.getReach()))
    return strided(digits, start);
  return std::nullopt;
}

std::optional<IndexMap> IndexMap::after(const IndexMap &inner) const {
  if (inner.isIdentity())
    return *this;
  if (isIdentity() && size == inner.size)
    return inner;
  if (isStrided() && inner.form != Form::Table)
    if (std::optional<IndexMap> map = inner.isStrided() ? afterStrided(inner) : afterPatch(inner))
      return map;
  if (!isSmall() || !inner.isFixed())
    return std::nullopt;
  std::vector<int64_t> result = tabulate();
  for (int64_t &entry : result)
    if (entry != poison)
      entry = inner.at(entry);
  return table(std::move(result));
}

std::optional<IndexMap> IndexMap::invert() const {
  if (form == Form::Patch || getReach() != size)
    return std::nullopt;
  if (form == Form::Table) {
    std::vector<int64_t> inverse(entries.size(), poison);
    for (auto [lane, entry] : llvm::enumerate(entries)) {
      if (entry == poison || inverse[entry] != poison)
        return std::nullopt;
      inverse[entry] = static_cast<int64_t>(lane);
    }
    return table(std::move(inverse));
  }
  Shape places = getStrides(getExtents(digits));
  SmallVector<size_t> order = llvm::to_vector(llvm::seq(digits.size()));
  llvm::sort(order,
             [&](size_t a, size_t b) { return growsSlower(digits[b].stride, digits[a].stride); });
  SmallVector<Digit> sorted;
  SmallVector<Digit> inverse;
  for (size_t index : order) {
    sorted.push_back(digits[index]);
    inverse.push_back({digits[index].extent, places[index]});
  }
  if (!strided(sorted, offset).isIdentity())
    return std::nullopt;
  return strided(inverse);
}

/// Whether digits that do move may still reach a lane twice, as a sliding window does.
static bool mayOverlap(ArrayRef<Digit> digits) {
  SmallVector<Digit> sorted(digits);
  llvm::sort(sorted,
             [](const Digit &a, const Digit &b) { return growsSlower(a.stride, b.stride); });
  Count reach = 1;
  for (const Digit &digit : sorted) {
    if (digit.stride != 0 && !reach.isAtMost(digit.stride))
      return true;
    reach = reach + (digit.extent - 1) * digit.stride;
  }
  return false;
}

std::optional<IndexMap::Repeats> IndexMap::splitRepeats() const {
  if (form == Form::Patch || hasPoison())
    return std::nullopt;
  if (form == Form::Table || (isSmall() && mayOverlap(digits))) {
    llvm::DenseMap<int64_t, int64_t> numbers;
    std::vector<int64_t> distinct;
    std::vector<int64_t> spread;
    for (int64_t entry : tabulate()) {
      auto [number, isNew] = numbers.try_emplace(entry, distinct.size());
      if (isNew)
        distinct.push_back(entry);
      spread.push_back(number->second);
    }
    return Repeats{table(std::move(distinct)), table(std::move(spread))};
  }
  SmallVector<Digit, 2> distinct = digits;
  SmallVector<Digit, 2> spread = digits;
  llvm::erase_if(distinct, [](const Digit &digit) { return digit.stride == 0; });
  Count place = 1;
  for (Digit &digit : llvm::reverse(spread)) {
    if (digit.stride == 0)
      continue;
    digit.stride = place;
    place = place * digit.extent;
  }
  return Repeats{strided(distinct, offset), strided(spread)};
}

llvm::hash_code hash_value(const IndexMap &map) {
  llvm::hash_code hash =
      llvm::hash_combine(map.size, map.offset, llvm::hash_combine_range(map.entries));
  for (const Digit &digit : map.digits)
    hash = llvm::hash_combine(hash, digit.extent, digit.stride);
  return hash;
}

llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const IndexMap &map) {
  if (map.form == IndexMap::Form::Table) {
    os << "table [";
    llvm::interleaveComma(map.entries, os);
    return os << "]";
  }
  if (map.form == IndexMap::Form::Patch)
    os << "patch of " << map.size << " at ";
  os << "strided [";
  llvm::interleaveComma(map.digits, os,
                        [&](const Digit &digit) { os << digit.extent << " by " << digit.stride; });
  os << "]";
  if (map.offset != 0)
    os << " offset " << map.offset;
  return os;
}

} // namespace pleat

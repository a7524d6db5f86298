#include "Registers/Routes.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::registers {
namespace {

/// Stores of single elements are tried only for a value this small.
constexpr int kMaxScalarStores = 32;

/// A way to cut a store into instructions.
struct StoreTiling {
  enum class Cut : uint8_t {
    /// Only where memory has a gap.
    Nowhere,
    /// Where the elements stop coming at even steps from their source.
    AtIrregularSteps,
    /// After each row of the stored value.
    AtRows,
  };
  Cut cut;
  int lanes;
  /// Whether a tail overlaps in a whole register, or takes the narrowest that it fits.
  bool hasWholeTail;
  int fields = 1;
};

void cutSegment(Stretch segment, int limit, const StoreTiling &tiling, std::vector<Piece> &pieces) {
  for (int at = segment.begin; at < segment.end; at += pieces.back().valid) {
    int left = segment.end - at;
    int lanes = std::min<int>(tiling.lanes, llvm::bit_ceil<unsigned>(left));
    if (tiling.hasWholeTail && at > segment.begin)
      lanes = pieces.back().lanes;
    bool canOverlap = segment.end - lanes >= segment.begin;
    if (lanes <= left)
      pieces.push_back({at, lanes, lanes});
    else if (at + lanes <= limit && !(tiling.hasWholeTail && canOverlap))
      pieces.push_back({at, lanes, left});
    else if (canOverlap)
      pieces.push_back({segment.end - lanes, lanes, lanes});
    else
      pieces.push_back({at, lanes / 2, lanes / 2});
  }
}

/// `sources` numbers the source of each position.
std::vector<Piece> cutStore(const Addresses &store, ArrayRef<int> sources,
                            const StoreTiling &tiling) {
  std::vector<Piece> pieces;
  ArrayRef<int64_t> shape = store.access.type.getShape();
  auto rows = llvm::find_if(llvm::reverse(shape), [](int64_t size) { return size > 1; });
  int64_t row = rows == shape.rend() ? 1 : *rows;
  for (Stretch stretch : store.stretches) {
    int length = stretch.end - stretch.begin;
    if (int span = tiling.fields * tiling.lanes;
        tiling.fields > 1 && length >= span && length % tiling.fields == 0) {
      for (int at = stretch.begin; at < stretch.end; at += span)
        pieces.push_back(
            {std::min(at, stretch.end - span), tiling.lanes, tiling.lanes, tiling.fields});
      continue;
    }
    for (int begin = stretch.begin, end = begin + 1; begin < stretch.end; ++end) {
      bool isCut = end == stretch.end;
      if (!isCut && tiling.cut == StoreTiling::Cut::AtRows)
        isCut = end - begin == row;
      if (!isCut && tiling.cut == StoreTiling::Cut::AtIrregularSteps)
        isCut = sources[end] - sources[end - 1] != sources[begin + 1] - sources[begin];
      if (isCut)
        cutSegment({std::exchange(begin, end), end}, stretch.end, tiling, pieces);
    }
  }
  return pieces;
}

class RouteBuilder {
public:
  RouteBuilder(Webs &webs, ShufflePlanner &planner, const Group &group)
      : webs(webs), planner(planner), unit(*webs.target.vectorUnit), group(group) {}

  Route build() {
    Type type = webs.demands[group.demands.front()].value.getType();
    std::vector<RegisterLayout> layouts;
    int64_t widest = 1;
    for (Value source : group.sources)
      if (auto held = webs.placements.find(source); held != webs.placements.end())
        widest = std::max(widest, layouts.emplace_back(held->second.getLayout()).getLanes());
    heldLanes = layouts.empty() ? 0 : static_cast<int>(widest);
    for (int number : group.demands) {
      const Demand &demand = webs.demands[number];
      Route::Part &part = route.parts.emplace_back();
      if (demand.store)
        continue;
      RegisterLayout layout = demand.placement.getLayout();
      widest = std::max(widest, layout.getLanes());
      for (int64_t each : llvm::seq(layout.countRegisters()))
        part.registers.emplace_back(layout.getRegister(each));
    }
    // A mask is as wide as the comparison that made it.
    bool isMask = getElementTypeOrSelf(type).isInteger(1);
    route.problem.lanes = isMask ? static_cast<int>(widest) : getNativeLanes(webs.target, type);
    route.problem.laneBits = isMask
                                 ? std::clamp(webs.target.vectorBits / route.problem.lanes, 8, 64)
                                 : getLaneBits(type);
    numberRegisters(layouts);
    numberMemory();
    chooseTiling();
    return std::move(route);
  }

private:
  void numberRegisters(ArrayRef<RegisterLayout> layouts) {
    for (Value source : group.sources) {
      if (!webs.placements.contains(source))
        continue;
      const RegisterLayout &layout = layouts.consume_front();
      std::vector<int> &numbers = numbering[source];
      numbers.assign(countElements(source.getType()), kAny);
      for (int64_t each : llvm::seq(layout.countRegisters())) {
        int next = static_cast<int>(route.inputs.size()) * route.problem.lanes;
        Content content;
        for (int64_t element : layout.getRegister(each)) {
          if (element >= 0 && numbers[element] == kAny)
            numbers[element] = next;
          content.push_back(element < 0 ? kAny : numbers[element]);
          ++next;
        }
        route.inputs.emplace_back(source, each);
        route.problem.inputs.push_back(std::move(content));
      }
    }
  }

  void numberMemory() {
    int next = static_cast<int>(route.inputs.size()) * route.problem.lanes;
    for (Value source : group.sources) {
      if (webs.placements.contains(source))
        continue;
      Addresses *load = webs.accesses.at(source.getDefiningOp());
      std::vector<int> byPosition;
      for (Stretch stretch : load->stretches) {
        int end = next + stretch.end - stretch.begin;
        route.stretches.emplace_back(load, stretch.begin);
        route.problem.memory.push_back({next, end});
        llvm::append_range(byPosition, llvm::seq(next, end));
        // A gap, so that no run of numbers spans two stretches.
        next = static_cast<int>(llvm::alignTo(end + 1, route.problem.lanes));
      }
      for (int position : load->positionOf)
        numbering[source].push_back(byPosition[position]);
    }
  }

  int numberOf(const Demand &demand, int64_t element) const {
    if (element < 0)
      return kAny;
    const Lane &lane = demand.lanes[element];
    auto numbers = numbering.find(lane.source);
    return numbers == numbering.end() ? kAny : numbers->second[lane.index];
  }

  std::vector<int> numberPositions(const Demand &demand) const {
    std::vector<int> numbers;
    numbers.reserve(demand.store->elementAt.size());
    for (int64_t element : demand.store->elementAt)
      numbers.push_back(numberOf(demand, element));
    return numbers;
  }

  SmallVector<StoreTiling> listTilings(const Demand &demand) const {
    using enum StoreTiling::Cut;
    int native = route.problem.lanes;
    int block = std::clamp(unit.blockBits / route.problem.laneBits, 1, native);
    int narrowest = std::clamp(unit.narrowestBits / route.problem.laneBits, 1, native);
    std::vector<int> sources = numberPositions(demand);
    int count = static_cast<int>(sources.size());
    llvm::SmallSetVector<int, 8> widths;
    widths.insert_range(
        std::array{native, heldLanes ? heldLanes : native, std::max(block, native / 2), block});
    if (count <= kMaxScalarStores)
      widths.insert_range(std::array{std::max(1, block / 2), 1});
    SmallVector<StoreTiling> tilings;
    for (int fields = 2; fields <= unit.maxFields && fields < count; ++fields)
      if (int lanes = std::min<int>(native, llvm::bit_floor<unsigned>(count / fields));
          lanes >= std::max(2, narrowest) && sources[fields] == sources[0] + 1 &&
          sources[1] != sources[0] + 1)
        tilings.push_back({Nowhere, lanes, true, fields});
    for (int lanes : widths)
      for (StoreTiling::Cut cut : {Nowhere, AtIrregularSteps, AtRows})
        for (bool hasWholeTail : {false, true})
          tilings.push_back({cut, lanes, hasWholeTail});
    return tilings;
  }

  /// All stores of the group are cut in the same way.
  void chooseTiling() {
    SmallVector<std::pair<size_t, std::vector<int>>> stores;
    for (auto [part, number] : llvm::enumerate(group.demands))
      if (webs.demands[number].store)
        stores.emplace_back(part, numberPositions(webs.demands[number]));
    if (stores.empty())
      return solve();
    std::vector<std::vector<std::vector<Piece>>> tried;
    std::optional<Route> best;
    for (const StoreTiling &tiling : listTilings(webs.demands[group.demands[stores[0].first]])) {
      std::vector<std::vector<Piece>> cuts;
      int leastCost = 0;
      for (auto &[part, sources] : stores)
        for (const Piece &piece :
             cuts.emplace_back(cutStore(*webs.demands[group.demands[part]].store, sources, tiling)))
          leastCost += piece.fields * unit.storeCost +
                       (piece.position % piece.lanes != 0 ? unit.oddOffsetCost : 0);
      if ((best && leastCost >= best->cost) || llvm::is_contained(tried, cuts))
        continue;
      for (auto [store, pieces] : llvm::zip_equal(stores, cuts))
        setPieces(store.first, pieces);
      tried.push_back(std::move(cuts));
      solve();
      route.cost += leastCost;
      if (!best || route.cost < best->cost)
        best = route;
    }
    route = std::move(*best);
  }

  void setPieces(size_t number, ArrayRef<Piece> pieces) {
    ArrayRef<int64_t> elementAt = webs.demands[group.demands[number]].store->elementAt;
    Route::Part &part = route.parts[number] = {.pieces = pieces};
    for (const Piece &piece : pieces) {
      for (int field = 0; field < piece.fields; ++field) {
        Slots &slots = part.registers.emplace_back(piece.lanes, RegisterLayout::padding);
        for (int lane = 0; lane < piece.valid; ++lane)
          slots[lane] = elementAt[piece.position + lane * piece.fields + field];
      }
    }
  }

  /// What it costs to add the constants and scalars of one register.
  int priceExtras(const Demand &demand, ArrayRef<int64_t> slots) const {
    llvm::SmallDenseSet<Value, 8> scalars;
    bool hasConstants = false;
    bool hasPlanned = false;
    for (int64_t element : slots) {
      Value source = element < 0 ? Value() : demand.lanes[element].source;
      if (!source)
        continue;
      if (numbering.contains(source))
        hasPlanned = true;
      else if (isa<VectorType>(source.getType()))
        hasConstants = true;
      else
        scalars.insert(source);
    }
    // One scalar alone is broadcast once for all registers.
    int count = static_cast<int>(scalars.size()) + hasConstants;
    return count == 1 && !hasPlanned ? kInstructionCost / 4 : count * kInstructionCost;
  }

  void solve() {
    route.problem.wanted.clear();
    route.cost = 0;
    for (auto [part, number] : llvm::zip_equal(route.parts, group.demands)) {
      const Demand &demand = webs.demands[number];
      part.first = route.problem.wanted.size();
      for (const Slots &slots : part.registers) {
        route.problem.wanted.push_back(llvm::map_to_vector<16>(
            slots, [&](int64_t element) { return numberOf(demand, element); }));
        route.cost += priceExtras(demand, slots);
      }
    }
    route.plan = &planner.plan(route.problem);
    route.cost += route.plan->cost;
    // Arithmetic can take an operand from memory too.
    for (auto [part, number] : llvm::zip_equal(route.parts, group.demands))
      for (int result : ArrayRef(route.plan->results).slice(part.first, part.registers.size()))
        if (unit.foldsLoads && webs.demands[number].placement.web && result != kAny &&
            route.plan->steps[result].kind == Step::Kind::Load)
          route.cost -= unit.loadCost / 2;
  }

  Webs &webs;
  ShufflePlanner &planner;
  const VectorUnit &unit;
  const Group &group;
  Route route;
  int heldLanes = 0;
  /// The planner's number for each element of each source.
  llvm::SmallDenseMap<Value, std::vector<int>, 4> numbering;
};

} // namespace

Route Router::route(const Group &group) { return RouteBuilder(webs, planner, group).build(); }

} // namespace pleat::registers

// The ways to make one register, without regard to the others that are wanted.

#include "Registers/Shuffles/Network.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/bit.h"

using namespace llvm;

namespace pleat::registers {
namespace {

/// No shuffle costs less, even with a load folded into it.
constexpr int kLeastCostOfJoining = 1;

/// `lanes` consecutive elements of memory, or of an input.
struct Window {
  int first;
  int lanes;
  bool contains(int element) const { return first <= element && element < first + lanes; }
};

class Gatherer {
public:
  Gatherer(Network &network, ArrayRef<int> content)
      : network(network), selector(network.selector), content(content), lanes(content.size()),
        registerLanes(std::max(lanes, selector.getNarrowestLanes())) {}

  /// What takes at most one instruction.
  int tryAtOnce() {
    int node = network.find(content);
    if (node == kAny)
      node = loadRun(content);
    return node != kAny ? node : broadcast(content);
  }

  int tryWay(Gathering way) {
    bool readsMemory = network.isInMemory(*max_element(content));
    bool hasBlocks = lanes > selector.getBlockLanes();
    switch (way) {
    case Gathering::InPlace:
      return readsMemory ? loadInPlace() : kAny;
    case Gathering::Covering:
      return readsMemory ? combineWindows(cover(content, registerLanes, false)) : kAny;
    case Gathering::Aligned:
      return combineWindows(cover(content, network.problem.lanes, true));
    case Gathering::CoveringBlocks:
      return hasBlocks && readsMemory ? gatherBlocks(false) : kAny;
    case Gathering::AlignedBlocks:
      return hasBlocks ? gatherBlocks(true) : kAny;
    case Gathering::Inserts:
      return readsMemory ? insertRuns() : kAny;
    case Gathering::Halves:
      return hasBlocks ? joinHalves() : kAny;
    case Gathering::Fields:
      return readsMemory ? loadField() : kAny;
    case Gathering::Cheapest:
      return network.cheapest(static_cast<int>(Gathering::Cheapest),
                              [&](int each) { return tryWay(static_cast<Gathering>(each)); });
    }
    llvm_unreachable("every way is handled");
  }

  /// Windows of at most `width` lanes that hold all of `elements`, in increasing order.
  SmallVector<Window> cover(ArrayRef<int> elements, int width, bool aligned) const {
    Content sorted(elements);
    sort(sorted);
    SmallVector<Window> windows;
    for (int *next = upper_bound(sorted, kAny); next != sorted.end();) {
      Window window{*next & -width, width};
      if (network.isInMemory(*next)) {
        Stretch stretch = network.getStretch(*next);
        window.lanes = std::min<int>(width, bit_floor<unsigned>(stretch.end - stretch.begin));
        window.first = aligned ? *next - (*next - stretch.begin) % window.lanes : *next;
        int end = std::min(window.first + window.lanes, stretch.end);
        int span = std::lower_bound(next, sorted.end(), end)[-1] - window.first + 1;
        // A load narrower than a register cannot be folded, and so is no cheaper.
        if (!aligned && 2 * span <= window.lanes && window.first + window.lanes > stretch.end)
          window.lanes = static_cast<int>(bit_ceil<unsigned>(span));
        window.first = std::min(window.first, stretch.end - window.lanes);
      }
      windows.push_back(window);
      next = std::lower_bound(next, sorted.end(), window.first + window.lanes);
    }
    return windows;
  }

  static const Window &windowOf(ArrayRef<Window> windows, int element) {
    return *find_if(windows, [&](const Window &window) { return window.contains(element); });
  }

  Pick pickFrom(ArrayRef<Window> windows, int element) {
    if (!network.isInMemory(element))
      return {element / network.problem.lanes, element % network.problem.lanes};
    const Window &window = windowOf(windows, element);
    return {network.load(window.first, window.lanes), element - window.first};
  }

private:
  /// The element that belongs in lane 0, if the others follow it at a distance of `stride`.
  std::optional<int> startOf(ArrayRef<int> run, int stride = 1) const {
    std::optional<int> start;
    for (auto [lane, element] : enumerate(run)) {
      if (element == kAny)
        continue;
      int implied = element - static_cast<int>(lane) * stride;
      if (!network.isInMemory(element) || start.value_or(implied) != implied)
        return std::nullopt;
      start = implied;
    }
    return start;
  }

  int loadRun(ArrayRef<int> run) {
    std::optional<int> start = startOf(run);
    return start ? network.load(*start, static_cast<int>(run.size())) : kAny;
  }

  /// Loads a run that repeats all through `wanted`.
  int broadcast(ArrayRef<int> wanted) {
    Content run(wanted);
    while (run.size() > 1) {
      size_t half = run.size() / 2;
      if (!agree(ArrayRef(run).take_front(half), ArrayRef(run).drop_front(half)))
        return kAny;
      for (size_t lane = 0; lane < half; ++lane)
        run[lane] = std::max(run[lane], run[half + lane]);
      run.truncate(half);
      int length = static_cast<int>(half);
      const ShuffleInstruction *instruction =
          selector.findLoad(ShufflePattern::LoadBroadcast, length, registerLanes);
      // The shortest run that serves has the fewest lanes that may lie outside memory.
      bool canHalve =
          half > 1 &&
          agree(ArrayRef(run).take_front(half / 2), ArrayRef(run).drop_front(half / 2)) &&
          selector.findLoad(ShufflePattern::LoadBroadcast, length / 2, registerLanes);
      if (int loaded = instruction && !canHalve ? loadRun(run) : kAny; loaded != kAny)
        return network.shuffle(
            *instruction, loaded, kAny,
            map_to_vector<16>(seq(registerLanes), [&](int lane) { return lane % length; }));
    }
    return kAny;
  }

  int combineWindows(ArrayRef<Window> windows) {
    Picks picks(lanes);
    for (auto [pick, element] : zip(picks, content))
      if (element != kAny)
        pick = pickFrom(windows, element);
    return combine(picks, windows.size());
  }

  int combine(ArrayRef<Pick> picks, size_t sources) {
    return network.isHopeless(kLeastCostOfJoining * static_cast<int>(sources - 1))
               ? kAny
               : network.combine(picks);
  }

  int loadInPlace() {
    Picks picks(lanes);
    size_t sources = 0;
    // Makes one node of all lanes from `first` on that are alike and have no pick yet.
    auto take = [&](int first, auto isAlike, auto build) {
      Content part(lanes, kAny);
      for (int lane = first; lane < lanes; ++lane)
        if (content[lane] != kAny && picks[lane].node == kAny && isAlike(lane))
          part[lane] = content[lane];
      int node = network.find(part);
      node = node != kAny ? node : build(part);
      for (int lane = first; lane < lanes && node != kAny; ++lane)
        if (part[lane] != kAny)
          picks[lane] = {node, lane};
      return node != kAny;
    };
    for (int first = 0; first < lanes; ++first) {
      int element = content[first];
      if (element == kAny || picks[first].node != kAny)
        continue;
      ++sources;
      auto repeat = [&] {
        return take(
            first, [&](int lane) { return content[lane] == element; },
            [&](ArrayRef<int>) { return broadcast(Content(lanes, element)); });
      };
      auto shift = [&] {
        return take(
            first, [&](int lane) { return content[lane] - lane == element - first; },
            [&](ArrayRef<int> part) {
              int whole = loadRun(part);
              return whole != kAny ? whole : loadRun(dropUnusedLanes(part));
            });
      };
      if (!network.isInMemory(element) ||
          !((count(content, element) > 1 && repeat()) || shift() || repeat()))
        picks[first] = pickFrom(Window{element, 1}, element);
    }
    return combine(picks, sources);
  }

  int gatherBlocks(bool aligned) {
    int block = selector.getBlockLanes();
    // Layer j holds, in each block, the j-th window that this block of the result needs.
    SmallVector<Content, 4> layers;
    Picks picks(lanes);
    for (int start = 0; start < lanes; start += block) {
      SmallVector<Window> windows = cover(content.slice(start, block), block, aligned);
      if (layers.size() < windows.size())
        layers.resize(windows.size(), Content(lanes, kAny));
      for (auto [layer, window] : zip(layers, windows))
        for (int lane = 0; lane < window.lanes; ++lane)
          layer[start + lane] = getHeld(window.first + lane);
      for (int lane = start; lane < start + block; ++lane) {
        if (content[lane] == kAny)
          continue;
        const Window &window = windowOf(windows, content[lane]);
        picks[lane] = {static_cast<int>(&window - windows.data()),
                       start + content[lane] - window.first};
      }
    }
    SmallVector<int> nodes;
    for (const Content &layer : layers) {
      Gatherer blocks(network, dropUnusedLanes(layer));
      int node = blocks.tryAtOnce();
      if (node == kAny)
        node = network.cheapest(3, [&](int way) {
          return blocks.tryWay(
              std::array{Gathering::Inserts, Gathering::Aligned, Gathering::InPlace}[way]);
        });
      nodes.push_back(node);
      if (network.isHopeless(0))
        return kAny;
    }
    for (Pick &pick : picks)
      pick.node = pick.node == kAny ? kAny : nodes[pick.node];
    return combine(picks, layers.size());
  }

  /// `element` if there is such a one: a lane of an input may be unused, or repeat another.
  int getHeld(int element) const {
    if (network.isInMemory(element))
      return element;
    const Content &input = network.problem.inputs[element / network.problem.lanes];
    int lane = element % network.problem.lanes;
    return lane < std::ssize(input) && input[lane] == element ? element : kAny;
  }

  int insertRuns() {
    for (int run = lanes / 2; run > 0; run /= 2)
      if (int node = network.cheapest(1, [&](int) { return insertRuns(run); }); node != kAny)
        return node;
    return kAny;
  }

  int insertRuns(int run) {
    const ShuffleInstruction *instruction =
        selector.findLoad(ShufflePattern::LoadInsert, run, registerLanes);
    if (!instruction)
      return kAny;
    // The first load takes as many runs as follow one another.
    int done = lanes / 2;
    int node = kAny;
    while (done >= run && (node = loadRun(content.take_front(done))) == kAny)
      done /= 2;
    if (node == kAny)
      return kAny;
    for (; done < lanes; done += run) {
      ArrayRef<int> part = content.slice(done, run);
      if (*max_element(part) == kAny)
        continue;
      int loaded = loadRun(part);
      if (loaded == kAny)
        return kAny;
      Mask mask(registerLanes, kAny);
      for (int lane = 0; lane < done + run; ++lane)
        mask[lane] = lane < done ? lane : registerLanes + lane - done;
      node = network.shuffle(*instruction, node, loaded, std::move(mask));
    }
    return node;
  }

  int joinHalves() {
    int half = lanes / 2;
    Picks picks(lanes);
    for (int start : {0, half}) {
      int node = gather(network, content.slice(start, half), Gathering::Cheapest);
      for (int lane = 0; lane < half; ++lane)
        if (content[start + lane] != kAny)
          picks[start + lane] = {node, lane};
      if (network.isHopeless(kLeastCostOfJoining))
        return kAny;
    }
    return network.combine(picks);
  }

  int loadField() {
    for (int fields = 2; fields <= selector.unit.maxFields && lanes == registerLanes; ++fields) {
      std::optional<int> start = startOf(content, fields);
      if (!start || !network.isInMemory(*start))
        continue;
      int field = (*start - network.getStretch(*start).begin) % fields;
      // LLVM shortens a load whose last element is not used, and then loads it in pieces.
      int last = *start - field + lanes * fields - 1;
      bool isAllUsed = any_of(network.problem.wanted,
                              [&](const Content &wanted) { return is_contained(wanted, last); });
      return field < 0 || !isAllUsed ? kAny
                                     : network.loadField(*start - field, lanes, fields, field);
    }
    return kAny;
  }

  Network &network;
  Selector &selector;
  ArrayRef<int> content;
  int lanes;
  int registerLanes;
};

} // namespace

int gather(Network &network, ArrayRef<int> content, Gathering way) {
  if (*max_element(content) == kAny)
    return kAny;
  Gatherer gatherer(network, dropUnusedLanes(content));
  int node = gatherer.tryAtOnce();
  if (node == kAny)
    node = network.cheapest(1, [&](int) { return gatherer.tryWay(way); });
  return node != kAny ? node : gatherer.tryWay(Gathering::Cheapest);
}

std::vector<int> spreadThenBlend(Network &network, ArrayRef<Content> wanted) {
  struct Spread {
    int window;
    Content content;
  };
  std::vector<Spread> spreads;
  std::vector<Picks> picks;
  for (const Content &content : wanted) {
    Picks &lanes = picks.emplace_back(content.size());
    for (Window window : Gatherer(network, content).cover(content, network.problem.lanes, true)) {
      Content part(network.problem.lanes, kAny);
      for (auto [lane, element] : enumerate(content))
        if (window.contains(element) && lanes[lane].node == kAny)
          part[lane] = element;
      auto spread = find_if(spreads, [&](const Spread &other) {
        return other.window == window.first && agree(other.content, part);
      });
      if (spread == spreads.end())
        spread = spreads.insert(spread, {window.first, part});
      for (auto [lane, element] : enumerate(part)) {
        if (element == kAny)
          continue;
        spread->content[lane] = element;
        lanes[lane] = {static_cast<int>(spread - spreads.begin()), static_cast<int>(lane)};
      }
    }
  }
  SmallVector<int> nodes;
  for (const Spread &spread : spreads)
    nodes.push_back(gather(network, spread.content, Gathering::Aligned));
  std::vector<int> results;
  for (Picks &lanes : picks) {
    for (Pick &pick : lanes)
      pick.node = pick.node == kAny ? kAny : nodes[pick.node];
    results.push_back(network.combine(lanes));
  }
  return results;
}

} // namespace pleat::registers

// Plans all registers of a movement together, so that they share shuffles.
//
// The search runs backwards. Undoing an exchange leaves two half-empty registers for each wanted
// one. Where the elements of one half are those of another plus a constant, the two fit in one
// register, so the number of registers stays the same while each has half as many sources. For a
// transpose this is a path over permutations of index bits, one instruction an edge. Working on
// element numbers, it also takes padding, odd sizes and rows at any offset in memory.

#include "Registers/Shuffles/Network.h"
#include "Support/Sorting.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/ErrorHandling.h"

using namespace llvm;

namespace pleat::registers {
namespace {

/// How many states of one depth are searched on, how many of those are priced, and how many paths
/// are then tried on all registers.
constexpr size_t kBeamWidth = 24;
constexpr size_t kPricedStates = 6;
constexpr size_t kTriedPaths = 3;

struct Move {
  const Exchange *exchange;
  /// What is added to the elements of the exchange's first result to give those of its second.
  int distance;
};
using Path = SmallVector<Move, 4>;

/// The registers that a move needs, and how it makes its results from them.
struct Round {
  std::vector<Content> needed;
  std::vector<Picks> results;
};

int firstElement(ArrayRef<int> content) {
  const int *first = find_if(content, [](int element) { return element != kAny; });
  return first == content.end() ? kAny : *first;
}

/// Whether `b` is `a` plus `distance`, in the first lane of `a` that matters and wherever both do.
bool isShifted(ArrayRef<int> a, ArrayRef<int> b, int distance) {
  size_t lane = find_if(a, [](int element) { return element != kAny; }) - a.begin();
  return a.size() == b.size() && lane < a.size() && b[lane] == a[lane] + distance &&
         agree(a, b, distance);
}

/// The lanes of an exchange's result that come from `input`, in the order of the first input's.
SmallVector<int, 16> lanesFrom(const Exchange &exchange, int input) {
  const Mask &mask = exchange.masks[0];
  int lanes = mask.size();
  auto result = filter_to_vector<16>(seq(lanes), [&](int at) { return mask[at] / lanes == input; });
  sort(result, [&](int a, int b) { return mask[a] < mask[b]; });
  return result;
}

Round undo(const Move &move, ArrayRef<Content> wanted) {
  const Exchange &exchange = *move.exchange;
  int lanes = exchange.masks[0].size();
  std::array sides{lanesFrom(exchange, 0), lanesFrom(exchange, 1)};
  struct Half {
    Content content;
    int needed = kAny;
    int variant = 0;
  };
  std::vector<Half> halves;
  std::vector<std::array<size_t, 2>> halvesOf(wanted.size());
  for (auto [content, numbers] : zip(wanted, halvesOf)) {
    if (std::ssize(content) != lanes)
      continue;
    for (auto [side, number] : zip(sides, numbers)) {
      Content half = map_to_vector<16>(side, [&](int lane) { return content[lane]; });
      number = find_if(halves, [&](const Half &h) { return h.content == half; }) - halves.begin();
      if (number == halves.size())
        halves.push_back({std::move(half)});
    }
  }
  auto laneOf = [&](const Half &half, size_t at) {
    return exchange.masks[half.variant][sides[0][at]];
  };

  Round round;
  auto order = to_vector(make_pointer_range(halves));
  sortBy(order, [](Half *half) { return firstElement(half->content); });
  for (Half *low : order) {
    if (low->needed != kAny)
      continue;
    Half **high = find_if(order, [&](Half *other) {
      return other->needed == kAny && isShifted(low->content, other->content, move.distance);
    });
    Content &needed = round.needed.emplace_back(lanes, kAny);
    for (Half *half : {low, high == order.end() ? low : *high}) {
      half->needed = static_cast<int>(round.needed.size()) - 1;
      half->variant = half != low;
      for (auto [at, element] : enumerate(half->content))
        needed[laneOf(*half, at)] = element;
    }
  }
  for (auto [content, numbers] : zip(wanted, halvesOf)) {
    Picks &picks = round.results.emplace_back(content.size());
    if (std::ssize(content) == lanes) {
      for (auto [side, number] : zip(sides, numbers))
        for (auto [at, lane] : enumerate(side))
          picks[lane] = {halves[number].needed, laneOf(halves[number], at)};
    } else {
      for (auto [lane, pick] : enumerate(picks))
        pick = {static_cast<int>(round.needed.size()), static_cast<int>(lane)};
      round.needed.push_back(content);
    }
    for (auto [pick, element] : zip(picks, content))
      pick.node = element == kAny ? kAny : pick.node;
  }
  return round;
}

/// Makes narrow registers side by side in ones of `lanes` lanes, from which they are then cut.
Round join(ArrayRef<Content> wanted, int lanes) {
  Round round;
  for (const Content &content : wanted) {
    if (round.needed.empty() || round.needed.back().size() % content.size() != 0 ||
        std::ssize(round.needed.back()) == lanes)
      round.needed.emplace_back();
    Content &joined = round.needed.back();
    Picks &picks = round.results.emplace_back();
    for (int element : content) {
      picks.push_back({element == kAny ? kAny : static_cast<int>(round.needed.size()) - 1,
                       static_cast<int>(joined.size())});
      joined.push_back(element);
    }
  }
  for (Content &joined : round.needed)
    joined.resize(PowerOf2Ceil(joined.size()), kAny);
  return round;
}

/// Searches on one register, which stands for all that differ from it by a constant.
class PathSearch {
public:
  PathSearch(const Problem &problem, Selector &selector) : problem(problem), selector(selector) {}

  std::vector<Path> run(ArrayRef<Content> wanted) {
    search({}, wanted);
    // Registers that differ only in which blocks they hold may be made together.
    int lanes = getTypical(wanted).size();
    int block = selector.getBlockLanes();
    for (const Exchange &exchange : selector.getExchanges(lanes)) {
      if (lanes <= block || exchange.masks[0][block] != lanes)
        continue;
      Move move{&exchange, block};
      std::vector<Content> needed = undo(move, wanted).needed;
      if (needed.size() <= wanted.size()) {
        found.push_back({getTypical(needed), {move}, exchange.cost});
        found.back().cost += price(found.back().content);
        search({move}, needed);
      }
      break;
    }
    sortBy(found, [](const State &state) { return state.cost; });
    std::vector<Path> paths;
    for (const State &state : ArrayRef(found).take_front(kTriedPaths))
      paths.push_back(state.path);
    return paths;
  }

private:
  struct State {
    Content content;
    Path path;
    int cost = 0;
    int scatter = 0;
    int disorder = 0;
  };

  static const Content &getTypical(ArrayRef<Content> wanted) {
    return *min_element(wanted, [](const Content &a, const Content &b) {
      auto rank = [](const Content &content) {
        return std::pair(count(content, kAny) - std::ssize(content), firstElement(content));
      };
      return rank(a) < rank(b);
    });
  }

  /// How many blocks, and how many registers, it takes to cover `content`.
  int getScatter(Content content) const {
    sort(content);
    int firstInMemory = static_cast<int>(problem.inputs.size()) * problem.lanes;
    int windows = 0;
    for (int width : {selector.getBlockLanes(), problem.lanes}) {
      int end = 0;
      for (int element : content) {
        if (element < end)
          continue;
        end = (element < firstInMemory ? element & -width : element) + width;
        ++windows;
      }
    }
    return windows;
  }

  /// How many bits of the lane number differ from the bit that they stand for in the source.
  static int getDisorder(ArrayRef<int> content) {
    int disorder = 0;
    int lanes = content.size();
    for (int low = 1; low < lanes; low *= 2) {
      int step = content[low] - content[0];
      if (step <= 0 || step >= lanes)
        continue;
      disorder += step != low;
      for (int high = 2 * low; high < lanes; high *= 2)
        disorder += content[high] > content[0] && content[high] < content[low] ? lanes : 0;
    }
    return disorder;
  }

  int price(ArrayRef<int> content) {
    Network network(problem, selector);
    gather(network, content, Gathering::Cheapest);
    return network.getCost();
  }

  void extend(const State &state, Move move, std::vector<State> &next) {
    int lanes = state.content.size();
    State moved{Content(lanes, kAny), state.path, state.cost + move.exchange->cost};
    for (auto [variant, mask] : enumerate(move.exchange->masks))
      for (auto [from, element] : zip(mask, state.content))
        if (from < lanes && element != kAny)
          moved.content[from] = variant ? element + move.distance : element;
    if (!all_of(moved.content, [&](int element) { return element == kAny || exists(element); }))
      return;
    moved.scatter = getScatter(moved.content);
    if (firstElement(moved.content) == kAny || moved.scatter >= state.scatter ||
        !seen.insert(asKey(moved.content)).second)
      return;
    moved.disorder = getDisorder(moved.content);
    moved.path.push_back(move);
    next.push_back(std::move(moved));
  }

  bool exists(int element) const {
    if (size_t input = element / problem.lanes; input < problem.inputs.size())
      return is_contained(problem.inputs[input], element) &&
             problem.inputs[input][element % problem.lanes] == element;
    auto stretch = partition_point(problem.memory, [&](Stretch s) { return s.end <= element; });
    return stretch != problem.memory.end() && stretch->begin <= element;
  }

  void search(const Path &start, ArrayRef<Content> wanted) {
    const Content &typical = getTypical(wanted);
    SmallVector<int> distances;
    for (int distance = 1; distance < problem.lanes; distance *= 2)
      if (any_of(wanted, [&](const Content &other) { return isShifted(typical, other, distance); }))
        distances.push_back(distance);
    std::vector<State> level{
        {typical, start, start.empty() ? 0 : start[0].exchange->cost, getScatter(typical)}};
    while (!level.empty()) {
      std::vector<State> next;
      for (const State &state : level)
        for (const Exchange &exchange : selector.getExchanges(static_cast<int>(typical.size())))
          for (int distance : distances)
            if (none_of(drop_begin(state.path, start.size()),
                        [&](const Move &move) { return move.distance == distance; }))
              extend(state, {&exchange, distance}, next);
      sortBy(next,
             [](const State &state) { return state.cost + 4 * state.scatter + state.disorder; });
      next.resize(std::min(next.size(), kBeamWidth));
      std::optional<State> best;
      for (State state : ArrayRef(next).take_front(kPricedStates)) {
        // Pricing is slow while there are many sources, and such a state is rarely the last.
        if (state.path.size() < start.size() + distances.size() && state.scatter > 8)
          continue;
        state.cost += price(state.content);
        if (!best || state.cost < best->cost)
          best = state;
      }
      if (best)
        found.push_back(*best);
      level = std::move(next);
    }
  }

  const Problem &problem;
  Selector &selector;
  StringSet<> seen;
  std::vector<State> found;
};

class Solver {
public:
  Solver(const Problem &problem, Selector &selector) : problem(problem), selector(selector) {}

  ShufflePlan run() {
    tryPaths({});
    if (hasShuffles())
      if (Round joined = join(problem.wanted, problem.lanes);
          joined.needed.size() < problem.wanted.size())
        tryPaths(joined);
    return std::move(*best);
  }

private:
  bool hasShuffles() const { return best->countShuffles() > 0; }

  /// `last` has the round that ends every path, if there is one.
  void tryPaths(ArrayRef<Round> last) {
    ArrayRef<Content> wanted = last.empty() ? problem.wanted : last.front().needed;
    if (wanted.size() > 1)
      for (const Path &path : PathSearch(problem, selector).run(wanted))
        tryPath(path, last);
    tryPath({}, last);
  }

  void tryPath(const Path &path, std::vector<Round> rounds) {
    rounds.reserve(rounds.size() + path.size());
    ArrayRef<Content> needed = rounds.empty() ? problem.wanted : rounds.back().needed;
    for (const Move &move : path)
      needed = rounds.emplace_back(undo(move, needed)).needed;
    int later = 0;
    for (const Round &round : rounds)
      later += static_cast<int>(round.results.size()) * kInstructionCost / 2;

    // The cheapest way for each register alone overlooks what later ones could share.
    using enum Gathering;
    for (Gathering way : {Cheapest, Aligned, AlignedBlocks, Fields}) {
      if ((way == Fields && selector.unit.maxFields == 1) ||
          (way == AlignedBlocks && problem.lanes <= selector.getBlockLanes()))
        continue;
      Network network(problem, selector);
      std::vector<int> nodes;
      for (const Content &content : needed) {
        nodes.push_back(gather(network, content, way));
        if (best && nodes.size() % 4 == 0 && network.getCost() + later >= best->cost)
          break;
      }
      if (nodes.size() == needed.size())
        complete(network, nodes, rounds);
      if (needed.size() == 1 || !hasShuffles())
        return;
    }
    if (path.size() <= 1) {
      Network network(problem, selector);
      complete(network, spreadThenBlend(network, needed), rounds);
    }
  }

  void complete(Network &network, std::vector<int> nodes, ArrayRef<Round> rounds) {
    for (const Round &round : reverse(rounds)) {
      std::vector<int> results;
      for (Picks picks : round.results) {
        for (Pick &pick : picks)
          pick.node = pick.node == kAny ? kAny : nodes[pick.node];
        results.push_back(network.combine(picks));
      }
      nodes = std::move(results);
    }
    ShufflePlan plan = network.finish(nodes);
    if (!best || plan.cost < best->cost)
      best = std::move(plan);
  }

  const Problem &problem;
  Selector &selector;
  std::optional<ShufflePlan> best;
};

} // namespace

Selector &ShufflePlanner::getSelector(int laneBits) {
  return selectors.try_emplace(laneBits, unit, laneBits).first->second;
}

const ShufflePlan &ShufflePlanner::plan(const Problem &problem) {
  std::vector<int> key{problem.laneBits, problem.lanes, static_cast<int>(problem.inputs.size()),
                       static_cast<int>(problem.memory.size())};
  for (const Stretch &stretch : problem.memory)
    append_values(key, stretch.begin, stretch.end);
  for (const Content &content : concat<const Content>(problem.inputs, problem.wanted)) {
    key.push_back(static_cast<int>(content.size()));
    append_range(key, content);
  }
  auto [entry, isNew] = plans.try_emplace(asKey(key));
  if (isNew) {
    entry->second = Solver(problem, getSelector(problem.laneBits)).run();
    if (!entry->second.solves(problem))
      report_fatal_error("the shuffle planner made a wrong plan");
  }
  return entry->second;
}

} // namespace pleat::registers

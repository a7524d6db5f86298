#include "Registers/Shuffles/Network.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace llvm;

namespace pleat::registers {
namespace {

/// The nodes that `picks` reads, in the order of their first lanes.
SmallVector<int, 8> getSources(ArrayRef<Pick> picks) {
  SmallVector<int, 8> sources;
  for (const Pick &pick : picks)
    if (pick.node != kAny && !is_contained(sources, pick.node))
      sources.push_back(pick.node);
  return sources;
}

int lanesFor(int highest) { return static_cast<int>(bit_ceil(static_cast<unsigned>(highest + 1))); }

} // namespace

bool agree(ArrayRef<int> a, ArrayRef<int> b, int shift) {
  return std::ranges::equal(a, b,
                            [&](int x, int y) { return x == kAny || y == kAny || x + shift == y; });
}

ArrayRef<int> dropUnusedLanes(ArrayRef<int> content) {
  int last = static_cast<int>(content.size()) - 1;
  while (last > 0 && content[last] == kAny)
    --last;
  return content.take_front(lanesFor(last));
}

Network::Network(const Problem &problem, Selector &selector)
    : problem(problem), selector(selector),
      firstInMemory(static_cast<int>(problem.inputs.size()) * problem.lanes) {
  for (auto [number, content] : enumerate(problem.inputs))
    add({Step::Kind::Input, static_cast<int>(content.size()), static_cast<int>(number)}, content);
}

int Network::add(Step step, Content content) {
  int cost = 0;
  if (step.kind == Step::Kind::Load) {
    // The fields of a record come with the first that is asked for.
    bool isLoaded = step.fields > 1 && any_of(nodes, [&](const Node &node) {
                      return node.step.fields == step.fields && node.step.first == step.first &&
                             node.step.lanes == step.lanes;
                    });

    bool isOdd = (step.first - getStretch(step.first).begin) % step.lanes != 0;
    // A load of records takes no offset, so its address is one more instruction.
    int extra = step.fields > 1 ? kInstructionCost : isOdd * selector.unit.oddOffsetCost;
    cost = isLoaded ? 0 : selector.unit.loadCost * step.fields + extra;
  } else if (step.kind == Step::Kind::Shuffle) {
    cost = step.instruction->cost;
    if (step.instruction->maskCost && none_of(nodes, [&](const Node &node) {
          return node.step.instruction == step.instruction && node.step.mask == step.mask;
        }))
      cost += step.instruction->maskCost;
  }
  nodes.push_back({std::move(step), std::move(content), cost});
  return static_cast<int>(nodes.size()) - 1;
}

int Network::find(ArrayRef<int> content) const {
  content = dropUnusedLanes(content);
  size_t first = find_if(content, [](int element) { return element != kAny; }) - content.begin();
  if (first == content.size())
    return kAny;
  for (const Node &node : nodes) {
    const Content &held = node.content;
    if (held.size() >= content.size() && held[first] == content[first] &&
        std::equal(content.begin(), content.end(), held.begin(),
                   [](int wanted, int there) { return wanted == kAny || wanted == there; }))
      return static_cast<int>(&node - nodes.data());
  }
  return kAny;
}

int Network::findPicks(ArrayRef<Pick> picks) const {
  Content content;
  for (const Pick &pick : picks)
    content.push_back(pick.node == kAny ? kAny : nodes[pick.node].content[pick.lane]);
  return find(content);
}

const Stretch &Network::getStretch(int element) const {
  return *partition_point(problem.memory,
                          [&](const Stretch &stretch) { return stretch.end <= element; });
}

int Network::load(int first, int lanes) { return loadField(first, lanes, 1, 0); }

int Network::loadField(int first, int lanes, int fields, int field) {
  if (!isInMemory(first) || first + lanes * fields > problem.memory.back().end)
    return kAny;
  const Stretch &stretch = getStretch(first);
  if (first < stretch.begin || first + lanes * fields > stretch.end)
    return kAny;
  Content content;
  for (int lane = 0; lane < lanes; ++lane)
    content.push_back(first + lane * fields + field);
  int known = find(content);
  return known != kAny
             ? known
             : add({Step::Kind::Load, lanes, first, kAny, fields, field}, std::move(content));
}

int Network::shuffle(const ShuffleInstruction &instruction, int first, int second, Mask mask) {
  int lanes = mask.size();
  Content content(lanes, kAny);
  std::array<bool, 2> isRead{};
  for (int lane = 0; lane < lanes; ++lane) {
    int &from = mask[lane];
    if (from == kAny)
      continue;
    const Content &source = nodes[from < lanes ? first : second].content;
    if (from % lanes < std::ssize(source))
      content[lane] = source[from % lanes];
    if (content[lane] == kAny)
      from = kAny;
    else
      isRead[from / lanes] = true;
  }
  if (int known = find(content); known != kAny)
    return known;
  if (first == second || !isRead[0] || !isRead[1]) {
    for (int &from : mask)
      from = from == kAny ? kAny : from % lanes;
    first = isRead[0] ? first : second;
    second = kAny;
  }
  return add({Step::Kind::Shuffle, lanes, first, second, 1, 0, &instruction, std::move(mask)},
             std::move(content));
}

int Network::combineTwo(ArrayRef<Pick> picks, ArrayRef<int> sources) {
  if (int known = findPicks(picks); known != kAny || sources.empty())
    return known;
  int highest = selector.getNarrowestLanes() - 1;
  for (auto [lane, pick] : enumerate(picks))
    if (pick.node != kAny)
      highest = std::max({highest, static_cast<int>(lane), pick.lane});
  int lanes = lanesFor(highest);
  Mask mask(lanes, kAny);
  for (auto [lane, pick] : enumerate(picks))
    if (pick.node != kAny)
      mask[lane] = pick.node == sources[0] ? pick.lane : lanes + pick.lane;
  const Recipe &recipe = selector.select(mask);
  SmallVector<int, 8> registers{sources.front(), sources.back()};
  for (const Recipe::Step &step : recipe.steps)
    registers.push_back(
        shuffle(*step.instruction, registers[step.first], registers[step.second], step.mask));
  return registers[recipe.result];
}

/// Combines the first `split` sources, then the others, and then the two results.
int Network::combineParts(ArrayRef<Pick> picks, ArrayRef<int> sources, size_t split, bool chain) {
  Picks joined(picks);
  for (ArrayRef<int> some : {sources.take_front(split), sources.drop_front(split)}) {
    if (some.size() == 1)
      continue;
    Picks part(picks);
    for (Pick &pick : part)
      if (!is_contained(some, pick.node))
        pick = {};
    int node = combineInOrder(part, chain);
    for (auto [lane, pick] : enumerate(part))
      if (pick.node != kAny)
        joined[lane] = {node, static_cast<int>(lane)};
  }
  return combineTwo(joined, getSources(joined));
}

int Network::combineInOrder(ArrayRef<Pick> picks, bool chain) {
  SmallVector<int, 8> sources = getSources(picks);
  if (sources.size() <= 2)
    return combineTwo(picks, sources);
  return combineParts(picks, sources, chain ? sources.size() - 1 : (sources.size() + 1) / 2, chain);
}

int Network::blendThenPermute(ArrayRef<Pick> picks) {
  Picks blend(problem.lanes);
  for (const Pick &pick : picks) {
    if (pick.node == kAny)
      continue;
    int before = std::exchange(blend[pick.lane], pick).node;
    if (before != kAny && before != pick.node)
      return kAny;
  }
  // In the order of the nodes, so that other registers find the same masks.
  SmallVector<int, 8> sources = getSources(picks);
  sort(sources);
  int node = combineParts(blend, sources, sources.size() - 1, /*chain=*/true);
  Picks permuted(picks);
  for (Pick &pick : permuted)
    pick.node = pick.node == kAny ? kAny : node;
  return combineTwo(permuted, node);
}

/// Undoes the cheapest exchange that parts the sources in two, and so on down.
int Network::combineByExchanges(ArrayRef<Pick> picks) {
  SmallVector<int, 8> sources = getSources(picks);
  if (sources.size() <= 2)
    return combineTwo(picks, sources);
  int lanes = std::max<int>(picks.size(), selector.getNarrowestLanes());
  std::array<Picks, 2> best;
  const Mask *bestMask = nullptr;
  std::pair<int, int> bestScore;
  for (const Exchange &exchange : selector.getExchanges(lanes)) {
    for (const Mask &mask : exchange.masks) {
      std::array<Picks, 2> parts{Picks(lanes), Picks(lanes)};
      int inPlace = 0;
      for (auto [pick, from] : zip(picks, mask)) {
        parts[from / lanes][from % lanes] = pick;
        inPlace += pick.node != kAny && pick.lane == from % lanes;
      }
      size_t first = getSources(parts[0]).size();
      size_t second = getSources(parts[1]).size();
      std::pair score(-exchange.cost, inPlace);
      if (first && second && first + second == sources.size() && (!bestMask || score > bestScore)) {
        best = parts;
        bestMask = &mask;
        bestScore = score;
      }
    }
  }
  if (!bestMask)
    return combineInOrder(picks, /*chain=*/false);
  std::array<int, 2> parts{combineByExchanges(best[0]), combineByExchanges(best[1])};
  Picks joined(picks);
  for (auto [pick, from] : zip(joined, *bestMask))
    if (pick.node != kAny)
      pick = {parts[from / lanes], from % lanes};
  return combineTwo(joined, getSources(joined));
}

int Network::combine(ArrayRef<Pick> picks) {
  SmallVector<int, 8> sources = getSources(picks);
  if (sources.size() <= 2)
    return combineTwo(picks, sources);
  return cheapest(4, [&](int way) {
    return way == 0   ? blendThenPermute(picks)
           : way == 1 ? combineByExchanges(picks)
                      : combineInOrder(picks, /*chain=*/way == 3);
  });
}

int Network::cheapest(int count, function_ref<int(int)> build) {
  SaveAndRestore start(trialStart, nodes.size());
  SaveAndRestore cost(costToBeat, std::numeric_limits<int>::max());
  std::vector<Node> kept;
  int best = kAny;
  for (int way = 0; way < count && costToBeat > 0; ++way) {
    int node = build(way);
    if (node != kAny && !isHopeless(0)) {
      best = node;
      costToBeat = getCost(trialStart);
      kept.assign(std::make_move_iterator(nodes.begin() + trialStart),
                  std::make_move_iterator(nodes.end()));
    }
    nodes.erase(nodes.begin() + trialStart, nodes.end());
  }
  move(kept, std::back_inserter(nodes));
  return best;
}

bool Network::isHopeless(int more) const { return getCost(trialStart) + more >= costToBeat; }

int Network::getCost(size_t first) const {
  ArrayRef<Node> added = ArrayRef(nodes).drop_front(first);
  SmallVector<int, 64> uses(added.size());
  auto isAdded = [&](int node) { return std::cmp_greater_equal(node, first); };
  int cost = 0;
  for (const Node &node : added) {
    cost += node.cost;
    if (node.step.kind == Step::Kind::Shuffle)
      for (int input : {node.step.first, node.step.second})
        if (isAdded(input))
          ++uses[input - first];
  }
  auto folds = [&](int input) {
    return isAdded(input) && uses[input - first] == 1 && nodes[input].step.kind == Step::Kind::Load;
  };
  for (const Node &node : added) {
    const Step &step = node.step;
    if (step.kind != Step::Kind::Shuffle)
      continue;
    int last = step.second == kAny ? step.first : step.second;
    for (int input : {step.first, step.second})
      if (isAdded(input) && nodes[input].step.kind == Step::Kind::Load &&
          getLanes(input) * problem.laneBits < selector.unit.narrowestLoadBits &&
          (!step.isPartOfLoad() || input != last))
        cost += 2 * kInstructionCost / uses[input - first];
    if (step.isPartOfLoad())
      cost -= folds(last) ? selector.unit.loadCost : 0;
    else if (selector.unit.foldsLoads && folds(last) && getLanes(last) == step.lanes)
      // It is no longer an instruction, but still takes a load port.
      cost += step.instruction->foldCost - selector.unit.loadCost * 3 / 4;
  }
  return cost;
}

ShufflePlan Network::finish(ArrayRef<int> results) const {
  std::vector<bool> isLive(nodes.size());
  auto keep = [&](int node) {
    if (node != kAny)
      isLive[node] = true;
  };
  for_each(results, keep);
  for (size_t node = nodes.size(); node-- > 0;) {
    if (const Step &step = nodes[node].step; isLive[node] && step.kind == Step::Kind::Shuffle) {
      keep(step.first);
      keep(step.second);
    }
  }
  ShufflePlan plan{.cost = getCost()};
  std::vector<int> numbers(nodes.size());
  auto renumber = [&](int node) { return node == kAny ? kAny : numbers[node]; };
  for (auto [number, node] : enumerate(nodes)) {
    if (!isLive[number]) {
      plan.cost -= node.cost;
      continue;
    }
    numbers[number] = static_cast<int>(plan.steps.size());
    Step &step = plan.steps.emplace_back(node.step);
    if (step.kind == Step::Kind::Shuffle) {
      step.first = renumber(step.first);
      step.second = renumber(step.second);
    }
  }
  transform(results, std::back_inserter(plan.results), renumber);
  return plan;
}

} // namespace pleat::registers

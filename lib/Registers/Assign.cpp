// Chooses a layout for each web from a few candidates. The cost of a choice is the sum, weighted by
// loop depth, of the web's instructions, the real plans of the movements around it, and its spills.
// Webs are settled one at a time, and again when a neighbour changes. Every change lowers the
// total.

#include "Dialect/Registers/Registers.h"
#include "Registers/Routes.h"
#include "Registers/Steps.h"
#include "Support/Sorting.h"

using namespace mlir;

namespace pleat::registers {
namespace {

constexpr int kMaxSweeps = 3;
constexpr size_t kMaxCandidates = 16;
/// The registers that a loop needs beside those that it carries.
constexpr int kWorkingRegisters = 2;

using Tail = RegisterLayout::Tail;

class Candidates {
public:
  Candidates(const Webs &webs, const Web &web)
      : webs(webs), web(web), elements(web.type.getNumElements()) {
    list.push_back(web.layout);
    Sizes shape =
        llvm::filter_to_vector<4>(web.type.getShape(), [](int64_t size) { return size > 1; });
    auto inOrder = llvm::to_vector(llvm::seq(elements));
    addRuns(inOrder, elements);
    for (int group : web.groups) {
      for (int demand : webs.groups[group].demands)
        if (webs.demands[demand].placement.web == &web)
          followSources(webs.demands[demand]);
      followUsers(webs.groups[group]);
    }
    if (shape.size() < 2)
      return;
    addRuns(inOrder, shape.back());
    if (shape.size() > 2)
      addRuns(inOrder, shape.back() * shape[shape.size() - 2]);
    int64_t rows = elements / shape.back();
    addRuns(llvm::map_to_vector(inOrder,
                                [&](int64_t at) { return at % rows * shape.back() + at / rows; }),
            rows);
  }

  /// The first is the present layout.
  std::vector<RegisterLayout> list;

private:
  void add(RegisterLayout layout) {
    int64_t mostSlots = 2 * llvm::alignTo(elements, web.mostLanes);
    if (list.size() < kMaxCandidates && std::ssize(layout.slots) <= mostSlots &&
        layout.findMissing(elements) == RegisterLayout::padding &&
        !llvm::is_contained(list, layout))
      list.push_back(std::move(layout));
  }

  void addRuns(ArrayRef<int64_t> order, int64_t run) {
    int64_t above = llvm::PowerOf2Ceil(run);
    auto below = static_cast<int64_t>(llvm::bit_floor<uint64_t>(run));
    for (int64_t native : {web.mostLanes, web.fewestLanes})
      for (int64_t lanes : {above, below})
        add(RegisterLayout::ofRuns(order, run, std::min(lanes, native), Tail::Overlapping));
  }

  /// Adds registers as they are, less those that hold nothing or repeat another.
  void addRegisters(ArrayRef<Slots> registers) {
    if (registers.empty())
      return;
    RegisterLayout layout{{std::ssize(registers.front())}};
    for (auto [number, slots] : llvm::enumerate(registers)) {
      if (*llvm::max_element(slots) < 0 || llvm::is_contained(registers.take_front(number), slots))
        continue;
      llvm::append_range(layout.slots, slots);
      layout.slots.resize(llvm::alignTo(layout.slots.size(), layout.getLanes()),
                          RegisterLayout::padding);
    }
    add(std::move(layout));
  }

  /// The layouts in which the lanes of `demand` have least far to move from where they lie.
  void followSources(const Demand &demand) {
    struct Origin {
      int64_t source;
      int64_t slot;
      int64_t lanes;
    };
    std::vector<Origin> origins(elements, {-1, 0, 0});
    std::vector<Slots> unmoved;
    for (auto [number, source] : llvm::enumerate(webs.groups[demand.group].sources)) {
      auto held = webs.placements.find(source);
      RegisterLayout layout =
          held != webs.placements.end()
              ? held->second.getLayout()
              : RegisterLayout{{web.fewestLanes},
                               webs.accesses.at(source.getDefiningOp())->elementAt};
      std::vector<int64_t> becomes(countElements(source.getType()), RegisterLayout::padding);
      std::vector<int64_t> slotOf(becomes.size());
      for (auto [slot, element] : llvm::enumerate(layout.slots))
        if (element >= 0)
          slotOf[element] = static_cast<int64_t>(slot);
      for (auto [element, lane] : llvm::enumerate(demand.lanes)) {
        if (lane.source != source)
          continue;
        becomes[lane.index] = static_cast<int64_t>(element);
        origins[element] = {static_cast<int64_t>(number), slotOf[lane.index], layout.getLanes()};
      }
      if (held != webs.placements.end())
        for (int64_t each : llvm::seq(layout.countRegisters()))
          unmoved.push_back(llvm::map_to_vector<16>(layout.getRegister(each), [&](int64_t element) {
            return element < 0 ? element : becomes[element];
          }));
    }
    if (llvm::any_of(origins, [](const Origin &origin) { return origin.source < 0; }))
      return;
    addRegisters(unmoved);
    auto order = llvm::to_vector(llvm::seq(elements));

    // Within each register, lanes that keep to their blocks.
    int64_t blocks = webs.target.vectorBits / webs.target.vectorUnit->blockBits;
    int64_t lanes = getNativeLanes(webs.target, demand.value.getType());
    if (blocks > 1 && elements % lanes == 0) {
      auto inBlocks = llvm::to_vector(llvm::seq(elements));
      for (int64_t start = 0; start < elements; start += lanes)
        sortBy(MutableArrayRef(inBlocks).slice(start, lanes),
               [&](int64_t element) { return origins[element].slot % lanes * blocks / lanes; });
      add(RegisterLayout::ofRuns(inBlocks, elements, lanes, Tail::Padded));
    }
    sortBy(order, [&](int64_t element) {
      return std::pair(origins[element].source, origins[element].slot);
    });
    // A repeated element would come together, which suits no user.
    if (std::ranges::adjacent_find(order, [&](int64_t a, int64_t b) {
          return demand.lanes[a] == demand.lanes[b];
        }) == order.end())
      addRuns(order, elements);
  }

  /// The layout in which the demands of `group` find what they need from this web.
  void followUsers(const Group &group) {
    std::vector<Slots> wanted;
    for (int number : group.demands) {
      const Demand &demand = webs.demands[number];
      auto toOurs = [&](int64_t element) {
        auto held = webs.placements.find(element < 0 ? Value() : demand.lanes[element].source);
        return held != webs.placements.end() && held->second.web == &web
                   ? demand.lanes[element].index
                   : RegisterLayout::padding;
      };
      if (demand.store) {
        llvm::SetVector<int64_t> order(llvm::from_range,
                                       llvm::map_range(demand.store->elementAt, toOurs));
        order.remove(RegisterLayout::padding);
        if (std::ssize(order) == elements)
          addRuns(order.getArrayRef(), elements);
      } else if (demand.placement.web != &web) {
        RegisterLayout layout = demand.placement.getLayout();
        for (int64_t each : llvm::seq(layout.countRegisters()))
          wanted.push_back(llvm::map_to_vector<16>(layout.getRegister(each), toOurs));
      }
    }
    addRegisters(wanted);
  }

  const Webs &webs;
  const Web &web;
  int64_t elements;
};

class Assignment {
public:
  Assignment(Webs &webs, Router &router) : webs(webs), router(router) {}

  void run() {
    DenseSet<const Web *> settled;
    for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
      for (Web &web : webs.webs) {
        if (web.isPinned || !settled.insert(&web).second || !improve(web))
          continue;
        for (int group : web.groups) {
          for (int demand : webs.groups[group].demands)
            settled.erase(webs.demands[demand].placement.web);
          for (Value source : webs.groups[group].sources)
            settled.erase(webs.placements.lookup(source).web);
        }
        settled.insert(&web);
      }
    }
  }

private:
  static int64_t countRegisters(Web &web, int maxLanes) {
    RegisterLayout layout = ValueLayout{&web, maxLanes}.getLayout();
    return llvm::count_if(llvm::seq(layout.countRegisters()), [&](int64_t each) {
      return *llvm::max_element(layout.getRegister(each)) >= 0;
    });
  }

  /// Stops counting at `bound`. Adds the number of shuffles to `shuffles`.
  double price(Web &web, double bound, int &shuffles) {
    llvm::SmallDenseMap<int, int64_t> counts;
    auto registers = [&](const Web::RegisterCost &cost) {
      int64_t &count = counts[cost.maxLanes];
      return count = count ? count : countRegisters(web, cost.maxLanes);
    };
    double cost = 0;
    for (const Web::RegisterCost &op : web.ops)
      cost += op.weight * static_cast<double>(registers(op) * kInstructionCost);
    const VectorUnit &unit = *webs.target.vectorUnit;
    std::map<double, int64_t> carried;
    for (const Web::RegisterCost &value : web.carried)
      carried[value.weight] += registers(value);
    for (auto [weight, count] : carried) {
      int64_t spilled =
          std::max<int64_t>(0, count + kWorkingRegisters - webs.target.vectorRegisters);
      cost += weight * static_cast<double>(spilled * (unit.loadCost + unit.storeCost));
    }
    for (int group : web.groups) {
      if (cost >= bound)
        break;
      Route route = router.route(webs.groups[group]);
      cost += webs.groups[group].weight * route.cost;
      shuffles += route.plan->countShuffles();
    }
    return cost;
  }

  bool improve(Web &web) {
    if (web.type.getNumElements() == 1)
      return false;
    std::vector<RegisterLayout> candidates = Candidates(webs, web).list;
    if (candidates.size() == 1)
      return false;
    int shuffles = 0;
    double least = price(web, std::numeric_limits<double>::infinity(), shuffles);
    if (shuffles == 0 && std::ssize(web.layout.slots) == web.type.getNumElements())
      return false;
    size_t best = 0;
    for (size_t each = 1; each < candidates.size(); ++each) {
      web.layout = candidates[each];
      if (double cost = price(web, least, shuffles); cost < least) {
        least = cost;
        best = each;
      }
    }
    web.layout = candidates[best];
    return best != 0;
  }

  Webs &webs;
  Router &router;
};

} // namespace

void assignLayouts(Webs &webs, Router &router) { Assignment(webs, router).run(); }

void showLayouts(ModuleOp module, const Signatures &signatures, const Target &target) {
  Webs webs(module, signatures, target);
  Router router(webs);
  assignLayouts(webs, router);
  module.walk([&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands()) {
      auto use = webs.uses.find(&operand);
      Web *web =
          use == webs.uses.end() || !use->second.demand ? nullptr : use->second.placement.web;
      if (!web)
        continue;
      LayoutAttr layout = toAttribute(op->getContext(), web->layout);
      VectorBuilder b(op);
      if (auto given = operand.get().getDefiningOp<RelayoutOp>();
          !given || given.getLayout() != layout)
        operand.set(RelayoutOp::create(b, operand.get().getType(), operand.get(), layout));
    }
  });
}

} // namespace pleat::registers

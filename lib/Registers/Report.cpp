#include "Registers/Report.h"
#include "Support/Sorting.h"

#include "Registers/Routes.h"
#include "Support/Steps.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace pleat {

std::string MovementReport::summarize() const {
  switch (outcome) {
  case Outcome::Free:
    return "free";
  case Outcome::FoldedIntoMemory:
    return "folded into memory";
  case Outcome::Loops:
    return "loops over memory";
  case Outcome::Shuffles:
    break;
  }
  int total = 0;
  SmallVector<std::string> kinds;
  for (const auto &[name, count] : shuffles) {
    total += count;
    kinds.push_back(llvm::formatv("{0} {1}", count, name));
  }
  return llvm::formatv("{0} shuffle{1} ({2})", total, total == 1 ? "" : "s",
                       llvm::join(kinds, ", "));
}

std::string MovementReport::draw() const {
  std::string text;
  for (auto [title, lines] : {std::pair("before", &before), std::pair("after", &after)}) {
    for (auto [number, line] : llvm::enumerate(ArrayRef(*lines).take_front(kMaxDrawnRegisters)))
      text += llvm::formatv("  {0,-7}{1}\n", number == 0 ? title : "", line);
    if (lines->size() > kMaxDrawnRegisters)
      text += llvm::formatv("  {0,-7}and {1} more\n", "", lines->size() - kMaxDrawnRegisters);
  }
  return text;
}

namespace registers {

static bool isMovement(Value value) { return value.getDefiningOp() && lanes::getMovement(value); }

static std::string nameOf(const Group &group, const Lane &lane) {
  size_t number = llvm::find(group.sources, lane.source) - group.sources.begin();
  if (!lane.source)
    return ".";
  if (number == group.sources.size())
    return getConstant(lane) ? "#" : "$";
  return std::string(number / 26 + 1, static_cast<char>('a' + number % 26)) +
         std::to_string(lane.index);
}

/// Counts the instructions that bring constants and scalars into a register.
static void countExtras(const Group &group, const Demand &demand, ArrayRef<int64_t> slots,
                        MovementReport &report, DenseSet<Value> &broadcast) {
  llvm::SmallSetVector<Value, 4> scalars;
  bool hasConstants = false;
  bool hasOthers = false;
  for (int64_t element : slots) {
    Lane lane = element < 0 ? Lane() : demand.lanes[element];
    if (llvm::is_contained(group.sources, lane.source))
      hasOthers = true;
    else if (getConstant(lane))
      hasConstants = true;
    else if (lane.source)
      scalars.insert(lane.source);
  }
  if (hasConstants && hasOthers)
    ++report.shuffles["blend"];
  if (scalars.empty() || slots.size() == 1)
    return;
  if (scalars.size() > 1 || hasConstants || hasOthers)
    report.shuffles["insert"] += static_cast<int>(scalars.size());
  else if (broadcast.insert(scalars[0]).second)
    ++report.shuffles["broadcast"];
}

std::optional<MovementReport> describe(const Webs &webs, const Group &group, const Route &route) {
  using enum MovementReport::Outcome;
  MovementReport report{.movesLanes = !group.sources.empty()};
  for (const Step &step : route.plan->steps)
    if (step.kind == Step::Kind::Shuffle && !step.isPartOfLoad())
      ++report.shuffles[step.instruction->name.str()];
  for (Value source : group.sources) {
    auto name = [&](int64_t element) { return nameOf(group, {source, element}); };
    if (auto held = webs.placements.find(source); held != webs.placements.end())
      llvm::append_range(report.before, held->second.getLayout().draw(name));
    else
      report.before.push_back(llvm::formatv("{0} to {1} in memory", name(0),
                                            name(countElements(source.getType()) - 1)));
  }
  bool touchesMemory = !route.stretches.empty();
  DenseSet<Value> broadcast;
  for (auto [part, number] : llvm::zip_equal(route.parts, group.demands)) {
    const Demand &demand = webs.demands[number];
    touchesMemory |= demand.store != nullptr;
    if (isMovement(demand.value) && !llvm::is_contained(report.places, demand.value.getLoc()))
      report.places.push_back(demand.value.getLoc());
    for (const Slots &slots : part.registers) {
      countExtras(group, demand, slots, report, broadcast);
      RegisterLayout one{{std::ssize(slots)}, {slots.begin(), slots.end()}};
      report.after.push_back(one.draw([&](int64_t element) {
        return nameOf(group, demand.lanes[element]);
      })[0] + (demand.store ? " stored" : ""));
    }
  }
  report.outcome = !report.shuffles.empty() ? Shuffles : touchesMemory ? FoldedIntoMemory : Free;
  if (report.places.empty() && report.outcome != Shuffles)
    return std::nullopt;
  if (report.places.empty())
    report.places.push_back(webs.demands[group.demands.front()].user);
  return report;
}

static bool isCostly(const MovementReport &report) {
  using enum MovementReport::Outcome;
  return report.outcome == Loops || (report.outcome == Shuffles && report.movesLanes);
}

void warnOfShuffles(const MovementReport &report) {
  if (isCostly(report))
    for (Location place : report.places)
      emitWarning(place) << "this movement is not free: it takes " << report.summarize();
}

Explanation::Explanation(Operation *program) {
  program->walk([&](Operation *op) {
    if (op->getNumResults() == 0 || !isMovement(op->getResult(0)))
      return;
    std::string text = llvm::formatv("{0} {1} -> {2}", op->getName(), op->getOperand(0).getType(),
                                     op->getResult(0).getType());
    auto accesses = [](Operation *other) {
      return isa_and_present<VectorTransferOpInterface, vector::LoadOp, vector::StoreOp>(other);
    };
    entries.push_back(
        {op->getLoc(), text,
         accesses(op->getOperand(0).getDefiningOp()) || llvm::any_of(op->getUsers(), accesses)});
  });
}

std::vector<Explanation::Item> Explanation::list() const {
  std::vector<Item> items;
  auto add = [&](Location place, const std::string &what, const std::string &outcome,
                 const MovementReport &drawn) {
    Item item{place,
              what,
              outcome,
              isCostly(drawn),
              drawn.before,
              drawn.after,
              describePlace(place) + what + ": " + outcome + "\n" + drawn.draw()};
    // Inlining and unrolling make copies that come out the same.
    if (llvm::none_of(items, [&](const Item &other) { return other.text == item.text; }))
      items.push_back(std::move(item));
  };
  llvm::StringSet<> reported;
  for (const MovementReport &report : reports) {
    for (auto [number, place] : llvm::enumerate(report.places)) {
      std::string key = describePlace(place);
      auto entry = llvm::find_if(
          entries, [&](const Entry &each) { return describePlace(each.place) == key; });
      if (entry == entries.end() && report.outcome != MovementReport::Outcome::Shuffles)
        continue;
      reported.insert(key);
      bool isShared = number > 0 && report.outcome == MovementReport::Outcome::Shuffles;
      add(place, entry == entries.end() ? "movement within this op" : entry->text,
          isShared ? "shares the " + report.summarize() + " of " +
                         StringRef(describePlace(report.places[0])).drop_back(2).str()
                   : report.summarize(),
          isShared ? MovementReport{.outcome = report.outcome, .movesLanes = report.movesLanes}
                   : report);
    }
  }
  for (const Entry &entry : entries)
    if (!reported.contains(describePlace(entry.place)))
      add(entry.place, entry.text,
          entry.touchesMemory ? "folded into memory"
                              : "free (cancelled, or composed with another movement)",
          {});
  sortBy(items, [](const Item &item) {
    auto place = item.place->findInstanceOf<FileLineColLoc>();
    return place ? std::pair(place.getLine(), place.getColumn()) : std::pair(0U, 0U);
  });
  return items;
}

} // namespace registers
} // namespace pleat

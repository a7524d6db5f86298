#include "Tune/Descent.h"

#include "Support/Sorting.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace pleat::tune {
namespace {

/// Leaves the pins that `plan` obeys, in its order.
void keepObeyed(Plan &pins, const Plan &plan) {
  std::vector<Setting> obeyed;
  copy_if(plan.settings, std::back_inserter(obeyed),
          [&](const Setting &setting) { return is_contained(pins.settings, setting); });
  pins.settings = std::move(obeyed);
  pins.parts.resize(std::min(pins.parts.size(), plan.parts.size()));
  for (auto [own, part] : zip(pins.parts, plan.parts))
    keepObeyed(own, part);
  while (!pins.parts.empty() && pins.parts.back() == Plan())
    pins.parts.pop_back();
}

/// Pins the setting of `plan` at `position` to `value`, and perhaps lets go of the later ones.
void pin(Plan &pins, const Plan &plan, size_t position, const json::Value &value, bool freesLater) {
  std::vector<Setting> settings;
  for (auto [at, setting] : enumerate(plan.settings)) {
    if (at == position)
      settings.push_back({setting.name, value});
    else if (pins.find(setting.name) && (at < position || !freesLater))
      settings.push_back({setting.name, setting.value});
  }
  pins.settings = std::move(settings);
  if (freesLater)
    pins.parts.clear();
}

} // namespace

struct Descent::Step {
  Plan pins;
  /// Tells the part, the setting and the value.
  std::string name;
  size_t rank;
};

void Descent::listSteps(const Plan &plan, ArrayRef<size_t> path, std::vector<Step> &steps) const {
  for (auto [position, setting] : enumerate(plan.settings)) {
    for (auto [rank, value] : enumerate(setting.alternatives)) {
      for (bool freesLater : {true, false}) {
        steps.push_back(
            {pins, formatv("{0} {1} {2}", iterator_range(path), setting.name, value), rank});
        Plan *own = &steps.back().pins;
        for (size_t part : path) {
          own->parts.resize(std::max(own->parts.size(), part + 1));
          own = &own->parts[part];
        }
        pin(*own, plan, position, value, freesLater);
      }
    }
  }
  for (auto [number, part] : enumerate(plan.parts))
    listSteps(part, to_vector_of<size_t>(concat<const size_t>(path, ArrayRef(number))), steps);
}

std::optional<Plan> Descent::next(const Plan &best) {
  given.insert(printPlan(pins));
  isNew(best);
  // A search that starts from a file also tries the cost model's own plan.
  std::vector<Step> steps(1);
  listSteps(best, {}, steps);
  sortBy(steps, [&](const Step &step) { return std::pair(attempts.lookup(step.name), step.rank); });
  for (Step &step : steps) {
    if (given.insert(printPlan(step.pins)).second) {
      ++attempts[step.name];
      return std::move(step.pins);
    }
  }
  return std::nullopt;
}

void Descent::adopt(Plan won, const Plan &plan) {
  pins = std::move(won);
  keepObeyed(pins, plan);
}

} // namespace pleat::tune

#include "Explain/Findings.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace pleat::explain {
namespace {

/// Two measurements of one rate differ by less. A group that beats its roof by more does less work
/// than was counted.
constexpr double kMostOverRoof = 1.25;
/// A smaller cost of the clock is not worth a note.
constexpr double kNotableClock = 0.05;

std::string formatShare(double share) { return formatv("{0:F1}%", 100 * share); }

std::string formatRate(double rate) {
  return formatv(rate < 1e10 ? "{0:F2}" : "{0:F1}", rate / 1e9);
}

/// The columns of a profile, from the time to the roof.
std::vector<std::string> describeTimes(const FusionGroup &group) {
  const GroupProfile &whole = group.whole;
  auto rate = [&](double amount) {
    return amount > 0 && whole.seconds > 0 && !whole.isRough ? formatRate(amount / whole.seconds)
                                                             : "";
  };
  std::string roof;
  if (std::optional<double> share = group.shareOfRoof())
    roof = formatv("{0,3:F0}% of {1} {2} {3}", 100 * *share, whole.roof.name,
                   formatRate(whole.roof.rate), whole.roof.isBandwidth ? "GB/s" : "GOP/s");
  return {(whole.isRough ? "~" : "") + formatTime(whole.seconds), formatv("{0:F0}", whole.calls),
          rate(whole.operations), rate(whole.bytes), roof};
}

} // namespace

std::string count(int64_t number, StringRef noun) {
  return formatv("{0} {1}{2}", number, noun, number == 1 ? "" : "s");
}

std::string formatTime(double seconds) {
  if (seconds >= 1)
    return formatv("{0:F3} s", seconds);
  return seconds >= 1e-3 ? formatv("{0:F3} ms", 1e3 * seconds).str()
                         : formatv("{0:F3} us", 1e6 * seconds).str();
}

std::string FusionGroup::title() const {
  std::set<Mention> own;
  for (const std::set<Mention> &stage : ops)
    own.insert(stage.begin(), stage.end());
  return copies.front().label + (own.size() > 1 ? " +" + std::to_string(own.size() - 1) : "");
}

StringRef FusionGroup::instruction() const {
  for (auto [stage, mentions] : zip_equal(whole.report.stages, ops))
    if (mentions.contains(copies.front()) && !stage.instruction.empty())
      return stage.instruction;
  return "";
}

std::optional<double> FusionGroup::shareOfRoof() const {
  if (whole.isRough || whole.roof.rate <= 0 || whole.seconds <= 0)
    return std::nullopt;
  double share =
      (whole.roof.isBandwidth ? whole.bytes : whole.operations) / whole.seconds / whole.roof.rate;
  return share <= kMostOverRoof ? std::optional(std::min(share, 1.0)) : std::nullopt;
}

Ranking::Ranking(const Findings &findings, size_t mostGroups) {
  const std::optional<Profile> &profile = findings.profile;
  caption = count(std::ssize(findings.groups), "fusion group") +
            (profile ? ", by time on " +
                           (profile->threads > 0 ? count(profile->threads, "thread") : "the device")
                     : ", by estimated cost");
  figures = profile ? 7 : 3;
  rows.push_back({"#", "share", "copies"});
  if (profile)
    append_values(rows[0], "time", "runs", "GOP/s", "GB/s", "roof");
  else
    rows[0].emplace_back("instruction");
  append_values(rows[0], "op", "place");

  ArrayRef<FusionGroup> groups = findings.groups;
  for (auto [index, group] : enumerate(groups.take_front(mostGroups))) {
    std::vector<std::string> &row = rows.emplace_back();
    append_values(row, std::to_string(index + 1), formatShare(group.share),
                  std::to_string(group.copies.size()));
    append_range(row, profile ? describeTimes(group) : std::vector{group.instruction().str()});
    append_values(row, group.title(), StringRef(group.copies.front().place).rtrim(": ").str());
  }
  auto addRest = [&](double share, const std::string &what) {
    std::vector<std::string> &row = rows.emplace_back(rows[0].size());
    row[1] = formatShare(share);
    row[row.size() - 2] = what;
    if (profile)
      row[3] = formatTime(share * profile->seconds);
  };
  if (groups.size() > mostGroups)
    addRest(sum_of(map_range(groups.drop_front(mostGroups), [](auto &each) { return each.share; }),
                   0.0),
            count(std::ssize(groups.drop_front(mostGroups)), "more group") + " (--all)");
  if (!profile || profile->seconds <= 0)
    return;
  addRest(findings.secondsOutside / profile->seconds, "outside all groups");
  if (any_of(groups, [](const FusionGroup &group) { return group.whole.isRough; }))
    note = "~ marks runs that are too short to time well.";
  if (profile->clockSeconds > kNotableClock * profile->seconds)
    note += (note.empty() ? "" : " ") +
            ("Reading the clock took " + formatTime(profile->clockSeconds)) +
            " more in each call, which is left out.";
}

Ranking Ranking::ofLayers(const Findings &findings, size_t mostLayers) {
  const std::optional<Profile> &profile = findings.profile;
  ArrayRef<LayerCost> layers = findings.layers;
  Ranking ranking;
  ranking.caption =
      count(std::ssize(layers), "layer") + (profile ? ", by time" : ", by estimated cost");
  ranking.figures = profile ? 3 : 2;
  auto add = [&](std::string number, std::string share, std::string time, std::string op,
                 std::string layer) {
    std::vector<std::string> &row = ranking.rows.emplace_back();
    append_values(row, std::move(number), std::move(share));
    if (profile)
      row.push_back(std::move(time));
    append_values(row, std::move(op), std::move(layer));
  };
  auto timeOf = [&](double share) { return formatTime(profile ? share * profile->seconds : 0); };
  add("#", "share", "time", "op", "layer");
  for (auto [index, layer] : enumerate(layers.take_front(mostLayers)))
    add(std::to_string(index + 1), formatShare(layer.share), timeOf(layer.share), layer.op.label,
        layer.op.layer.empty() ? "(none)" : layer.op.layer);
  if (layers.size() > mostLayers) {
    ArrayRef<LayerCost> rest = layers.drop_front(mostLayers);
    double share = sum_of(map_range(rest, [](const LayerCost &each) { return each.share; }), 0.0);
    add("", formatShare(share), timeOf(share), "",
        count(std::ssize(rest), "more layer") + " (--all)");
  }
  return ranking;
}

std::string printPlanEntry(const FusionGroup &group, const Findings &findings) {
  return formatv(R"({{"target": {0}, "formula": {1},)"
                 "\n"
                 R"( "plan": {2}})",
                 printValue(findings.target), printValue(group.whole.report.key),
                 printPlan(group.whole.report.plan, " "));
}

} // namespace pleat::explain

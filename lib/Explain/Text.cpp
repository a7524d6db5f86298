#include "Explain/Findings.h"
#include "Support/Sorting.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace pleat::explain {
namespace {

constexpr size_t kNoLimit = std::numeric_limits<size_t>::max();
constexpr size_t kMostRanked = 20, kMostCopies = 6, kMostLayoutOps = 4;
/// The lines that a list may take.
constexpr size_t kLinesOfGroups = 160, kLinesOfOps = 12, kLinesOfFormula = 40, kLinesOfScalars = 20,
                 kLinesOfDrawings = 60;

class TextPrinter {
public:
  TextPrinter(raw_ostream &os, const Findings &findings, bool printsAll)
      : os(os), findings(findings), printsAll(printsAll) {
    for (auto [index, group] : enumerate(findings.groups))
      for (const Mention &op : group.allOps)
        ranks.try_emplace(op, index + 1);
  }

  void print() {
    std::vector<Item> groups, scalars, movements, layouts;
    for (auto [index, group] : enumerate(findings.groups))
      groups.push_back({index, describeGroup(index + 1, group)});
    for (const auto &[op, reason] : findings.scalars)
      scalars.push_back({ranks[op], op.place + op.label + ": stays scalar: " + reason + "\n"});
    for (const Movement &movement : findings.movements)
      movements.push_back({2 * ranks[movement.op] + !movement.isCostly, movement.text});
    for (const SharedLayout &layout : findings.layouts)
      layouts.push_back(
          {*min_element(map_to_vector(layout.values, [&](const Mention &op) { return ranks[op]; })),
           describeLayout(layout)});
    if (groups.size() > 1 || findings.profile) {
      printRanking(os, findings, printsAll);
      os << "\n";
    }
    os << bound(groups, kLinesOfGroups, "", "more group", "\n") << (groups.empty() ? "" : "\n")
       << bound(scalars, kLinesOfScalars, "", "more scalar op") << (scalars.empty() ? "" : "\n")
       << bound(movements, kLinesOfDrawings, "", "more movement")
       << (movements.empty() ? "no lanes move\n" : "") << (layouts.empty() ? "" : "\n")
       << bound(layouts, kLinesOfDrawings, "", "more layout", "\n");
  }

private:
  struct Item {
    /// The lowest matter most.
    size_t rank;
    std::string lines;
  };

  /// The items that matter most, in their own order, until they have taken `mostLines`.
  std::string bound(ArrayRef<Item> items, size_t mostLines, StringRef indent, StringRef noun,
                    StringRef separator = "") const {
    auto order = to_vector(seq(items.size()));
    sortBy(order, [&](size_t index) { return items[index].rank; });
    size_t kept = 0;
    for (size_t lines = 0; kept < items.size() && (printsAll || lines < mostLines); ++kept)
      lines += StringRef(items[order[kept]].lines).count('\n');
    order.truncate(kept);
    sort(order);
    auto texts = map_to_vector(order, [&](size_t index) { return items[index].lines; });
    if (kept < items.size())
      texts.push_back(formatv("{0}and {1} (--all)\n", indent,
                              count(static_cast<int64_t>(items.size() - kept), noun)));
    return join(texts, separator);
  }

  std::string describeOps(const std::set<Mention> &ops, size_t most, StringRef indent) const {
    SmallVector<Item> items;
    for (const Mention &op : ops)
      items.push_back({kNoLimit - op.weight, (indent + op.place + op.label + "\n").str()});
    return bound(items, most, indent, "more op");
  }

  std::string describeLines(StringRef text, size_t most) const {
    std::vector<Item> items;
    for (StringRef line : split(text.rtrim(), '\n'))
      items.push_back({0, ("    " + line + "\n").str()});
    return bound(items, most, "    ", "more line");
  }

  std::string describeCopies(const FusionGroup &group) const {
    std::set<Mention> others(group.copies.begin(), group.copies.end());
    others.erase(group.copies.front());
    StringRef file = StringRef(group.copies.front().place).rtrim(": ").rtrim("0123456789:");
    std::vector<std::string> places;
    for (const Mention &op : others) {
      StringRef place = StringRef(op.place).rtrim(": ");
      place.consume_front((file + ":").str());
      if (printsAll || places.size() < kMostCopies)
        places.emplace_back(place);
    }
    if (places.size() < others.size())
      places.push_back(formatv("and {0} more", others.size() - places.size()));
    return others.empty() ? "" : "  also at " + join(places, ", ") + "\n";
  }

  std::string describeGroup(size_t number, const FusionGroup &group) const {
    const GroupReport &report = group.whole.report;
    std::string text = formatv("fusion group {0}", number);
    if (group.copies.size() > 1)
      text += formatv(" ({0} copies)", group.copies.size());
    text += "\n" + describeCopies(group);
    for (auto [index, stage, ops] : enumerate(report.stages, group.ops)) {
      text += formatv("  stage {0}: {1}\n", index + 1,
                      stage.loops.empty() ? "loops as they are written" : stage.loops);
      text += describeOps(ops, kLinesOfOps, "    ");
      if (!stage.instruction.empty())
        text += "    - " + stage.instruction + "\n";
      if (!stage.whyScalar.empty())
        text += "    - scalar: " + stage.whyScalar + "\n";
      for (const TileReport &tile : stage.tiles)
        text += "    - " + describeTile(tile) + "\n" + describeLines(tile.picture, kNoLimit);
    }
    if (report.key.empty())
      return text;
    return text + "  formula\n" + describeLines(report.formula, kLinesOfFormula) + "  plan\n" +
           describeLines(printPlanEntry(group, findings), kNoLimit);
  }

  std::string describeLayout(const SharedLayout &shared) const {
    std::string text = shared.summarize() + "\n";
    std::vector<std::string> lines =
        shared.layout.draw([](int64_t element) { return std::to_string(element); });
    for (const std::string &line : ArrayRef(lines).take_front(kMaxDrawnRegisters))
      text += "  " + line + "\n";
    if (lines.size() > kMaxDrawnRegisters)
      text += formatv("  and {0} more\n", lines.size() - kMaxDrawnRegisters);
    return text + describeOps(shared.values, kMostLayoutOps, "  ");
  }

  raw_ostream &os;
  const Findings &findings;
  bool printsAll;
  /// The number of each op's costliest group. The program's own vector code has 0, and so is first.
  std::map<Mention, size_t> ranks;
};

void printTable(raw_ostream &os, const Ranking &ranking) {
  std::vector<size_t> widths(ranking.rows.front().size());
  for (const std::vector<std::string> &row : ranking.rows)
    for (auto [width, cell] : zip_equal(widths, row))
      width = std::max(width, cell.size());
  os << ranking.caption << "\n";
  for (const std::vector<std::string> &row : ranking.rows) {
    std::string line;
    for (auto [column, width, cell] : enumerate(widths, row))
      raw_string_ostream(line) << "  "
                               << (column < ranking.figures ? right_justify : left_justify)(cell,
                                                                                            width);
    os << StringRef(line).rtrim() << "\n";
  }
  if (!ranking.note.empty())
    os << ranking.note << "\n";
}

} // namespace

void printRanking(raw_ostream &os, const Findings &findings, bool printsAll) {
  size_t most = printsAll ? kNoLimit : kMostRanked;
  printTable(os, Ranking(findings, most));
  if (!findings.layers.empty())
    printTable(os << "\n", Ranking::ofLayers(findings, most));
}

void printText(raw_ostream &os, const Findings &findings, bool printsAll) {
  TextPrinter(os, findings, printsAll).print();
}

} // namespace pleat::explain

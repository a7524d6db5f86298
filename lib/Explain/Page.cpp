// Every string that came from the source goes through `printAsText`, and only into text nodes.

#include "Explain/Findings.h"
#include "Explain/Pictures.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace pleat::explain {
namespace {

constexpr StringLiteral kStyle =
#include "Explain/Page.css.inc"
    ;
constexpr StringLiteral kScript =
#include "Explain/Page.js.inc"
    ;

constexpr StringLiteral kLegend = R"(<p id="legend">Click an underlined line number to see only its
findings. Beside a line, <b class="badge c0">1</b> is its fusion group, <b class="badge warn">S</b>
stays scalar and <b class="badge warn">M</b> moves lanes. In a picture, a row is a register,
<code>a0</code> is element 0 of the first source, <code>.</code> is padding, <code>#</code> a constant
and <code>$</code> a scalar.</p>
)";

/// A longer line, such as one with a model's weights, is cut.
constexpr size_t kLongestLine = 400;
constexpr size_t kGroupColors = 8;

class PagePrinter {
public:
  PagePrinter(raw_ostream &os, const Findings &findings, const Source &source)
      : os(os), findings(findings), source(source) {}

  void print(StringRef heading) {
    os << R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
)";
    element("title", "pleat explain " + source.name);
    os << "<style>\n" << kStyle << "</style>\n<header>";
    element("h1", source.name);
    element("p", findings.machine);
    element("p", heading.rtrim());
    os << R"(<nav><a href="#groups">Fusion groups</a> <a href="#scalar">Scalar</a> )"
       << R"(<a href="#shuffles">Shuffles</a> <a href="#layouts">Layouts</a></nav></header>)"
       << "\n<main>\n";
    printSource();
    os << "<div id=\"findings\">\n"
       << kLegend
       << R"(<p id="filter" hidden>Only line <b></b> is shown. <button>Show all</button></p>)";
    if (!findings.groups.empty() || findings.profile)
      printTable(Ranking(findings, findings.groups.size()));
    if (!findings.layers.empty())
      printLayers(Ranking::ofLayers(findings, findings.layers.size()));
    section("groups", "Fusion groups and plans", "No tensor op was scheduled.", findings.groups,
            &PagePrinter::printGroup);
    section("scalar", "What stayed scalar", "Nothing stayed scalar.", findings.scalars,
            &PagePrinter::printScalar);
    section("shuffles", "Shuffles", "No lanes move.", findings.movements,
            &PagePrinter::printMovement);
    section("layouts", "Register layouts", "No vector lies in registers.", findings.layouts,
            &PagePrinter::printLayout);
    os << "</div>\n</main>\n<script>\n" << kScript << "</script>\n</html>\n";
  }

private:
  void element(StringRef tag, StringRef text) {
    os << "<" << tag << ">";
    printAsText(os, text);
    os << "</" << tag << ">";
  }

  template <typename Items, typename Printer>
  void section(StringRef id, StringRef title, StringRef ifEmpty, const Items &items,
               Printer printOne) {
    os << "<section id=\"" << id << "\"><h2>" << title << " <small>" << items.size()
       << "</small></h2>\n";
    if (items.empty())
      element("p", ifEmpty);
    for (const auto &item : items) {
      os << "<article>";
      (this->*printOne)(item);
      os << "</article>\n";
    }
    os << "</section>\n";
  }

  size_t numberOf(const FusionGroup &group) const { return &group - findings.groups.data() + 1; }

  void printBadge(const FusionGroup &group) {
    os << "<b class=\"badge c" << (numberOf(group) - 1) % kGroupColors << "\">" << numberOf(group)
       << "</b>";
  }

  void printCells(const Ranking &ranking, ArrayRef<std::string> row) {
    for (auto [column, cell] : enumerate(row.drop_front())) {
      os << (column + 1 < ranking.figures ? "<td class=\"figure\">" : "<td>");
      printAsText(os, cell);
    }
    os << "\n";
  }

  void printLayers(const Ranking &ranking) {
    os << "<section id=\"layers\" class=\"ranking\">";
    element("h2", ranking.caption);
    os << "<div><table>\n";
    for (const std::vector<std::string> &row : ranking.rows) {
      os << "<tr><th>";
      printCells(ranking, row);
    }
    os << "</table></div></section>\n";
  }

  /// The source beside it shows the places, unless they are layers.
  void printTable(const Ranking &ranking) {
    os << "<section id=\"ranking\" class=\"ranking\">";
    element("h2", ranking.caption);
    os << "<div><table>\n";
    for (auto [index, row] : enumerate(ranking.rows)) {
      os << "<tr><th>";
      if (index > 0 && index <= findings.groups.size()) {
        const FusionGroup &group = findings.groups[index - 1];
        os << "<a href=\"#G" << index << "\">";
        printBadge(group);
        os << "</a><meter value=\"" << format("%.3f", group.share) << "\"></meter>";
      }
      printCells(ranking, ArrayRef(row).drop_back(source.listsLayers ? 0 : 1));
    }
    os << "</table></div>";
    element("small", ranking.note);
    os << "</section>\n";
  }

  void printSource() {
    std::vector<SmallSetVector<const FusionGroup *, 1>> groups(source.lines.size() + 1);
    for (const FusionGroup &group : findings.groups)
      for (const Mention &op : group.allOps)
        groups[op.line].insert(&group);
    std::vector<bool> isScalar(groups.size()), isCostly(groups.size());
    for (const auto &scalar : findings.scalars)
      isScalar[scalar.first.line] = true;
    for (const Movement &movement : findings.movements)
      if (movement.isCostly)
        isCostly[movement.op.line] = true;

    os << "<div id=\"source\"><table>\n";
    for (auto [index, line] : enumerate(source.lines)) {
      size_t number = index + 1;
      os << "<tr id=\"L" << number << "\"><th>" << number << "<td class=\"marks\">";
      for (const FusionGroup *group : ArrayRef(groups[number].getArrayRef()).take_front(3))
        printBadge(*group);
      os << (isScalar[number] ? R"(<b class="badge warn" title="stays scalar">S</b>)" : "")
         << (isCostly[number] ? R"(<b class="badge warn" title="moves lanes">M</b>)" : "");
      element("td", line.take_front(kLongestLine).rtrim().str() +
                        (line.size() > kLongestLine ? " ..." : ""));
      os << "\n";
    }
    os << "</table></div>\n";
  }

  void printMention(const Mention &mention) {
    if (mention.line > 0) {
      os << R"(<a class="op" href="#L)" << mention.line << "\">";
      element("small", source.listsLayers ? mention.layer : std::to_string(mention.line));
      element("code", mention.label);
      os << "</a> ";
    } else {
      os << "<span class=\"op\">";
      element("code", mention.place + mention.label);
      os << "</span> ";
    }
  }

  void printMentions(const std::set<Mention> &mentions) {
    os << "<p>";
    for (const Mention &mention : mentions)
      printMention(mention);
    os << "</p>";
  }

  void printGroup(const FusionGroup &group) {
    const GroupReport &report = group.whole.report;
    os << "<h3 id=\"G" << numberOf(group) << "\">Fusion group ";
    printBadge(group);
    if (group.copies.size() > 1)
      os << " <small>" << group.copies.size() << " copies</small>";
    os << "</h3>";
    std::set<Mention> others = group.allOps;
    for (auto [index, stage, ops] : enumerate(report.stages, group.ops)) {
      os << "<div class=\"stage\">";
      element("h4", "Stage " + std::to_string(index + 1) + ": " + stage.loops);
      printMentions(ops);
      element("p", stage.instruction);
      element("p", stage.whyScalar.empty() ? "" : "scalar: " + stage.whyScalar);
      for (const TileReport &tile : stage.tiles) {
        element("p", describeTile(tile));
        element("pre", tile.picture);
      }
      os << "</div>";
      for (const Mention &op : ops)
        others.erase(op);
    }
    if (!report.key.empty()) {
      element("pre", report.formula);
      element("pre", printPlanEntry(group, findings));
    }
    if (!others.empty()) {
      os << "<details><summary>The ops of the other copies</summary>";
      printMentions(others);
      os << "</details>";
    }
  }

  void printScalar(const std::pair<Mention, std::string> &scalar) {
    printMentions({scalar.first});
    element("p", scalar.second);
  }

  void printMovement(const Movement &movement) {
    element("h3", movement.outcome);
    os << "<p>";
    printMention(movement.op);
    element("small", movement.what);
    os << "</p><div class=\"pictures\">";
    drawMovement(os, movement.before, movement.after);
    os << "</div>";
  }

  void printLayout(const SharedLayout &shared) {
    element("h3", shared.summarize());
    printMentions(shared.values);
    os << "<div class=\"pictures\">";
    drawLayout(os, shared.layout, shared.type.getShape());
    os << "</div>";
  }

  raw_ostream &os;
  const Findings &findings;
  const Source &source;
};

} // namespace

void printPage(raw_ostream &os, const Findings &findings, const Source &source, StringRef heading) {
  PagePrinter(os, findings, source).print(heading);
}

} // namespace pleat::explain

#include "Explain/Pictures.h"

#include "Registers/Report.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <numeric>

using namespace llvm;

namespace pleat::explain {
namespace {

// In pixels, for the font of Page.css.
constexpr size_t kLetterWidth = 7;
constexpr size_t kRowHeight = 22;
/// Page.css has the classes `c0` and so on.
constexpr int64_t kColors = 8;
constexpr int64_t kNoColor = -1;
constexpr int64_t kMaxDrawnColumns = 16;

struct Cell {
  std::string text;
  int64_t color = kNoColor;
};

struct Row {
  std::vector<Cell> cells;
  std::string remark;
};

void drawRows(raw_ostream &os, StringRef caption, std::vector<Row> rows) {
  if (size_t count = rows.size(); count > kMaxDrawnRegisters) {
    rows.resize(kMaxDrawnRegisters);
    rows.push_back({.remark = formatv("and {0} more", count - kMaxDrawnRegisters)});
  }
  size_t letters = 2;
  for (const Row &row : rows)
    for (const Cell &cell : row.cells)
      letters = std::max(letters, cell.text.size());
  size_t pitch = (letters + 1) * kLetterWidth;
  size_t width = 0;
  for (const Row &row : rows)
    width = std::max(width, row.cells.size() * pitch + (row.remark.size() + 1) * kLetterWidth);

  os << "<figure><figcaption>" << caption << "</figcaption>"
     << formatv(R"(<svg role="img" aria-label="{0}" width="{1}" height="{2}">)", caption, width,
                rows.size() * kRowHeight);
  for (auto [number, row] : enumerate(rows)) {
    os << "<g transform=\"translate(1 " << number * kRowHeight + 1 << ")\">";
    for (auto [lane, cell] : enumerate(row.cells)) {
      os << formatv(R"(<rect class="{0}" x="{1}" width="{2}" height="19"/><text x="{3}" y="14">)",
                    cell.color == kNoColor ? "idle" : "c" + std::to_string(cell.color % kColors),
                    lane * pitch, pitch, lane * pitch + pitch / 2);
      printAsText(os, cell.text);
      os << "</text>";
    }
    if (!row.remark.empty()) {
      os << R"(<text class="remark" y="14" x=")" << row.cells.size() * pitch + kLetterWidth / 2
         << "\">";
      printAsText(os, row.remark);
      os << "</text>";
    }
    os << "</g>";
  }
  os << "</svg></figure>\n";
}

/// A line is `[LANE ...] REMARK`, or a remark alone.
Row parseRow(StringRef line) {
  Row row;
  if (line.consume_front("[")) {
    SmallVector<StringRef> lanes;
    SplitString(line.split(']').first, lanes, " |");
    for (StringRef lane : lanes)
      row.cells.push_back({lane.str()});
    line = line.split(']').second;
  }
  row.remark = line.trim();
  return row;
}

/// `a` for the lane `a12`, and for the line `a0 to a63 in memory`.
StringRef sourceOf(StringRef text) { return text.take_while(isLower); }

} // namespace

void printAsText(raw_ostream &os, StringRef text) {
  printHTMLEscaped(json::isUTF8(text) ? text.str() : json::fixUTF8(text), os);
}

void drawLayout(raw_ostream &os, const RegisterLayout &layout, ArrayRef<int64_t> shape) {
  int64_t columns = shape.empty() ? 1 : shape.back();
  auto rowsOf = [&](ArrayRef<int64_t> elements, int64_t length) {
    std::vector<Row> rows(divideCeil(elements.size(), length));
    for (auto [slot, element] : enumerate(elements))
      rows[slot / length].cells.push_back(element == RegisterLayout::padding
                                              ? Cell{"."}
                                              : Cell{std::to_string(element), element / columns});
    return rows;
  };
  int64_t count = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  if (count > columns && columns <= kMaxDrawnColumns)
    drawRows(os, "value", rowsOf(to_vector(seq(count)), columns));
  drawRows(os, "registers", rowsOf(layout.slots, layout.getLanes()));
}

void drawMovement(raw_ostream &os, ArrayRef<std::string> before, ArrayRef<std::string> after) {
  std::vector<Row> sources, results;
  StringMap<int64_t> colors;
  for (auto [number, line] : enumerate(before)) {
    Row &row = sources.emplace_back(parseRow(line));
    // A source in memory gets one cell, which shows its colour.
    if (row.cells.empty())
      row.cells.push_back({sourceOf(row.remark).str()});
    for (Cell &cell : row.cells)
      if (!sourceOf(cell.text).empty())
        cell.color = colors.try_emplace(cell.text, number).first->second;
  }
  for (const std::string &line : after)
    for (Cell &cell : results.emplace_back(parseRow(line)).cells)
      for (StringRef name : {sourceOf(cell.text), StringRef(cell.text)})
        if (auto found = colors.find(name); found != colors.end())
          cell.color = found->second;
  if (!sources.empty())
    drawRows(os, "before", std::move(sources));
  if (!results.empty())
    drawRows(os, "after", std::move(results));
}

} // namespace pleat::explain

#include "Explain/Findings.h"

using namespace llvm;

namespace pleat::explain {
namespace {

void printGroup(raw_ostream &os, size_t number, const FusionGroup &group) {
  os << "fusion group " << number;
  if (group.copies > 1)
    os << " (" << group.copies << " copies)";
  os << "\n";
  for (const std::string &decision : group.decisions)
    os << "  - " << decision << "\n";
  for (auto [index, stage] : enumerate(group.stages)) {
    os << "  stage " << index + 1 << ": " << stage.loops << "\n";
    for (const Mention &op : stage.ops)
      os << "    " << op.place << op.label << "\n";
    for (const std::string &decision : stage.decisions)
      os << "    - " << decision << "\n";
  }
}

void printLayout(raw_ostream &os, const SharedLayout &shared) {
  os << shared.summarize() << "\n";
  std::vector<std::string> lines =
      shared.layout.draw([](int64_t element) { return std::to_string(element); });
  for (const std::string &line : ArrayRef(lines).take_front(kMaxDrawnRegisters))
    os << "  " << line << "\n";
  if (lines.size() > kMaxDrawnRegisters)
    os << "  and " << lines.size() - kMaxDrawnRegisters << " more\n";
  for (const Mention &value : shared.values)
    os << "  " << value.place << value.label << "\n";
}

} // namespace

void printText(raw_ostream &os, const Findings &findings) {
  for (auto [index, group] : enumerate(findings.groups)) {
    printGroup(os, index + 1, group);
    os << "\n";
  }
  for (const auto &[op, reason] : findings.scalars)
    os << op.place << op.label << ": stays scalar: " << reason << "\n";
  if (!findings.scalars.empty())
    os << "\n";
  for (const registers::Explanation::Item &movement : findings.movements)
    os << movement.text;
  if (findings.movements.empty())
    os << "no lanes move\n";
  for (const SharedLayout &layout : findings.layouts) {
    os << "\n";
    printLayout(os, layout);
  }
}

} // namespace pleat::explain

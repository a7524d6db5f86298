#include "Plan/Plan.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace pleat {

const Setting *Plan::find(StringRef name) const {
  auto found = llvm::find_if(settings, [&](const Setting &each) { return each.name == name; });
  return found == settings.end() ? nullptr : &*found;
}

std::string printValue(const llvm::json::Value &value) {
  if (const llvm::json::Array *list = value.getAsArray())
    return "[" + llvm::join(llvm::map_range(*list, printValue), ", ") + "]";
  return llvm::formatv("{0}", value);
}

std::string printPlan(const Plan &plan, StringRef indent) {
  auto fields = llvm::map_to_vector(plan.settings, [](const Setting &setting) {
    return printValue(setting.name) + ": " + printValue(setting.value);
  });
  std::string inner = (indent + "  ").str();
  auto parts = llvm::map_to_vector(
      plan.parts, [&](const Plan &part) { return inner + printPlan(part, inner); });
  if (!parts.empty())
    fields.push_back("\"parts\": [\n" + llvm::join(parts, ",\n") + "]");
  return "{" + llvm::join(fields, ", ") + "}";
}

std::string keyOfFormula(StringRef formula) {
  return llvm::utohexstr(llvm::xxh3_64bits(formula), /*LowerCase=*/true, /*Width=*/16);
}

std::string keyOfTarget(const Target &target) {
  if (target.device)
    return "vulkan";
  return llvm::formatv("{0} {1} {2}", StringRef(target.triple).split('-').first, target.cpu,
                       target.hasMatrixTiles ? "tiles"
                       : target.scalableBits ? "scalable"
                                             : std::to_string(target.vectorBits) + "-bit");
}

} // namespace pleat

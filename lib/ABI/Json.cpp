#include "ABI/Json.h"

using namespace llvm;

namespace pleat {
namespace {

json::Array describeSizes(ArrayRef<int64_t> sizes) {
  json::Array list;
  for (int64_t size : sizes)
    list.push_back(size == Operand::kDynamic ? json::Value(nullptr) : json::Value(size));
  return list;
}

json::Array describeOperands(ArrayRef<Operand> operands) {
  constexpr const char *kKinds[] = {"scalar", "vector", "tensor", "memref"};
  json::Array list;
  for (const Operand &operand : operands)
    list.push_back(json::Object{
        {"type", asUnicode(operand.type)},
        {"name",
         operand.name.empty() ? json::Value(nullptr) : json::Value(asUnicode(operand.name))},
        {"updated", operand.isUpdated},
        {"kind", kKinds[static_cast<int>(operand.kind)]},
        {"dtype", operand.element.name()},
        {"bits", operand.valueBits},
        {"signless", operand.signless},
        {"shape", describeSizes(operand.shape)},
        {"strides", operand.strides.empty() ? json::Value(nullptr)
                                            : json::Value(describeSizes(operand.strides))}});
  return list;
}

} // namespace

std::string asUnicode(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

json::Object describeSignatures(ArrayRef<Signature> functions,
                                const std::optional<Parameters> &parameters) {
  json::Array list;
  for (const Signature &function : functions)
    list.push_back(json::Object{
        {"name", asUnicode(function.name)},
        {"symbol", asUnicode(function.symbol())},
        {"data_dependent", function.sizing != Sizing::Early},
        {"sized_by_shapes", function.sizing == Sizing::Early &&
                                none_of(function.arguments, std::mem_fn(&Operand::givesShapes))},
        {"arguments", describeOperands(function.arguments)},
        {"results", describeOperands(function.results)}});
  json::Object all{{"functions", std::move(list)}};
  if (parameters)
    all["parameters"] =
        describeOperands(map_to_vector<0>(parameters->list, [](const Parameter &each) {
          Operand named = each.operand;
          named.name = each.name;
          return named;
        }));
  return all;
}

void printSignatures(raw_ostream &os, ArrayRef<Signature> functions,
                     const std::optional<Parameters> &parameters, ArrayRef<std::string> cpus) {
  json::Object all = describeSignatures(functions, parameters);
  if (!cpus.empty())
    all["cpus"] = json::Array(cpus);
  json::OStream(os, /*IndentSize=*/2).value(std::move(all));
  os << "\n";
}

} // namespace pleat

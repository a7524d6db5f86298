// See docs/reference/reports.md for the keys.

#include "ABI/Json.h"
#include "Explain/Findings.h"
#include "Support/Steps.h"

using namespace llvm;

namespace pleat::explain {
namespace {

constexpr int kJsonVersion = 1;

json::Value textOrNull(StringRef text) {
  return text.empty() ? json::Value(nullptr) : json::Value(asUnicode(text));
}

json::Value toData(const Mention &op) {
  return json::Object{{"place", asUnicode(StringRef(op.place).rtrim(": "))},
                      {"layer", textOrNull(op.layer)},
                      {"label", asUnicode(op.label)}};
}

template <typename Mentions>
json::Array listData(const Mentions &ops) {
  return json::Array(map_range(ops, toData));
}

json::Value describeTiming(const FusionGroup &group) {
  const GroupProfile &whole = group.whole;
  json::Value roof = nullptr;
  if (std::optional<double> share = group.shareOfRoof())
    roof = json::Object{{"name", whole.roof.name},
                        {"unit", whole.roof.isBandwidth ? "bytes" : "operations"},
                        {"rate", whole.roof.rate},
                        {"share", *share}};
  return json::Object{{"seconds", whole.seconds},       {"runs", whole.calls},
                      {"operations", whole.operations}, {"bytes", whole.bytes},
                      {"rough", whole.isRough},         {"roof", roof}};
}

json::Value describeTileData(const TileReport &tile) {
  return json::Object{
      {"summary", tile.summary}, {"picture", tile.picture}, {"conflicts", tile.conflicts}};
}

void printGroupData(json::OStream &out, const FusionGroup &group, bool isTimed) {
  const GroupReport &report = group.whole.report;
  out.attribute("copies", listData(group.copies));
  out.attribute("share", group.share);
  out.attribute("cycles", std::isfinite(group.cycles) ? group.cycles : 0);
  out.attribute("instruction", textOrNull(group.instruction()));
  out.attribute("key", textOrNull(report.key));
  out.attribute("formula", textOrNull(report.formula));
  // An object would lose the order of the settings.
  out.attributeBegin("plan");
  out.rawValue(printPlan(report.plan, "      "));
  out.attributeEnd();
  json::Array stages;
  for (auto [stage, ops] : zip_equal(report.stages, group.ops))
    stages.push_back(json::Object{{"loops", textOrNull(stage.loops)},
                                  {"instruction", textOrNull(stage.instruction)},
                                  {"why_scalar", textOrNull(stage.whyScalar)},
                                  {"tiles", json::Array(map_range(stage.tiles, describeTileData))},
                                  {"ops", listData(ops)}});
  out.attribute("stages", std::move(stages));
  out.attribute("timing", isTimed ? describeTiming(group) : nullptr);
}

} // namespace

void printJson(raw_ostream &os, const Findings &findings) {
  json::Value timing = nullptr;
  if (const std::optional<Profile> &profile = findings.profile)
    timing = json::Object{{"seconds", profile->seconds},
                          {"seconds_outside", findings.secondsOutside},
                          {"clock_seconds", profile->clockSeconds},
                          {"calls", profile->calls},
                          {"threads", profile->threads}};
  json::Array layers, scalars, movements, layouts;
  for (const LayerCost &layer : findings.layers)
    layers.push_back(json::Object{
        {"name", textOrNull(layer.op.layer)},
        {"share", layer.share},
        {"seconds",
         findings.profile ? json::Value(layer.share * findings.profile->seconds) : nullptr}});
  for (const auto &[op, reason] : findings.scalars)
    scalars.push_back(json::Object{{"op", toData(op)}, {"reason", asUnicode(reason)}});
  for (const Movement &movement : findings.movements)
    movements.push_back(json::Object{{"op", toData(movement.op)},
                                     {"what", asUnicode(movement.what)},
                                     {"outcome", asUnicode(movement.outcome)}});
  for (const SharedLayout &shared : findings.layouts)
    layouts.push_back(json::Object{{"type", spell(shared.type)},
                                   {"registers", shared.layout.countRegisters()},
                                   {"lanes", shared.layout.getLanes()},
                                   {"ops", listData(shared.values)}});
  json::OStream out(os, 2);
  out.object([&] {
    out.attribute("version", kJsonVersion);
    out.attribute("target", findings.target);
    out.attribute("timing", timing);
    out.attributeArray("groups", [&] {
      for (const FusionGroup &group : findings.groups)
        out.object([&] { printGroupData(out, group, findings.profile.has_value()); });
    });
    out.attribute("layers", std::move(layers));
    out.attribute("scalars", std::move(scalars));
    out.attribute("movements", std::move(movements));
    out.attribute("layouts", std::move(layouts));
  });
  os << "\n";
}

} // namespace pleat::explain

#include "Analysis/Reordering.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

bool isLaneType(Type type) {
  if (type.isIndex() || isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type))
    return true;
  return type.isSignlessInteger() && type.getIntOrFloatBitWidth() <= 64;
}

} // namespace

bool isVectorizable(const Stage &stage, Var var) {
  DenseSet<const Node *> vectors;
  for (const Node *node : reachableFrom(stage.getRoots())) {
    if (node->kind != Node::Accumulator && !node->dependsOn(var) &&
        llvm::none_of(node->operands, [&](const Node *each) { return vectors.contains(each); }))
      continue;
    vectors.insert(node);
    if (!isLaneType(node->type) || (node->name && !node->name->hasTrait<OpTrait::Vectorizable>()) ||
        llvm::any_of(node->operands, [](const Node *each) { return !isLaneType(each->type); }))
      return false;
  }
  return llvm::all_of(stage.stores,
                      [](const Store &store) { return isLaneType(store.value->type); });
}

bool hasCombiners(const Stage &stage, const CodegenOptions &options) {
  return llvm::all_of(stage.accumulators, [&](const Accumulator &accumulator) {
    return matchCombiner(stage, accumulator, options).has_value();
  });
}

const Node *combine(Program &program, const Accumulator &accumulator, const Node *term) {
  // A promise that an integer never overflows held for the source's order only.
  if (term->type.isIntOrIndex())
    return program.apply(accumulator.update->name->getStringRef(), accumulator.self, term);
  return program.reapply(accumulator.update, {accumulator.self, term});
}

std::optional<Combiner> matchCombiner(const Stage &stage, const Accumulator &accumulator,
                                      const CodegenOptions &options) {
  const Node *update = accumulator.update;
  if (!stage.reorderable || !update->name || update->operands.size() != 2 ||
      !llvm::is_contained(update->operands, accumulator.self) || !isLaneType(update->type))
    return std::nullopt;
  const Node *term = update->operands[update->operands[0] == accumulator.self];
  if (llvm::any_of(reachableFrom(term),
                   [](const Node *node) { return node->kind == Node::Accumulator; }))
    return std::nullopt;

  using Kind = vector::CombiningKind;
  using Identity = arith::AtomicRMWKind;
  static constexpr std::tuple<StringLiteral, Kind, Identity> kCombiners[] = {
      {"arith.addf", Kind::ADD, Identity::addf},
      {"arith.mulf", Kind::MUL, Identity::mulf},
      {"arith.maximumf", Kind::MAXIMUMF, Identity::maximumf},
      {"arith.minimumf", Kind::MINIMUMF, Identity::minimumf},
      {"arith.maxnumf", Kind::MAXNUMF, Identity::maxnumf},
      {"arith.minnumf", Kind::MINNUMF, Identity::minnumf},
      {"arith.addi", Kind::ADD, Identity::addi},
      {"arith.muli", Kind::MUL, Identity::muli},
      {"arith.andi", Kind::AND, Identity::andi},
      {"arith.ori", Kind::OR, Identity::ori},
      {"arith.xori", Kind::XOR, Identity::addi},
      {"arith.maxsi", Kind::MAXSI, Identity::maxs},
      {"arith.minsi", Kind::MINSI, Identity::mins},
      {"arith.maxui", Kind::MAXUI, Identity::maxu},
      {"arith.minui", Kind::MINUI, Identity::minu},
  };
  for (auto [name, kind, identity] : kCombiners) {
    if (name != update->name->getStringRef())
      continue;
    bool rounds = identity == Identity::addf || identity == Identity::mulf;
    if ((rounds && options.strictFP) || (update->type.isIndex() && kind != Kind::ADD))
      return std::nullopt;
    OpBuilder builder(update->type.getContext());
    // Only -0 leaves every sum as it was: -0 + +0 is +0.
    TypedAttr value =
        identity == Identity::addf
            ? builder.getFloatAttr(update->type, -0.0)
            : arith::getIdentityValueAttr(identity, update->type, builder, update->location);
    return Combiner{kind, value, term};
  }
  return std::nullopt;
}

} // namespace pleat::schedule

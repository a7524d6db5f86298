#include "Plan/Cpu/Methods.h"

#include "Analysis/Reordering.h"
#include "Formula/Cost.h"
#include "Formula/Print.h"
#include "Support/Steps.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace pleat::schedule {
namespace {

/// The first node that cannot lie across the lanes of `var`.
const Node *findObstacle(const Stage &stage, Var var) {
  for (const Node *node : reachableFrom(stage.getRoots()))
    if (!isVectorizable(Stage{.stores = {{.value = node}}}, var))
      return node;
  return nullptr;
}

std::string explainScalar(const Stage &stage, const CodegenOptions &options) {
  auto loops = llvm::to_vector(llvm::concat<const Var>(stage.parallel, stage.reduction));
  if (llvm::none_of(loops, [&](Var var) { return isVectorizable(stage, var); }))
    if (const Node *node = findObstacle(stage, loops.front()))
      return node->name ? formatv("'{0}' on {1} has no vector form", *node->name,
                                  node->operands.empty() ? node->type : node->operands[0]->type)
                              .str()
                        : "no vector holds " + spell(node->type);
  if (!hasCombiners(stage, options)) {
    CodegenOptions relaxed = options;
    relaxed.strictFP = false;
    return std::string(hasCombiners(stage, relaxed)
                           ? "--strict-fp keeps the order of the reduction"
                           : "the reduction is not known to be free of order") +
           ", and no other loop gains from vectors";
  }
  return "no loop gains from vectors: each is too short, or its elements lie too far apart";
}

/// The accesses that take one element at a time, because no stride says where the lanes lie.
size_t countGathers(Program &program, const Stage &stage, Var lane) {
  return llvm::count_if(accessesOf(stage), [&](const Access &access) {
    return !program.slope(program.addressOf(access), lane) ||
           (access.load && llvm::any_of(access.load->operands,
                                        [&](const Node *index) { return index->dependsOn(lane); }));
  });
}

std::string spellWork(StringRef name, int64_t lanes, const Index &scale, Type element) {
  return formatv("{0} on {1}{2} x {3}", name, lanes, scale == 1 ? "" : " x vscale", element);
}

/// The costliest op of the innermost body, or else how its elements move.
std::string spellNestWork(const Planning &planning, const Stage &stage, const Tile &tile) {
  if (tile.dot)
    return spellWork(tile.dot->name, tile.countSums(), 1, stage.accumulators.front().self->type);
  const Node *root = stage.accumulators.empty() ? stage.stores.front().value
                                                : stage.accumulators.front().update,
             *costliest = nullptr;
  for (const Node *node : reachableFrom(root))
    if (node->name && (!costliest || costOf(*node->name) >= costOf(*costliest->name)))
      costliest = node;
  bool isStrided = llvm::any_of(accessesOf(stage), [&](const Access &access) {
    std::optional<int64_t> stride = planning.program.addressOf(access).strideOf(tile.lane);
    return stride != 0 && stride != 1;
  });
  if (!costliest)
    return spellWork(isStrided ? "shuffles" : "loads and stores", tile.lanes, tile.scale,
                     root->type);
  StringRef name = costliest->name->stripDialect();
  for (const Node *sum : reachableFrom(root))
    for (const Node *operand : sum->operands)
      if (sum->is<arith::AddFOp>() && operand->is<arith::MulFOp>() &&
          costOf(*costliest->name) == 1 && !planning.options.strictFP)
        for (Multiply multiply :
             findMultiplies(operand->operands[0], operand->operands[1],
                            tile.isScalable() ? kScalableRegister : planning.target().vectorBits,
                            planning.target()))
          if (multiply.instruction->shape != MultiplyShape::Outer)
            std::tie(name, costliest) = std::pair(multiply.instruction->name, sum);
  return spellWork(name, tile.lanes, tile.scale, costliest->type);
}

} // namespace

StageReport describe(const Planning &planning, const PlannedStage &planned) {
  const Stage &stage = stageOf(planned);
  StageReport report{llvm::to_vector(stage.ops), printLoops(stage)};
  if (const auto *product = std::get_if<Product>(&planned)) {
    const MultiplyInstruction &instruction = *product->multiply.instruction;
    report.instruction =
        product->usesMatrixTiles()
            ? instruction.name.str() + " on tiles of f32"
            : spellWork(instruction.name, product->lanes, product->scale, product->left->type);
  } else if (const auto *coded = std::get_if<CodedProduct>(&planned)) {
    Type type = coded->scaled ? coded->scaled->left.number->type : coded->left->type;
    report.instruction = spellWork(coded->multiply.instruction->name, coded->lanes, 1, type) +
                         formatv(", from weights of {0:F2} bits", coded->right.bits).str();
  } else if (const auto *search = std::get_if<Search>(&planned)) {
    report.instruction = spellWork("compare", search->lanes, planning.program.vscale,
                                   stage.accumulators.front().self->type);
  } else if (const Tile &tile = std::get<Nest>(planned).tile; tile.lane) {
    report.instruction = spellNestWork(planning, stage, tile);
    if (size_t gathers = countGathers(planning.program, stage, tile.lane))
      report.whyScalar =
          formatv("{0} access(es) may go lane by lane, as no stride says where the lanes lie; the "
                  "arithmetic is on vectors",
                  gathers);
  } else if (estimatePoints(stage.parallel) > 1 || estimatePoints(stage.reduction) > 1) {
    report.whyScalar = explainScalar(stage, planning.options);
  }
  return report;
}

} // namespace pleat::schedule

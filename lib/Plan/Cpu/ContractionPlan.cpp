#include "Plan/Cpu/ContractionPlan.h"

#include "Formula/Constants.h"
#include "Formula/Cost.h"
#include "Plan/Cpu/TilePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// With fewer rows or columns, a plain reduction already shares each load among all of them.
constexpr int64_t kMinSide = 5;
constexpr int64_t kMinDepth = 10;
/// Each row needs an address register.
constexpr int64_t kMaxTileRows = 8;
constexpr int64_t kMaxTileVectors = 5;
/// Multiply-adds in flight that hide their latency.
constexpr int64_t kPipelineDepth = 8;

/// What a tile of scalable vectors is planned for. It is right at any length.
constexpr int64_t kUsualVscale = 2;
/// The side of the panels that matrix tiles read: two tiles of 512 bits.
constexpr int64_t kMatrixPanel = 32;
/// Fewer rows leave most of a matrix tile idle.
constexpr int64_t kMinMatrixRows = 8;

/// The cost of moving one vector along memory, and across it.
constexpr double kCopyCost = 3, kTransposeCost = 10;

/// The cost of one reduction step of a register tile, in multiply-adds.
double stepCost(int64_t rows, int64_t vectors) {
  if (vectors == 0)
    return 0;
  // Loads mostly hide behind the arithmetic, but those of the packed factor come from L2.
  return static_cast<double>(std::max({rows * vectors, rows + vectors, kPipelineDepth})) + 0.5 +
         0.1 * static_cast<double>(rows) + 0.2 * static_cast<double>(vectors);
}

/// The cost of moving one vector of `accesses` along `var`.
double moveCost(Program &program, ArrayRef<Access> accesses, Var var) {
  bool isContiguous = llvm::all_of(accesses, [&](const Access &access) {
    Index address = program.addressOf(access);
    return !address.dependsOn(var) || address.strideOf(var) == 1;
  });
  return isContiguous ? kCopyCost : kTransposeCost;
}

/// Chooses the register tile of `plan`, and gives the cost of the whole stage with it.
double chooseTile(Program &program, const Stage &stage, Contraction &plan, const Target &target,
                  const Setting &setting) {
  int64_t rows = estimatePoints(plan.rows), columns = estimate(plan.column->extent);
  bool isScalable = program.vscale != 1;
  plan.scale = program.vscale;
  plan.lanes = target.vectorBits / 8 / bytesOf(plan.product->type);
  if (!isScalable)
    plan.lanes = std::min(plan.lanes, static_cast<int64_t>(llvm::bit_ceil<uint64_t>(columns)));
  int64_t vectors = llvm::divideCeilSigned(columns, plan.lanes * (isScalable ? kUsualVscale : 1));
  // One register holds the broadcast, and without a fused multiply-add another holds the product.
  bool isFused = target.hasFMA && isa<Float32Type, Float64Type>(plan.product->type);
  int64_t registers = countVectors(target, isScalable) - (isFused ? 1 : 2);

  double lowest = std::numeric_limits<double>::infinity();
  for (int64_t wide = 1; wide <= std::min(vectors, kMaxTileVectors); ++wide) {
    for (int64_t tall = 1; tall <= kMaxTileRows && (tall + 1) * wide <= registers; ++tall) {
      int64_t panels = vectors / wide;
      double strip =
          static_cast<double>(panels) * stepCost(tall, wide) + stepCost(tall, vectors % wide);
      double cost = strip * static_cast<double>(llvm::divideCeilSigned(rows, tall));
      if (cost < lowest)
        std::tie(lowest, plan.tileRows, plan.tileVectors) = std::tuple(cost, tall, wide);
    }
  }

  if (target.hasMatrixTiles && plan.product->type.isF32() && rows >= kMinMatrixRows) {
    plan.usesMatrixTiles = true;
    plan.scale = 1;
    plan.tileRows = kMatrixPanel;
    plan.tileVectors = kMatrixPanel / plan.lanes;
  }

  SmallVector<Access> stores;
  for (const Store &store : stage.stores)
    stores.push_back({store.buffer, store.indices, nullptr});
  auto depth = static_cast<double>(estimatePoints(stage.reduction));
  double storing = moveCost(program, stores, plan.column);
  if (setting.mayChooseLayout)
    storing = std::min(storing, kCopyCost + 1);
  double moves = static_cast<double>(rows) * storing;
  if (!isConstantMovement(plan.right) && !(setting.run && staysInRun(plan.right, setting.run)))
    moves += depth * moveCost(program, loadsUnder(plan.right), plan.column);
  moves *= static_cast<double>(vectors);
  if (!canReadInPlace(program, plan.left, stage.reduction))
    moves += depth * static_cast<double>(rows) / static_cast<double>(plan.lanes) *
             moveCost(program, loadsUnder(plan.left), stage.reduction.back());
  return (lowest * depth + moves) / static_cast<double>(rows) / static_cast<double>(columns);
}

} // namespace

bool staysInRun(const Node *factor, const Atom *position) {
  return llvm::none_of(reachableFrom(factor), [&](const Node *node) {
    return llvm::any_of(llvm::concat<const Index>(node->indices, node->guards),
                        [&](const Index &index) { return index.mentions(position); });
  });
}

bool canReadInPlace(Program &program, const Node *left, ArrayRef<Var> depth) {
  if (left->kind != Node::Load || !left->guards.empty() || !left->operands.empty())
    return false;
  Index address = program.addressOf(*left->buffer, left->indices);
  return llvm::all_of(depth, [&](Var var) { return program.slope(address, var).has_value(); }) &&
         (depth.size() > 1 || address.strideOf(depth.front()) == 1);
}

std::optional<Contraction> matchContraction(Program &program, const Stage &stage,
                                            const CodegenOptions &options, const Setting &setting) {
  if (stage.accumulators.size() != 1 || estimatePoints(stage.reduction) < kMinDepth ||
      llvm::any_of(stage.stores, [](const Store &store) { return !store.guards.empty(); }))
    return std::nullopt;
  std::optional<Combiner> sum = matchCombiner(stage, stage.accumulators.front(), options);
  if (!sum || sum->kind != vector::CombiningKind::ADD ||
      !sum->term->is<arith::MulFOp, arith::MulIOp>() || sum->term->type.isInteger(1))
    return std::nullopt;

  std::optional<Contraction> best;
  double lowest = std::numeric_limits<double>::infinity();
  for (int side : {0, 1}) {
    const Node *left = sum->term->operands[side], *right = sum->term->operands[1 - side];
    auto only = [&](const Node *factor, const Node *other) {
      return llvm::filter_to_vector(stage.parallel, [&](Var var) {
        return factor->dependsOn(var) && !other->dependsOn(var);
      });
    };
    SmallVector<Var> rows = only(left, right), columns = only(right, left);
    if (estimatePoints(rows) < kMinSide || estimatePoints(columns) < kMinSide)
      return std::nullopt;
    // The rows are counted as one loop, which needs constant extents after the first.
    while (llvm::any_of(llvm::drop_begin(rows), [](Var var) { return !var->extent.getConstant(); }))
      rows.erase(rows.begin());
    for (Var column : columns) {
      Contraction plan{left, right, sum->term, rows, column};
      if (double cost = chooseTile(program, stage, plan, options.target, setting); cost < lowest) {
        lowest = cost;
        best = plan;
      }
    }
  }
  return best;
}

} // namespace pleat::schedule

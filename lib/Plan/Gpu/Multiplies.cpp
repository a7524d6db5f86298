#include "Plan/Gpu/Multiplies.h"

#include "Analysis/Codes.h"
#include "Analysis/Ranges.h"
#include "Analysis/Reordering.h"
#include "Dialect/Device/Ops.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

const Node *narrowFloat(Program &program, const Node *node, FloatType type) {
  if (node->is<arith::ExtFOp>())
    return node->operands[0]->type == type ? node->operands[0] : nullptr;
  if (node->kind == Node::Constant) {
    APFloat number = cast<FloatAttr>(node->attribute).getValue();
    bool isRounded = false;
    number.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven, &isRounded);
    return isRounded ? nullptr : program.constant(FloatAttr::get(type, number));
  }
  if (node->kind != Node::Choose && !node->is<arith::SelectOp>())
    return nullptr;
  const Node *then = narrowFloat(program, node->operands.end()[-2], type),
             *otherwise = narrowFloat(program, node->operands.back(), type);
  if (!then || !otherwise)
    return nullptr;
  return node->kind == Node::Choose ? program.choose(node->guards, then, otherwise)
                                    : program.select(node->operands[0], then, otherwise);
}

bool canHold(const Device &device, DeviceMultiply::Number number) {
  return number > DeviceMultiply::BF16
             ? device.hasInt8
             : device.hasInt16 && (number == DeviceMultiply::BF16 || device.hasFloat16);
}

} // namespace

const Node *narrowTo(Program &program, const Node *factor, DeviceMultiply::Number number) {
  Builder b(factor->type.getContext());
  if (number <= DeviceMultiply::BF16)
    return factor->type.isF32()
               ? narrowFloat(program, factor,
                             number == DeviceMultiply::F16 ? b.getF16Type() : b.getBF16Type())
               : nullptr;
  if (!factor->type.isInteger(kWordBits))
    return nullptr;
  llvm::ConstantRange range = IntegerRanges()(factor);
  if ((number == DeviceMultiply::I8 ? range.getMinSignedBits() : range.getActiveBits()) > 8)
    return nullptr;
  bool isWidened =
      factor->is<arith::ExtSIOp, arith::ExtUIOp>() && factor->operands[0]->type.isInteger(8);
  return isWidened ? factor->operands[0] : resizeInteger(program, factor, b.getI8Type());
}

const Node *findSummedProduct(const Stage &stage, const CodegenOptions &options) {
  if (stage.accumulators.size() != 1 || stage.reduction.empty())
    return nullptr;
  std::optional<Combiner> sum = matchCombiner(stage, stage.accumulators.front(), options);
  return sum && sum->kind == vector::CombiningKind::ADD &&
                 sum->term->is<arith::MulFOp, arith::MulIOp>() &&
                 (sum->term->type.isF32() || sum->term->type.isInteger(kWordBits))
             ? sum->term
             : nullptr;
}

const DeviceMultiply *pickMultiply(const Planner &planner, const Node *left, const Node *right,
                                   function_ref<bool(const DeviceMultiply &)> suits) {
  const Device &device = *planner.options.target.device;
  SmallVector<const DeviceMultiply *> rows{nullptr};
  SmallVector<Candidate> candidates{{"plain", kNextBest * kNextBest}};
  for (const DeviceMultiply &row : device.multiplies) {
    if (!suits(row) || !narrowTo(planner.program, left, row.left) ||
        !narrowTo(planner.program, right, row.right) ||
        (row.isMatrix() &&
         (device.subgroupSize == 0 || planner.limits.subgroup != device.subgroupSize ||
          !canHold(device, row.left))))
      continue;
    rows.push_back(&row);
    // The largest shape makes the fewest loads.
    auto products = static_cast<double>(row.rows * row.columns * row.depth);
    candidates.push_back({row.name(), 1 + 1 / products});
  }
  return rows[planner.choices.pick("instruction", candidates)];
}

const Node *packBytes(Program &program, const Node *byte, Var var, const Index &first) {
  auto bytes = llvm::map_to_vector(llvm::seq(kWordBytes), [&](int place) {
    if (var->extent.isMultipleOf(kWordBytes))
      return program.rewrite(byte, {{{var, first + place}}});
    Index exists = var->extent - 1 - first - place;
    return program.choose(
        {exists},
        program.rewrite(byte, {.substitution = {{var, first + place}}, .protect = exists}),
        program.zero(byte->type));
  });
  Node word = *program.apply(device::PackOp::getOperationName(), bytes);
  word.resultTypes = {word.type = IntegerType::get(byte->type.getContext(), kWordBits)};
  return program.make(std::move(word));
}

const Node *dotWords(Program &program, const DeviceMultiply &row, const Node *left,
                     const Node *right) {
  if (row.left == row.right)
    return program.apply(row.left == DeviceMultiply::I8 ? device::SDotOp::getOperationName()
                                                        : device::UDotOp::getOperationName(),
                         left, right);
  if (row.left == DeviceMultiply::U8)
    std::swap(left, right);
  return program.apply(device::SUDotOp::getOperationName(), left, right);
}

std::array<const Node *, 2> sumByDots(Program &program, Stage &stage, Var &depth,
                                      const DeviceMultiply &row,
                                      std::array<const Node *, 2> factors) {
  Var word = program.makeLoop(program.ceilDiv(depth->extent, kWordBytes), depth->name);
  for (auto [factor, number] : llvm::zip_equal(factors, std::array{row.left, row.right}))
    factor = packBytes(program, narrowTo(program, factor, number), depth, Index(word) * kWordBytes);
  Accumulator &sum = stage.accumulators.front();
  sum.update = combine(program, sum, dotWords(program, row, factors[0], factors[1]));
  llvm::replace(stage.reduction, std::exchange(depth, word), word);
  return factors;
}

} // namespace pleat::schedule::grid

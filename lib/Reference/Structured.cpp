// The structured ops of `linalg`. A named op is its body and its maps, just as a generic one is.

#include "Reference/Structured.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace pleat::reference {
namespace {

bool isLinear(AffineExpr expr) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return true;
  if (expr.getKind() == AffineExprKind::Mul)
    return isa<AffineConstantExpr>(binary.getRHS()) && isLinear(binary.getLHS());
  return expr.getKind() == AffineExprKind::Add && isLinear(binary.getLHS()) &&
         isLinear(binary.getRHS());
}

/// The position at the origin, with the step along each loop. Checks the whole range.
int64_t findSteps(const View &operand, AffineMap map, Sizes extents,
                  MutableArrayRef<int64_t> steps) {
  Point point(extents.size(), 0);
  Point origin = evaluate(map, point), lowest = origin, highest = origin;
  int64_t start = operand.locate(origin);
  for (auto [index, extent, step] : llvm::zip_equal(point, extents, steps)) {
    index = extent - 1;
    Point last = evaluate(map, point);
    step = extent > 1 ? (operand.locate(last) - start) / (extent - 1) : 0;
    for (auto [end, first, low, high] : llvm::zip_equal(last, origin, lowest, highest))
      (end < first ? low : high) += end - first;
    index = 0;
  }
  (void)operand.locate(lowest);
  (void)operand.locate(highest);
  auto [first, last] = operand.reach();
  operand.requireMemory(first, last);
  return start;
}

/// Carries tensor ops past bufferization: its body sees each memref as a tensor.
void runGroup(Machine &m, Operation *op) {
  Block &body = op->getRegion(0).front();
  Datums arguments;
  for (auto [operand, argument] : llvm::zip_equal(op->getOperands(), body.getArguments())) {
    bool isCopied = isa<MemRefType>(operand.getType()) && isa<TensorType>(argument.getType());
    arguments.push_back(isCopied ? m.copyOf(m.view(operand)) : m.take(operand));
  }
  Datums values = m.run(op->getRegion(0), std::move(arguments));
  if (op->getNumResults() > 0)
    return m.define(op->getResults(), std::move(values));
  for (auto [output, value] : llvm::zip(op->getOperands().take_back(values.size()), values)) {
    requireSameSizes(m.view(output).sizes, value.view.sizes);
    m.view(output).copyFrom(value.view);
  }
}

} // namespace

void LoopNest::span(unsigned loop, int64_t size) {
  if (extents[loop] != kUnset && extents[loop] != size)
    undefined("has operands whose sizes differ: " + Twine(extents[loop]) + " and " + Twine(size) +
              " along loop " + Twine(loop));
  extents[loop] = size;
}

void LoopNest::add(const View &operand, AffineMap map, bool spans) {
  for (auto [expr, size] : llvm::zip(map.getResults(), operand.sizes))
    if (auto loop = dyn_cast<AffineDimExpr>(expr); loop && spans)
      span(loop.getPosition(), size);
  operands.emplace_back(operand, map);
}

void LoopNest::run(function_ref<void(Sizes, const int64_t *)> visit) const {
  if (llvm::is_contained(extents, kUnset))
    refuse("has a loop whose extent no operand gives");
  int64_t left = countOf(extents);
  if (left == 0)
    return;
  size_t loops = extents.size(), count = operands.size();
  Point positions(count), point(loops);
  SmallVector<int64_t> steps(count * loops);
  SmallVector<size_t> irregular;
  for (auto [number, operand] : llvm::enumerate(operands)) {
    const auto &[view, map] = operand;
    if (!view.storage)
      continue;
    if (llvm::all_of(map.getResults(), isLinear))
      positions[number] =
          findSteps(view, map, extents, MutableArrayRef(steps).slice(number * loops, loops));
    else
      irregular.push_back(number);
  }
  int64_t *at = positions.data(), *index = point.data();
  const int64_t *stride = steps.data(), *extent = extents.data();
  for (; left > 0; --left) {
    for (size_t number : irregular)
      at[number] = operands[number].first.locate(evaluate(operands[number].second, point));
    visit(point, at);
    for (size_t loop = loops; loop-- > 0;) {
      bool wraps = ++index[loop] == extent[loop];
      int64_t moves = wraps ? 1 - std::exchange(index[loop], 0) : 1;
      for (size_t number = 0; number < count; ++number)
        at[number] += moves * stride[number * loops + loop];
      if (!wraps)
        break;
    }
  }
}

void closeSums(const View &view) {
  if (!view.format->isFloat())
    return;
  view.forEachPosition([&](int64_t position) {
    for (int64_t part = 0; part < view.width; ++part)
      if (Cell cell = view.get(position, part); cell.terms > 0)
        view.set(position, cell.settled(), part);
  });
}

void runStructured(Machine &m, Operation *operation) {
  auto op = cast<linalg::LinalgOp>(operation);
  struct Access {
    View view;
    Type element;
    bool isPlain;
    Datum *argument = nullptr;
  };
  SmallVector<Access, 3> accesses;
  LoopNest nest(op.getNumLoops());
  for (auto [operand, map] : llvm::zip_equal(op->getOpOperands(), op.getIndexingMapsArray())) {
    Value value = operand.get();
    bool isIndexed = isa<TensorType, MemRefType>(value.getType()) || map.getNumResults() > 0;
    Type element = isIndexed ? getElementTypeOrSelf(value) : value.getType();
    View view = op.isDpsInit(&operand) ? m.writable(value) : isIndexed ? m.view(value) : View();
    nest.add(view, map);
    accesses.push_back({std::move(view), element, element.isIntOrIndexOrFloat()});
  }
  for (auto [operand, argument] :
       llvm::zip(op.getOpOperandsMatchingBBargs(), op.getBlock()->getArguments())) {
    Access &access = accesses[operand->getOperandNumber()];
    if (!access.view.storage)
      m.define(argument, m.at(operand->get()));
    else if (!argument.use_empty())
      access.argument = &m.at(argument);
  }

  const Plan &body = m.plan(*op.getBlock());
  const unsigned *yielded = body.steps.back().operands.data();
  size_t inputs = op.getNumDpsInputs(), count = accesses.size();
  const Access *all = accesses.data();
  Sizes outerPoint = m.loopPoint;
  nest.run([&](Sizes point, const int64_t *positions) {
    for (size_t number = 0; number < count; ++number) {
      const Access &access = all[number];
      if (access.argument && access.isPlain)
        access.argument->cell = m.read(access.view, positions[number]);
      else if (access.argument)
        *access.argument = m.readElement(access.view, positions[number], access.element);
    }
    m.loopPoint = point;
    m.run(body);
    for (size_t number = inputs; number < count; ++number)
      m.writeElement(all[number].view, positions[number], m.at(yielded[number - inputs]));
  });
  m.loopPoint = outerPoint;

  for (const Access &output : ArrayRef(accesses).drop_front(inputs))
    if (op.getNumReductionLoops() > 0)
      closeSums(output.view);
  for (OpResult result : op->getResults())
    m.define(result, accesses[op.getTiedOpOperand(result)->getOperandNumber()].view);
}

void addStructuredRules(Rules &rules) {
  rules.add<linalg::IndexOp>(
      [](Machine &m, auto op) { m.define(op, Cell::of(m.loopPoint[op.getDim()])); });
  rules.ops["kernel.group"] = runGroup;
  rules.ops["kernel.checked"] = [](Machine &m, Operation *op) {
    View holds = m.lanes(op->getOperand(0));
    holds.forEachPosition([&](int64_t lane) {
      if (!m.truth(holds.get(lane)))
        stop(Fault::Kind::Assertion, "fails: " + op->getAttrOfType<StringAttr>("message").strref());
    });
    m.define(op->getResult(0), m.take(op->getOperand(1)));
  };
}

} // namespace pleat::reference

#include "Dialect/Compute/Structure.h"

#include "Upstream/Fold.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;

namespace pleat::compute {
namespace {

/// A scalar counts as rank 0.
int64_t rankOf(Value operand) {
  auto ranked = dyn_cast<RankedShaped>(operand.getType());
  return ranked ? ranked.getRank() : 0;
}

/// The elements of any spelling of a list: `[2, 2]`, `array<i64: 2, 2>` or `dense<2>`. One number
/// stands for all of them.
SmallVector<Attribute> getElements(Attribute attribute, size_t count) {
  if (auto list = dyn_cast<ArrayAttr>(attribute))
    return llvm::to_vector(list.getValue());
  if (auto array = dyn_cast<DenseI64ArrayAttr>(attribute))
    return getElements(Builder(attribute.getContext()).getI64ArrayAttr(array), count);
  auto dense = dyn_cast<DenseElementsAttr>(attribute);
  if (dense && std::cmp_equal(dense.getNumElements(), count))
    return llvm::to_vector(dense.getValues<Attribute>());
  return SmallVector<Attribute>(count, attribute);
}

std::optional<Number> toNumber(Attribute attribute, bool isReal) {
  if (auto real = dyn_cast<FloatAttr>(attribute); real && isReal)
    return real.getValueAsDouble();
  auto integer = dyn_cast<IntegerAttr>(attribute);
  if (!integer)
    return std::nullopt;
  bool isUnsigned = integer.getType().isUnsignedInteger() || integer.getType().isInteger(1);
  std::optional<int64_t> value = llvm::APSInt(integer.getValue(), isUnsigned).tryExtValue();
  if (!value)
    return std::nullopt;
  return isReal ? Number(static_cast<double>(*value)) : Number(*value);
}

} // namespace

bool hasFlag(ComputeOp op, StringRef name) { return op->hasAttrOfType<UnitAttr>(name); }

LogicalResult Structure::readParameters(ComputeOp op) {
  for (const Parameter &parameter : definition->parameters) {
    auto &numbers = parameters.emplace_back(parameter.defaults);
    Attribute given = op->getAttr(parameter.name);
    if (!given)
      continue;
    SmallVector<Attribute> elements = getElements(given, numbers.size());
    bool isValid = elements.size() == numbers.size();
    for (auto [number, element] : llvm::zip(numbers, elements)) {
      std::optional<Number> read = toNumber(element, parameter.isReal());
      isValid &= read.has_value();
      number = read.value_or(number);
    }
    if (!isValid)
      return op.emitOpError() << "needs " << numbers.size()
                              << (parameter.isReal() ? " number" : " integer")
                              << (numbers.size() == 1 ? "" : "s") << " as '" << parameter.name
                              << "', but has " << given;
  }
  return success();
}

Number Structure::getNumber(const Term &term) const {
  if (term.kind == Term::Kind::Literal)
    return term.number;
  return parameters[term.id][std::get<int64_t>(term.number)];
}

FailureOr<AffineExpr> Structure::toAffine(ComputeOp op, const Term &term) const {
  if (term.kind == Term::Kind::Loop)
    return getAffineDimExpr(getLoop(term), op.getContext());
  if (term.kind != Term::Kind::Call)
    return getAffineConstantExpr(std::get<int64_t>(getNumber(term)), op.getContext());
  SmallVector<AffineExpr, 2> operands;
  for (unsigned operand : term.operands) {
    FailureOr<AffineExpr> expr = toAffine(op, definition->terms[operand]);
    if (failed(expr))
      return failure();
    operands.push_back(*expr);
  }
  AffineExpr left = operands.front();
  AffineExpr right = operands.back();
  StringRef name = term.function->name;
  auto divisor = dyn_cast<AffineConstantExpr>(right);
  if ((name == "/" || name == "%") && (!divisor || divisor.getValue() <= 0))
    return op.emitOpError("divides an index by a number that is not positive");
  AffineExpr result = name == "+"   ? left + right
                      : name == "-" ? left - right
                      : name == "*" ? left * right
                      : name == "/" ? left.floorDiv(right)
                      : name == "%" ? left % right
                                    : -left;
  // Constants are left unfolded only where they overflow.
  if (!result.isPureAffine() || (result.isSymbolicOrConstant() && !isa<AffineConstantExpr>(result)))
    return op.emitOpError("has an index that overflows");
  return result;
}

bool Structure::isEllipsis(unsigned term) const {
  const Term &index = definition->terms[term];
  return index.kind == Term::Kind::Loop && definition->loops[index.id] == kEllipsis;
}

int64_t Structure::countEllipsisLoops(ComputeOp op) const {
  if (llvm::is_contained(ArrayRef(definition->loops).take_front(definition->numOutputLoops),
                         kEllipsis))
    return std::max<int64_t>(rankOf(op.getOutput()) - (definition->numOutputLoops - 1), 0);
  int64_t count = 0;
  for (const IndexedOperand &access : definition->accesses)
    if (llvm::any_of(access.indices, [&](unsigned index) { return isEllipsis(index); }))
      count = std::max(count, rankOf(op.getInputs()[access.input]) + 1 -
                                  static_cast<int64_t>(access.indices.size()));
  return count;
}

LogicalResult Structure::addUse(ComputeOp op, Value operand, StringRef name,
                                ArrayRef<AffineExpr> indices) {
  if (std::cmp_not_equal(indices.size(), rankOf(operand)))
    return op.emitOpError() << "needs '" << name << "' to have rank " << indices.size()
                            << ", but it is " << operand.getType();
  uses.push_back({operand, AffineMap::get(getNumLoops(), 0, indices, op.getContext()), name});
  return success();
}

LogicalResult Structure::addLookup(ComputeOp op, unsigned id) {
  const Term &term = definition->terms[id];
  Lookup &lookup = lookups[id] = {op.getInputs()[term.id]};
  for (unsigned index : term.operands) {
    const Term &each = definition->terms[index];
    if (each.kind == Term::Kind::At) {
      lookup.indices.emplace_back(each.operands[0]);
    } else if (isEllipsis(index)) {
      for (unsigned loop : llvm::seq(firstLoop[each.id], firstLoop[each.id + 1]))
        lookup.indices.emplace_back(getAffineDimExpr(loop, op.getContext()));
    } else if (FailureOr<AffineExpr> expr = toAffine(op, each); succeeded(expr)) {
      lookup.indices.emplace_back(*expr);
    } else {
      return failure();
    }
  }
  if (std::cmp_not_equal(lookup.indices.size(), rankOf(lookup.operand)))
    return op.emitOpError() << "needs '" << definition->inputs[term.id].name << "' to have rank "
                            << lookup.indices.size() << ", but it is " << lookup.operand.getType();
  return success();
}

LogicalResult Structure::findSpans(ComputeOp op) {
  llvm::SmallBitVector hasExtent(getNumLoops());
  for (Use &use : uses) {
    for (auto [dim, index] : llvm::enumerate(use.map.getResults())) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      // In `X[i + 1] - X[i]`, X is longer than the loop.
      auto goesFurther = [&](const Use &other) {
        return other.name == use.name && dim < other.map.getNumResults() &&
               other.map.getResult(dim) != index &&
               other.map.getResult(dim).isFunctionOfDim(loop.getPosition());
      };
      use.spans.emplace_back();
      if (loop && llvm::none_of(uses, goesFurther)) {
        use.spans.back() = loop.getPosition();
        hasExtent.set(loop.getPosition());
      }
    }
  }
  if (!hasExtent.all())
    return op.emitOpError() << "has no operand that gives the extent of '"
                            << getLoopName(hasExtent.find_first_unset())
                            << "'; its definition needs a window after 'over'";
  return success();
}

SmallVector<Structure::Dimension> Structure::getInputDimensions() const {
  SmallVector<Dimension> dimensions;
  for (const Use &use : ArrayRef(uses).drop_back())
    for (unsigned dim : llvm::seq(use.map.getNumResults()))
      dimensions.push_back({use.operand, dim, use.map.getResult(dim)});
  for (const auto &[term, lookup] : lookups)
    for (unsigned dim : llvm::seq<unsigned>(lookup.indices.size()))
      if (const auto *index = std::get_if<AffineExpr>(&lookup.indices[dim]))
        dimensions.push_back({lookup.operand, dim, *index});
  return dimensions;
}

LogicalResult Structure::findFits(ComputeOp op) {
  isInferred = true;
  ArrayRef<Use> inputs = ArrayRef(uses).drop_back();
  SmallVector<std::optional<int64_t>> extents = getStaticExtents();
  auto isGiven = [&](unsigned loop) {
    return extents[loop] || llvm::any_of(inputs, [&](const Use &use) {
             return llvm::is_contained(use.spans, loop);
           });
  };
  SmallVector<unsigned> open =
      llvm::filter_to_vector(llvm::seq(getNumLoops()), std::not_fn(isGiven));
  for (unsigned loop : open) {
    for (const Dimension &dimension : getInputDimensions()) {
      AffineExpr index = dimension.index;
      if (!isIncreasingSum(index) ||
          llvm::count_if(open, [&](unsigned other) { return index.isFunctionOfDim(other); }) > 1)
        continue;
      SmallVector<AffineExpr> last(getNumLoops(), getAffineConstantExpr(0, op.getContext()));
      last[loop] = last[loop] + 1;
      auto [least, greatest] = getBounds(index, last);
      if (auto step = dyn_cast<AffineConstantExpr>(greatest - least); step && step.getValue() > 0)
        fits.push_back({loop, dimension, step.getValue()});
    }
    if (fits.empty() || fits.back().loop != loop)
      return op.emitOpError() << "needs 'outs', as no input tells the extent of '"
                              << getLoopName(loop) << "'";
  }
  return success();
}

FailureOr<Structure> Structure::analyze(ComputeOp op) {
  const Definition *found = cast<ComputeDialect>(op->getDialect())->findDefinition(op);
  if (!found)
    return failure();
  const Definition &definition = *found;
  Structure result(definition);
  if (op.getInputs().size() != definition.inputs.size()) {
    InFlightDiagnostic error = op.emitOpError("takes ins(");
    llvm::interleaveComma(definition.inputs, error, [&](const Input &in) { error << in.name; });
    return error << "), but has " << op.getInputs().size()
                 << (op.getInputs().size() == 1 ? " input" : " inputs");
  }
  if (failed(result.readParameters(op)))
    return failure();

  int64_t ellipsisLoops = result.countEllipsisLoops(op);
  result.firstLoop.push_back(0);
  for (StringRef loop : definition.loops)
    result.firstLoop.push_back(result.firstLoop.back() + (loop == kEllipsis ? ellipsisLoops : 1));
  AffineMap identity = AffineMap::getMultiDimIdentityMap(result.getNumLoops(), op.getContext());

  for (const IndexedOperand &access : definition.accesses) {
    Value operand = op.getInputs()[access.input];
    SmallVector<AffineExpr> indices;
    for (unsigned index : access.indices) {
      const Term &term = definition.terms[index];
      if (!result.isEllipsis(index)) {
        FailureOr<AffineExpr> expr = result.toAffine(op, term);
        if (failed(expr))
          return failure();
        indices.push_back(*expr);
      } else if (access.indices.size() > 1 || rankOf(operand) > 0) {
        // Otherwise a scalar stands for `X[...]`, and is broadcast.
        int64_t own = rankOf(operand) + 1 - std::ssize(access.indices);
        bool broadcasts = hasFlag(op, kBroadcastAttr) && own >= 0 && own <= ellipsisLoops;
        for (AffineExpr loop : identity.getResults()
                                   .slice(result.getLoop(term), ellipsisLoops)
                                   .take_back(broadcasts ? own : ellipsisLoops)) {
          bool repeats = broadcasts && cast<RankedShaped>(operand.getType())
                                               .getDimSize(static_cast<int64_t>(indices.size()))
                                               .tryGetSize() == 1;
          indices.push_back(repeats ? getAffineConstantExpr(0, op.getContext()) : loop);
        }
      }
    }
    if (failed(result.addUse(op, operand, definition.inputs[access.input].name, indices)))
      return failure();
  }
  for (auto [id, term] : llvm::enumerate(definition.terms))
    if (term.kind == Term::Kind::Lookup && failed(result.addLookup(op, id)))
      return failure();
  if (failed(result.addUse(op, op.getOutput(), definition.output,
                           identity.getResults().take_front(result.getNumParallelLoops()))) ||
      failed(result.findSpans(op)) || (op.isInferred() && failed(result.findFits(op))))
    return failure();
  return result;
}

SmallVector<utils::IteratorType> Structure::getIteratorTypes() const {
  SmallVector<utils::IteratorType> types(getNumParallelLoops(), utils::IteratorType::parallel);
  types.resize(getNumLoops(), utils::IteratorType::reduction);
  return types;
}

StringRef Structure::getLoopName(unsigned loop) const {
  return definition->loops[llvm::upper_bound(firstLoop, loop) - firstLoop.begin() - 1];
}

SmallVector<AffineExpr> Structure::getLastPositions() const {
  return llvm::map_to_vector(llvm::seq(getNumLoops()), [&](unsigned loop) {
    return getAffineDimExpr(loop, uses.back().map.getContext()) - 1;
  });
}

SmallVector<std::optional<int64_t>> Structure::getStaticExtents() const {
  SmallVector<std::optional<int64_t>> extents(getNumLoops());
  for (const Use &use : uses)
    for (auto [dim, loop] : llvm::enumerate(use.spans))
      if (loop && !extents[*loop])
        extents[*loop] = cast<RankedShaped>(use.operand.getType()).getDimSize(dim).tryGetSize();
  return extents;
}

SmallVector<OpFoldResult> Structure::createExtents(OpBuilder &builder, Location loc) const {
  SmallVector<OpFoldResult> extents;
  for (std::optional<int64_t> extent : getStaticExtents())
    extents.push_back(extent ? builder.getIndexAttr(*extent) : OpFoldResult());
  auto sizeOf = [&](Value operand, size_t dim) {
    return getAsOpFoldResult(createDimOp(builder, loc, operand, static_cast<int64_t>(dim)));
  };
  for (const Use &use : ArrayRef(uses).drop_back(isInferred))
    for (auto [dim, loop] : llvm::enumerate(use.spans))
      if (loop && !extents[*loop])
        extents[*loop] = sizeOf(use.operand, dim);

  // With the open loops at their first points, what is left of a dimension is room for steps.
  SmallVector<OpFoldResult> given = llvm::map_to_vector(
      extents, [&](OpFoldResult extent) { return extent ? extent : builder.getIndexAttr(1); });
  ImplicitLocOpBuilder b(loc, builder);
  auto asValue = [&](OpFoldResult size) { return getValueOrCreateConstantIndexOp(b, loc, size); };
  for (const Fit &fit : fits) {
    AffineExpr reach = getBounds(fit.dimension.index, getLastPositions()).second;
    given.push_back(sizeOf(fit.dimension.operand, fit.dimension.number));
    AffineExpr count = (b.getAffineDimExpr(getNumLoops()) - 1 - reach).floorDiv(fit.step) + 1;
    Value extent = folded<arith::MaxSIOp>(b, asValue(foldedAffine(b, loc, count, given)),
                                          asValue(b.getIndexAttr(0)));
    given.pop_back();
    if (extents[fit.loop])
      extent = folded<arith::MinSIOp>(b, asValue(extents[fit.loop]), extent);
    extents[fit.loop] = extent;
  }
  return extents;
}

SmallVector<Value> Structure::createOutputSizes(OpBuilder &builder, Location loc) const {
  auto output = cast<TypedValue<RankedShaped>>(uses.back().operand);
  if (!isInferred)
    return createDynamicSizes(builder, loc, output);
  SmallVector<Value> sizes;
  for (auto [size, extent] : llvm::zip(output.getType().getShape(), createExtents(builder, loc)))
    if (!size.tryGetSize())
      sizes.push_back(getValueOrCreateConstantIndexOp(builder, loc, extent));
  return sizes;
}

std::pair<AffineExpr, AffineExpr> getBounds(AffineExpr index, ArrayRef<AffineExpr> last) {
  AffineExpr zero = getAffineConstantExpr(0, index.getContext());
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    return {zero, last[loop.getPosition()]};
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return {index, index};
  auto [least, greatest] = getBounds(binary.getLHS(), last);
  AffineExpr right = binary.getRHS();
  switch (binary.getKind()) {
  case AffineExprKind::Add: {
    auto [rightLeast, rightGreatest] = getBounds(right, last);
    return {least + rightLeast, greatest + rightGreatest};
  }
  case AffineExprKind::Mul:
    if (cast<AffineConstantExpr>(right).getValue() < 0)
      std::swap(least, greatest);
    return {least * right, greatest * right};
  case AffineExprKind::Mod:
    return {zero, right - 1};
  default:
    return {least.floorDiv(right), greatest.floorDiv(right)};
  }
}

bool isIncreasingSum(AffineExpr index) {
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return constant.getValue() >= 0;
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  return !binary ||
         (llvm::is_contained({AffineExprKind::Add, AffineExprKind::Mul}, binary.getKind()) &&
          isIncreasingSum(binary.getLHS()) && isIncreasingSum(binary.getRHS()));
}

} // namespace pleat::compute

#include "Dialect/Compute/Lower.h"

#include "Dialect/Compute/Formula.h"
#include "Upstream/Fold.h"
#include "pleat/Dialect/Abstract/Abstract.h"
#include "pleat/Dialect/Compute/Passes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace pleat::compute {
namespace {

Value materialize(OpBuilder &builder, Location loc, Value operand) {
  if (!abstract::isAbstract(operand.getType()))
    return operand;
  return abstract::MaterializeOp::create(builder, loc, operand);
}

/// In linalg, a loop that indexes a dimension by itself must cover all of it.
Value trim(ImplicitLocOpBuilder &b, const Structure &structure, const Structure::Use &use) {
  SmallVector<OpFoldResult> lengths;
  for (unsigned dim : llvm::seq(use.map.getNumResults())) {
    if (use.spans[dim] || !isa<AffineDimExpr>(use.map.getResult(dim)))
      continue;
    if (lengths.empty())
      lengths = createSizes(b, b.getLoc(), cast<TypedValue<RankedShaped>>(use.operand));
    lengths[dim] = structure.createExtents(b, b.getLoc())[use.map.getDimPosition(dim)];
  }
  SmallVector<OpFoldResult> zeros(lengths.size(), b.getIndexAttr(0));
  return lengths.empty() ? use.operand : buildSlice(b, use.operand, zeros, lengths);
}

bool hasDynamicShape(Type type) {
  auto ranked = dyn_cast<RankedShaped>(type);
  return ranked && !ranked.hasStaticShape();
}

/// Checks at run time what the verifier could not, in the words of the definition.
void assertSizes(ImplicitLocOpBuilder &b, ComputeOp op, const Structure &structure) {
  using enum arith::CmpIPredicate;
  if (llvm::none_of(op->getOperandTypes(), hasDynamicShape))
    return;
  SmallVector<OpFoldResult> extents = structure.createExtents(b, b.getLoc());
  SmallVector<AffineExpr> last = structure.getLastPositions();
  OpFoldResult zero = b.getIndexAttr(0);
  auto compare = [&](arith::CmpIPredicate predicate, OpFoldResult left, OpFoldResult right) {
    return folded<arith::CmpIOp>(b, predicate, getValueOrCreateConstantIndexOp(b, b.getLoc(), left),
                                 getValueOrCreateConstantIndexOp(b, b.getLoc(), right));
  };
  auto require = [&](Value holds, const Twine &fault) {
    if (!matchPattern(holds, m_One()))
      cf::AssertOp::create(b, holds, (op->getName().getStringRef() + " " + fault).str());
  };
  // A dynamic extent is the size of the first dimension that its loop spans.
  SmallVector<bool> isFixed = llvm::map_to_vector(
      structure.getStaticExtents(), [](std::optional<int64_t> e) { return e.has_value(); });

  for (const Structure::Use &use : structure.getUses().drop_back(op.isInferred())) {
    for (auto [dim, index, loop] : llvm::enumerate(use.map.getResults(), use.spans)) {
      if (loop && !std::exchange(isFixed[*loop], true))
        continue;
      Value size = createDimOp(b, b.getLoc(), use.operand, static_cast<int64_t>(dim));
      std::string place = llvm::formatv("dimension {0} of '{1}'", dim, use.name);
      if (loop) {
        require(compare(eq, extents[*loop], size),
                "needs " + place + " to have the extent of '" + structure.getLoopName(*loop) + "'");
        continue;
      }
      auto [least, greatest] = getBounds(index, last);
      Value startsInside = compare(sge, evaluate(b, least, extents), zero);
      Value holds = folded<arith::AndIOp>(b, startsInside,
                                          compare(slt, evaluate(b, greatest, extents), size));
      for (OpFoldResult extent : extents)
        holds = folded<arith::OrIOp>(b, holds, compare(eq, extent, zero));
      require(holds, "reaches outside " + place);
    }
  }
}

} // namespace

OpFoldResult evaluate(ImplicitLocOpBuilder &b, AffineExpr expr, ArrayRef<OpFoldResult> loops) {
  return foldedAffine(b, b.getLoc(), expr, loops);
}

Value buildSlice(ImplicitLocOpBuilder &b, Value operand, ArrayRef<OpFoldResult> starts,
                 ArrayRef<OpFoldResult> lengths) {
  SmallVector<OpFoldResult> steps(starts.size(), b.getIndexAttr(1));
  if (abstract::isAbstract(operand.getType()))
    return abstract::MakeOp::create(b, lengths, getScalarType(operand));
  if (isa<MemRefType>(operand.getType()))
    return memref::SubViewOp::create(b, operand, starts, lengths, steps);
  return tensor::ExtractSliceOp::create(b, operand, starts, lengths, steps);
}

Value buildOutput(OpBuilder &builder, ComputeOp op, const Structure &structure) {
  if (!op.isInferred())
    return op.getOutput();
  return abstract::MakeOp::create(builder, op.getLoc(),
                                  abstract::getAbstractType(op.getOutput().getType()),
                                  structure.createOutputSizes(builder, op.getLoc()));
}

Value buildInitialValue(OpBuilder &builder, ComputeOp op, const Structure &structure,
                        Value output) {
  ImplicitLocOpBuilder b(op.getLoc(), builder);
  Value real = materialize(b, b.getLoc(), output);
  if (real == output || !structure.getDefinition().combiner)
    return real;
  Value identity = Formula::analyze(op, structure)->emitIdentity(b);
  return linalg::FillOp::create(b, identity, real).getResult(0);
}

Operation *buildGeneric(OpBuilder &builder, ComputeOp op, const Structure &structure,
                        ValueRange operands, ArrayRef<OpFoldResult> offsets) {
  SmallVector<Value> inputs;
  for (Value input : operands.drop_back())
    inputs.push_back(materialize(builder, op.getLoc(), input));
  Value output = buildInitialValue(builder, op, structure, operands.back());
  SmallVector<Type> results(op->getNumResults(), output.getType());
  SmallVector<AffineMap> maps =
      llvm::map_to_vector(structure.getUses(), [](const Structure::Use &use) { return use.map; });
  SmallVector<OpFoldResult> extents;
  if (llvm::any_of(structure.getDefinition().terms,
                   [](const Term &term) { return term.kind == Term::Kind::Extent; }))
    extents = structure.createExtents(builder, op.getLoc());
  auto buildBody = [&](OpBuilder &inner, Location loc, ValueRange elements) {
    ImplicitLocOpBuilder b(loc, inner);
    auto position = [&](unsigned loop) -> Value {
      Value index = linalg::IndexOp::create(b, loop);
      if (offsets.empty())
        return index;
      return folded<arith::AddIOp>(b, index,
                                   getValueOrCreateConstantIndexOp(b, loc, offsets[loop]));
    };
    linalg::YieldOp::create(b,
                            Formula::analyze(op, structure)->emit(b, elements, position, extents));
  };
  return linalg::GenericOp::create(builder, op.getLoc(), results, inputs, output, maps,
                                   structure.getIteratorTypes(), buildBody);
}

void lowerToLinalg(RewriterBase &rewriter, ComputeOp op) {
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(op);
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Structure structure = Structure::of(op);
  assertSizes(b, op, structure);
  // Linalg would check the indices of even an empty loop against the operands.
  if (llvm::is_contained(structure.getStaticExtents(), 0)) {
    Value initial = buildInitialValue(b, op, structure, buildOutput(b, op, structure));
    return rewriter.replaceOp(op, ValueRange(initial).take_front(op->getNumResults()));
  }
  SmallVector<Value> operands =
      llvm::map_to_vector(structure.getUses().drop_back(),
                          [&](const Structure::Use &use) { return trim(b, structure, use); });
  operands.push_back(buildOutput(b, op, structure));
  rewriter.replaceOp(op, buildGeneric(b, op, structure, operands));
}

} // namespace pleat::compute

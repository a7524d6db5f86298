#include "Upstream/Fold.h"

#include "Upstream/List.h"
#include "Upstream/Rules.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pleat {
namespace {

Value buildAffine(ImplicitLocOpBuilder &b, AffineExpr expr, ArrayRef<OpFoldResult> dims,
                  ArrayRef<OpFoldResult> symbols) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return arith::ConstantIndexOp::create(b, constant.getValue());
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), dims[dim.getPosition()]);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), symbols[symbol.getPosition()]);
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Value left = buildAffine(b, binary.getLHS(), dims, symbols);
  Value right = buildAffine(b, binary.getRHS(), dims, symbols);
  if (expr.getKind() == AffineExprKind::Add)
    return folded<arith::AddIOp>(b, left, right);
  if (expr.getKind() == AffineExprKind::Mul)
    return folded<arith::MulIOp>(b, left, right);
  // A divisor is positive, so the remainder's sign tells which way the quotient was rounded.
  Value zero = arith::ConstantIndexOp::create(b, 0);
  Value rest = folded<arith::RemSIOp>(b, left, right);
  bool roundsUp = expr.getKind() == AffineExprKind::CeilDiv;
  Value isOff = folded<arith::CmpIOp>(
      b, roundsUp ? arith::CmpIPredicate::sgt : arith::CmpIPredicate::slt, rest, zero);
  bool isMod = expr.getKind() == AffineExprKind::Mod;
  Value plain = isMod ? rest : folded<arith::DivSIOp>(b, left, right);
  Value step = isMod ? right : arith::ConstantIndexOp::create(b, roundsUp ? 1 : -1);
  return folded<arith::SelectOp>(b, isOff, folded<arith::AddIOp>(b, plain, step), plain);
}

} // namespace

ArrayRef<const upstream::Rule *> upstream::rulesFor(Operation *op) {
  static const auto byOp = [] {
    DenseMap<TypeID, SmallVector<const Rule *>> table;
    for (const Rule &rule : rules())
      for (TypeID kind : rule.ops)
        table[kind].push_back(&rule);
    return table;
  }();
  auto found = byOp.find(isa<linalg::LinalgOp>(op) ? TypeID::get<linalg::LinalgOp>()
                                                   : op->getName().getTypeID());
  return found == byOp.end() ? ArrayRef<const Rule *>() : found->second;
}

Value upstream::runFolder(Operation *op, OpBuilder &b) {
  // A folder sees only plain numbers: no poison, and no resource.
  SmallVector<Attribute, 3> constants;
  for (Value operand : op->getOperands()) {
    Attribute constant;
    matchPattern(operand, m_Constant(&constant));
    bool isPlain = isa_and_present<IntegerAttr, FloatAttr, DenseElementsAttr>(constant);
    constants.push_back(isPlain ? constant : Attribute());
  }
  SmallVector<OpFoldResult, 1> results;
  if (failed(op->fold(constants, results)))
    return nullptr;
  if (results.empty())
    return op->getResult(0);
  if (auto value = dyn_cast<Value>(results.front()))
    return value;
  return arith::ConstantOp::create(b, op->getLoc(),
                                   cast<TypedAttr>(cast<Attribute>(results.front())));
}

Value upstream::foldOnce(Operation *op, OpBuilder &b) {
  if (op->getNumResults() != 1)
    return nullptr;
  for (const Rule *rule : rulesFor(op)) {
    if (Value value = rule->fold ? rule->fold(op, b) : Value()) {
      log(rule->name);
      return value;
    }
  }
  return isOwnOp(op) ? runFolder(op, b) : Value();
}

Value upstream::insertFolded(OpBuilder &b, const OperationState &state) {
  // A listener must not hear of an op that goes at once.
  OpBuilder silent(b);
  silent.setListener(nullptr);
  Operation *op = silent.create(state);
  Value value = foldOnce(op, b);
  while (value == op->getResult(0))
    value = foldOnce(op, b);
  if (value) {
    op->erase();
    return value;
  }
  if (OpBuilder::Listener *listener = b.getListener())
    listener->notifyOperationInserted(op, {});
  return op->getResult(0);
}

Value foldedSize(OpBuilder &b, Location loc, Value shaped, int64_t dim) {
  if (auto type = cast<ShapedType>(shaped.getType()); type.hasRank() && !type.isDynamicDim(dim))
    return arith::ConstantIndexOp::create(b, loc, type.getDimSize(dim));
  return isa<TensorType>(shaped.getType()) ? folded<tensor::DimOp>(b, loc, shaped, dim)
                                           : folded<memref::DimOp>(b, loc, shaped, dim);
}

SmallVector<OpFoldResult> foldedSizes(OpBuilder &b, Location loc, Value shaped) {
  SmallVector<OpFoldResult> sizes;
  for (auto [dim, size] : llvm::enumerate(cast<ShapedType>(shaped.getType()).getShape()))
    sizes.push_back(ShapedType::isStatic(size)
                        ? OpFoldResult(b.getIndexAttr(size))
                        : foldedSize(b, loc, shaped, static_cast<int64_t>(dim)));
  return sizes;
}

SmallVector<OpFoldResult> foldedLoopSizes(OpBuilder &b, linalg::LinalgOp op) {
  SmallVector<OpFoldResult> sizes(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands()) {
    for (auto [dim, expr] : llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults())) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      if (loop && !sizes[loop.getPosition()])
        sizes[loop.getPosition()] =
            getAsOpFoldResult(foldedSize(b, op.getLoc(), operand.get(), static_cast<int64_t>(dim)));
    }
  }
  return sizes;
}

OpFoldResult foldedAffine(OpBuilder &b, Location loc, AffineExpr expr, ArrayRef<OpFoldResult> dims,
                          ArrayRef<OpFoldResult> symbols) {
  ImplicitLocOpBuilder located(loc, b);
  return getAsOpFoldResult(buildAffine(located, expr, dims, symbols));
}

} // namespace pleat

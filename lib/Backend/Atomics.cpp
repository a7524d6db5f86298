#include "Backend/Steps.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pleat {
namespace {

void expandProduct(memref::AtomicRMWOp op) {
  if (op.getKind() != arith::AtomicRMWKind::mulf && op.getKind() != arith::AtomicRMWKind::muli)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto generic = memref::GenericAtomicRMWOp::create(b, op.getMemref(), op.getIndices());
  b.setInsertionPointToStart(&generic.getAtomicBody().front());
  memref::AtomicYieldOp::create(b, arith::getReductionOp(op.getKind(), b, b.getLoc(),
                                                         generic.getCurrentValue(), op.getValue()));
  op->replaceAllUsesWith(generic);
  op.erase();
}

/// The cast of the memref vanishes in LLVM, where pointers have no element type.
void updateAsInteger(memref::GenericAtomicRMWOp op) {
  Type real = op.getType();
  if (!isa<FloatType>(real))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type bits = b.getIntegerType(real.getIntOrFloatBitWidth());
  op.getMemrefMutable().assign(
      UnrealizedConversionCastOp::create(b, op.getMemRefType().clone(bits), op.getMemref())
          .getResult(0));
  for (Value value : {op.getCurrentValue(), Value(op.getResult())}) {
    value.setType(bits);
    b.setInsertionPointAfterValue(value);
    auto cast = arith::BitcastOp::create(b, real, value);
    value.replaceAllUsesExcept(cast, cast);
  }
  Operation *yield = op.getAtomicBody().front().getTerminator();
  b.setInsertionPoint(yield);
  yield->setOperand(0, arith::BitcastOp::create(b, bits, yield->getOperand(0)));
}

/// Upstream takes a body of one block. One that branches computes ahead, from a guess of the
/// element, and is tried again until the guess was right.
void hoistBranches(memref::GenericAtomicRMWOp op) {
  Block *body = &op.getAtomicBody().front();
  if (llvm::all_of(*body, [](Operation &inner) { return inner.getNumRegions() == 0; }))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value first = memref::LoadOp::create(b, op.getMemref(), op.getIndices());
  auto loop = scf::WhileOp::create(b, op->getResultTypes(), ValueRange(first));
  loop.getBefore().takeBody(op.getAtomicBody());
  Operation *yield = body->getTerminator();
  Value guess = body->getArgument(0);
  b.setInsertionPoint(yield);
  auto swap = memref::GenericAtomicRMWOp::create(b, op.getMemref(), op.getIndices());
  b.setInsertionPointToStart(&swap.getAtomicBody().front());
  Value current = swap.getCurrentValue();
  Value isRight = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, current, guess);
  Value next = arith::SelectOp::create(b, isRight, yield->getOperand(0), current);
  memref::AtomicYieldOp::create(b, next);
  b.setInsertionPoint(yield);
  Value wasWrong = arith::CmpIOp::create(b, arith::CmpIPredicate::ne, swap.getResult(), guess);
  scf::ConditionOp::create(b, wasWrong, swap->getResults());
  yield->erase();
  Block *again = b.createBlock(&loop.getAfter(), {}, op->getResultTypes(), op.getLoc());
  scf::YieldOp::create(b, again->getArguments());
  op->replaceAllUsesWith(loop);
  op.erase();
}

} // namespace

void expandAtomics(ModuleOp module) {
  module.walk(expandProduct);
  module.walk(updateAsInteger);
  module.walk(hoistBranches);
}

} // namespace pleat

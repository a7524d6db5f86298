#include "Support/Atomics.h"

#include "Support/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pleat {

void spellOutUpdate(memref::AtomicRMWOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto generic = memref::GenericAtomicRMWOp::create(b, op.getMemref(), op.getIndices());
  b.setInsertionPointToStart(&generic.getAtomicBody().front());
  Value next = op.getValue();
  if (op.getKind() != arith::AtomicRMWKind::assign)
    next = arith::getReductionOp(op.getKind(), b, b.getLoc(), generic.getCurrentValue(), next);
  memref::AtomicYieldOp::create(b, next);
  replaceOp(op, generic);
}

void hoistUpdate(memref::GenericAtomicRMWOp op) {
  Block *body = &op.getAtomicBody().front();
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type bits = b.getIntegerType(op.getType().getIntOrFloatBitWidth());
  Value first = memref::LoadOp::create(b, op.getMemref(), op.getIndices());
  auto loop = scf::WhileOp::create(b, op->getResultTypes(), ValueRange(first));
  loop.getBefore().takeBody(op.getAtomicBody());
  Operation *yield = body->getTerminator();
  auto compareWithGuess = [&](arith::CmpIPredicate test, Value found) -> Value {
    Value guess = arith::BitcastOp::create(b, bits, body->getArgument(0));
    return arith::CmpIOp::create(b, test, arith::BitcastOp::create(b, bits, found), guess);
  };
  b.setInsertionPoint(yield);
  auto swap = memref::GenericAtomicRMWOp::create(b, op.getMemref(), op.getIndices());
  scf::ConditionOp::create(b, compareWithGuess(arith::CmpIPredicate::ne, swap), swap->getResults());
  b.setInsertionPointToStart(&swap.getAtomicBody().front());
  Value current = swap.getCurrentValue();
  Value isRight = compareWithGuess(arith::CmpIPredicate::eq, current);
  Value next = arith::SelectOp::create(b, isRight, yield->getOperand(0), current);
  memref::AtomicYieldOp::create(b, next);
  yield->erase();
  Block *again = b.createBlock(&loop.getAfter(), {}, op->getResultTypes(), op.getLoc());
  scf::YieldOp::create(b, again->getArguments());
  replaceOp(op, loop);
}

} // namespace pleat

#include "Backend/Steps.h"
#include "Support/Elements.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pleat {
namespace {

bool fillsItsBytes(Type element) { return element.getIntOrFloatBitWidth() == 8 * bytesOf(element); }

void expandToGeneric(memref::AtomicRMWOp op) {
  using enum arith::AtomicRMWKind;
  if (op.getKind() != mulf && op.getKind() != muli && fillsItsBytes(op.getType()))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto generic = memref::GenericAtomicRMWOp::create(b, op.getMemref(), op.getIndices());
  b.setInsertionPointToStart(&generic.getAtomicBody().front());
  Value next = op.getValue();
  if (op.getKind() != assign)
    next = arith::getReductionOp(op.getKind(), b, b.getLoc(), generic.getCurrentValue(), next);
  memref::AtomicYieldOp::create(b, next);
  op->replaceAllUsesWith(generic);
  op.erase();
}

/// LLVM exchanges only integers that fill their bytes. The cast of the memref vanishes there, where
/// pointers have no element type.
void updateAsInteger(memref::GenericAtomicRMWOp op) {
  Type element = op.getType();
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type bits = b.getIntegerType(element.getIntOrFloatBitWidth());
  Type stored = b.getIntegerType(8 * bytesOf(element));
  if (element == stored)
    return;
  op.getMemrefMutable().assign(
      UnrealizedConversionCastOp::create(b, op.getMemRefType().clone(stored), op.getMemref())
          .getResult(0));
  for (Value value : {op.getCurrentValue(), Value(op.getResult())}) {
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(value.getUses()));
    value.setType(stored);
    b.setInsertionPointAfterValue(value);
    if (bits != stored)
      value = arith::TruncIOp::create(b, bits, value);
    if (bits != element)
      value = arith::BitcastOp::create(b, element, value);
    for (OpOperand *use : uses)
      use->set(value);
  }
  Operation *yield = op.getAtomicBody().front().getTerminator();
  b.setInsertionPoint(yield);
  if (bits != element)
    yield->setOperand(0, arith::BitcastOp::create(b, bits, yield->getOperand(0)));
  if (bits != stored)
    yield->setOperand(0, arith::ExtUIOp::create(b, stored, yield->getOperand(0)));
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
  module.walk(expandToGeneric);
  module.walk(updateAsInteger);
  module.walk(hoistBranches);
}

} // namespace pleat

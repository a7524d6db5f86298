#include "Dispatch/Aliases.h"

#include "Dispatch/Buffers.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Dominance.h"

using namespace mlir;

namespace pleat::dispatch {
namespace {

/// What a loop, a branch or a select may give as `buffer`. Nothing if that is an argument, a global
/// or a new buffer, each of which differs from all that came before it.
Values sourcesOf(Value buffer) {
  Operation *op = buffer.getDefiningOp();
  if (auto select = dyn_cast_if_present<arith::SelectOp>(op))
    return {select.getTrueValue(), select.getFalseValue()};
  for (const Channel &channel : channelsOf(op ? op : buffer.getParentBlock()->getParentOp()))
    if (llvm::is_contained(channel.values, buffer))
      return llvm::map_to_vector(channel.sources, [](OpOperand *source) { return source->get(); });
  return {};
}

/// Follows two names back, the later one first, and those that one op defines in step. So it knows
/// that two buffers which a loop swaps stay apart. It ends as it tries each pair once.
bool mayBeOneBuffer(Value first, Value second) {
  DominanceInfo dominance;
  SetVector<std::pair<Value, Value>> pairs;
  auto add = [&](Value left, Value right) { pairs.insert({rootOf(left), rootOf(right)}); };
  add(first, second);
  for (size_t next = 0; next < pairs.size();) {
    auto [early, late] = pairs[next++];
    if (early == late)
      return true;
    if (early.getDefiningOp() == late.getDefiningOp() &&
        early.getParentBlock() == late.getParentBlock()) {
      for (auto [left, right] : llvm::zip_equal(sourcesOf(early), sourcesOf(late)))
        add(left, right);
      continue;
    }
    Operation *op = late.getDefiningOp();
    if (!dominance.properlyDominates(early, op ? op : &late.getParentBlock()->front()))
      std::swap(early, late);
    for (Value source : sourcesOf(late))
      add(early, source);
  }
  return false;
}

} // namespace

bool isAlias(Operation *op) {
  return isa_and_present<UnrealizedConversionCastOp, memref::ReinterpretCastOp>(op);
}

bool passesOn(Operation *op) {
  return op->hasTrait<OpTrait::IsTerminator>() ||
         isa<arith::SelectOp, scf::ForOp, scf::WhileOp, UnrealizedConversionCastOp>(op);
}

Value rootOf(Value memref) {
  while (isAlias(memref.getDefiningOp()))
    memref = memref.getDefiningOp()->getOperand(0);
  return memref;
}

bool isReadOnly(Value memref) {
  auto argument = dyn_cast<BlockArgument>(rootOf(memref));
  if (!argument)
    return rootOf(memref).getDefiningOp()->hasAttr(kReadOnlyTag);
  auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
  return function && function.getArgAttr(argument.getArgNumber(), kReadOnlyTag);
}

Usage findUsage(Value buffer, Operation *scope) {
  Usage all;
  for (Operation *user : buffer.getUsers()) {
    if (!scope->isAncestor(user))
      continue;
    Usage one{true, true};
    if (isAlias(user))
      one = findUsage(user->getResult(0), scope);
    else if (isa<MemoryEffectOpInterface>(user) && llvm::none_of(user->getResults(), isMemRef))
      one = {hasEffect<MemoryEffects::Read>(user), hasEffect<MemoryEffects::Write>(user)};
    all = {all.reads || one.reads, all.writes || one.writes};
  }
  return all;
}

bool mayAlias(Operation *launch, Value buffer, ArrayRef<Value> captured) {
  return llvm::any_of(captured, [&](Value other) {
    return other != buffer && mayBeOneBuffer(buffer, other) &&
           (findUsage(buffer, launch).writes || findUsage(other, launch).writes);
  });
}

SmallVector<Channel> channelsOf(Operation *op) {
  SmallVector<Channel> channels;
  auto endOf = [&](unsigned region) { return op->getRegion(region).front().getTerminator(); };
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    for (auto [init, last, argument, result] :
         llvm::zip_equal(loop.getInitArgsMutable(), endOf(0)->getOpOperands(),
                         loop.getRegionIterArgs(), loop.getResults()))
      channels.push_back({{&init, &last}, {argument, result}});
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    for (auto [init, last, argument] :
         llvm::zip_equal(op->getOpOperands(), endOf(1)->getOpOperands(), loop.getBeforeArguments()))
      channels.push_back({{&init, &last}, {argument}});
    for (auto [passed, argument, result] : llvm::zip_equal(
             endOf(0)->getOpOperands().drop_front(), loop.getAfterArguments(), loop.getResults()))
      channels.push_back({{&passed}, {argument, result}});
  } else if (isa<scf::IfOp>(op)) {
    for (OpResult result : op->getResults()) {
      unsigned number = result.getResultNumber();
      channels.push_back(
          {{&endOf(0)->getOpOperand(number), &endOf(1)->getOpOperand(number)}, {result}});
    }
  }
  return channels;
}

} // namespace pleat::dispatch

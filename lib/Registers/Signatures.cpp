#include "Registers/Signatures.h"

#include "Support/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pleat::registers {

bool carriesValues(Operation *op) {
  if (isa<scf::YieldOp, scf::ConditionOp, memref::AllocaScopeReturnOp>(op))
    op = op->getParentOp();
  return isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp, scf::ExecuteRegionOp,
             memref::AllocaScopeOp, BranchOpInterface>(op);
}

void replacePassedOperands(Operation *op,
                           function_ref<SmallVector<Value>(MutableArrayRef<OpOperand>)> replace) {
  if (auto branch = dyn_cast<BranchOpInterface>(op)) {
    auto forwarded = [&](unsigned successor) {
      return branch.getSuccessorOperands(successor).getMutableForwardedOperands();
    };
    auto lists = llvm::map_to_vector(llvm::seq(op->getNumSuccessors()), [&](unsigned successor) {
      return replace(forwarded(successor));
    });
    for (auto [successor, values] : llvm::enumerate(lists))
      forwarded(successor).assign(values);
    return;
  }
  op->setOperands(replace(op->getOpOperands()));
  if (auto call = dyn_cast<CallOpInterface>(op)) {
    call.removeArgAttrsAttr();
    call.removeResAttrsAttr();
  }
}

Operation *moveToCopy(Operation *op, TypeRange types) {
  Operation *copy = rebuild(op, op->getOperands(), types);
  copy->moveAfter(op);
  return copy;
}

Signatures::Signatures(ModuleOp module) {
  module.walk([&](Operation *op) {
    if (auto use = dyn_cast<func::ConstantOp>(op))
      fixed.insert(use.getValueAttr().getAttr());
    if (auto function = dyn_cast<func::FuncOp>(op);
        function &&
        (function.isExternal() || op->hasAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName())))
      fixed.insert(function.getNameAttr());
  });
}

bool Signatures::mayChange(Operation *op) const {
  if (auto call = dyn_cast<func::CallOp>(op))
    return !fixed.contains(call.getCalleeAttr().getAttr());
  auto function = dyn_cast<func::FuncOp>(isa<func::ReturnOp>(op) ? op->getParentOp() : op);
  return function && !fixed.contains(function.getNameAttr());
}

void retype(Operation *op, TypeRange results) {
  auto function = cast<func::FuncOp>(op);
  auto type = FunctionType::get(op->getContext(), function.front().getArgumentTypes(), results);
  if (type.getNumResults() != function.getNumResults())
    function.removeResAttrsAttr();
  function.setFunctionType(type);
}

} // namespace pleat::registers

#include "Registers/Passthrough.h"

#include "Support/Steps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace pleat::registers {
namespace {

constexpr StringLiteral kNumber = "pleat.hidden";

bool isScalable(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector && vector.isScalable();
}

void retypeAll(ModuleOp module, function_ref<Type(Type)> retype) {
  module.walk([&](Block *block) {
    for (Value argument : block->getArguments())
      argument.setType(retype(argument.getType()));
    for (Operation &op : *block) {
      for (Value result : op.getResults())
        result.setType(retype(result.getType()));
      if (auto function = dyn_cast<func::FuncOp>(op))
        function.setType(FunctionType::get(op.getContext(),
                                           llvm::map_to_vector(function.getArgumentTypes(), retype),
                                           llvm::map_to_vector(function.getResultTypes(), retype)));
    }
  });
}

} // namespace

ScalablePassthrough::ScalablePassthrough(ModuleOp module) : module(module) {
  for (Operation *op : collect<Operation *>(module)) {
    if (op->getNumRegions() > 0 || op->hasTrait<OpTrait::IsTerminator>() || isa<func::CallOp>(op) ||
        (llvm::none_of(op->getOperandTypes(), isScalable) &&
         llvm::none_of(op->getResultTypes(), isScalable)))
      continue;
    OpBuilder builder(op);
    op->replaceAllUsesWith(
        builder.create(op->getLoc(), builder.getStringAttr(LLVM::InlineAsmOp::getOperationName()),
                       op->getOperands(), op->getResultTypes(),
                       {builder.getNamedAttr(kNumber, builder.getIndexAttr(std::ssize(hidden))),
                        builder.getNamedAttr("has_side_effects", builder.getUnitAttr())}));
    op->dropAllReferences();
    op->remove();
    hidden.push_back(op);
  }
  retypeAll(module, [](Type type) {
    return isScalable(type) ? TupleType::get(type.getContext(), type) : type;
  });
}

ScalablePassthrough::~ScalablePassthrough() {
  retypeAll(module, [](Type type) {
    auto tuple = dyn_cast<TupleType>(type);
    return tuple && tuple.size() == 1 && isScalable(tuple.getType(0)) ? tuple.getType(0) : type;
  });
  for (LLVM::InlineAsmOp standIn : collect<LLVM::InlineAsmOp>(module)) {
    auto number = standIn->getAttrOfType<IntegerAttr>(kNumber);
    if (!number)
      continue;
    Operation *op = OpBuilder(standIn).insert(std::exchange(hidden[number.getInt()], nullptr));
    op->setOperands(standIn->getOperands());
    standIn->replaceAllUsesWith(op);
    standIn.erase();
  }
  for (Operation *op : hidden)
    if (op)
      op->erase();
}

} // namespace pleat::registers

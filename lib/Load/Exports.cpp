#include "ABI/Signature.h"
#include "Load/Load.h"
#include "Support/FoldingBuilder.h"
#include "Support/Steps.h"
#include "Upstream/Fold.h"
#include "Upstream/Rewrite.h"
#include "pleat/Dialect/Abstract/Passes.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat {
namespace {

bool isDynamic(Type type) {
  auto ranked = dyn_cast<RankedShaped>(type);
  return ranked && !ranked.hasStaticShape();
}

/// Makes the function return the dynamic sizes of its results, in order, as one tensor.
void returnSizes(func::FuncOp function) {
  for (func::ReturnOp ret : collect<func::ReturnOp>(function)) {
    FoldingBuilder builder(ret);
    SmallVector<Value> sizes;
    for (Value result : ret.getOperands())
      if (auto ranked = dyn_cast<TypedValue<RankedShaped>>(result))
        sizes.append(createDynamicSizes(builder, ret.getLoc(), ranked));
    ret->setOperands(tensor::FromElementsOp::create(builder, sizes)->getResults());
    function.setType(builder.getFunctionType(function.getArgumentTypes(), ret.getOperandTypes()));
  }
  function.removeResAttrsAttr();
}

/// Whether running `function` could be noticed by more than its memref arguments.
bool touchesTheWorld(func::FuncOp function, SymbolTable &symbols, DenseSet<Operation *> &seen) {
  if (!seen.insert(function).second)
    return false;
  auto touches = [&](Operation *op) {
    if (auto global = dyn_cast<memref::GetGlobalOp>(op))
      return !symbols.lookup<memref::GlobalOp>(global.getName()).getConstant();
    if (auto call = dyn_cast<func::CallOp>(op))
      return touchesTheWorld(symbols.lookup<func::FuncOp>(call.getCallee()), symbols, seen);
    // Only a function that is named can be called through a value.
    if (auto value = dyn_cast<func::ConstantOp>(op))
      return touchesTheWorld(symbols.lookup<func::FuncOp>(value.getValue()), symbols, seen);
    return isa<vector::PrintOp, LLVM::CallOp>(op);
  };
  return function.isExternal() || anyOp(function, touches);
}

/// Lets the function run in full and unnoticed: without its prints, on copies of its memrefs.
LogicalResult silence(func::FuncOp function, SymbolTable &symbols) {
  function.walk([&](Operation *op) {
    auto call = dyn_cast<func::CallOp>(op);
    if (isa<vector::PrintOp>(op) ||
        (call && call.getNumResults() == 0 && call.getCallee().starts_with("print") &&
         symbols.lookup<func::FuncOp>(call.getCallee()).isExternal()))
      op->erase();
  });
  DenseSet<Operation *> seen;
  if (touchesTheWorld(function, symbols, seen))
    return emitError(function.getLoc(),
                     "cannot export this function: the shapes of its results can only be found by "
                     "running it, and it prints, calls external code or uses a mutable global");
  auto builder = FoldingBuilder::atBlockBegin(function.getLoc(), &function.front());
  for (BlockArgument argument : function.getArguments()) {
    auto type = dyn_cast<MemRefType>(argument.getType());
    if (!type || argument.use_empty())
      continue;
    auto dense = MemRefType::get(type.getShape(), type.getElementType());
    if (!memref::CastOp::areCastCompatible(dense, type))
      return emitError(function.getLoc())
             << "cannot export this function: the shapes of its results can only be found by "
                "running it on a copy of "
             << type << ", whose layout is not row-major";
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(argument.getUses()));
    Value copy = memref::AllocOp::create(builder, foldedSizes(builder, builder.getLoc(), argument),
                                         type.getElementType());
    memref::CopyOp::create(builder, argument, copy);
    Value view = folded<memref::CastOp>(builder, type, copy);
    for (OpOperand *use : uses)
      use->set(view);
    function.walk([&](func::ReturnOp ret) {
      OpBuilder atReturn(ret);
      memref::DeallocOp::create(atReturn, ret.getLoc(), copy);
    });
  }
  return success();
}

func::FuncOp addCopy(func::FuncOp function, StringRef suffix, SymbolTable &symbols) {
  func::FuncOp copy = function.clone();
  copy.setName((function.getName() + suffix).str());
  copy->removeAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName());
  symbols.insert(copy, function->getIterator());
  return copy;
}

/// Adds the shape function, and gives the arguments whose data it reads.
FailureOr<SmallVector<int32_t>> addShapeFunction(func::FuncOp function, SymbolTable &symbols) {
  SmallVector<int32_t> read;
  if (llvm::none_of(function.getResultTypes(), isDynamic))
    return read;
  func::FuncOp shapes = addCopy(function, ".shapes", symbols);
  shapes->setAttr(kShapesTag, function.getNameAttr());
  returnSizes(shapes);
  upstream::simplify(shapes);
  if (failed(abstract::evaluateAbstractly(shapes, symbols)) && failed(silence(shapes, symbols)))
    return failure();
  for (BlockArgument argument : shapes.getArguments())
    if (!llvm::all_of(argument.getUses(), abstract::needsOnlyShape))
      read.push_back(static_cast<int32_t>(argument.getArgNumber()));
  return read;
}

LogicalResult exportFunction(func::FuncOp function, SymbolTable &symbols) {
  llvm::Expected<Signature> signature =
      Signature::describe(function.getName(), function.getFunctionType());
  if (!signature) {
    emitWarning(function.getLoc()) << "@" << function.getName()
                                   << " is not exported: " << llvm::toString(signature.takeError());
    return success();
  }
  FailureOr<SmallVector<int32_t>> read = addShapeFunction(function, symbols);
  if (failed(read))
    return failure();
  Builder builder(function);
  addCopy(function, ".entry", symbols)
      ->setAttr(kEntryTag,
                builder.getDictionaryAttr(
                    {builder.getNamedAttr("name", function.getNameAttr()),
                     builder.getNamedAttr("type", function.getFunctionTypeAttr()),
                     builder.getNamedAttr("shapes_read", builder.getDenseI32ArrayAttr(*read))}));
  return success();
}

} // namespace

LogicalResult prepareExports(ModuleOp module) {
  SymbolTable symbols(module);
  for (auto function : llvm::to_vector(module.getOps<func::FuncOp>())) {
    if (function.isExternal() || isExported(function))
      continue;
    if (function.isPublic() && failed(exportFunction(function, symbols)))
      return failure();
    if (function->hasAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName())) {
      function->setAttr(kCInterfaceTag, function.getNameAttr());
      function.setPublic();
    } else {
      function.setPrivate();
    }
  }
  return success();
}

} // namespace pleat

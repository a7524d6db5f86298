#include "ABI/Signature.h"
#include "Load/Boundary.h"
#include "Load/Load.h"
#include "Support/FoldingBuilder.h"
#include "Support/States.h"
#include "Support/Steps.h"
#include "Upstream/Fold.h"
#include "Upstream/Rewrite.h"
#include "pleat/Dialect/Abstract/Passes.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat {
namespace {

/// A tensor of no more elements than this may be a shape, or a few.
constexpr int64_t kMostShapeElements = 64;
/// A shape function with no more costly ops than this is not worth sparing the compiler.
constexpr int kFewCostlyOps = 4;

/// Makes the function return the dynamic sizes of its results, in order, as one tensor.
void returnSizes(func::FuncOp function) {
  FunctionType type = function.getFunctionType();
  for (func::ReturnOp ret : collect<func::ReturnOp>(function)) {
    FoldingBuilder builder(ret);
    SmallVector<Value> sizes;
    for (auto [number, result] : llvm::enumerate(ret.getOperands()))
      if (auto ranked = dyn_cast<TypedValue<RankedShaped>>(result);
          ranked && !findState(function, number))
        sizes.append(createDynamicSizes(builder, ret.getLoc(), ranked));
    ret->setOperands(tensor::FromElementsOp::create(builder, sizes)->getResults());
    type = builder.getFunctionType(function.getArgumentTypes(), ret.getOperandTypes());
  }
  function.removeResAttrsAttr();
  function.setType(type);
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

bool touchesTheWorld(func::FuncOp function, SymbolTable &symbols) {
  DenseSet<Operation *> seen;
  return touchesTheWorld(function, symbols, seen);
}

/// Lets the function run in full and unnoticed: without its prints, on copies of its memrefs.
/// Gives what stands in the way, or nothing.
std::string silence(func::FuncOp function, SymbolTable &symbols) {
  function.walk([&](Operation *op) {
    auto call = dyn_cast<func::CallOp>(op);
    if (isa<vector::PrintOp>(op) ||
        (call && call.getNumResults() == 0 && call.getCallee().starts_with("print") &&
         symbols.lookup<func::FuncOp>(call.getCallee()).isExternal()))
      op->erase();
  });
  if (touchesTheWorld(function, symbols))
    return ", and it prints, calls external code or uses a mutable global";
  auto builder = FoldingBuilder::atBlockBegin(function.getLoc(), &function.front());
  for (BlockArgument argument : function.getArguments()) {
    auto type = dyn_cast<MemRefType>(argument.getType());
    if (!type || argument.use_empty())
      continue;
    auto dense = MemRefType::get(type.getShape(), type.getElementType());
    if (!memref::CastOp::areCastCompatible(dense, type))
      return " on a copy of '" + spell(type) + "', whose layout is not row-major";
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
  return "";
}

/// The ops of `function` and its callees that work on more than shapes.
int countCostlyOps(func::FuncOp function, bool readsData, SymbolTable &symbols,
                   DenseSet<Operation *> &seen) {
  auto isLarge = [](Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    return shaped && (!shaped.hasStaticShape() || shaped.getNumElements() > kMostShapeElements);
  };
  int count = 0;
  if (seen.insert(function).second)
    function.walk([&](Operation *op) {
      if (auto call = dyn_cast<func::CallOp>(op))
        count += countCostlyOps(symbols.lookup<func::FuncOp>(call.getCallee()), readsData, symbols,
                                seen);
      else if (isa<LoopLikeOpInterface>(op))
        count += readsData || touches(op, isLarge);
      else if (isa<linalg::LinalgOp, linalg::SoftmaxOp, tensor::GenerateOp>(op) ||
               op->hasTrait<OpTrait::Elementwise>())
        count += touches(op, isLarge);
    });
  return count;
}

func::FuncOp addCopy(func::FuncOp function, const Twine &name, SymbolTable &symbols) {
  func::FuncOp copy = function.clone();
  copy.setName(name.str());
  copy->removeAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName());
  symbols.insert(copy, function->getIterator());
  return copy;
}

struct ShapeFacts {
  Sizing sizing = Sizing::Early;
  /// The arguments whose data the shapes depend on.
  SmallVector<int32_t> read;
};

/// Where finding the shapes is a part of the work, the entry allocates its results. It then has a
/// shape function only if that is small, or does what a trial run cannot.
FailureOr<ShapeFacts> addShapeFunction(func::FuncOp entry, const Signature &signature,
                                       SymbolTable &symbols, const Target &target) {
  ShapeFacts facts;
  if (llvm::all_of(signature.results, std::mem_fn(&Operand::hasStaticShape)))
    return facts;
  func::FuncOp shapes = addCopy(entry, signature.name + ".shapes", symbols);
  shapes->setAttr(kShapesTag, StringAttr::get(entry.getContext(), signature.name));
  returnSizes(shapes);
  upstream::simplify(shapes);
  bool isAbstract = succeeded(abstract::evaluateAbstractly(shapes, symbols));
  std::string obstacle = isAbstract ? "" : silence(shapes, symbols);
  for (BlockArgument argument : shapes.getArguments())
    if (!llvm::all_of(argument.getUses(), abstract::needsOnlyShape))
      facts.read.push_back(static_cast<int32_t>(argument.getArgNumber()));
  if (target.device && !obstacle.empty())
    return emitError(entry.getLoc(), "cannot export this function: the shapes of its results can "
                                     "only be found by running it")
           << obstacle;
  DenseSet<Operation *> seen;
  int costlyOps = countCostlyOps(shapes, !facts.read.empty(), symbols, seen);
  if (target.device || (isAbstract && costlyOps == 0))
    return facts;
  bool isNoticed = touchesTheWorld(entry, symbols);
  facts.sizing = isNoticed ? Sizing::OnlyLate : Sizing::Late;
  if (!obstacle.empty() || (!isNoticed && costlyOps > kFewCostlyOps))
    symbols.erase(shapes);
  return facts;
}

LogicalResult exportFunction(func::FuncOp function, SymbolTable &symbols, const Target &target) {
  llvm::Expected<Signature> signature =
      Signature::describe(function.getName(), function.getFunctionType());
  if (!signature) {
    emitWarning(function.getLoc()) << "@" << function.getName()
                                   << " is not exported: " << llvm::toString(signature.takeError());
    return success();
  }
  signature = Signature::describe(function.getName(), function.getFunctionType(),
                                  function.getArgAttrsAttr(), function.getResAttrsAttr());
  if (!signature)
    return emitError(function.getLoc(), llvm::toString(signature.takeError()));
  func::FuncOp entry = addCopy(function, function.getName() + ".entry", symbols);
  absorbBitcasts(entry);
  FailureOr<ShapeFacts> facts = addShapeFunction(entry, *signature, symbols, target);
  if (failed(facts))
    return failure();
  Builder builder(function);
  NamedAttrList tag;
  tag.set("name", function.getNameAttr());
  tag.set("type", function.getFunctionTypeAttr());
  tag.set("shapes_read", builder.getDenseI32ArrayAttr(facts->read));
  if (facts->sizing != Sizing::Early)
    tag.set("sizing", builder.getI8IntegerAttr(static_cast<int8_t>(facts->sizing)));
  if (function.getArgAttrsAttr())
    tag.set("arg_attrs", function.getArgAttrsAttr());
  if (function.getResAttrsAttr())
    tag.set("res_attrs", function.getResAttrsAttr());
  entry->setAttr(kEntryTag, tag.getDictionary(function.getContext()));
  return success();
}

} // namespace

LogicalResult prepareExports(ModuleOp module, const Target &target) {
  SymbolTable symbols(module);
  for (auto function : llvm::to_vector(module.getOps<func::FuncOp>())) {
    if (function.isExternal() || isExported(function))
      continue;
    if (function.isPublic() && failed(exportFunction(function, symbols, target)))
      return failure();
    if (function->hasAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName())) {
      function->setAttr(kCInterfaceTag, function.getNameAttr());
      function.setPublic();
    } else {
      function.setPrivate();
    }
  }
  expandBitcasts(module);
  return success();
}

} // namespace pleat

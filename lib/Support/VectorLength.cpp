#include "Support/VectorLength.h"

#include "Support/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace pleat {
namespace {

bool isPlainCall(Operation *op) { return isa<func::CallOp>(op) && !touches(op, isScalable); }

class Isolator {
public:
  explicit Isolator(ModuleOp module) : symbols(module) {
    for (StringRef name : kLengthSetters)
      if (auto setter = symbols.lookup<func::FuncOp>(name); setter && setter.isExternal())
        changing.insert(setter);
    for (size_t next = 0; next < changing.size(); ++next)
      if (auto callee = dyn_cast<func::FuncOp>(changing[next]))
        module.walk([&](func::CallOp call) {
          if (call.getCallee() == callee.getName())
            for (Operation *op = call; op != module; op = op->getParentOp())
              changing.insert(op);
        });
  }

  LogicalResult run() {
    for (Operation *op : changing)
      for (Region &region : op->getRegions())
        for (Block &block : region)
          if (failed(split(block)))
            return failure();
    for (Operation *constant : constants)
      if (constant->use_empty())
        constant->erase();
    return success();
  }

private:
  LogicalResult split(Block &block) {
    SmallVector<SmallVector<Operation *>> runs(1);
    Operation *end = block.getTerminator();
    bool isTail =
        isa<func::ReturnOp>(end) || (end->getNumOperands() == 0 && block.hasNoSuccessors());
    for (Operation &op : llvm::reverse(block.without_terminator())) {
      isTail &= !changing.contains(&op);
      // A buffer on the stack must outlast its uses.
      if (changing.contains(&op) || (isa<memref::AllocaOp>(op) && !isTail))
        runs.emplace_back();
      else if (matchPattern(&op, m_Constant()))
        constants.push_back(&op);
      else
        runs.back().push_back(&op);
    }
    for (ArrayRef<Operation *> run : runs)
      if (!llvm::all_of(run, isPlainCall))
        outline(llvm::to_vector(llvm::reverse(run)));
    for (Operation &op : block)
      if (llvm::any_of(op.getOperandTypes(), isScalable))
        return emitError(op.getLoc(), "cannot keep a scalable vector across a call that changes "
                                      "the length of vectors");
    return success();
  }

  void outline(ArrayRef<Operation *> run) {
    ImplicitLocOpBuilder b(run.front()->getLoc(), run.back()->getNextNode());
    auto function = func::FuncOp::create(b.getLoc(), "pleat.stretch", b.getFunctionType({}, {}));
    function.setPrivate();
    function.setNoInline(true);
    symbols.insert(function);
    Region &body = function.getBody();
    Block *entry = function.addEntryBlock();
    for (Operation *op : run)
      op->moveBefore(entry, entry->end());

    auto isOutside = [&](OpOperand &use) { return !function->isAncestor(use.getOwner()); };
    SmallVector<Value> results;
    for (Operation *op : run)
      for (Value result : op->getResults())
        if (llvm::any_of(result.getUses(), isOutside))
          results.push_back(result);
    auto inside = OpBuilder::atBlockBegin(entry);
    SmallVector<Value> operands;
    for (Value value : findCaptured(body)) {
      Value copy = isConstant(value) ? Value(inside.clone(*value.getDefiningOp())->getResult(0))
                                     : entry->addArgument(value.getType(), value.getLoc());
      replaceAllUsesInRegionWith(value, copy, body);
      if (!isConstant(value))
        operands.push_back(value);
    }
    inside.setInsertionPointToEnd(entry);
    func::ReturnOp::create(inside, b.getLoc(), results);
    function.setType(b.getFunctionType(entry->getArgumentTypes(), ValueRange(results).getTypes()));
    auto call = func::CallOp::create(b, function, operands);
    for (auto [before, after] : llvm::zip_equal(results, call.getResults()))
      before.replaceUsesWithIf(after, isOutside);
  }

  SymbolTable symbols;
  /// The setters, their calls, and all that contains or calls one of these.
  SetVector<Operation *> changing;
  SmallVector<Operation *> constants;
};

} // namespace

bool changesVectorLength(ModuleOp module) {
  return llvm::any_of(kLengthSetters, [&](StringRef name) { return module.lookupSymbol(name); });
}

LogicalResult isolateLengthChanges(ModuleOp module) {
  return changesVectorLength(module) ? Isolator(module).run() : success();
}

} // namespace pleat

// The walk over a function, in the order of its ops.

#include "Checks/Checker.h"
#include "Support/Assertions.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pleat::checks {
namespace {

class Walk {
public:
  explicit Walk(const Options &options)
      : options(options),
        known(options.indexBits < 64 ? llvm::maxIntN(options.indexBits) : kMaxSize,
              options.vscaleIsFixed) {}

  void visit(Region &region) {
    for (Block &block : region) {
      // Only the first block is sure to run before the others.
      std::optional<Facts::Scope> scope;
      if (!block.isEntryBlock())
        scope.emplace(known.facts);
      for (Operation &op : llvm::make_early_inc_range(block))
        visit(&op);
    }
  }

private:
  /// As for static shapes. Sums of sizes, and their bytes, are then far from overflow.
  static constexpr int64_t kMaxSize = int64_t{1} << 48;

  void visit(Operation *op) {
    bool isTrusted = op->removeDiscardableAttr(kTrustedTag) != nullptr;
    llvm::SaveAndRestore scope(options.checkBounds, options.checkBounds && !isTrusted);
    Checker checker(known, options, op);
    if (options.checkBounds) {
      checkAccess(checker);
      checkDivision(checker);
      checkView(checker);
    }
    checkShape(checker);
    checkStart(checker);
    if (options.indexBits < 64)
      narrowing.check(checker);
    if (auto assertion = dyn_cast<cf::AssertOp>(op))
      known.facts.assume(known.follow(assertion.getArg(), true).claims);
    // The checks of these stand before them, so their regions are no levels.
    if (isa<scf::InParallelOp, vector::MaskOp>(op)) {
      known.share(op->getRegion(0));
      visit(op->getRegion(0));
    } else {
      for (Region &region : op->getRegions())
        visitLevel(checker, region);
    }
    for (Value result : op->getResults())
      inheritSizes(result);
    known.learn(op);
  }

  void visitLevel(Checker &checker, Region &region) {
    if (region.empty())
      return;
    Level level =
        isa<linalg::LinalgOp>(checker.op) ? checkStructured(checker) : checkRegion(checker, region);
    Facts::Scope scope(known.facts);
    known.enter(region, std::move(level));
    if (auto loops = dyn_cast<linalg::LinalgOp>(checker.op))
      for (OpOperand *input : loops.getDpsInputOperands())
        if (!isa<MemRefType>(input->get().getType()))
          known.defineLike(loops.getMatchingBlockArgument(input), input->get());
    for (Value argument : region.getArguments())
      inheritSizes(argument);
    visit(region);
    known.leave();
  }

  void inheritSizes(Value value) {
    auto type = dyn_cast<RankedShaped>(value.getType());
    if (!type || type.hasStaticShape() || isa<VectorType>(type))
      return;
    if (Value model = findModel(value))
      known.defineSizes(value, known.sizesOf(model));
  }

  /// An earlier value that has the sizes of `value`, if that is plain without arithmetic.
  Value findModel(Value value) {
    auto result = dyn_cast<OpResult>(value);
    Operation *op = result ? result.getOwner() : value.getParentBlock()->getParentOp();
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      BlockArgument carried =
          result ? loop.getTiedLoopRegionIterArg(result) : cast<BlockArgument>(value);
      bool keepsSizes = findOrigin(loop.getTiedLoopYieldedValue(carried)->get()) == carried;
      return keepsSizes ? loop.getTiedLoopInit(carried)->get() : Value();
    }
    if (auto loop = dyn_cast<scf::ForallOp>(op); loop && !result)
      return loop.getTiedOpOperand(cast<BlockArgument>(value))->get();
    if (!result)
      return nullptr;
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      Value first = findOrigin(branch.thenYield().getOperand(result.getResultNumber()));
      Value second = findOrigin(branch.elseYield().getOperand(result.getResultNumber()));
      return first == second ? first : Value();
    }
    if (auto tied = dyn_cast<DestinationStyleOpInterface>(op); tied && tied.getNumDpsInits() > 0)
      return tied.getTiedOpOperand(result)->get();
    if ((op->hasTrait<OpTrait::Elementwise>() || isa<tensor::BitcastOp>(op)) &&
        isa<RankedTensorType>(op->getOperand(0).getType()))
      return op->getOperand(0);
    return nullptr;
  }

  Value findOrigin(Value value) {
    SmallVector<Value> chain;
    while (!origins.contains(value)) {
      chain.push_back(value);
      origins[value] = value;
      if (Value model = isa<OpResult>(value) ? findModel(value) : Value())
        value = model;
    }
    Value origin = origins[value];
    for (Value each : chain)
      origins[each] = origin;
    return origin;
  }

  Options options;
  Knowledge known;
  Narrowing narrowing;
  DenseMap<Value, Value> origins;
};

void forgetNames(ModuleOp module) {
  auto plain = [](Location loc) {
    auto named = dyn_cast<OpaqueLoc>(loc);
    return named ? named.getFallbackLocation() : loc;
  };
  module.walk([&](Block *block) {
    for (BlockArgument argument : block->getArguments())
      argument.setLoc(plain(argument.getLoc()));
    for (Operation &op : *block)
      op.setLoc(plain(op.getLoc()));
  });
}

} // namespace

void rememberNames(ModuleOp module) {
  module.walk([](Operation *op) {
    if (!isa<func::FuncOp, ModuleOp, arith::ConstantOp>(op) && !isa<OpaqueLoc>(op->getLoc()))
      op->setLoc(OpaqueLoc::get(op->getName().getAsOpaquePointer(), op->getLoc()));
  });
}

void insertChecks(ModuleOp module, const Options &options) {
  prepare(module, options);
  for (auto function : module.getOps<func::FuncOp>())
    Walk(options).visit(function.getBody());
  if (options.checkBounds)
    checkLifetimes(module);
  forgetNames(module);
}

} // namespace pleat::checks

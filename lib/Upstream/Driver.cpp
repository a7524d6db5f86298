// Applies rewrites until none applies. An op is visited once in program order, and again only when
// an operand or a user changes. An op with regions, whose rules may read its whole body, waits
// until all that is nested deeper has settled. So the time is about the ops times their depth.

#include "Upstream/List.h"
#include "Upstream/Rules.h"

#include "mlir/Rewrite/PatternApplicator.h"

#include <deque>
#include <map>

using namespace mlir;

namespace pleat::upstream {
namespace {

class Driver : public RewriterBase::Listener {
public:
  Driver(Operation *root, Selector selects)
      : root(root), selects(selects), rewriter(root->getContext()) {
    rewriter.setListener(this);
  }

  /// The ops to start from, in program order.
  SmallVector<Operation *> findSelected() {
    SmallVector<Operation *> ops;
    root->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isAdmitted(op))
        ops.push_back(op);
    });
    return ops;
  }

  /// Tries the folds on each op, and then `rewrite`.
  void run(function_ref<void(Operation *)> rewrite) {
    for (Operation *op : findSelected())
      if (queued.insert(op).second)
        queue.push_back(op);
    while (Operation *op = takeNext()) {
      rewriter.setInsertionPoint(op);
      if (isOpTriviallyDead(op))
        rewriter.eraseOp(op);
      else if (!fold(op))
        rewrite(op);
      eraseOrphans();
    }
  }

  PatternRewriter &getRewriter() { return rewriter; }

private:
  bool isAdmitted(Operation *op) { return op != root && (made.contains(op) || selects(op)); }

  bool fold(Operation *op) {
    SmallVector<Value> operands(op->getOperands());
    Value value = foldOnce(op, rewriter);
    if (value && value == op->getResult(0)) {
      llvm::for_each(operands, [&](Value operand) { noteLostUse(operand); });
      revisit(op);
    } else if (value) {
      rewriter.replaceOp(op, value);
    }
    return value != nullptr;
  }

  Operation *takeNext() {
    while (!queue.empty() || !waiting.empty()) {
      std::deque<Operation *> &from = queue.empty() ? waiting.rbegin()->second : queue;
      Operation *op = from.front();
      from.pop_front();
      if (&from != &queue && from.empty())
        waiting.erase(std::prev(waiting.end()));
      if (queued.erase(op))
        return op;
    }
    return nullptr;
  }

  void revisit(Operation *op) {
    if (queued.contains(op) || !root->isProperAncestor(op) || !isAdmitted(op))
      return;
    queued.insert(op);
    if (op->getNumRegions() == 0)
      return queue.push_back(op);
    unsigned depth = 0;
    for (Operation *outer = op; outer != root; outer = outer->getParentOp())
      ++depth;
    waiting[depth].push_back(op);
  }

  void noteLostUse(Value value) {
    Operation *source = value.getDefiningOp();
    if (source && root->isProperAncestor(source))
      orphans.insert(source);
    if (!source || source->getNumRegions() != 0)
      if (Operation *owner = source ? source : value.getParentBlock()->getParentOp())
        revisit(owner);
  }

  void eraseOrphans() {
    while (Operation *op = orphans.takeLast())
      if (isOpTriviallyDead(op))
        rewriter.eraseOp(op);
  }

  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint previous) override {
    if (!previous.isSet())
      made.insert(op);
    // An op in a region that is still being built has no ancestors yet.
    if (isAdmitted(op) && queued.insert(op).second)
      queue.push_back(op);
  }

  void notifyOperationModified(Operation *op) override {
    revisit(op);
    if (op->hasTrait<OpTrait::IsTerminator>() && op->getParentOp())
      revisit(op->getParentOp());
  }

  void notifyOperationErased(Operation *op) override {
    for (Value operand : op->getOperands())
      if (operand)
        noteLostUse(operand);
    if (Operation *parent = op->getParentOp())
      revisit(parent);
    queued.erase(op);
    made.erase(op);
    orphans.remove(op);
  }

  /// A stack from which any op can be removed in constant time.
  struct OpStack {
    void insert(Operation *op) {
      if (members.insert(op).second)
        order.push_back(op);
    }
    void remove(Operation *op) { members.erase(op); }
    Operation *takeLast() {
      while (!order.empty())
        if (Operation *op = order.pop_back_val(); members.erase(op))
          return op;
      return nullptr;
    }
    SmallVector<Operation *> order;
    DenseSet<Operation *> members;
  };

  Operation *root;
  Selector selects;
  PatternRewriter rewriter;
  std::deque<Operation *> queue;
  /// Ops with regions, by their depth.
  std::map<unsigned, std::deque<Operation *>> waiting;
  /// The ops in `queue` and `waiting` that still exist.
  DenseSet<Operation *> queued;
  DenseSet<Operation *> made;
  /// Ops that have lost a user.
  OpStack orphans;
};

bool isOutsideKernels(Operation *op) {
  while ((op = op->getParentOp()))
    if (op->getName().getDialectNamespace() == "kernel")
      return false;
  return true;
}

} // namespace

void simplify(Operation *root, Selector selects) {
  eraseUnreachableCode(root);
  Driver driver(root, selects ? selects : Selector(isOutsideKernels));
  RewriterBase &rewriter = driver.getRewriter();
  // A branch that goes may show where a size comes from. The bound only limits the time.
  constexpr int kMaxRounds = 3;
  bool changedStructure = true;
  for (int round = 0; changedStructure && round < kMaxRounds; ++round) {
    SmallVector<Operation *> dims = driver.findSelected();
    llvm::erase_if(dims, [](Operation *op) { return !isa<tensor::DimOp, memref::DimOp>(op); });
    if (traceSizes(dims, rewriter))
      log("trace-sizes");
    changedStructure = false;
    driver.run([&](Operation *op) {
      bool hasRegions = op->getNumRegions() != 0;
      for (const Rule *rule : rulesFor(op)) {
        if (rule->simplify && rule->simplify(op, rewriter)) {
          changedStructure |= hasRegions && !dims.empty();
          return log(rule->name);
        }
      }
    });
  }
}

void applyPatterns(Operation *root, RewritePatternSet patterns, Selector selects) {
  eraseUnreachableCode(root);
  FrozenRewritePatternSet frozen(std::move(patterns));
  auto hasPattern = [&](Operation *op) {
    return frozen.getOpSpecificNativePatterns().contains(op->getName());
  };
  PatternApplicator applicator(frozen);
  applicator.applyDefaultCostModel();
  Driver driver(root, selects ? selects : Selector(hasPattern));
  driver.run([&](Operation *op) {
    (void)applicator.matchAndRewrite(op, driver.getRewriter(), {}, {}, [](const Pattern &pattern) {
      log(pattern);
      return success();
    });
  });
}

void expand(Operation *root, ArrayRef<Expansion> wanted, Selector selects) {
  RewritePatternSet patterns(root->getContext());
  for (const PatternGroup<Expansion> &group : expansions())
    if (llvm::is_contained(wanted, group.use))
      addLogged(patterns, group.name, [&] { group.add(patterns); });
  applyPatterns(root, std::move(patterns), selects);
}

} // namespace pleat::upstream

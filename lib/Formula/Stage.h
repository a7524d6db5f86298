// What the scheduler works on: a list of stages, each a formula for the elements of a buffer.
//
//     for i, j:  acc = 0;  for k: acc += a[i, k] * b[k, j];  out[i, j] = max(acc + bias[j], 0)
//
// Formulas are graphs of unique nodes, so equal loads and equal arithmetic are shared by
// construction. Tiling, unrolling and splitting a loop are all substitutions of its variable.

#ifndef PLEAT_LIB_FORMULA_STAGE_H
#define PLEAT_LIB_FORMULA_STAGE_H

#include "Formula/Index.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "llvm/ADT/SetVector.h"

#include <functional>
#include <unordered_map>

namespace pleat::schedule {

/// A conjunction: each index must be at least zero.
using Guards = llvm::SmallVector<Index, 2>;

/// Drops the guards that always hold or that another implies, and sorts the rest.
void simplify(Guards &guards);

struct Stage;

/// Memory that stages read and write.
struct Buffer {
  mlir::Type element;
  Indices shape;
  Indices strides;
  Index offset;
  /// A 1-D memref of unit stride. Null while a temporary has no place yet.
  mlir::Value memory;
  /// The dimensions of a temporary as they lie in memory, outermost first, once that is settled.
  llvm::SmallVector<unsigned, 4> order;
  /// The contents, if they are constant.
  llvm::ArrayRef<char> bytes;
  /// What fills it before any call, if it is a constant that the scheduler made.
  const Stage *recipe = nullptr;
};

struct Node {
  enum Kind : uint8_t {
    Known,       ///< `value`, computed outside the loops.
    Constant,    ///< `attribute`.
    Position,    ///< `indices[0]`, as a value.
    Load,        ///< `buffer[indices]`, plus `operands[i]` steps along dimension `dims[i]`.
    Apply,       ///< Result `number` of the op `name` with `attribute`, on `operands`.
    Choose,      ///< `operands[0]` where the guards hold, else `operands[1]`.
    Accumulator, ///< The running or the final value of the reduction's accumulator `number`.
    Pending,     ///< Placeholder `number`, while a formula is being built.
  };
  Kind kind;
  mlir::Type type;
  llvm::SmallVector<const Node *, 2> operands;
  Indices indices;
  /// Where these fail, a load must not touch memory and a division must not trap.
  Guards guards;
  Buffer *buffer = nullptr;
  llvm::SmallVector<unsigned, 1> dims;
  mlir::Value value;
  mlir::Attribute attribute;
  std::optional<mlir::OperationName> name;
  llvm::SmallVector<mlir::Type, 1> resultTypes;
  unsigned number = 0;
  /// The loop variables that this depends on.
  llvm::SmallVector<Var, 4> vars;
  mlir::LocationAttr location;

  bool dependsOn(Var var) const { return llvm::is_contained(vars, var); }
  template <typename... Ops>
  bool is() const {
    return kind == Apply && ((name->getStringRef() == Ops::getOperationName()) || ...);
  }
  bool canTrap() const;
};

struct Store {
  Buffer *buffer;
  Indices indices;
  const Node *value;
  Guards guards;
};

struct Accumulator {
  const Node *self;
  const Node *init;
  const Node *update;
};

/// Lets data decide which stages run.
struct Condition {
  /// An `i1` that depends on no loop. Null always holds.
  const Node *test = nullptr;
  /// Whether it holds so seldom that its stages cost nothing.
  bool isRare = false;
};

struct Stage {
  /// Outermost first.
  llvm::SmallVector<Var> parallel;
  llvm::SmallVector<Var> reduction;
  llvm::SmallVector<Accumulator, 1> accumulators;
  llvm::SmallVector<Store, 1> stores;
  /// Whether the reduction may visit its points in another order.
  bool reorderable = true;
  /// The places of the ops that it computes, last first. The program owns the list.
  llvm::ArrayRef<mlir::Location> ops;
  Condition condition;
  /// Whether it is a product with narrow weights, whose loops are to stay as they are.
  bool isCodedProduct = false;

  llvm::SmallVector<const Node *> getRoots() const;
  bool isEmpty() const;
  /// Whether computing an element twice is harmless: the stage reads nothing that it writes.
  bool isIdempotent() const;
};

/// A load or a store.
struct Access {
  Buffer *buffer;
  llvm::ArrayRef<Index> indices;
  const Node *load; ///< Null for a store.
};

/// All nodes under `roots`, each after its operands.
llvm::SmallVector<const Node *> reachableFrom(llvm::ArrayRef<const Node *> roots);
llvm::SmallVector<Access> loadsUnder(llvm::ArrayRef<const Node *> roots);
llvm::SmallVector<Access> accessesOf(const Stage &stage);
Indices extentsOf(llvm::ArrayRef<Var> vars);
int64_t estimatePoints(llvm::ArrayRef<Var> vars);

/// A change to apply throughout a formula.
struct Rewrite {
  Substitution substitution;
  /// Asked about each old node; returns null to leave it to the rest of the rewrite.
  std::function<const Node *(const Node *)> replace;
  /// Guards that are known to hold, after substitution.
  Guards assume;
  /// A guard for every load, store and division that depends on its variables.
  std::optional<Index> protect;
  /// Buffers that take the place of others.
  std::map<Buffer *, Buffer *> buffers;
};

/// Owns the nodes and the buffers of one kernel.
class Program : public IndexSpace {
public:
  explicit Program(mlir::Location location) : location(location) {}

  /// Gives the unique node equal to `node`, after dropping the guards that always hold.
  const Node *make(Node node);
  const Node *known(mlir::Value value, Var lane = nullptr);
  const Node *constant(mlir::TypedAttr value);
  const Node *zero(mlir::Type type);
  const Node *position(const Index &index);
  const Node *load(Buffer *buffer, llvm::ArrayRef<Index> indices, Guards guards = {});
  const Node *choose(Guards guards, const Node *inside, const Node *outside);
  /// An op with the type of its operands and no attributes.
  const Node *apply(llvm::StringRef name, const Node *left, const Node *right);
  const Node *apply(llvm::StringRef name, llvm::ArrayRef<const Node *> operands);
  const Node *convert(llvm::StringRef name, const Node *operand, mlir::Type type);
  const Node *select(const Node *condition, const Node *then, const Node *otherwise);
  const Node *compare(mlir::arith::CmpIPredicate predicate, const Node *left, const Node *right);
  const Node *compare(mlir::arith::CmpFPredicate predicate, const Node *left, const Node *right);
  /// The same op as `pattern`, on other operands.
  const Node *reapply(const Node *pattern, llvm::ArrayRef<const Node *> operands);
  const Node *fresh(Node::Kind kind, mlir::Type type);

  /// A dense, row-major buffer with no memory yet.
  Buffer *makeBuffer(mlir::Type element, llvm::ArrayRef<Index> shape);
  void setDenseStrides(Buffer &buffer);
  /// Lays `buffer` out anew, with `dim` along memory.
  void setInnermost(Buffer &buffer, unsigned dim);
  Index countElements(const Buffer &buffer);
  Index addressOf(const Buffer &buffer, llvm::ArrayRef<Index> indices);
  Index addressOf(const Access &access) { return addressOf(*access.buffer, access.indices); }

  const Node *rewrite(const Node *node, const Rewrite &change);
  /// Leaves the lists of variables as they are.
  Stage rewrite(const Stage &stage, const Rewrite &change);
  /// Puts `index` in the place of `var`, and the loops `with` in the place of its loop.
  Stage replaceVar(const Stage &stage, Var var, const Index &index, llvm::ArrayRef<Var> with = {});
  /// Confines `var` to `size` points from `origin`. A size of 1 leaves no loop.
  Stage confine(const Stage &stage, Var &var, const Index &origin, const Index &size);

  /// A copy that lasts as long as the program.
  llvm::ArrayRef<mlir::Location> keep(llvm::ArrayRef<mlir::Location> ops) {
    return opLists.emplace_back(ops);
  }
  const Stage *keep(const Stage &stage) { return &recipes.emplace_back(stage); }

  mlir::Location location;
  std::vector<Stage> stages;
  /// How many times longer than its type says a scalable vector is. 1 if the target has none.
  Index vscale = 1;

private:
  std::deque<Node> nodes;
  std::unordered_multimap<size_t, const Node *> nodesByHash;
  std::deque<Buffer> buffers;
  std::deque<llvm::SmallVector<mlir::Location>> opLists;
  std::deque<Stage> recipes;
  unsigned freshNodes = 0;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_FORMULA_STAGE_H

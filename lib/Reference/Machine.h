// The state of one run, and the walk over its blocks. What each op does is a rule in a table.

#ifndef PLEAT_REFERENCE_MACHINE_H
#define PLEAT_REFERENCE_MACHINE_H

#include "Reference/Memory.h"
#include "Reference/Scalar.h"

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"
#include "mlir/IR/SymbolTable.h"
#include "llvm/ADT/DenseSet.h"

namespace pleat::reference {

class Machine;

/// What a value holds. A plain number or a function is the cell. All else is the view, and a
/// complex number is one element of two cells; the cell then only says whether it is poison.
struct Datum {
  Datum() = default;
  Datum(const Cell &cell) : cell(cell) {}
  Datum(View view) : view(std::move(view)) {}

  Cell cell;
  View view;
};

using Datums = llvm::SmallVector<Datum, 2>;
using Rule = void (*)(Machine &, mlir::Operation *);

struct Rules {
  /// `Function` takes the machine and any of the ops.
  template <typename... Ops, typename Function>
  void add(Function) {
    ((ops[Ops::getOperationName()] =
          [](Machine &m, mlir::Operation *op) { Function()(m, llvm::cast<Ops>(op)); }),
     ...);
  }

  static const Rules &all();

  llvm::StringMap<Rule> ops;
  ScalarRules scalars;
};

void addValueRules(Rules &rules);
void addControlRules(Rules &rules);
void addAffineRules(Rules &rules);
void addTensorRules(Rules &rules);
void addBufferRules(Rules &rules);
void addBufferizationRules(Rules &rules);
void addStructuredRules(Rules &rules);
void addCompositeRules(Rules &rules);
void addMovementRules(Rules &rules);
void addTransferRules(Rules &rules);
void addReductionRules(Rules &rules);
void addLibraryRules(Rules &rules);
void addIntrinsicRules(Rules &rules);
void addArrayRules(Rules &rules);

/// One op, ready to run.
struct Step {
  mlir::Operation *op = nullptr;
  /// Null for an op on plain numbers with one result, which is only `scalars.front()`.
  Rule rule = nullptr;
  /// Of an elementwise op, one for each cell of its results.
  llvm::SmallVector<Scalar, 0> scalars;
  /// Places in the frame.
  llvm::SmallVector<unsigned, 3> operands;
  unsigned firstResult = 0;
  /// The tensors that nothing needs afterwards, and those of them that the op names only once.
  /// They are dropped, so that an update finds its storage unshared and copies nothing.
  llvm::SmallVector<unsigned, 0> dying;
  llvm::SmallVector<unsigned, 0> movable;
};

struct Plan {
  llvm::SmallVector<unsigned> arguments;
  /// The last is the terminator, which the block's owner carries out.
  std::vector<Step> steps;
};

class Machine {
public:
  explicit Machine(const Options &options) : options(options), vscale(options.vscale) {}

  // Values.

  Datum &at(mlir::Value value) { return frame[slots.find(value)->second]; }
  Datum &at(unsigned slot) { return frame[slot]; }
  /// Moves the value out if this is its last use.
  Datum take(mlir::Value value);
  Datums take(mlir::ValueRange values);
  const View &view(mlir::Value value);
  /// A number counts as a view with no dimensions.
  View lanes(mlir::Value value);
  /// A memref itself, or a vector or a tensor that nothing else shares.
  View writable(mlir::Value value);

  /// Stops unless the sizes are those that the value's type states.
  void define(mlir::Value value, Datum datum);
  void define(mlir::ValueRange values, Datums data);

  // Numbers that decide a branch or an address.

  void observe(const Cell &cell) {
    if (!cell.isKnown() || cell.error != 0)
      observeUnsure(cell);
  }
  llvm::APInt integer(mlir::Value value);
  int64_t index(const Cell &cell, const Format &format);
  int64_t index(mlir::Value value);
  bool truth(const Cell &cell) { return observe(cell), cell.bits != 0; }
  /// No mask enables every lane.
  bool isEnabled(const View *mask, int64_t lane) { return !mask || truth(mask->get(lane)); }
  Point indices(mlir::ValueRange values);
  /// `fixed`, with the next of `values` in place of each dynamic entry.
  Point indices(Sizes fixed, mlir::ValueRange values);
  /// All the elements of a vector, a tensor or a memref.
  Point indices(const View &view);

  // Types and elements.

  /// That of the numbers in `type`.
  const Format &format(mlir::Type type);
  Point shapeOf(mlir::VectorType type) const;
  int64_t widthOf(mlir::Type element) const;
  /// Uninitialized elements in row-major order.
  View allocate(mlir::Type element, Sizes sizes);
  /// For a value of a type that has no dynamic size.
  View allocate(mlir::Type type);
  View copyOf(const View &source);
  View constant(mlir::ElementsAttr elements);
  /// Notes the op as the first reader of a number that is not known.
  Cell read(const View &view, int64_t position, int64_t part = 0) {
    Cell cell = view.get(position, part);
    if (!cell.isKnown() && cell.bits >> 32 == 0)
      cell.bits |= uint64_t{numberOf(step->op)} << 32;
    return cell;
  }
  Datum readElement(const View &view, int64_t position, mlir::Type element);
  /// For an op whose operands are a memref or a tensor, and then the indices of one element.
  void loadElement();
  /// The position that the op's last operands name.
  int64_t locateIndexed(const View &view);
  void writeElement(const View &view, int64_t position, const Datum &element);

  /// The op called `name` with no attributes, on `cells` numbers of type `in`.
  Scalar scalar(llvm::StringRef name, unsigned cells, mlir::Type in, mlir::Type out = {});
  Cell poison() { return Cell::poison(numberOf(step->op)); }
  /// Says that `what`, at `op`, is a number that is not known, and where that comes from.
  Fault describeUnknown(const Cell &cell, mlir::Operation *op, const llvm::Twine &what) const;

  // Running.

  const Plan &plan(mlir::Block &block);
  /// Runs all but the terminator, on arguments that are in place.
  void run(const Plan &plan);
  /// Gives the operands of the terminator that leaves the region.
  Datums run(mlir::Region &region, Datums arguments);
  Datums call(mlir::Operation *function, Datums arguments);
  /// Frees the stack memory that `body` allocates.
  void inStackScope(llvm::function_ref<void()> body);
  mlir::Operation *lookUp(mlir::Operation *user, mlir::StringAttr name);

  const Options options;
  int64_t vscale;
  const Step *step = nullptr;
  Outcome outcome;
  /// Of the innermost structured op.
  Sizes loopPoint;
  std::vector<llvm::IntrusiveRefCntPtr<Storage>> stack;
  /// Of globals and constants, by their ops.
  llvm::DenseMap<mlir::Operation *, View> statics;

private:
  void observeUnsure(const Cell &cell);
  uint32_t numberOf(mlir::Operation *op);
  unsigned frameSizeOf(mlir::Operation *function);
  Step prepare(mlir::Operation *op);
  void prepareElementwise(Step &prepared);
  void findLastUses(mlir::Block &block, Plan &plan);

  Datum *frame = nullptr;
  int depth = 0;
  int64_t blocksRun = 0;
  mlir::SymbolTableCollection symbols;
  llvm::DenseMap<mlir::Value, unsigned> slots;
  llvm::DenseMap<mlir::Operation *, unsigned> frameSizes;
  llvm::DenseMap<mlir::Block *, std::unique_ptr<Plan>> plans;
  /// For an op that runs one of its regions once, the tensors that end there.
  llvm::DenseMap<mlir::Operation *, llvm::DenseSet<mlir::Value>> bequests;
  llvm::DenseMap<mlir::Type, std::unique_ptr<Format>> formats;
  /// The memrefs and tensors that are elements of others, whose cells hold their numbers.
  std::vector<Datum> nested;
  const Format *handles = nullptr;
  llvm::DenseMap<mlir::Operation *, uint32_t> opNumbers;
  std::vector<mlir::Operation *> numberedOps{nullptr};
};

// What the rules of several dialects share.

int64_t evaluate(mlir::AffineExpr expr, Sizes dims, Sizes symbols = {});
/// `operands` are the dimensions and then the symbols.
Point evaluate(mlir::AffineMap map, Sizes operands);

/// The rule of every op that has a scalar rule.
void runElementwise(Machine &m, mlir::Operation *op);
/// The rule of the `linalg` ops that have a body and indexing maps, and that of `compute`'s.
void runStructured(Machine &m, mlir::Operation *op);
void runCompute(Machine &m, mlir::Operation *op);
/// Gives each operand that is the result of a `to_tensor` the present contents of its buffer.
void refreshTensors(Machine &m, mlir::Operation *op);
/// The block that a `cf` op goes to, with the operands for it; null for any other op.
mlir::Block *chooseSuccessor(Machine &m, mlir::Operation *op, Datums &arguments);
/// Visits the induction variables of each iteration of a nest of loops.
void forEachIteration(Sizes lower, Sizes upper, Sizes steps,
                      llvm::function_ref<void(Datums)> visit);
Datums callExternal(Machine &m, mlir::Operation *callee, const Datums &arguments);

/// The part of `whole` that an op with offsets, sizes and strides names, in the rank of `type`.
View takeSlice(Machine &m, mlir::Operation *op, const View &whole, mlir::ShapedType type);
/// Copies the first operand of such an op into that part.
void insertSlice(Machine &m, mlir::Operation *op, const View &whole);
/// Moves the lanes of `vector` from or to the block of `memory` that starts at `start`.
void accessBlock(Machine &m, const View &memory, Sizes start, const View &vector, bool writes,
                 const View *mask = nullptr);
/// The mask of the `vector.mask` around `op`, or null.
const View *maskAround(Machine &m, mlir::Operation *op);
/// New memory with the layout that `type` states.
View allocateBuffer(Machine &m, mlir::BaseMemRefType type, Sizes sizes, Storage::Kind kind,
                    mlir::ValueRange symbols = {});
void freeBuffer(const View &buffer);
/// `counts` are the elements, and either nulls or the stride and the elements of each run.
void copyByDma(Machine &m, mlir::Value source, Sizes from, mlir::Value target, Sizes to,
               std::array<mlir::Value, 3> counts);
/// The bits of `source`, lowest first, as the elements of `target`.
void reinterpretBits(const View &source, const View &target);
/// Marks the sums in `view` as complete: later additions are not reordered with theirs.
void closeSums(const View &view);
/// The combiner of an `arith::AtomicRMWKind`; empty for an assignment.
llvm::StringRef combinerOf(uint64_t atomicKind);
/// What a reduction by the op called `combiner` starts from.
Cell identityOf(llvm::StringRef combiner, const Format &format);
void requireSameSizes(Sizes given, Sizes wanted);

} // namespace pleat::reference

#endif // PLEAT_REFERENCE_MACHINE_H

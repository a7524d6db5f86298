// Builds loops as imperative code reads, and leaves pure ops on tensors:
//
//   Variable sum(b, zero), sums(b, b.empty(n, f32));
//   b.loop(n, [&](Value i) {
//     sum = b.add(sum, b.load(x, i));
//     b.store(sum, sums, i);
//   });
//
// Each loop and branch carries the variables that its body assigns. Bufferization then makes the
// stores in place. Nothing inside them is checked, so each access must be in range.

#ifndef PLEAT_DIALECT_ARRAY_LOWER_ROUTINE_H
#define PLEAT_DIALECT_ARRAY_LOWER_ROUTINE_H

#include "Support/FoldingBuilder.h"
#include "pleat/Target/Target.h"

namespace pleat::array {

class Routine;

/// A value that may be assigned anew, with the same type.
class Variable {
public:
  Variable(Routine &routine, mlir::Value start);
  Variable(const Variable &) = delete;
  Variable &operator=(const Variable &) = delete;
  ~Variable();

  Variable &operator=(mlir::Value next) {
    value = next;
    return *this;
  }
  operator mlir::Value() const { return value; } // NOLINT(google-explicit-constructor)

private:
  friend class Routine;
  Routine &routine;
  mlir::Value value;
};

/// An operand of a formula. Each of its dimensions follows a loop, or stays at `kFirst`.
struct Operand {
  static constexpr int64_t kFirst = -1;

  /// Dimension i follows loop i.
  Operand(mlir::Value tensor); // NOLINT(google-explicit-constructor)
  Operand(mlir::Value tensor, llvm::ArrayRef<int64_t> loops) : tensor(tensor), loops(loops) {}

  mlir::Value tensor;
  llvm::SmallVector<int64_t> loops;
};

class Routine : public FoldingBuilder {
public:
  using Body = llvm::function_ref<void(Value)>;
  using Formula = llvm::function_ref<Values(mlir::ValueRange)>;

  Routine(mlir::Operation *op, const CodegenOptions &options)
      : FoldingBuilder(op), options(options), name(op->getName().getStringRef()) {}

  //===--- Numbers ---===//

  Value add(Value x, Value y) { return make<mlir::arith::AddFOp>(x, y); }
  Value subtract(Value x, Value y) { return make<mlir::arith::SubFOp>(x, y); }
  Value multiply(Value x, Value y) { return make<mlir::arith::MulFOp>(x, y); }
  Value least(Value x, Value y) { return make<mlir::arith::MinSIOp>(x, y); }
  Value most(Value x, Value y) { return make<mlir::arith::MaxSIOp>(x, y); }
  Value plus(Value x, int64_t y) { return with<mlir::arith::AddIOp>(x, y); }
  Value times(Value x, int64_t y) { return with<mlir::arith::MulIOp>(x, y); }
  using FoldingBuilder::plus;
  using FoldingBuilder::times;
  /// Of a number that is not negative.
  Value roundDown(Value x, int64_t unit) {
    return times(with<mlir::arith::DivUIOp>(x, unit), unit);
  }
  Value product(mlir::ValueRange sizes);
  Value toIndex(Value number) { return castInteger(number, getIndexType()); }
  Value toReal(Value index, mlir::Type element);
  /// How many elements fill a register.
  int64_t lanesOf(mlir::Type element) const;
  /// A scalar is a vector of one lane.
  Value splat(Value number, int64_t lanes);

  //===--- Tensors ---===//

  Value empty(mlir::ValueRange sizes, mlir::Type element);
  Value filled(mlir::ValueRange sizes, Value number);
  Value castTo(Value tensor, mlir::Type type);
  /// Consecutive elements of the last dimension.
  Value load(Value tensor, mlir::ValueRange at, int64_t lanes = 1);
  void store(Value numbers, Variable &tensor, mlir::ValueRange at);

  /// Tensors of `sizes`, whose elements `formula` gives from those of `inputs`.
  Values map(mlir::ValueRange sizes, mlir::TypeRange elements, llvm::ArrayRef<Operand> inputs,
             Formula formula);
  Value map(mlir::ValueRange sizes, mlir::Type element, llvm::ArrayRef<Operand> inputs,
            llvm::function_ref<Value(mlir::ValueRange)> formula);
  /// Reduces over the loops that `start` does not follow. Its element is the formula's last.
  Value reduce(const Operand &start, llvm::ArrayRef<Operand> inputs,
               llvm::function_ref<Value(mlir::ValueRange)> formula);
  /// In a formula: the position in one of its loops.
  Value position(int64_t loop);
  /// Leaves the accesses of the op that makes `value` unchecked.
  Value trust(Value value);

  /// The `count` positions of dimension `dim` from `start` on, which must exist.
  Value slice(Value tensor, int64_t dim, Value start, Value count);
  /// `whole`, with `part` at `start` of dimension `dim` and at 0 of the others. It must fit.
  Value paste(Value part, Value whole, int64_t dim, Value start);

  /// Joins the first dimensions into one, which leaves two.
  Value joinRows(Value tensor);
  /// Undoes that. `leading` are the sizes of the dimensions that were joined.
  Value splitRows(Value rows, mlir::ValueRange leading);
  /// Cuts dimension `dim` into one for each of `parts`.
  Value split(Value tensor, int64_t dim, mlir::ValueRange parts);
  /// Makes one dimension of the `count` that start at `dim`.
  Value join(Value tensor, int64_t dim, int64_t count);

  //===--- Control flow ---===//

  void loop(Value begin, Value end, int64_t step, Body body);
  void loop(Value end, Body body) { loop(index(0), end, 1, body); }
  /// Gives `body` each position from `begin` to `end`: in vectors of `lanes`, and then alone.
  void loopInVectors(Value begin, Value end, int64_t lanes,
                     llvm::function_ref<void(Value, int64_t)> body);
  /// One loop inside another, the first outermost.
  void nest(mlir::ValueRange ends, llvm::function_ref<void(Values)> body);
  void when(Value condition, llvm::function_ref<void()> then,
            llvm::function_ref<void()> otherwise = nullptr);

  /// How threads may share work that takes `cycles` in all: in runs of multiples of `grain`, along
  /// the first `count` positions of dimension `dim` of each output. With no cycles, it is one run.
  struct Sharing {
    Value count;
    Value cycles;
    int64_t dim = 0;
    int64_t grain = 1;
  };
  /// Gives `body` the start and the length of each run. There, the outputs are only that part.
  void share(const Sharing &sharing, llvm::ArrayRef<Variable *> outputs,
             llvm::function_ref<void(Value, Value)> body);

  /// Makes the program fail, with the op's name and `fault`, unless `condition` holds.
  void require(Value condition, const llvm::Twine &fault);
  /// Where the type of `tensor` says 1, any size will do if it `broadcasts`.
  void requireSizes(Value tensor, mlir::ValueRange sizes, bool broadcasts = false);

  const CodegenOptions &options;

private:
  friend class Variable;

  Values generic(llvm::ArrayRef<Operand> inputs, llvm::ArrayRef<Operand> outputs, Formula formula);
  Values state() const;
  void restore(mlir::ValueRange values);
  /// Replaces `op` by one that also takes `more`, and whose results the `changed` variables get.
  void carry(mlir::Operation *op, mlir::ValueRange more, llvm::ArrayRef<Variable *> changed);
  Value countPieces(const Sharing &sharing, Value runs);

  llvm::StringRef name;
  llvm::SmallVector<Variable *> variables;
};

inline mlir::RankedTensorType tensorTypeOf(mlir::Value tensor) {
  return llvm::cast<mlir::RankedTensorType>(tensor.getType());
}

/// `items` without the one at `place`.
template <typename Items>
Items without(Items items, size_t place) {
  items.erase(items.begin() + place);
  return items;
}

/// `items` with the one at `place` last.
template <typename Items>
Items withLast(Items items, size_t place) {
  std::rotate(items.begin() + place, items.begin() + place + 1, items.end());
  return items;
}

/// 0, 1 and so on.
llvm::SmallVector<int64_t> firstLoops(int64_t count);
/// The loops of a tensor, in a formula whose last loop goes along its `axis`.
llvm::SmallVector<int64_t> loopsEndingIn(int64_t axis, int64_t rank);

} // namespace pleat::array

#endif // PLEAT_DIALECT_ARRAY_LOWER_ROUTINE_H

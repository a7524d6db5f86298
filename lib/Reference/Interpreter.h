// The reference interpreter: what a program means, found by walking its ops. It rewrites nothing,
// and shares no folder, pattern or pass with the compiler. See docs/reference/checking.md.

#ifndef PLEAT_REFERENCE_INTERPRETER_H
#define PLEAT_REFERENCE_INTERPRETER_H

#include "mlir/IR/Types.h"
#include "llvm/ADT/SmallVector.h"

#include <optional>
#include <string>
#include <vector>

namespace mlir {
class Block;
class Operation;
class OperationName;
} // namespace mlir

namespace pleat::reference {

/// The machine that is interpreted, and what its compiler is allowed.
struct Options {
  int64_t vscale = 1;
  bool strictFP = false;
  /// The errors of math functions, and of a division or a square root beyond its rounding.
  double mathUlps = 3.5;
  double divisionUlps = 0;
  /// Lets a `memref.subview` reach anywhere, as the stages' own may. Accesses are still checked.
  bool allowsStrayViews = false;
  /// The most blocks to run; 0 for no limit.
  int64_t maxSteps = 0;
};

/// Elements in row-major order, each in the bytes that the calling convention gives it.
struct Data {
  llvm::SmallVector<int64_t> shape;
  llvm::StringRef bytes;
  /// Stands for memory that has not been written, and needs no bytes.
  bool isBlank = false;
  /// Of a memref that is a view of `bytes`, in elements. Views of the same bytes overlap.
  std::optional<int64_t> offset;
  llvm::SmallVector<int64_t> strides;
};

/// Something that an op did, or that was found at it.
struct Finding {
  mlir::Operation *op = nullptr;
  std::string message;
};

struct Fault {
  enum class Kind : uint8_t {
    /// An op's operands break its rules: an access out of range, or a division by zero.
    Undefined,
    /// Memory is used or freed outside its lifetime, or written although it is constant.
    Misuse,
    /// Poison or an uninitialized value is observed.
    Unknown,
    Assertion,
    Unsupported,
    TooLong,
  };

  Kind kind = Kind::Undefined;
  /// What went wrong, and then how it came about.
  llvm::SmallVector<Finding, 1> findings;
};

/// A result, or a memref argument after the call.
struct Output {
  mlir::Type element;
  llvm::SmallVector<int64_t> shape;
  std::string bytes;
  /// How far each element of a correct run may lie from this one. 0 asks for the same bits, or for
  /// any NaN, and infinity for nothing. Empty if all are 0.
  std::vector<double> bounds;
  /// The elements that are poison or uninitialized, and the others whose bound is infinite.
  int64_t undefined = 0;
  int64_t unbounded = 0;

  Data data() const { return {shape, bytes}; }
};

/// What a program printed.
struct Transcript {
  /// A number in the text.
  struct Number {
    /// Null for one that the program does not decide, such as an address.
    mlir::Operation *op;
    size_t begin;
    size_t end;
    double value;
    double bound;
  };

  std::string text;
  std::vector<Number> numbers;
};

struct Outcome {
  /// Why the run stopped early. There are then no outputs.
  std::optional<Fault> fault;
  /// The results, and then the memref arguments.
  std::vector<Output> outputs;
  Transcript printed;
  /// The first poison or uninitialized element that was printed or is among the outputs.
  std::optional<Fault> undefinedOutput;
  /// The first op whose branch or address depended on a rounding. No bound holds after it.
  mlir::Operation *fragile = nullptr;
  /// The blocks that were reached.
  std::vector<mlir::Block *> blocks;
};

/// Calls a `func.func` on arguments that suit its type.
Outcome interpret(mlir::Operation *function, llvm::ArrayRef<Data> arguments,
                  const Options &options);

/// Whether the interpreter knows what ops of this name mean.
bool hasSemantics(mlir::OperationName name);

/// Describes the first element of `actual` that is outside its bound.
std::optional<std::string> findDifference(const Output &expected, const Data &actual);

/// The same for printed text, with the op that printed the number, if it is one that differs.
std::optional<Finding> findDifference(const Transcript &expected, llvm::StringRef actual);

} // namespace pleat::reference

#endif // PLEAT_REFERENCE_INTERPRETER_H

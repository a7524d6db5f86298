// An entry of a table, parsed. It holds no types and no ranks: those come from each op.

#ifndef PLEAT_DIALECT_COMPUTE_DEFINITION_H
#define PLEAT_DIALECT_COMPUTE_DEFINITION_H

#include "Dialect/Compute/Functions.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <string>
#include <variant>
#include <vector>

namespace pleat::compute {

using Number = std::variant<int64_t, double>;

/// Stands for any number of loops.
constexpr llvm::StringLiteral kEllipsis = "...";

// The flags that every op may have.

/// Integers are read without a sign.
constexpr llvm::StringLiteral kUnsignedAttr = "unsigned";
/// An input's `...` may be the last few of the op's, and have sizes of 1 that repeat.
constexpr llvm::StringLiteral kBroadcastAttr = "broadcast";
/// A float result is worked out in f32 at least.
constexpr llvm::StringLiteral kWideAttr = "wide";

/// The op that is in no table, and the attribute that has its definition.
constexpr llvm::StringLiteral kFormulaOp = "formula";
constexpr llvm::StringLiteral kDefinitionAttr = "def";

/// An attribute that the op may carry.
struct Parameter {
  std::string name;
  bool isList = false;
  /// All of one alternative.
  llvm::SmallVector<Number, 3> defaults;

  bool isReal() const { return std::holds_alternative<double>(defaults.front()); }
};

/// One node of an index or of the value.
struct Term {
  enum class Kind : uint8_t {
    /// `number`.
    Literal,
    /// Element `number` of parameter `id`.
    Parameter,
    /// The position in loop `id`.
    Loop,
    /// The extent of loop `id`.
    Extent,
    /// The element at access `id`.
    Read,
    /// The element of input `id` at the operands, among which is an `At`.
    Lookup,
    /// An index that is the operand's value.
    At,
    /// The second operand, under which a `Local` stands for the first.
    Bind,
    /// The value of term `id`, which is computed once.
    Local,
    /// `function` of the operands.
    Call,
    /// The operand in the type `typeName`, or in the output's if that is empty.
    Convert,
    /// The operand, with its integers read as unsigned.
    Unsigned,
  };

  Kind kind;
  unsigned id = 0;
  Number number;
  const Function *function = nullptr;
  std::string typeName;
  llvm::SmallVector<unsigned, 3> operands;

  /// A number has no type of its own.
  bool isNumber() const { return kind == Kind::Literal || kind == Kind::Parameter; }
};

/// An operand with its indices, such as `A[m, k]`.
struct IndexedOperand {
  unsigned input = 0;
  /// Terms.
  llvm::SmallVector<unsigned> indices;
};

struct Input {
  std::string name;
  /// False for one that only follows `over`, and so gives the extents of loops and no data.
  bool isRead = false;
};

struct Definition {
  std::vector<Parameter> parameters;
  /// In the order of the op's operands.
  std::vector<Input> inputs;
  std::string output;
  /// The output's indices, and then the reduced ones.
  std::vector<std::string> loops;
  unsigned numOutputLoops = 0;
  /// Of the inputs; each distinct one once.
  std::vector<IndexedOperand> accesses;
  /// Operands come before their users.
  std::vector<Term> terms;
  /// The term that is stored or combined.
  unsigned value = 0;
  /// What joins it to the output; null for `=`.
  const Function *combiner = nullptr;
  /// Whether this came from an op's attribute, and not from a table.
  bool isInline = false;

  /// Whether each element follows from those at the same place, so that others may call this.
  bool isElementwise() const;
};

/// What is wrong with a text, and at which of its bytes.
struct Fault {
  const char *where;
  std::string message;
};

/// The entry of a name, or null.
using FindEntry = llvm::function_ref<const Definition *(llvm::StringRef)>;

/// Fills all of `definition` but its parameters, which it uses.
std::optional<Fault> parseDefinition(llvm::StringRef text, Definition &definition,
                                     FindEntry findEntry);

/// Whether `text` can name an operand, a loop or a parameter.
bool isIdentifier(llvm::StringRef text);

/// An integer, or a finite real if it has a point or an exponent.
std::optional<Number> parseNumber(llvm::StringRef text);

} // namespace pleat::compute

#endif // PLEAT_DIALECT_COMPUTE_DEFINITION_H

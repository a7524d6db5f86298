// What an exported function looks like from outside; see docs/reference/calling-convention.md.
//
// The `load` stage gives each exported function an entry and a shape function, and tags them.
// The tags ride through the stages, so that the backend can wrap the two as `pleat_f` and
// `pleat_f_shapes`. After `bufferize`, both take one memref for each operand and return nothing.

#ifndef PLEAT_ABI_SIGNATURE_H
#define PLEAT_ABI_SIGNATURE_H

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace pleat {

/// On an argument or a result of the source.
constexpr llvm::StringLiteral kNameAttr = "pleat.name";
/// On an entry: a dictionary of the exported `name`, the source's function `type` with its
/// `arg_attrs` and `res_attrs`, the `sizing`, and `shapes_read`, the arguments on whose data the
/// result shapes depend.
constexpr llvm::StringLiteral kEntryTag = "pleat.entry";
/// On a shape function: the exported name. It returns the results' dynamic sizes as one tensor.
constexpr llvm::StringLiteral kShapesTag = "pleat.shapes";
/// On a function that is to have `_mlir_ciface_NAME`: the name.
constexpr llvm::StringLiteral kCInterfaceTag = "pleat.c_interface";
/// On a `cf.assert` that fails with `Status::BadOperand`.
constexpr llvm::StringLiteral kOperandCheckTag = "pleat.operand_check";

/// What `pleat_f` returns.
enum class Status : uint8_t {
  Success = 0,
  BadOperand = 1,
  Assertion = 2,
  OutOfMemory = 3,
  UnsupportedCpu = 4,
  SizesUnknown = 5,
};

/// DLPack's type codes.
enum class TypeCode : uint8_t {
  Int = 0,
  UInt = 1,
  Float = 2,
  Opaque = 3,
  BFloat = 4,
  Complex = 5,
  Bool = 6,
  /// The floats of eight bits or fewer follow.
  FirstSmallFloat = 7,
};

/// When the dynamic sizes of a function's results are found.
enum class Sizing : uint8_t {
  /// Before it runs, by its shape function.
  Early,
  /// As it runs. In place of each such result, the entry takes a slot for a memref, and stores one
  /// there that it has allocated. Without a shape function, `pleat_f_shapes` makes a trial run.
  Late,
  /// Likewise, but a trial run would be noticed.
  OnlyLate,
};

/// An element as it lies in memory.
struct ElementType {
  TypeCode code = TypeCode::Float;
  int bytes = 4;

  /// Nothing for a type that cannot cross the boundary.
  static std::optional<ElementType> of(mlir::Type type);

  bool operator==(const ElementType &) const = default;
  /// As NumPy or ml_dtypes names it, such as `float32`.
  std::string name() const;
  bool isInteger() const { return code <= TypeCode::UInt || code == TypeCode::Bool; }
  bool isSmallFloat() const { return code >= TypeCode::FirstSmallFloat; }
  /// The size of a number, or of each part of a complex one, and the format of such a float.
  int partBytes() const { return code == TypeCode::Complex ? bytes / 2 : bytes; }
  const llvm::fltSemantics &semantics() const;
  llvm::APFloat readFloat(const char *at) const;
};

/// One argument or result.
struct Operand {
  enum class Kind : uint8_t { Scalar, Vector, Tensor, MemRef };
  static constexpr int64_t kDynamic = mlir::ShapedType::kDynamic;

  Kind kind = Kind::Scalar;
  ElementType element;
  /// The bits that hold the value; fewer than the element's for a type such as i4.
  int valueBits = 0;
  /// Whether signed and unsigned data are both accepted.
  bool signless = false;
  std::vector<int64_t> shape;
  /// Of a memref argument with a layout; empty for row-major order.
  std::vector<int64_t> strides;
  /// The static offset of such a layout, in elements.
  int64_t offset = 0;
  /// Whether `pleat_f_shapes` reads this argument's data.
  bool givesShapes = false;
  /// As the source spells it.
  std::string type;
  /// Any bytes, or none.
  std::string name;
  /// Whether this is a tensor argument that the call replaces.
  bool isUpdated = false;

  /// Of an argument.
  bool isWritten() const { return isUpdated || kind == Kind::MemRef; }
  bool hasStaticShape() const;
  bool accepts(ElementType given) const;
};

struct Signature {
  /// Describes a function of the given type, or says which type or attribute is wrong.
  static llvm::Expected<Signature> describe(llvm::StringRef name, mlir::FunctionType type,
                                            mlir::ArrayAttr argumentAttrs = {},
                                            mlir::ArrayAttr resultAttrs = {});
  /// Reads `kEntryTag` on `entry`.
  static Signature ofEntry(mlir::Operation *entry);

  std::string name;
  /// Where the function stands in the source, as a prefix for messages.
  std::string place;
  std::vector<Operand> arguments;
  /// Without those that update an argument.
  std::vector<Operand> results;
  Sizing sizing = Sizing::Early;

  /// Whether the entry allocates `result`.
  bool allocates(const Operand &result) const {
    return sizing != Sizing::Early && !result.hasStaticShape();
  }
  /// Such as `argument 0 'input_ids'`.
  std::string describeArgument(size_t number) const;
  /// Whether objects also hold a symbol `name` that takes bare pointers.
  bool hasBareSymbol() const;
  /// `pleat_NAME` and the suffix, as a C identifier.
  std::string symbol(llvm::StringRef suffix = "") const;
};

/// `text` with each byte that a C identifier cannot have written as `_` and its octal code.
std::string asIdentifier(llvm::StringRef text);

/// Whether LLVM and the linkers take `symbol` as a name, and as nothing more.
bool isLinkable(llvm::StringRef symbol);

/// Whether the function's tag makes it reachable from outside the module.
bool isExported(mlir::Operation *function);

/// A C header that declares the functions.
std::string generateHeader(llvm::ArrayRef<Signature> functions, bool withBareSymbols);

} // namespace pleat

#endif // PLEAT_ABI_SIGNATURE_H

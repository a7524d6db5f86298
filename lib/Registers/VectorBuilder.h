#ifndef PLEAT_REGISTERS_VECTORBUILDER_H
#define PLEAT_REGISTERS_VECTORBUILDER_H

#include "Dialect/Lanes/Movement.h"
#include "Support/Elements.h"
#include "Support/FoldingBuilder.h"
#include "pleat/Target/Target.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Builders.h"

namespace pleat::registers {

using lanes::Lane;
using Sizes = llvm::SmallVector<int64_t, 4>;

/// A vector with more elements lives in memory.
constexpr int64_t kMaxElementsInRegisters = 512;

/// A scalar has no dimensions and one element.
llvm::ArrayRef<int64_t> shapeOf(mlir::Type type);
int64_t countElements(mlir::Type type);
bool isLarge(mlir::Type type);
bool isFixedVector(mlir::Type type);
/// Whether an operand or a result of `op` is a scalable vector.
bool touchesScalable(mlir::Operation *op);
/// A vector of `shape`, or for no dimensions a scalar, with the elements of `like`.
mlir::Type vectorOrScalar(llvm::ArrayRef<int64_t> shape, mlir::Type like);
/// The type of a register. One lane is a scalar.
mlir::Type registerType(int64_t lanes, mlir::Type like);

/// The bits of an element of `type`, a number.
int getElementBits(mlir::Type type);
/// The bits that an element of `type` takes in a register: a power of two of bytes.
int getLaneBits(mlir::Type type);
/// How many elements of `type` the widest register holds.
int getNativeLanes(const Target &target, mlir::Type type);
/// Whether `type` is that of a whole register or of its low lanes.
bool isRegister(const Target &target, mlir::Type type);

/// Whether `op` computes each lane of its results from the same lane of its vector operands.
bool isLanewise(mlir::Operation *op);

/// The value of a lane that is known when compiling, or null.
mlir::Attribute getConstant(const Lane &lane);

/// The function, or the body of a parallel loop, that `region` is part of.
mlir::Region *getThreadScope(mlir::Region *region);

/// `flags` without the promises that a neutral value would break: it may be infinite, or NaN.
mlir::arith::FastMathFlags admitNeutrals(mlir::arith::FastMathFlags flags);

/// The idioms for vectors that the steps share.
class VectorBuilder : public FoldingBuilder {
public:
  using FoldingBuilder::FoldingBuilder;

  mlir::Value count(const Count &number);
  mlir::Value add(mlir::Value value, int64_t number);
  /// A scalar or vector of `type` with these elements. A single one fills all lanes.
  mlir::Value constant(mlir::Type type, llvm::ArrayRef<mlir::Attribute> elements);
  mlir::Value integers(mlir::Type type, llvm::ArrayRef<int64_t> elements);
  mlir::Value zero(mlir::Type type);
  mlir::Value poison(mlir::Type type);
  mlir::Value splat(mlir::Value scalar, mlir::Type type);
  /// The bits of `value` as elements of type `to`, cut or extended if that has another width.
  mlir::Value recast(mlir::Value value, mlir::Type to);
  /// Extends an operand of a contraction to the elements of its result.
  mlir::Value promote(mlir::Value value, mlir::Type element);
  /// Each lane of the result holds its own coordinate along `dim`.
  mlir::Value coordinate(mlir::VectorType type, size_t dim);
  /// The mask of the lanes whose coordinates are below `bounds`. A null bound is no bound, and if
  /// there is none at all, the result is null.
  mlir::Value maskBelow(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<mlir::Value> bounds);
  /// As above, for the shape of `like`, which may be scalable or that of a scalar.
  mlir::Value maskBelow(mlir::Type like, llvm::ArrayRef<mlir::Value> bounds);
  /// How many lanes of a 1-D mask are set, as an index.
  mlir::Value countSet(mlir::Value mask);

  mlir::Value view(llvm::ArrayRef<Lane> lanes, mlir::Type type);
  /// A 1-D vector of those elements of `source`. -1 stands for `filler`, or else for poison.
  mlir::Value pick(mlir::Value source, llvm::ArrayRef<int64_t> elements, mlir::Value filler = {});
  mlir::Value reshape(mlir::Value source, mlir::Type type);
  /// Dimension i of the result walks dimension `from[i]` of `source`, or for -1 repeats. The walk
  /// begins at `origin`, which defaults to zeros.
  mlir::Value arrange(mlir::Value source, llvm::ArrayRef<int64_t> from, mlir::Type type,
                      llvm::ArrayRef<int64_t> origin = {});

  /// Builds the lanewise `op` on other operands: scalars, or vectors that all have one shape.
  mlir::ValueRange cloneOn(mlir::Operation *op, mlir::ValueRange operands);

  /// The value that `kind` combines with any other to give that other.
  mlir::Value neutral(mlir::vector::CombiningKind kind, mlir::Type type);
  mlir::Value combine(mlir::vector::CombiningKind kind, mlir::Value a, mlir::Value b,
                      mlir::arith::FastMathFlags flags = {});

  /// Memory for the elements of `type`, in its shape. It lasts as long as the function or the
  /// parallel iteration at the insertion point.
  mlir::Value allocate(mlir::Type type);
  /// Memory that holds `vector` wherever that is defined, and is not to be written.
  mlir::Value keepInMemory(mlir::Value vector);
  /// A view of `memory`'s allocation with its own sizes and strides.
  mlir::Value reinterpret(mlir::Value memory, mlir::OpFoldResult offset,
                          llvm::ArrayRef<int64_t> sizes, llvm::ArrayRef<int64_t> strides);
  mlir::Value readWhole(mlir::Value memory, mlir::Type type);
  void writeWhole(mlir::Value value, mlir::Value memory);
};

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_VECTORBUILDER_H

// Passes between indices and the IR: reads sizes and strides from it, and computes indices in it.

#ifndef PLEAT_LIB_FORMULA_INDEXBUILDER_H
#define PLEAT_LIB_FORMULA_INDEXBUILDER_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/IR/SymbolTable.h"

namespace pleat::schedule {

using Values = llvm::SmallVector<mlir::Value>;

/// Emits ops in order, at the builder's insertion point.
class IndexBuilder {
public:
  IndexBuilder(mlir::Operation *before, Program &program, const CodegenOptions &options);

  mlir::Value constant(mlir::TypedAttr value);
  /// `index` must hold no loop variable.
  mlir::Value valueOf(const Index &index);
  /// Null when the guards always hold.
  mlir::Value allHold(llvm::ArrayRef<Index> guards);
  /// Computes the parts of `index` here, and not in the loops that first need them.
  Index compute(const Index &index);
  Index min(const Index &left, const Index &right) { return compute(program.min(left, right)); }
  Index max(const Index &left, const Index &right) { return compute(program.max(left, right)); }
  /// `then` where `guard` is at least zero.
  Index select(const Index &guard, const Index &then, const Index &otherwise);
  /// Of an index that is not negative by one that is positive.
  Index floorDiv(const Index &index, const Index &divisor);
  Index ceilDiv(const Index &index, const Index &divisor) {
    return index.isMultipleOf(divisor) ? floorDiv(index, divisor)
                                       : floorDiv(index + divisor - 1, divisor);
  }
  /// Reads `vector.vscale` here.
  Index readVscale();
  /// The size of a ranked tensor or memref that the kernel is given.
  Index sizeOf(mlir::Value shaped, unsigned dim);
  /// A value of type `index` that the kernel is given.
  Index indexOf(mlir::Value scalar);

  /// Describes a memref that the kernel is given.
  Buffer *wrap(mlir::Value memref);

  mlir::ImplicitLocOpBuilder builder;
  Program &program;
  const CodegenOptions &options;
  /// Where `wrap` finds the contents of constants. Null if it need not.
  mlir::SymbolTable *symbols = nullptr;

protected:
  std::map<Index, mlir::Value> indexValues;

private:
  mlir::Value valueOf(const Atom *atom);
  bool isAvailable(mlir::Value value) const;

  mlir::Block *entry;
  llvm::DenseMap<mlir::Attribute, mlir::Value> scalars;
  llvm::DenseMap<std::pair<mlir::Value, unsigned>, Index> sizes;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_FORMULA_INDEXBUILDER_H

// A view is a memref taken apart into a buffer and integers, as a CPU's descriptor is.

#ifndef PLEAT_DISPATCH_VIEWBUILDER_H
#define PLEAT_DISPATCH_VIEWBUILDER_H

#include "Support/Placement.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pleat::dispatch {

struct View {
  mlir::Value buffer;
  /// A buffer has none, so it is made up.
  mlir::Value address;
  /// The scalar of the buffer from which the placement counts its elements.
  mlir::Value start;
  Placement placement;
};

/// Makes the views of one function, and the ops that use them. `element` is a memref's.
class ViewBuilder : public FoldingBuilder {
public:
  explicit ViewBuilder(mlir::func::FuncOp function);

  /// Gives the buffer an address of its own.
  View whole(mlir::Value buffer, llvm::ArrayRef<mlir::Value> sizes);
  mlir::FailureOr<View> allocate(mlir::Type element, llvm::ArrayRef<mlir::Value> sizes);
  mlir::Value retype(mlir::Value buffer, mlir::Type element);
  /// Shows the bytes of `view` as other elements, from `shift` on.
  View viewBytes(const View &view, mlir::Value shift, mlir::Type element,
                 llvm::ArrayRef<mlir::Value> sizes);

  /// The scalar of the buffer at which an element begins.
  mlir::Value positionOf(const View &view, mlir::Type element, mlir::ValueRange indices);
  mlir::Value addressOf(const View &view, mlir::Type element);
  mlir::Value load(const View &view, mlir::Type element, mlir::ValueRange indices);
  void store(mlir::Value element, const View &view, mlir::ValueRange indices);
  void copy(mlir::Type element, const View &from, const View &to, bool areDense);

  /// A memref of scalars for `access` to use in place of one of `type`: the buffer, or a cast of
  /// it.
  mlir::Value castFor(mlir::Operation *access, const View &view, mlir::MemRefType type);

private:
  bool isInLaunch() const;

  int64_t addressStep;
  int64_t lastAddress = 0;
};

} // namespace pleat::dispatch

#endif // PLEAT_DISPATCH_VIEWBUILDER_H

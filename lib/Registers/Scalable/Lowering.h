// Replaces each vector that has one scalable dimension by its lines.
//
// A value is held in whichever cut its op gives it for nothing: a load flat, and a reshape in the
// cut of its source. Lanes move only when a user asks for another cut.

#ifndef PLEAT_REGISTERS_SCALABLE_LOWERING_H
#define PLEAT_REGISTERS_SCALABLE_LOWERING_H

#include "Registers/Scalable/Lines.h"
#include "Registers/VectorAccess.h"

namespace pleat::registers::scalable {

class Lowering {
public:
  explicit Lowering(const CodegenOptions &options) : options(options), machine(options.target) {}
  mlir::LogicalResult run(mlir::ModuleOp module);

private:
  struct Held {
    /// Its lines in each cut that has been asked for, after the one that it was made in.
    llvm::SmallVector<std::pair<Cut, Lines>, 1> cuts;
    /// The scalar in every lane, if there is one. Any cut then costs the same.
    mlir::Value uniform;
    /// Further cuts are made before this op, just after the definition.
    mlir::Operation *anchor = nullptr;
    /// The movement that answers for them.
    mlir::LocationAttr place;
  };

  //===--- Lowering.cpp ---===//

  /// The lines of `value` in `cut`, which has its elements in the same order.
  Lines getLines(mlir::Value value, Cut cut);
  Lines getLines(mlir::Value value) { return getLines(value, Cut::of(value.getType())); }
  /// The cut in which `value` was made.
  Cut getCut(mlir::Value value) const;
  void hold(mlir::Value value, Cut cut, Lines lines);
  void hold(mlir::Value value, Lines lines) {
    hold(value, Cut::of(value.getType()), std::move(lines));
  }
  void holdUniform(mlir::Value value, mlir::Value scalar);
  /// The cut that leaves least to move for an op on the same lane of each of `values`.
  Cut chooseCut(mlir::ValueRange values);

  mlir::Operation *visit(mlir::Operation *op);
  /// Says whether `each` is an op that is replaced as a whole.
  bool replace(LineBuilder &b, mlir::Operation *each);
  void finish(mlir::ModuleOp module);
  void report(mlir::ModuleOp module);

  //===--- Passing.cpp ---===//

  /// Whether `op` hands on a vector as its lines.
  static bool passesLines(mlir::Operation *op);
  llvm::SmallVector<mlir::Type> getHolders(mlir::TypeRange types);
  void enter(mlir::Region &region);
  mlir::Operation *passLines(mlir::Operation *op);
  /// Holds `value` as the first of `values`, and gives the rest.
  mlir::ValueRange receive(mlir::Value value, mlir::ValueRange values);
  void keep(mlir::Operation *op);
  void adopt(mlir::Value value, mlir::Operation *next);
  void retypeFunctions(mlir::ModuleOp module);

  //===--- Arithmetic.cpp ---===//

  void lowerElementwise(LineBuilder &b, mlir::Operation *op);
  void lowerBitCast(LineBuilder &b, mlir::vector::BitCastOp op);
  void lowerMask(LineBuilder &b, mlir::Value mask, mlir::ValueRange bounds);
  void lowerReduction(LineBuilder &b, mlir::Operation *op, mlir::vector::CombiningKind kind,
                      llvm::ArrayRef<bool> isReduced, mlir::arith::FastMathFlags flags);
  void lowerScan(LineBuilder &b, mlir::vector::ScanOp op);

  //===--- Movements.cpp ---===//

  void lowerMovement(LineBuilder &b, mlir::Value result, const lanes::Movement &movement);
  void lowerExtract(LineBuilder &b, mlir::vector::ExtractOp op);
  /// `part` spans the last dimensions of the result, and begins at `position`.
  void lowerInsert(LineBuilder &b, mlir::Value result, mlir::Value part, mlir::Value dest,
                   llvm::ArrayRef<mlir::OpFoldResult> position);
  void lowerExtractRun(LineBuilder &b, mlir::Value result, mlir::Value whole, int64_t at);
  void lowerInsertRun(LineBuilder &b, mlir::Value result, mlir::Value run, mlir::Value whole,
                      int64_t at);

  //===--- Accesses.cpp ---===//

  /// Whether `access` is a structured one under a mask that is alike for all fields.
  bool masksWholeRecords(LineBuilder &b, const VectorAccess &access);
  void lowerAccess(LineBuilder &b, const VectorAccess &access);
  void lowerGather(LineBuilder &b, mlir::vector::GatherOp op);
  void lowerScatter(LineBuilder &b, mlir::vector::ScatterOp op);

  const CodegenOptions &options;
  Machine machine;
  llvm::DenseMap<mlir::Value, Held> held;
  /// Where the values that the present op defines are anchored.
  mlir::Operation *anchor = nullptr;
  llvm::SetVector<mlir::Location> movements;
  llvm::SmallVector<mlir::Operation *> spent;
  llvm::SmallVector<mlir::BlockArgument> spentArguments;
  bool hasFailed = false;
};

/// The elements of a scalar or of a vector of fixed size; and back.
mlir::Value getElement(VectorBuilder &b, mlir::Value value, int64_t number);
mlir::Value fromElements(VectorBuilder &b, llvm::ArrayRef<mlir::Value> elements, mlir::Type type);

} // namespace pleat::registers::scalable

#endif // PLEAT_REGISTERS_SCALABLE_LOWERING_H

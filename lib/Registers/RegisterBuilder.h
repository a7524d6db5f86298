// Builds upstream ops on single registers. A register of one lane is a scalar, and a null value is
// one in which no lane matters.

#ifndef PLEAT_REGISTERS_REGISTERBUILDER_H
#define PLEAT_REGISTERS_REGISTERBUILDER_H

#include "Registers/Routes.h"

namespace pleat::registers {

using Registers = llvm::SmallVector<mlir::Value, 4>;

class RegisterBuilder : public VectorBuilder {
public:
  RegisterBuilder(mlir::Location loc, const mlir::OpBuilder &at, const VectorUnit &unit)
      : VectorBuilder(loc, at), unit(unit) {}

  /// `lanes` lanes of `value` from `first` on. Those past its end are poison.
  mlir::Value slice(mlir::Value value, int64_t first, int64_t lanes);
  /// The same lanes, in `count` registers of `lanes` each.
  Registers regroup(llvm::ArrayRef<mlir::Value> registers, int64_t from, int64_t lanes,
                    int64_t count);
  /// Performs one step of a plan.
  mlir::Value shuffle(const Step &step, mlir::Value first, mlir::Value second);
  /// The same register, of which LLVM does not know how it was made. It costs no instruction.
  mlir::Value fence(mlir::Value value, bool mayHavePoison);
  /// Lane i of each of `fields` in turn.
  mlir::Value interleave(llvm::ArrayRef<mlir::Value> fields);
  /// Puts the constants and scalars among `lanes` into `planned`, which has the others.
  mlir::Value complete(mlir::Value planned, llvm::ArrayRef<Lane> lanes, mlir::Type type);

  /// A vector of `type` from the registers of its rows, and back.
  mlir::Value assemble(llvm::ArrayRef<mlir::Value> registers, int64_t lanes, mlir::VectorType type);
  Registers disassemble(mlir::Value vector, int64_t lanes);

private:
  /// Broadcasts or inserts a short run as one wide lane, which LLVM can take straight from memory.
  /// Null if `step` does something else.
  mlir::Value shuffleRun(const Step &step, mlir::Value first, mlir::Value second);
  mlir::Value concatenate(llvm::ArrayRef<mlir::Value> registers, int64_t from, int64_t lanes);
  mlir::Value blend(mlir::Value base, mlir::Value other,
                    llvm::function_ref<bool(int64_t)> takesOther);

  const VectorUnit &unit;
};

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_REGISTERBUILDER_H

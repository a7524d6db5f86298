#include "Schedule/RegisterTile.h"

#include "Schedule/Evaluator.h"
#include "Schedule/Loops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

class RegisterTileEmitter {
public:
  RegisterTileEmitter(Emitter &emitter, const RegisterTile &tile)
      : emitter(emitter), builder(emitter.builder), tile(tile) {}

  Values accumulate(size_t level, ValueRange sums) {
    if (level == tile.depth.size())
      return addOuterProduct(sums);
    Var var = tile.depth[level];
    auto step = [&](const Index &position, ValueRange now) {
      point.substitution[var] = position;
      return accumulate(level + 1, now);
    };
    ArrayRef<Var> inner = tile.depth.drop_front(level);
    if (estimatePoints(inner) > kMaxUnrolledPoints || slidesAlongRows(var) ||
        llvm::any_of(inner, [](Var each) { return !each->extent.getConstant(); }))
      return emitter.loop(0, var->extent, 1, sums, step);
    Values values = sums;
    for (int64_t position : llvm::seq(var->extent.getOffset()))
      values = step(position, values);
    return values;
  }

private:
  /// Unrolled, LLVM would keep each row's element for the next row, in registers that it lacks.
  bool slidesAlongRows(Var var) const {
    auto addressOf = [&](const Node *left) {
      return emitter.program.addressOf(*left->buffer, left->indices);
    };
    std::optional<int64_t> step = addressOf(tile.lefts.front()).strideOf(var);
    std::optional<int64_t> pitch =
        (addressOf(tile.lefts.back()) - addressOf(tile.lefts.front())).getConstant();
    return step && pitch && *pitch < *step * var->extent.getOffset() * (std::ssize(tile.lefts) - 1);
  }

  Values addOuterProduct(ValueRange sums) {
    auto at = [&](const Node *node) { return emitter.program.rewrite(node, point); };
    if (tile.upcoming) {
      Value address =
          emitter.valueOf(emitter.program.substitute(tile.upcomingAddress, point.substitution));
      memref::PrefetchOp::create(builder, tile.upcoming->memory, address, /*isWrite=*/false,
                                 /*localityHint=*/2, /*isDataCache=*/true);
    }
    Values columns = evaluate(emitter, tile.lane, llvm::map_to_vector(tile.rights, at)), next;
    for (const Node *left : tile.lefts) {
      Value element = evaluate(emitter, tile.lane, at(left))[0];
      for (Value column : columns)
        next.push_back(multiplyAdd(element, column, sums[next.size()]));
    }
    return next;
  }

  Value multiplyAdd(Value left, Value right, Value sum) {
    auto type = cast<VectorType>(sum.getType());
    if (isa<FloatType>(type.getElementType())) {
      auto fusable = arith::FastMathFlags::contract;
      return arith::AddFOp::create(builder, arith::MulFOp::create(builder, left, right, fusable),
                                   sum, fusable);
    }
    if (!tile.isPaired)
      return arith::AddIOp::create(builder, arith::MulIOp::create(builder, left, right), sum);
    auto halves = VectorType::get(2 * type.getNumElements(), builder.getI16Type());
    Values operands{vector::BitCastOp::create(builder, halves, left),
                    vector::BitCastOp::create(builder, halves, right)};
    auto dot = LLVM::CallIntrinsicOp::create(
        builder, type, builder.getStringAttr(emitter.options.target.pairwiseDot), operands);
    return arith::AddIOp::create(builder, dot.getResult(0), sum);
  }

  Emitter &emitter;
  ImplicitLocOpBuilder &builder;
  const RegisterTile &tile;
  Rewrite point;
};

} // namespace

Values emitRegisterTile(Emitter &emitter, const RegisterTile &tile, ValueRange sums) {
  return RegisterTileEmitter(emitter, tile).accumulate(0, sums);
}

} // namespace pleat::schedule

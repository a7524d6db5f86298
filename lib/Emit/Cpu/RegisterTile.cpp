#include "Emit/Cpu/RegisterTile.h"

#include "Emit/Cpu/Multiplies.h"
#include "Emit/Cpu/Prefetch.h"
#include "Emit/Evaluator.h"
#include "Target/VectorUnit.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

class RegisterTileEmitter {
public:
  RegisterTileEmitter(Emitter &emitter, const RegisterTile &tile)
      : emitter(emitter), builder(emitter.builder), unit(*emitter.options.target.vectorUnit),
        tile(tile), isScalable(!tile.lane->extent.getConstant()) {}

  Values accumulate(size_t level, ValueRange sums) {
    if (level == tile.depth.size())
      return addOuterProduct(sums);
    if (level + 1 == tile.depth.size() && tile.product.usesBlocks())
      return addBlocks(sums);
    Var var = tile.depth[level];
    auto step = [&](const Index &position, ValueRange now) {
      point.substitution[var] = position;
      return accumulate(level + 1, now);
    };
    if (level + tile.product.unrolledLoops < tile.depth.size())
      return emitter.loop(0, var->extent, 1, sums, step);
    Values values = sums;
    for (int64_t position : llvm::seq(var->extent.getOffset()))
      values = step(position, values);
    return values;
  }

  /// Turns the sums of each two rows into two blocks of two columns, or back.
  Values regroup(Values sums, bool isBack) {
    using Picks = std::array<std::array<int64_t, 4>, 2>;
    constexpr Picks kByRows{{{0, 1, 4, 5}, {2, 3, 6, 7}}}, kByColumns{{{0, 4, 1, 5}, {2, 6, 3, 7}}},
        kFromColumns{{{0, 2, 4, 6}, {1, 3, 5, 7}}};
    if (!tile.product.usesBlocks())
      return sums;
    const Picks &picks = tile.product.multiply.isLeftFirst ? kByRows
                         : isBack                          ? kFromColumns
                                                           : kByColumns;
    size_t width = tile.rights.size();
    for (size_t first = 0; first < sums.size(); first += (first + 1) % width ? 1 : width + 1) {
      Value upper = sums[first], lower = sums[first + width];
      for (size_t half : {0, 1})
        sums[first + half * width] = vector::ShuffleOp::create(builder, upper, lower, picks[half]);
    }
    return sums;
  }

private:
  Values addBlocks(ValueRange sums) {
    Program &program = emitter.program;
    advanceStreams(emitter, tile.streams, 2 * std::ssize(sums) * tile.lane->extent.getOffset());
    Var word = program.makeLoop(tile.lane->extent);
    Index line = program.floorDiv(word, 2);
    Rewrite block = point;
    block.substitution[tile.depth.back()] = program.mod(word, 2);
    Values columns, next;
    for (int64_t half : {0, 1}) {
      block.substitution[tile.lane] = line + 2 * half;
      for (const Node *right : tile.rights)
        columns.push_back(evaluate(emitter, word, program.rewrite(right, block))[0]);
    }
    for (size_t row = 0; row < tile.lefts.size(); row += 2) {
      const Node *first = program.rewrite(tile.lefts[row], block);
      Indices place = first->indices;
      place.front() = place.front() + line;
      Value rows = evaluate(emitter, word, program.load(first->buffer, place))[0];
      for (Value column : columns)
        next.push_back(addProduct(rows, column, sums[next.size()]));
    }
    return next;
  }

  /// The rows from `first` on, in each block of a vector of `type`.
  Value loadRows(const Node *first, VectorType type) {
    Program &program = emitter.program;
    Var lane = program.makeLoop(type.getDimSize(0));
    Indices place = first->indices;
    place.front() = place.front() + lane;
    Value rows = evaluate(emitter, lane, program.load(first->buffer, place))[0];
    // Left in sight of its uses, the load would be split into one for each lane.
    if (!isScalable)
      return LLVM::FreezeOp::create(builder, rows);
    rows = LLVM::vector_insert::create(builder, LLVM::PoisonOp::create(builder, type), rows, 0);
    return callIntrinsic(emitter, unit.repeatBlock, type,
                         {rows, emitter.constant(builder.getI64IntegerAttr(0))});
  }

  Value multiplyAddLane(Value rows, int32_t lane, Value right, Value sum) {
    if (isScalable)
      return callIntrinsic(emitter, tile.product.multiply.instruction->intrinsic, sum.getType(),
                           {sum, right, rows, emitter.constant(builder.getI32IntegerAttr(lane))});
    SmallVector<int64_t> picks(tile.lane->extent.getOffset(), lane);
    return addProduct(vector::ShuffleOp::create(builder, rows, rows, picks), right, sum);
  }

  Value widenBytes(Value bytes, int parity) {
    auto type = cast<VectorType>(bytes.getType());
    auto pairs = VectorType::get(2 * type.getDimSize(0), builder.getI16Type());
    Value eight = emitter.constant(DenseElementsAttr::get(pairs, APInt(16, 8)));
    Value high = vector::BitCastOp::create(builder, pairs, bytes);
    if (parity == 0)
      high = arith::ShLIOp::create(builder, high, eight);
    return vector::BitCastOp::create(builder, type, arith::ShRSIOp::create(builder, high, eight));
  }

  /// Holds the rows in registers, where they are fewer than the columns.
  Values addByColumns(Values sums) {
    Values rows = evaluateHere(tile.lefts);
    for (auto [column, right] : llvm::enumerate(tile.rights)) {
      Value factor = evaluateHere(right)[0];
      for (auto [row, left] : llvm::enumerate(rows)) {
        Value &sum = sums[row * tile.rights.size() + column];
        sum = addProduct(left, factor, sum);
      }
    }
    return sums;
  }

  Values evaluateHere(ArrayRef<const Node *> nodes) {
    return evaluate(emitter, tile.lane, llvm::map_to_vector(nodes, [&](const Node *node) {
                      return emitter.program.rewrite(node, point);
                    }));
  }

  Values addOuterProduct(ValueRange sums) {
    advanceStreams(emitter, tile.streams, std::ssize(sums) * tile.lane->extent.getRange().low);
    if (tile.rights.size() > tile.lefts.size() && !tile.parity && !tile.product.multipliesByLane)
      return addByColumns(sums);
    Values columns = evaluateHere(tile.rights), next;
    auto type = cast<VectorType>(sums.front().getType());
    if (tile.parity)
      for (Value &column : columns)
        column = widenBytes(column, *tile.parity);
    bool byLane =
        tile.product.multipliesByLane && tile.product.leftPacking == LeftPacking::Interleaved;
    Value factor;
    for (auto [row, left] : llvm::enumerate(tile.lefts)) {
      auto lane = static_cast<int32_t>(byLane ? row % type.getDimSize(0) : 0);
      if (lane == 0)
        factor =
            byLane ? loadRows(emitter.program.rewrite(left, point), type) : evaluateHere(left)[0];
      for (Value column : columns)
        next.push_back(byLane ? multiplyAddLane(factor, lane, column, sums[next.size()])
                              : addProduct(factor, column, sums[next.size()]));
    }
    return next;
  }

  Value addProduct(Value left, Value right, Value sum) {
    const Multiply &multiply = tile.product.multiply;
    return multiplyAdd(emitter, tile.parity ? Multiply{multiply.widening, true} : multiply, left,
                       right, sum);
  }

  Emitter &emitter;
  ImplicitLocOpBuilder &builder;
  const VectorUnit &unit;
  const RegisterTile &tile;
  bool isScalable;
  Rewrite point;
};

} // namespace

Values emitRegisterTile(Emitter &emitter, const RegisterTile &tile, ValueRange sums) {
  RegisterTileEmitter own(emitter, tile);
  return own.regroup(own.accumulate(0, own.regroup(sums, /*isBack=*/false)), /*isBack=*/true);
}

} // namespace pleat::schedule

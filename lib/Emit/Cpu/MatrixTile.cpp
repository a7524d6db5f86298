#include "Emit/Cpu/MatrixTile.h"

#include "Emit/Evaluator.h"
#include "Emit/Outline.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// The tiles lie in a square, so that each vector that is loaded serves two.
constexpr int64_t kTilesAcross = 2;

class MatrixEmitter {
public:
  MatrixEmitter(Emitter &emitter, const MatrixStrip &strip)
      : emitter(emitter), program(emitter.program), strip(strip),
        lanes(emitter.options.target.scalableBits / strip.sum->type.getIntOrFloatBitWidth()),
        side(emitter.readVscale() * lanes), lane(program.makeLoop(side)) {}

  void emit() {
    int64_t width = strip.within->extent.getOffset();
    emitter.forEachSpan(strip.columns, width, [&](const Span &panel) {
      point[strip.panel] = program.floorDiv(panel.origin, width);
      columns = panel.size;
      emitter.loop(0, strip.row->extent, side * kTilesAcross, {},
                   [&](const Index &row, ValueRange) {
                     return emitter.loop(0, columns, side * kTilesAcross, {},
                                         [&](const Index &column, ValueRange) {
                                           top = row, leftmost = column;
                                           addToSums(accumulate(0, emptyTiles()));
                                           return Values();
                                         });
                   });
    });
  }

private:
  Values emptyTiles() {
    // Only -0 leaves every sum as it was, but +0 is cheaper, and as good for a sum that starts so.
    bool startsAtZero = strip.start->kind == Node::Constant &&
                        cast<FloatAttr>(strip.start->attribute).getValue().isPosZero();
    auto type = VectorType::get({lanes, lanes}, strip.sum->type, {true, true});
    Attribute zero = FloatAttr::get(strip.sum->type, startsAtZero ? 0.0 : -0.0);
    return Values(kTilesAcross * kTilesAcross,
                  arith::ConstantOp::create(emitter.builder, DenseElementsAttr::get(type, zero)));
  }

  /// `load` across the lanes, from point `first` of `var`, and short of point `end`.
  const Node *along(const Node *load, Var var, const Index &first, const Index &end) {
    Substitution place = point;
    place[var] = first + lane;
    return program.rewrite(load, {.substitution = place, .protect = end - 1 - first - lane});
  }

  Values accumulate(size_t level, ValueRange tiles) {
    if (level < strip.depth.size())
      return emitter.loop(0, strip.depth[level]->extent, 1, tiles,
                          [&](const Index &position, ValueRange now) {
                            point[strip.depth[level]] = position;
                            return accumulate(level + 1, now);
                          });
    SmallVector<const Node *> lefts, rights;
    for (int64_t number : llvm::seq(kTilesAcross)) {
      lefts.push_back(along(strip.left, strip.row, top + side * number, strip.row->extent));
      rights.push_back(along(strip.right, strip.within, leftmost + side * number, columns));
    }
    Values downs = evaluate(emitter, lane, lefts), acrosses = evaluate(emitter, lane, rights), next;
    for (Value down : downs)
      for (Value across : acrosses)
        next.push_back(
            vector::OuterProductOp::create(emitter.builder, down, across, tiles[next.size()]));
    return next;
  }

  void addToSums(ValueRange tiles) {
    for (int64_t down : llvm::seq(kTilesAcross)) {
      Index first = top + side * down;
      emitter.loop(0, emitter.min(side, strip.row->extent - first), 1, {},
                   [&](const Index &row, ValueRange) {
                     point[strip.row] = first + row;
                     for (int64_t across : llvm::seq(kTilesAcross))
                       addRow(tiles[down * kTilesAcross + across], row, leftmost + side * across);
                     return Values();
                   });
    }
  }

  void addRow(Value tile, const Index &row, const Index &column) {
    const Node *sum = along(strip.sum, strip.within, column, columns);
    const Node *old = strip.isFirst ? program.select(program.known(strip.isFirst), strip.start, sum)
                                    : strip.start;
    Value products =
        vector::ExtractOp::create(emitter.builder, tile, OpFoldResult(emitter.valueOf(row)));
    const Node *total =
        program.apply(arith::AddFOp::getOperationName(), old, program.known(products, lane));
    evaluateStores(emitter, lane, Store{sum->buffer, sum->indices, total, sum->guards});
  }

  Emitter &emitter;
  Program &program;
  const MatrixStrip &strip;
  int64_t lanes;
  Index side;
  Var lane;
  Substitution point;
  /// How many columns the current panel has, and where in it the square of tiles lies.
  Index columns, top, leftmost;
};

} // namespace

void emitMatrixStrip(Emitter &emitter, const MatrixStrip &strip) {
  auto region = scf::ExecuteRegionOp::create(emitter.builder, TypeRange());
  emitter.withOwnValues(region.getRegion(), [&] { MatrixEmitter(emitter, strip).emit(); });
  emitter.outliner->outline(region, /*isStreaming=*/true);
}

} // namespace pleat::schedule

// Of scaled integers, a group of the left factor is `a x`, and one of the weights `s (u + z) + m`,
// where the instruction is given `u`. The group then adds
//
//     a s (sum x u + z sum x)                 if there is no m, and else
//     a s (sum x u) + (m + s z) (a sum x)

#include "Emit/Cpu/CodedProduct.h"

#include "Emit/Cpu/CodedPanels.h"
#include "Emit/Cpu/Multiplies.h"
#include "Emit/Cpu/Threads.h"
#include "Emit/Evaluator.h"
#include "Formula/Loops.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// The operands in one turn of a loop over decoded floats, and over decoded integers.
constexpr int64_t kTileStep = 4, kUnrolledOperands = 2;

class CodedEmitter {
public:
  CodedEmitter(Emitter &emitter, const CodedProduct &product)
      : emitter(emitter), program(emitter.program), builder(emitter.builder), product(product),
        panels(emitter, product), lane(program.makeLoop(product.lanes)), floats(product.left->type),
        operand(product.scaled ? builder.getI32Type() : floats), fields(product.countFields()),
        size(product.getGroupSize()), depth(product.getDepth()) {
    if (!product.scaled)
      return;
    const Linear &right = product.scaled->right;
    scale = right.scale ? right.scale : number(1);
    if (right.offset)
      offset = product.least == 0
                   ? right.offset
                   : program.apply(arith::AddFOp::getOperationName(), right.offset,
                                   times(scale, number(static_cast<double>(product.least))));
  }

  void emit();

private:
  /// For some rows or a panel: the instruction's operands, and two numbers for each group.
  struct Packed {
    Buffer *operands = nullptr, *scales = nullptr, *extras = nullptr;
  };
  struct Tile {
    Index panel, firstRow;
    int64_t rows;
    /// Whether the panel has been decoded into `decoded`.
    bool isDecoded;
  };

  const Node *number(double value) { return program.constant(FloatAttr::get(floats, value)); }
  const Node *times(const Node *left, const Node *right) {
    return program.apply(arith::MulFOp::getOperationName(), left, right);
  }
  Value valueOf(const Node *node) { return evaluate(emitter, lane, node)[0]; }
  PanelSpot spotOf(const Index &panel, const Index &at, int64_t vector) const {
    return {panel, at, Index(lane) + vector * product.lanes, lane};
  }
  const Node *loadDecoded(Buffer *buffer, int64_t span, const PanelSpot &spot) {
    return program.load(buffer, {program.floorDiv(spot.depth, span), spot.column});
  }
  Value loadLeft(Buffer *buffer, int64_t span, const Index &row, const Index &at) {
    return valueOf(program.load(buffer, {row, program.floorDiv(at, span)}));
  }

  void packGroup(const Substitution &place, const Index &row, const Index &group);
  void packRows(Substitution place, const Span &rows);
  void decodePanel(const Index &panel);
  Values loadWeights(const Tile &tile, const Index &at);
  Values addOperands(const Tile &tile, const Index &at, int64_t count, Values sums);
  Values sumIntegers(const Tile &tile, const Index &at);
  void addGroup(const Tile &tile, const Index &at, MutableArrayRef<Value> sums);
  void addFloats(const Tile &tile, const Index &at, MutableArrayRef<Value> sums);
  Values sumTile(const Tile &tile);
  void storeTile(const Tile &tile, Substitution place, const Index &origin, ValueRange sums);

  Emitter &emitter;
  Program &program;
  ImplicitLocOpBuilder &builder;
  const CodedProduct &product;
  CodedPanels panels;
  Var lane;
  Type floats, operand;
  int64_t fields, size, depth;
  /// `s`, and `m + s z` if there is an `m`.
  const Node *scale = nullptr, *offset = nullptr;
  Packed left, decoded;
};

void CodedEmitter::packGroup(const Substitution &place, const Index &row, const Index &group) {
  auto at = [&](const Node *node) { return program.rewrite(node, {place}); };
  if (!product.scaled)
    return evaluateStores(
        emitter, product.within,
        {{left.operands, {row, group * size + product.within}, at(product.left)}});
  const Linear &linear = product.scaled->left;
  const Node *code = at(linear.number), *factor = linear.scale ? at(linear.scale) : number(1);
  Values codes = evaluate(emitter, product.within,
                          {resizeInteger(program, code, builder.getIntegerType(kWordBits / fields)),
                           resizeInteger(program, code, operand)});
  Var word = program.makeLoop(size / fields);
  evaluateStores(emitter, word,
                 {{left.operands,
                   {row, group * (size / fields) + word},
                   program.known(inFieldsOf(emitter, codes[0], kWordBits), word)}});
  std::vector<Store> stores{{left.scales, {row, group}, factor}};
  if (left.extras) {
    const Node *sum =
        program.known(vector::ReductionOp::create(builder, vector::CombiningKind::ADD, codes[1]));
    const Node *extra =
        offset ? times(factor, program.convert(arith::SIToFPOp::getOperationName(), sum, floats))
               : program.apply(arith::MulIOp::getOperationName(), sum,
                               program.constant(IntegerAttr::get(operand, product.least)));
    stores.push_back({left.extras, {row, group}, extra});
  }
  evaluateStores(emitter, nullptr, stores);
}

void CodedEmitter::packRows(Substitution place, const Span &rows) {
  int64_t most = std::clamp<int64_t>(product.row->extent.getRange().high, 1, product.chunkRows);
  // The extra line keeps the rows out of each other's cache sets.
  int64_t pitch = depth / fields + emitter.options.target.cacheLineBytes / kWordBytes;
  left.operands = emitter.makeScratch(operand, {most, pitch});
  if (product.scaled)
    left.scales = emitter.makeScratch(floats, {most, depth / size});
  if (offset || product.least != 0)
    left.extras = emitter.makeScratch(offset ? floats : operand, {most, depth / size});
  emitter.loop(0, rows.size, 1, {}, [&](const Index &row, ValueRange) {
    place[product.row] = rows.origin + row;
    return emitter.loop(0, depth / size, 1, {}, [&](const Index &group, ValueRange) {
      place[product.group] = group;
      packGroup(place, row, group);
      return Values();
    });
  });
}

void CodedEmitter::decodePanel(const Index &panel) {
  int64_t width = product.getPanelWidth(), step = panels.getStep();
  decoded.operands = emitter.makeScratch(operand, {depth / fields, width});
  decoded.scales = scale ? emitter.makeScratch(floats, {depth / size, width}) : nullptr;
  decoded.extras = offset ? emitter.makeScratch(floats, {depth / size, width}) : nullptr;
  emitter.loop(0, depth, step, {}, [&](const Index &first, ValueRange) {
    panels.prefetch(panel, first, step);
    for (int64_t vector : llvm::seq(product.tileVectors)) {
      std::vector<Store> stores;
      for (int64_t element = 0; element < step; element += fields) {
        PanelSpot spot = spotOf(panel, first + element, vector);
        auto store = [&](Buffer *buffer, int64_t span, const Node *value) {
          stores.push_back({buffer, loadDecoded(buffer, span, spot)->indices, value});
        };
        store(decoded.operands, fields, panels.operandAt(spot));
        if (scale && element % size == 0)
          store(decoded.scales, size, panels.sharedAt(scale, spot));
        if (offset && element % size == 0)
          store(decoded.extras, size, panels.sharedAt(offset, spot));
      }
      evaluateStores(emitter, lane, stores);
    }
    return Values();
  });
}

Values CodedEmitter::loadWeights(const Tile &tile, const Index &at) {
  return llvm::map_to_vector(llvm::seq(product.tileVectors), [&](int64_t vector) {
    PanelSpot spot = spotOf(tile.panel, at, vector);
    return valueOf(tile.isDecoded ? loadDecoded(decoded.operands, fields, spot)
                                  : panels.operandAt(spot));
  });
}

/// Adds the products of `count` operands from element `at` on, to narrow sums if there are such. A
/// null sum is 0.
Values CodedEmitter::addOperands(const Tile &tile, const Index &at, int64_t count, Values sums) {
  const Multiply &multiply = product.multiply;
  for (int64_t word : llvm::seq(count)) {
    Values weights = loadWeights(tile, at + word * fields);
    for (int64_t row : llvm::seq(tile.rows)) {
      Value codes = loadLeft(left.operands, fields, tile.firstRow + row, at + word * fields);
      for (auto [vector, weight] : llvm::enumerate(weights)) {
        Value &sum = sums[row * product.tileVectors + vector];
        if (!multiply.widening) {
          sum = multiplyAdd(emitter, multiply, codes, weight, sum);
          continue;
        }
        Value pairs = multiplyPairs(emitter, multiply, codes, weight);
        sum = sum ? arith::AddIOp::create(builder, sum, pairs) : pairs;
      }
    }
  }
  return sums;
}

/// Of the group that starts `at` that element, row by row.
Values CodedEmitter::sumIntegers(const Tile &tile, const Index &at) {
  int64_t run = product.multiply.widening ? product.run : size / fields;
  // In one long block, LLVM would finish each sum in turn, and keep all the operands meanwhile.
  int64_t unrolled = tile.isDecoded ? std::min(run, kUnrolledOperands) : run;
  Values totals(tile.rows * product.tileVectors);
  for (int64_t first = 0; first < size; first += run * fields) {
    Values sums = addOperands(tile, at + first, unrolled, Values(totals.size()));
    sums = emitter.loop(
        at + first + unrolled * fields, at + first + run * fields, unrolled * fields, sums,
        [&](const Index &next, ValueRange now) { return addOperands(tile, next, unrolled, now); });
    for (auto [total, sum] : llvm::zip_equal(totals, sums))
      total = product.multiply.widening ? addPairs(emitter, product.multiply, sum, total) : sum;
  }
  return totals;
}

void CodedEmitter::addGroup(const Tile &tile, const Index &at, MutableArrayRef<Value> sums) {
  Values integers = sumIntegers(tile, at), scales, offsets;
  for (int64_t vector : llvm::seq(product.tileVectors)) {
    PanelSpot spot = spotOf(tile.panel, at, vector);
    auto read = [&](Buffer *buffer, const Node *formula) {
      return valueOf(tile.isDecoded ? loadDecoded(buffer, size, spot)
                                    : panels.sharedAt(formula, spot));
    };
    scales.push_back(read(decoded.scales, scale));
    offsets.push_back(offset ? read(decoded.extras, offset) : nullptr);
  }
  for (int64_t row : llvm::seq(tile.rows)) {
    Value factor = loadLeft(left.scales, size, tile.firstRow + row, at);
    Value extra = left.extras ? loadLeft(left.extras, size, tile.firstRow + row, at) : nullptr;
    for (int64_t vector : llvm::seq(product.tileVectors)) {
      Value &sum = sums[row * product.tileVectors + vector];
      Value integer = integers[row * product.tileVectors + vector];
      if (offset)
        sum = multiplyAdd(emitter, {}, extra, offsets[vector], sum);
      else if (extra)
        integer = arith::AddIOp::create(builder, integer, extra);
      Value whole = arith::SIToFPOp::create(builder, sum.getType(), integer);
      sum = multiplyAdd(emitter, {}, arith::MulFOp::create(builder, whole, scales[vector]), factor,
                        sum);
    }
  }
}

void CodedEmitter::addFloats(const Tile &tile, const Index &at, MutableArrayRef<Value> sums) {
  Values weights = loadWeights(tile, at);
  for (int64_t row : llvm::seq(tile.rows)) {
    Value factor = loadLeft(left.operands, 1, tile.firstRow + row, at);
    for (auto [vector, weight] : llvm::enumerate(weights)) {
      Value &sum = sums[row * product.tileVectors + vector];
      sum = multiplyAdd(emitter, {}, factor, weight, sum);
    }
  }
}

Values CodedEmitter::sumTile(const Tile &tile) {
  const Core &core = *emitter.options.target.core;
  int64_t count = tile.rows * product.tileVectors;
  int64_t step = !tile.isDecoded ? panels.getStep() : product.scaled ? size : kTileStep;
  // Few sums of floats would wait for each other, so each is taken in parts.
  auto busy = static_cast<int64_t>(core.latency * core.multipliers);
  int64_t parts = product.scaled ? 1 : std::clamp<int64_t>(busy / count, 1, kTileStep);
  Values sums = emitter.loop(
      0, depth, step, Values(parts * count, valueOf(number(-0.0))),
      [&](const Index &first, ValueRange carried) {
        Values next = carried;
        if (!tile.isDecoded)
          panels.prefetch(tile.panel, first, step);
        for (int64_t element = 0; element < step; element += product.scaled ? size : 1) {
          MutableArrayRef<Value> part = MutableArrayRef(next).slice(element % parts * count, count);
          product.scaled ? addGroup(tile, first + element, part)
                         : addFloats(tile, first + element, part);
        }
        return next;
      });
  for (int64_t number = count; number < std::ssize(sums); ++number)
    sums[number % count] = arith::AddFOp::create(builder, sums[number % count], sums[number]);
  sums.resize(count);
  return sums;
}

/// `origin` is the first row of the chunk.
void CodedEmitter::storeTile(const Tile &tile, Substitution place, const Index &origin,
                             ValueRange sums) {
  int64_t width = product.getPanelWidth();
  const Index &columns = product.column->extent;
  auto store = [&](bool isMasked) {
    std::vector<Store> stores;
    for (auto [number, sum] : llvm::enumerate(sums)) {
      auto [row, vector] = std::div(static_cast<int64_t>(number), product.tileVectors);
      Index column = tile.panel * width + spotOf(0, 0, vector).column;
      place[product.row] = origin + tile.firstRow + row;
      place[product.column] = column;
      const Node *total =
          program.apply(arith::AddFOp::getOperationName(), product.stage.accumulators.front().init,
                        program.known(sum, lane));
      Rewrite at{place};
      if (isMasked)
        at.protect = columns - 1 - column;
      llvm::append_range(stores,
                         program.rewrite(epilogueOf(program, product.stage, total), at).stores);
    }
    evaluateStores(emitter, lane, stores);
    return Values();
  };
  emitter.branch(
      emitter.allHold(columns - (tile.panel + 1) * width), {}, [&] { return store(false); },
      [&] { return store(true); });
}

void CodedEmitter::emit() {
  auto axes = llvm::map_to_vector(product.outer, [](Var var) { return Axis{var->extent}; });
  axes.push_back({product.row->extent, product.chunkRows});
  Index count = program.ceilDiv(product.column->extent, product.getPanelWidth());
  axes.push_back({count});
  forEachStripe(emitter, axes, product.work, [&](ArrayRef<Span> spans) {
    Substitution place;
    for (auto [var, span] : llvm::zip(product.outer, spans))
      place[var] = span.origin;
    const Span &rows = spans.end()[-2], &share = spans.back();
    packRows(place, rows);
    Index tiled = program.floorDiv(rows.size, product.tileRows) * product.tileRows;
    emitter.loop(0, share.size, 1, {}, [&](const Index &number, ValueRange) {
      Index panel =
          program.makeSymbol(emitter.valueOf(share.origin + number), {0, estimate(count) - 1});
      auto emitRows = [&](const Index &begin, const Index &end, int64_t step, bool isDecoded) {
        emitter.loop(begin, end, step, {}, [&](const Index &row, ValueRange) {
          Tile tile{panel, row, step, isDecoded};
          storeTile(tile, place, rows.origin, sumTile(tile));
          return Values();
        });
        return Values();
      };
      if (tiled.getRange().high > 0)
        emitter.when(emitter.allHold(tiled - 1), [&] {
          if (!product.decodesInTiles())
            decodePanel(panel);
          emitRows(0, tiled, product.tileRows, !product.decodesInTiles());
        });
      return product.row->extent.isMultipleOf(product.tileRows)
                 ? Values()
                 : emitRows(tiled, rows.size, 1, /*isDecoded=*/false);
    });
  });
}

} // namespace

void emitCodedProduct(Emitter &emitter, const CodedProduct &product) {
  CodedEmitter(emitter, product).emit();
}

} // namespace pleat::schedule

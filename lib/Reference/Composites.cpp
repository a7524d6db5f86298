// The ops of `linalg` that have no body: packing, softmax and Winograd's transforms.

#include "Reference/Machine.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace pleat::reference {
namespace {

/// Visits each position of `packed` with the indices of `plain` that it stands for, which lie past
/// the end in a tile that is not full.
template <typename Op>
void forEachPacked(Machine &m, Op op, const View &plain, const View &packed,
                   function_ref<void(int64_t, Sizes)> visit) {
  Point tiles = m.indices(op.getStaticInnerTiles(), op.getInnerTiles());
  Point scale(plain.sizes.size(), 1), order(op.getOuterDimsPerm());
  if (order.empty())
    llvm::append_range(order, llvm::seq(std::ssize(scale)));
  for (auto [dim, tile] : llvm::zip_equal(op.getInnerDimsPos(), tiles)) {
    if (tile <= 0)
      undefined("has tiles whose size is not positive");
    scale[dim] = tile;
  }
  Point sizes;
  for (int64_t dim : order)
    sizes.push_back(llvm::divideCeilSigned(plain.sizes[dim], scale[dim]));
  sizes.append(tiles);
  requireSameSizes(packed.sizes, sizes);

  int64_t position = 0;
  Point indices(scale.size());
  forEachPoint(sizes, [&](Sizes point) {
    for (auto [dim, tile] : llvm::zip(order, point))
      indices[dim] = tile * scale[dim];
    for (auto [dim, within] : llvm::zip_equal(op.getInnerDimsPos(), point.drop_front(order.size())))
      indices[dim] += within;
    visit(position++, indices);
  });
}

void packTensor(Machine &m, linalg::PackOp op) {
  const View &plain = m.view(op.getSource());
  View packed = m.allocate(op.getDestType().getElementType(), m.view(op.getDest()).sizes);
  forEachPacked(m, op, plain, packed, [&](int64_t position, Sizes indices) {
    if (plain.contains(indices))
      packed.copyElement(position, plain, plain.locate(indices));
    else if (op.getPaddingValue())
      m.writeElement(packed, position, m.at(op.getPaddingValue()));
    else
      undefined("has no padding, but its tiles do not divide the sizes " + quote(plain.sizes));
  });
  m.define(op.getResult(), packed);
}

void unpackTensor(Machine &m, linalg::UnPackOp op) {
  const View &packed = m.view(op.getSource());
  View plain = m.allocate(op.getDestType().getElementType(), m.view(op.getDest()).sizes);
  forEachPacked(m, op, plain, packed, [&](int64_t position, Sizes indices) {
    if (plain.contains(indices))
      plain.copyElement(plain.locate(indices), packed, position);
  });
  m.define(op.getResult(), plain);
}

void runSoftmax(Machine &m, linalg::SoftmaxOp op) {
  View input = m.view(op.getInput()), output = m.writable(op.getOutput());
  requireSameSizes(output.sizes, input.sizes);
  Type type = op.getInputOperandType().getElementType();
  Scalar maximum = m.scalar("arith.maximumf", 2, type), exp = m.scalar("math.exp", 1, type);
  Scalar subtract = m.scalar("arith.subf", 2, type), add = m.scalar("arith.addf", 2, type);
  Scalar divide = m.scalar("arith.divf", 2, type);
  Point rows = input.sizes;
  size_t dim = op.getDimension();
  int64_t length = std::exchange(rows[dim], std::min<int64_t>(rows[dim], 1));
  std::vector<Cell> row(length);
  forEachPoint(rows, [&](Sizes start) {
    Point point(start);
    Cell peak = identityOf("arith.maximumf", *input.format), total;
    // Each element has two readers, so no product is fused into the subtraction.
    for (point[dim] = 0; point[dim] < length; ++point[dim])
      peak = maximum(peak, row[point[dim]] = m.read(input, input.locate(point)).settled());
    for (Cell &cell : row)
      total = add(total, cell = exp(subtract(cell, peak)));
    for (point[dim] = 0; point[dim] < length; ++point[dim])
      output.set(output.locate(point), divide(row[point[dim]], total));
  });
  if (op->getNumResults() > 0)
    m.define(op->getResult(0), output);
}

// The ops' documents leave Winograd's matrices open. These have the points and the scaling that
// MLIR's decomposition gives them, as whole numbers over a common denominator.

struct Transform {
  int64_t columns;
  float denominator;
  std::vector<int> entries;

  int64_t rows() const { return std::ssize(entries) / columns; }
};

struct WinogradMatrices {
  Transform filter, input, output;
};

const WinogradMatrices &matricesOf(linalg::WinogradConv2DFmr fmr) {
  // clang-format off
  static const WinogradMatrices kAll[] = {
      {{3, 2, {-2, 0, 0,  1, -1, 1,  1, 1, 1,  0, 0, 2}},
       {4, 1, {-1, 0, 1, 0,  0, -1, 1, 0,  0, 1, 1, 0,  0, -1, 0, 1}},
       {4, 1, {1, 1, 1, 0,  0, -1, 1, 1}}},
      {{3, 12, {12, 0, 0,  -4, 4, -4,  -4, -4, -4,  1, -2, 4,  1, 2, 4,  0, 0, 12}},
       {6, 16, {4, 0, -5, 0, 1, 0,   0, 4, -4, -1, 1, 0,  0, -4, -4, 1, 1, 0,
                0, 4, -2, -4, 2, 0,  0, -4, -2, 4, 2, 0,  0, 4, 0, -5, 0, 1}},
       {6, 1, {4, 8, 8, 4, 4, 0,    0, -8, 8, -8, 8, 0,
               0, 8, 8, 16, 16, 0,  0, -8, 8, -32, 32, 16}}},
      {{5, 60, {60, 0, 0, 0, 0,     10, -10, 10, -10, 10,  -10, -10, -10, -10, -10,
                -16, 8, -4, 2, -1,  1, 2, 4, 8, 16,        0, 0, 0, 0, 60}},
       {6, 16, {2, 3, -4, -3, 2, 0,  0, 2, 1, -5, 2, 0,   0, -2, -5, -1, 2, 0,
                0, 4, -2, -4, 2, 0,  0, -2, -4, 2, 4, 0,  0, 2, 3, -4, -3, 2}},
       {6, 1, {8, 16, 16, 32, 16, 0,  0, -16, 16, -16, 32, 8}}}};
  // clang-format on
  return kAll[static_cast<int>(fmr)];
}

/// Applies a matrix along both sides of a tile, or along those that are longer than 1.
class TileTransform {
public:
  TileTransform(Machine &m, Type type, const Transform &matrix, Sizes tile)
      : m(m), matrix(matrix), type(type), add(m.scalar("arith.addf", 2, type)),
        multiply(m.scalar("arith.mulf", 2, type)) {
    // No order of these sums is the source's.
    add.isLoose = multiply.isLoose = true;
    for (int64_t side : tile) {
      in.push_back(side == 1 ? 1 : matrix.columns);
      out.push_back(side == 1 ? 1 : matrix.rows());
    }
  }

  /// Each view is a tile, but for dimensions of size 1.
  void apply(const View &source, const View &target, bool accumulates) {
    View tile = m.copyOf(source).reshaped(in);
    for (size_t side = 0; side < 2; ++side)
      if (in[side] > 1)
        tile = along(side, tile);
    int64_t next = 0;
    target.forEachPosition([&](int64_t at) {
      Cell cell = tile.get(next++);
      target.set(at, (accumulates ? add(m.read(target, at), cell) : cell).settled());
    });
  }

  Point in, out;

private:
  View along(size_t side, const View &tile) {
    Point sizes = tile.sizes;
    sizes[side] = matrix.rows();
    View result = m.allocate(type, sizes);
    forEachPoint(sizes, [&](Sizes point) {
      Point from(point);
      Cell sum;
      for (from[side] = 0; from[side] < matrix.columns; ++from[side]) {
        auto entry = static_cast<float>(matrix.entries[point[side] * matrix.columns + from[side]]);
        Cell factor = result.format->round(static_cast<double>(entry / matrix.denominator));
        sum = add(sum, multiply(factor, tile.get(tile.locate(from)).settled()));
      }
      result.set(result.locate(point), sum);
    });
    return result;
  }

  Machine &m;
  const Transform &matrix;
  Type type;
  Scalar add, multiply;
};

View partOf(const View &whole, Sizes start, Sizes lengths) {
  return whole.slice(start, lengths, Point(start.size(), 1));
}

/// From filters in FHWC order to HWCF.
void transformFilter(Machine &m, linalg::WinogradFilterTransformOp op) {
  View filter = m.view(op.getFilter()), result = m.writable(op.getOutput());
  TileTransform transform(m, getElementTypeOrSelf(op.getFilter()), matricesOf(op.getFmr()).filter,
                          Sizes(filter.sizes).slice(1, 2));
  forEachPoint({filter.sizes[0], filter.sizes[3]}, [&](Sizes at) {
    transform.apply(
        partOf(filter, {at[0], 0, 0, at[1]}, {1, transform.in[0], transform.in[1], 1}),
        partOf(result, {0, 0, at[1], at[0]}, {transform.out[0], transform.out[1], 1, 1}),
        /*accumulates=*/false);
  });
  m.define(op, result);
}

/// Between an image in NHWC order and its tiles, which are in HW, tile row, tile column, NC order.
void transformTiles(Machine &m, Operation *op, linalg::WinogradConv2DFmr fmr, bool isInput) {
  View source = m.view(op->getOperand(0)), result = m.writable(op->getOperand(1));
  const View &image = isInput ? source : result, &tiles = isInput ? result : source;
  const WinogradMatrices &matrices = matricesOf(fmr);
  Sizes tile = Sizes(tiles.sizes).take_front(2);
  TileTransform transform(m, getElementTypeOrSelf(op->getOperand(0)),
                          isInput ? matrices.input : matrices.output, tile);
  requireSameSizes(tile, isInput ? transform.out : transform.in);
  Sizes patch = isInput ? transform.in : transform.out;
  auto startOf = [&](Sizes at, size_t side) {
    return at[side] * (tile[side] == 1 ? 1 : matrices.output.rows());
  };
  forEachPoint(Sizes(tiles.sizes).drop_front(2), [&](Sizes at) {
    View inImage =
        partOf(image, {at[2], startOf(at, 0), startOf(at, 1), at[3]}, {1, patch[0], patch[1], 1});
    View inTiles =
        partOf(tiles, {0, 0, at[0], at[1], at[2], at[3]}, {tile[0], tile[1], 1, 1, 1, 1});
    transform.apply(isInput ? inImage : inTiles, isInput ? inTiles : inImage, !isInput);
  });
  m.define(op->getResult(0), result);
}

void requireOneFloatType(Operation *op) {
  Type type = getElementTypeOrSelf(op->getOperand(0));
  if (!isa<FloatType>(type) || type != getElementTypeOrSelf(op->getOperand(1)))
    refuse("needs floats of one type");
}

} // namespace

void addCompositeRules(Rules &rules) {
  using namespace linalg;
  rules.add<PackOp>([](Machine &m, auto op) { packTensor(m, op); });
  rules.add<UnPackOp>([](Machine &m, auto op) { unpackTensor(m, op); });
  rules.add<SoftmaxOp>([](Machine &m, auto op) {
    requireOneFloatType(op);
    runSoftmax(m, op);
  });
  rules.add<WinogradFilterTransformOp>([](Machine &m, auto op) {
    requireOneFloatType(op);
    transformFilter(m, op);
  });
  rules.add<WinogradInputTransformOp, WinogradOutputTransformOp>([](Machine &m, auto op) {
    requireOneFloatType(op);
    transformTiles(m, op, op.getFmr(), isa<WinogradInputTransformOp>(op.getOperation()));
  });
}

} // namespace pleat::reference

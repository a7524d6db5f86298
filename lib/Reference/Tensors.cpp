// `tensor` and `abstract`.

#include "Reference/Machine.h"

#include "pleat/Dialect/Abstract/Abstract.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace pleat::reference {
namespace {

View allocateTensor(Machine &m, RankedTensorType type, ValueRange dynamicSizes) {
  return m.allocate(type.getElementType(), m.indices(type.getShape(), dynamicSizes));
}

Datum runAtPoint(Machine &m, Region &region, Sizes point) {
  Datums indices;
  for (int64_t index : point)
    indices.push_back(Cell::of(index));
  return m.run(region, std::move(indices)).front();
}

/// Negative padding cuts elements off.
View padTensor(Machine &m, tensor::PadOp op) {
  View source = m.view(op.getSource());
  Point low = m.indices(op.getStaticLow(), op.getLow());
  Point sizes = m.indices(op.getStaticHigh(), op.getHigh());
  for (auto [size, before, inner] : llvm::zip_equal(sizes, low, source.sizes))
    if (llvm::AddOverflow(size, before, size) || llvm::AddOverflow(size, inner, size))
      undefined("has a size that overflows");
  View result = m.allocate(op.getType().getElementType(), sizes);
  int64_t next = 0;
  forEachPoint(sizes, [&](Sizes point) {
    Point inner(point);
    for (auto [index, before] : llvm::zip_equal(inner, low))
      index -= before;
    if (source.contains(inner))
      result.copyElement(next++, source, source.locate(inner));
    else
      m.writeElement(result, next++, runAtPoint(m, op.getRegion(), point));
  });
  return result;
}

View concatenateTensors(Machine &m, tensor::ConcatOp op) {
  size_t dim = op.getDim();
  Point sizes = m.view(op.getInputs().front()).sizes;
  sizes[dim] = 0;
  for (Value input : op.getInputs())
    sizes[dim] += m.view(input).sizes[dim];
  View result = m.allocate(op.getType().getElementType(), sizes);
  Point start(sizes.size(), 0);
  for (Value input : op.getInputs()) {
    const View &part = m.view(input);
    sizes[dim] = part.sizes[dim];
    requireSameSizes(part.sizes, sizes);
    result.slice(start, sizes, Point(sizes.size(), 1)).copyFrom(part);
    start[dim] += sizes[dim];
  }
  return result;
}

/// The slices that a gather reads and a scatter writes: one for each row of the coordinates.
struct IndexedSlices {
  IndexedSlices(Machine &m, Value indices, Sizes dims, const View &whole, int64_t packedRank)
      : coordinates(m.indices(m.view(indices))), dims(dims), lengths(whole.sizes),
        packedSizes(Sizes(m.view(indices).sizes).drop_back()) {
    bool keepsUnits = std::cmp_equal(packedRank, packedSizes.size() + lengths.size());
    for (auto [dim, length] : llvm::enumerate(lengths)) {
      bool isPicked = llvm::is_contained(dims, static_cast<int64_t>(dim));
      length = isPicked ? 1 : length;
      if (!isPicked || keepsUnits)
        packedSizes.push_back(length);
    }
  }

  void forEach(const View &whole, View packed, function_ref<void(View &, View &)> visit) const {
    packed.sizes = lengths;
    packed.strides = rowMajorStrides(lengths);
    for (Sizes rest = coordinates; !rest.empty(); packed.offset += packed.count()) {
      Point start(lengths.size(), 0);
      for (int64_t dim : dims)
        start[dim] = rest.consume_front();
      View part = whole.slice(start, lengths, Point(lengths.size(), 1));
      visit(part, packed);
    }
  }

  Point coordinates;
  Sizes dims;
  Point lengths;
  Point packedSizes;
};

void gatherSlices(Machine &m, tensor::GatherOp op) {
  const View &whole = m.view(op.getSource());
  IndexedSlices slices(m, op.getIndices(), op.getGatherDims(), whole, op.getType().getRank());
  View result = m.allocate(op.getType().getElementType(), slices.packedSizes);
  slices.forEach(whole, result, [](View &part, View &packed) { packed.copyFrom(part); });
  m.define(op, result);
}

void scatterSlices(Machine &m, tensor::ScatterOp op) {
  View whole = m.writable(op.getDest());
  const View &source = m.view(op.getSource());
  IndexedSlices slices(m, op.getIndices(), op.getScatterDims(), whole, std::ssize(source.sizes));
  requireSameSizes(source.sizes, slices.packedSizes);
  DenseSet<int64_t> written;
  slices.forEach(whole, source, [&](View &part, View &packed) {
    if (part.count() > 0 && !written.insert(part.offset).second)
      undefined("has coordinates that are not unique");
    part.copyFrom(packed);
  });
  m.define(op, std::move(whole));
}

View shapeOnly(Sizes sizes) {
  View shape;
  shape.sizes = Point(sizes);
  (void)shape.count();
  return shape;
}

Point statedSizes(abstract::RankedType type) {
  Point sizes;
  for (Extent extent : type.getShape())
    sizes.push_back(extent.tryGetSize().value_or(ShapedType::kDynamic));
  return sizes;
}

void addAbstractRules(Rules &rules) {
  rules.add<abstract::MakeOp>([](Machine &m, auto op) {
    m.define(op, shapeOnly(m.indices(statedSizes(op.getType()), op.getDynamicSizes())));
  });
  rules.add<abstract::LikeOp>(
      [](Machine &m, auto op) { m.define(op, shapeOnly(m.view(op.getSource()).sizes)); });
  rules.add<abstract::CastOp>([](Machine &m, abstract::CastOp op) {
    const View &shape = m.view(op.getSource());
    if (auto ranked = dyn_cast<abstract::RankedType>(op.getType())) {
      Point wanted = statedSizes(ranked);
      for (auto [stated, size] : llvm::zip(wanted, shape.sizes))
        stated = ShapedType::isDynamic(stated) ? size : stated;
      requireSameSizes(shape.sizes, wanted);
    }
    m.define(op, shape);
  });
  rules.add<abstract::MaterializeOp>([](Machine &m, auto op) {
    m.define(op, m.allocate(op.getType().getElementType(), m.view(op.getSource()).sizes));
  });
}

} // namespace

View takeSlice(Machine &m, Operation *op, const View &whole, ShapedType type) {
  auto named = cast<OffsetSizeAndStrideOpInterface>(op);
  Sizes stated = named.getStaticSizes();
  View part = whole.slice(m.indices(named.getStaticOffsets(), named.getOffsets()),
                          m.indices(stated, named.getSizes()),
                          m.indices(named.getStaticStrides(), named.getStrides()),
                          m.options.allowsStrayViews && isa<MemRefType>(type));
  // Which of several unit dimensions are left out does not change the elements.
  size_t kept = 0;
  for (size_t dim = 0; dim < stated.size(); ++dim) {
    if (std::cmp_equal(kept, type.getRank()) || (stated[dim] == 1 && type.getDimSize(kept) != 1 &&
                                                 stated.size() - dim > type.getRank() - kept))
      continue;
    part.sizes[kept] = part.sizes[dim];
    part.strides[kept++] = part.strides[dim];
  }
  part.sizes.resize(kept);
  part.strides.resize(kept);
  return part;
}

void insertSlice(Machine &m, Operation *op, const View &whole) {
  const View &source = m.view(op->getOperand(0));
  View part = takeSlice(m, op, whole, cast<ShapedType>(op->getOperand(0).getType()));
  requireSameSizes(source.sizes, part.sizes);
  part.copyFrom(source);
}

void addTensorRules(Rules &rules) {
  using namespace tensor;
  addAbstractRules(rules);
  rules.add<DimOp, memref::DimOp, abstract::DimOp>([](Machine &m, auto op) {
    Sizes sizes = m.view(op.getSource()).sizes;
    int64_t dim = m.index(op.getIndex());
    if (dim < 0 || dim >= std::ssize(sizes))
      undefined("is out of range: it asks for dimension " + Twine(dim) + " of " + quote(sizes));
    m.define(op, Cell::of(sizes[dim]));
  });
  rules.add<RankOp, memref::RankOp, abstract::RankOp>([](Machine &m, Operation *op) {
    m.define(op->getResult(0), Cell::of(std::ssize(m.view(op->getOperand(0)).sizes)));
  });

  rules.add<EmptyOp>([](Machine &m, auto op) {
    m.define(op, allocateTensor(m, op.getType(), op.getDynamicSizes()));
  });
  rules.add<SplatOp>([](Machine &m, auto op) {
    View result = allocateTensor(m, op.getType(), op.getDynamicSizes());
    const Datum &element = m.at(op.getInput());
    result.forEachPosition([&](int64_t at) { m.writeElement(result, at, element); });
    m.define(op, result);
  });
  rules.add<GenerateOp>([](Machine &m, auto op) {
    View result = allocateTensor(m, op.getType(), op.getDynamicExtents());
    int64_t next = 0;
    forEachPoint(result.sizes, [&](Sizes point) {
      m.writeElement(result, next++, runAtPoint(m, op.getBody(), point));
    });
    m.define(op, result);
  });
  rules.add<PadOp>([](Machine &m, auto op) { m.define(op, padTensor(m, op)); });
  rules.add<ConcatOp>([](Machine &m, auto op) { m.define(op, concatenateTensors(m, op)); });

  rules.add<ExtractOp>([](Machine &m, auto) { m.loadElement(); });
  rules.add<InsertOp>([](Machine &m, auto op) {
    View result = m.writable(op.getDest());
    m.writeElement(result, m.locateIndexed(result), m.at(op.getScalar()));
    m.define(op, std::move(result));
  });
  rules.add<ExtractSliceOp>([](Machine &m, auto op) {
    m.define(op, m.copyOf(takeSlice(m, op, m.view(op.getSource()), op.getType())));
  });
  rules.add<InsertSliceOp>([](Machine &m, auto op) {
    View result = m.writable(op.getDest());
    insertSlice(m, op, result);
    m.define(op, std::move(result));
  });
  rules.add<GatherOp>([](Machine &m, auto op) { gatherSlices(m, op); });
  rules.add<ScatterOp>([](Machine &m, auto op) { scatterSlices(m, op); });

  rules.add<CastOp>([](Machine &m, auto op) { m.define(op, m.take(op.getSource())); });
  rules.add<ReshapeOp, memref::ReshapeOp>([](Machine &m, auto op) {
    m.define(op, m.view(op.getSource()).reshaped(m.indices(m.view(op.getShape()))));
  });
  rules.add<CollapseShapeOp, memref::CollapseShapeOp>([](Machine &m, auto op) {
    m.define(op, m.view(op.getSrc()).collapsed(op.getReassociationIndices()));
  });
  rules.add<ExpandShapeOp, memref::ExpandShapeOp>([](Machine &m, auto op) {
    Point sizes = m.indices(op.getStaticOutputShape(), op.getOutputShape());
    m.define(op, m.view(op.getSrc()).expanded(op.getReassociationIndices(), sizes));
  });
}

} // namespace pleat::reference

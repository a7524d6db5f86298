// The ops of `memref`, and the globals of `ml_program`.

#include "Reference/Machine.h"

#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace pleat::reference {
namespace {

using StorageKind = Storage::Kind;

/// Stops unless the strides that decide where an element lies are those that the type states.
void defineBuffer(Machine &m, Value result, const View &buffer) {
  m.define(result, buffer);
  auto type = dyn_cast<MemRefType>(result.getType());
  Point strides;
  int64_t offset = 0;
  if (!type || failed(type.getStridesAndOffset(strides, offset)) || buffer.count() == 0)
    return;
  if (type.getLayout().isIdentity())
    strides = rowMajorStrides(buffer.sizes);
  bool suits = ShapedType::isDynamic(offset) || offset == buffer.offset;
  for (auto [stated, stride, size] : llvm::zip_equal(strides, buffer.strides, buffer.sizes))
    suits &= ShapedType::isDynamic(stated) || stated == stride || size == 1;
  if (!suits)
    undefined("gives strides " + quote(buffer.strides) + " and offset " + Twine(buffer.offset) +
              " to a " + quote(type));
}

View globalBuffer(Machine &m, memref::GetGlobalOp op) {
  auto global = cast<memref::GlobalOp>(m.lookUp(op, op.getNameAttr().getAttr()));
  if (m.statics.contains(global))
    return m.statics[global];
  if (global.isExternal() && global.isPublic())
    refuse("needs @" + global.getSymName() + ", which is defined outside the program");
  View buffer = allocateBuffer(m, op.getType(), op.getType().getShape(), StorageKind::Global);
  if (auto elements = dyn_cast_if_present<ElementsAttr>(global.getInitialValueAttr()))
    buffer.copyFrom(m.constant(elements));
  if (global.getConstant())
    buffer.storage->kind = StorageKind::Constant;
  return m.statics[global] = buffer;
}

ml_program::GlobalOp globalOf(Machine &m, Operation *access) {
  return cast<ml_program::GlobalOp>(
      m.lookUp(access, access->getAttrOfType<SymbolRefAttr>("global").getLeafReference()));
}

/// A global without a value starts as zeros.
View initialValueOf(Machine &m, ml_program::GlobalOp global) {
  Type type = global.getType();
  Attribute value = global.getValueAttr();
  if (isa_and_present<IntegerAttr, FloatAttr>(value))
    value = DenseElementsAttr::get(RankedTensorType::get({}, type), value);
  if (auto elements = dyn_cast_if_present<ElementsAttr>(value))
    return m.constant(elements);
  if (auto tensor = dyn_cast<TensorType>(type); value || (tensor && !tensor.hasStaticShape()))
    refuse("needs a value for @" + global.getSymName());
  View zeros = m.allocate(type);
  for (int64_t at = 0; at < zeros.storage->size; ++at)
    zeros.storage->set(at, zeros.format->fromBits(APInt::getZero(zeros.format->width)));
  return zeros;
}

void loadGlobal(Machine &m, Operation *load) {
  ml_program::GlobalOp global = globalOf(m, load);
  if (!m.statics.contains(global))
    m.statics[global] = initialValueOf(m, global);
  View value = m.statics[global];
  m.define(load->getResult(0),
           global.getType().isIntOrIndexOrFloat() ? Datum(value.get(0)) : Datum(value));
}

View viewBytes(Machine &m, memref::ViewOp op) {
  const View &bytes = m.view(op.getSource());
  MemRefType type = op.getType();
  View result;
  result.storage = bytes.storage;
  result.format = &m.format(type);
  result.width = m.widthOf(type.getElementType());
  result.sizes = m.indices(type.getShape(), op.getSizes());
  result.strides = rowMajorStrides(result.sizes);
  result.span = result.format->bytes();
  int64_t shift = m.index(op.getByteShift());
  result.base = bytes.base +
                bytes.slice(shift, countOf({result.count(), result.width, result.span}), 1).offset;
  return result;
}

View reallocate(Machine &m, memref::ReallocOp op) {
  const View &old = m.view(op.getSource());
  Value size = op.getDynamicResultSize();
  View fresh = allocateBuffer(m, op.getType(), size ? m.index(size) : op.getType().getDimSize(0),
                              StorageKind::Heap);
  int64_t kept = std::min(old.sizes[0], fresh.sizes[0]);
  int64_t start = 0;
  fresh.slice(start, kept, 1).copyFrom(old.slice(start, kept, 1));
  freeBuffer(old);
  return fresh;
}

void extractMetadata(Machine &m, memref::ExtractStridedMetadataOp op) {
  View base = m.view(op.getSource());
  // The compiler chooses the layout of a tensor's buffer.
  auto ofLayout = [&](int64_t number) {
    Cell cell = Cell::of(number);
    bool isOpen = base.storage->kind == StorageKind::Borrowed &&
                  !op.getSource().getType().getLayout().isIdentity();
    cell.error = isOpen ? kUnbounded : 0;
    return cell;
  };
  m.define(op.getOffset(), ofLayout(std::exchange(base.offset, 0)));
  for (auto [result, size] : llvm::zip_equal(op.getSizes(), base.sizes))
    m.define(result, Cell::of(size));
  for (auto [result, stride] : llvm::zip_equal(op.getStrides(), base.strides))
    m.define(result, ofLayout(stride));
  base.sizes.clear();
  base.strides.clear();
  m.define(op.getBaseBuffer(), base);
}

template <typename Atomic>
void updateElement(Machine &m, Atomic op, function_ref<Datum(Datum)> update) {
  View memory = m.writable(op.getMemref());
  int64_t position = memory.locate(m.indices(op.getIndices()));
  Datum old = m.readElement(memory, position, op.getType());
  m.writeElement(memory, position, update(old));
  m.define(op, old);
}

} // namespace

void freeBuffer(const View &buffer) {
  Storage &memory = *buffer.storage;
  if (memory.kind != StorageKind::Heap && memory.kind != StorageKind::Borrowed)
    misuse("frees memory that was not allocated on the heap");
  if (!memory.isLive)
    misuse("frees memory that was already freed");
  memory.release();
}

View allocateBuffer(Machine &m, BaseMemRefType type, Sizes sizes, StorageKind kind,
                    ValueRange symbols) {
  View layout;
  layout.sizes = Point(sizes);
  auto ranked = dyn_cast<MemRefType>(type);
  // No op can tell where the elements of a layout that is not strided lie.
  if (!ranked || ranked.getLayout().isIdentity() ||
      failed(ranked.getStridesAndOffset(layout.strides, layout.offset))) {
    layout.strides = rowMajorStrides(sizes);
    layout.offset = 0;
  } else if (!symbols.empty()) {
    AffineMap map = ranked.getLayout().getAffineMap();
    Point origin(sizes.size(), 0);
    origin.append(m.indices(symbols));
    layout.offset = evaluate(map, origin).front();
    for (auto [index, stride] : llvm::zip(origin, layout.strides)) {
      index = 1;
      stride = evaluate(map, origin).front() - layout.offset;
      index = 0;
    }
  } else {
    int64_t extent = 1;
    for (auto [size, stride] : llvm::zip_equal(sizes, layout.strides))
      extent +=
          ShapedType::isDynamic(stride) ? 0 : countOf({size, std::abs(stride)}) - std::abs(stride);
    for (size_t dim = sizes.size(); dim-- > 0;)
      if (ShapedType::isDynamic(layout.strides[dim]))
        layout.strides[dim] =
            std::exchange(extent, countOf({std::max<int64_t>(extent, 0), sizes[dim]}));
    layout.offset = ShapedType::isDynamic(layout.offset) ? 0 : layout.offset;
  }
  auto [lowest, highest] = layout.count() > 0 ? layout.reach() : std::pair<int64_t, int64_t>(0, -1);
  lowest = std::min<int64_t>(lowest, 0);
  View buffer = m.allocate(type.getElementType(), highest + 1 - lowest);
  buffer.storage->kind = kind;
  buffer.base = -lowest * buffer.width;
  buffer.sizes = layout.sizes;
  buffer.strides = layout.strides;
  buffer.offset = layout.offset;
  return buffer;
}

StringRef combinerOf(uint64_t atomicKind) {
  StringRef kind = arith::stringifyAtomicRMWKind(static_cast<arith::AtomicRMWKind>(atomicKind));
  const ScalarRules &known = Rules::all().scalars;
  for (StringRef suffix : {"", "i"})
    if (auto found = known.find(("arith." + kind + suffix).str()); found != known.end())
      return found->getKey();
  return {};
}

void copyByDma(Machine &m, Value source, Sizes from, Value target, Sizes to,
               std::array<Value, 3> counts) {
  auto spaceOf = [](Value buffer) {
    auto space =
        dyn_cast_if_present<IntegerAttr>(cast<MemRefType>(buffer.getType()).getMemorySpace());
    return space ? space.getInt() : 0;
  };
  auto locateAfter = [](const View &buffer, Sizes start, int64_t distance) {
    Point point(start);
    for (size_t dim = point.size(); dim-- > 0;) {
      point[dim] += distance;
      distance = dim > 0 && buffer.sizes[dim] > 0 ? point[dim] / buffer.sizes[dim] : 0;
      point[dim] -= distance * buffer.sizes[dim];
    }
    return buffer.locate(point);
  };
  int64_t stride = counts[1] ? m.index(counts[1]) : 1, run = counts[2] ? m.index(counts[2]) : 1;
  if (run <= 0)
    undefined("has runs whose length is not positive");
  const View &in = m.view(source);
  View out = m.writable(target);
  // The stride is that of the slower memory, which has the lower number.
  bool stridesSource = spaceOf(source) <= spaceOf(target);
  for (int64_t element = 0; element < m.index(counts[0]); ++element) {
    int64_t spread = element / run * stride + element % run;
    out.copyElement(locateAfter(out, to, stridesSource ? element : spread), in,
                    locateAfter(in, from, stridesSource ? spread : element));
  }
}

void addBufferRules(Rules &rules) {
  using namespace memref;
  rules.add<AllocOp, AllocaOp>([](Machine &m, auto op) {
    bool isOnStack = isa<AllocaOp>(op.getOperation());
    View buffer =
        allocateBuffer(m, op.getType(), m.indices(op.getType().getShape(), op.getDynamicSizes()),
                       isOnStack ? StorageKind::Stack : StorageKind::Heap, op.getSymbolOperands());
    if (isOnStack)
      m.stack.push_back(buffer.storage);
    m.define(op, buffer);
  });
  rules.add<AllocaScopeOp>([](Machine &m, auto op) {
    m.inStackScope([&] { m.define(op.getResults(), m.run(op.getBodyRegion(), {})); });
  });
  rules.add<ReallocOp>([](Machine &m, auto op) { m.define(op, reallocate(m, op)); });
  rules.add<DeallocOp>([](Machine &m, auto op) { freeBuffer(m.view(op.getMemref())); });
  rules.add<GetGlobalOp>([](Machine &m, auto op) { m.define(op, globalBuffer(m, op)); });
  rules.add<ml_program::GlobalLoadOp, ml_program::GlobalLoadConstOp>(
      [](Machine &m, auto op) { loadGlobal(m, op); });
  rules.add<ml_program::GlobalStoreOp>(
      [](Machine &m, auto op) { m.statics[globalOf(m, op)] = m.lanes(op.getValue()); });

  rules.add<LoadOp>([](Machine &m, auto) { m.loadElement(); });
  rules.add<StoreOp>([](Machine &m, auto op) {
    const View &memory = m.view(op->getOperand(1));
    memory.requireWritable();
    m.writeElement(memory, m.locateIndexed(memory), m.at(m.step->operands.front()));
  });
  rules.add<CopyOp>([](Machine &m, auto op) {
    requireSameSizes(m.view(op.getSource()).sizes, m.view(op.getTarget()).sizes);
    m.view(op.getTarget()).copyFrom(m.view(op.getSource()));
  });
  rules.add<AtomicRMWOp>([](Machine &m, AtomicRMWOp op) {
    updateElement(m, op, [&](const Datum &old) {
      StringRef name = combinerOf(static_cast<uint64_t>(op.getKind()));
      const Cell &given = m.at(op.getValue()).cell;
      return name.empty() ? given : m.scalar(name, 2, op.getType())(old.cell, given);
    });
  });
  rules.add<GenericAtomicRMWOp>([](Machine &m, GenericAtomicRMWOp op) {
    updateElement(m, op,
                  [&](const Datum &old) { return m.run(op.getAtomicBody(), {old}).front(); });
  });
  rules.add<DmaStartOp>([](Machine &m, DmaStartOp op) {
    copyByDma(m, op.getSrcMemRef(), m.indices(op.getSrcIndices()), op.getDstMemRef(),
              m.indices(op.getDstIndices()),
              {op.getNumElements(), op.getStride(), op.getNumElementsPerStride()});
  });
  rules.add<DmaWaitOp, PrefetchOp>([](Machine &, auto) {});

  rules.add<AssumeAlignmentOp, DistinctObjectsOp, MemorySpaceCastOp>(
      [](Machine &m, Operation *op) { m.define(op->getResults(), m.take(op->getOperands())); });
  rules.add<CastOp>([](Machine &m, auto op) {
    if (const Datum &source = m.at(op.getSource()); source.cell.isKnown())
      defineBuffer(m, op, source.view);
    else
      m.define(op, source);
  });
  rules.add<SubViewOp>([](Machine &m, auto op) {
    m.define(op, takeSlice(m, op, m.view(op.getSource()), op.getType()));
  });
  rules.add<ReinterpretCastOp>([](Machine &m, auto op) {
    View result = m.view(op.getSource());
    result.offset = m.indices(op.getStaticOffsets(), op.getOffsets()).front();
    result.sizes = m.indices(op.getStaticSizes(), op.getSizes());
    result.strides = m.indices(op.getStaticStrides(), op.getStrides());
    defineBuffer(m, op, result);
  });
  rules.add<TransposeOp>([](Machine &m, auto op) {
    View result = m.view(op.getIn());
    result.sizes = evaluate(op.getPermutation(), result.sizes);
    result.strides = evaluate(op.getPermutation(), result.strides);
    m.define(op, result);
  });
  rules.add<ViewOp>([](Machine &m, auto op) { m.define(op, viewBytes(m, op)); });
  rules.add<ExtractStridedMetadataOp>([](Machine &m, auto op) { extractMetadata(m, op); });
  // Only whether two addresses are equal has a meaning.
  rules.add<ExtractAlignedPointerAsIndexOp>([](Machine &m, auto op) {
    const View &buffer = m.view(op.getSource());
    m.define(op, Cell{.bits = std::bit_cast<uintptr_t>(buffer.storage.get()) * 4096 + buffer.base});
  });
}

} // namespace pleat::reference

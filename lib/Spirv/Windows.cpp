// Vulkan's memory is typed. A storage buffer gets a window for each type of access, on one binding.
// Other memory has a single window: of its elements if all accesses agree on them, or else of
// words. What the device cannot store lies in words too, and a store of part of one is atomic, as
// other invocations may be storing the rest.

#include "Dialect/Device/Ops.h"
#include "Spirv/KernelAccess.h"
#include "Spirv/KernelBuilder.h"
#include "Spirv/Steps.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::vulkan {

namespace {

constexpr int64_t kMaxLanes = 4;
/// One instruction lists the cells of a constant, and has at most 65,535 words.
constexpr int64_t kMaxConstantCells = 65532;

/// An access as one of a run of plain numbers: an index is two words, a complex number two floats,
/// and an i1 a byte.
struct UnitRun {
  KernelAccess access;
  Value root;
  Type unit;
  int64_t count = 0;
  /// In units.
  Value position;
  /// It falls into aligned pieces of this many units.
  int64_t piece = 1;
};

struct Root {
  Space space = Space::Private;
  int binding = 0;
  /// Of the single window of other memory than a buffer.
  Type scalar;
  int64_t lanes = 1;
  llvm::MapVector<Type, Value> windows;
  bool isRead = false;
  bool isWritten = false;
};

class Windows {
public:
  Windows(Kernel &kernel, const Device &device)
      : kernel(kernel), device(device), entry(kernel.function.front()), b(&entry.front()),
        word(b.getI32Type()) {}

  LogicalResult open() {
    if (failed(takeArguments()))
      return failure();
    std::vector<UnitRun> runs;
    std::vector<KernelAccess> matrices;
    for (Operation *op : collect<Operation *>(kernel.function)) {
      std::optional<KernelAccess> access = KernelAccess::of(op);
      if (!access)
        continue;
      if (isa<pleat::device::MatrixType>(access->type)) {
        matrices.push_back(*access);
        continue;
      }
      if (isa<VectorType>(getElementTypeOrSelf(access->memory->get())))
        return refuse(op,
                      "its elements are vectors of " + spell(getElementTypeOrSelf(access->type)));
      if (failed(note(runs.emplace_back(describe(*access)))))
        return failure();
    }
    for (const UnitRun &run : runs)
      widenCells(run);
    // Positions may depend on what earlier accesses give, so those go last.
    auto results = llvm::map_to_vector(runs, [&](const UnitRun &run) { return rewrite(run); });
    for (auto [run, result] : llvm::zip_equal(runs, results))
      run.access.op->replaceAllUsesWith(result);
    for (const UnitRun &run : runs)
      run.access.op->erase();
    for (KernelAccess &access : matrices)
      countInCells(access);
    return finish();
  }

private:
  LogicalResult takeArguments() {
    int buffers = 0;
    for (BlockArgument argument : entry.getArguments()) {
      Type type = argument.getType();
      if (isa<MemRefType>(type)) {
        roots[argument] = {Space::Buffer, buffers++};
      } else if (!type.isIntOrIndexOrFloat()) {
        return emitError(argument.getLoc(), "a kernel cannot take ") << type;
      } else if (widthOf(type) < 32) {
        b.setInsertionPointToStart(&entry);
        Value old = UnrealizedConversionCastOp::create(b, type, ValueRange()).getResult(0);
        argument.replaceAllUsesWith(old);
        argument.setType(word);
        replaceOp(old.getDefiningOp(), b.fromBits(argument, type));
      }
    }
    return success();
  }

  UnitRun describe(const KernelAccess &access) {
    b.moveTo(access.op);
    Type element = getElementTypeOrSelf(access.type);
    auto complex = dyn_cast<ComplexType>(element);
    Type unit = complex ? complex.getElementType() : element.isIndex() ? word : element;
    int64_t bytes = bytesOf(unit);
    if (!isa<FloatType>(unit) || (!isNative(device, unit) && bytes <= 2))
      unit = b.getIntegerType(8 * bytes);
    int64_t each = bytesOf(element) / bytes;
    UnitRun run{access, access.memory->get().getDefiningOp()->getOperand(0), unit,
                each * countLanes(access.type),
                b.with<arith::MulIOp>(access.indices[0].get(), each)};
    int64_t promised = static_cast<int64_t>(access.alignment) / bytes;
    run.piece = static_cast<int64_t>(llvm::MinAlign(std::max(multiples.of(run.position), promised),
                                                    llvm::MinAlign(run.count, kMaxLanes)));
    return run;
  }

  LogicalResult note(const UnitRun &run) {
    Root &root = roots[run.root];
    auto space = dyn_cast_if_present<gpu::AddressSpaceAttr>(
        cast<MemRefType>(run.root.getType()).getMemorySpace());
    if (root.space != Space::Buffer && space && space.getValue() == gpu::AddressSpace::Workgroup)
      root.space = Space::Workgroup;
    root.isRead |= !run.access.stored;
    root.isWritten |= run.access.stored || run.access.isAtomic;
    bool isShared = run.access.isAtomic && root.space != Space::Private;
    if (isShared && run.count * widthOf(run.unit) > 32)
      return refuse(run.access.op, "an atomic update may have at most 32 bits");
    bool needsWords = isShared || (widthOf(run.unit) < 32 && !isNative(device, run.unit));
    root.scalar = needsWords || (root.scalar && root.scalar != run.unit) ? word : run.unit;
    return success();
  }

  /// The scalar of the cells that `run` goes through.
  Type getScalar(const UnitRun &run) {
    const Root &root = roots[run.root];
    if (root.space != Space::Buffer)
      return root.scalar;
    unsigned width = widthOf(run.unit);
    bool isStorable = width >= 32 || (isNative(device, run.unit) &&
                                      (width == 8 ? device.hasStorage8 : device.hasStorage16));
    return isStorable && !run.access.isAtomic ? run.unit : word;
  }

  void widenCells(const UnitRun &run) {
    Root &root = roots[run.root];
    if (root.space == Space::Workgroup)
      root.lanes = std::clamp<int64_t>(run.piece * widthOf(run.unit) / widthOf(root.scalar),
                                       root.lanes, kMaxLanes);
  }

  struct CellAddress {
    Value window;
    Values indices;
  };

  /// Where `lanes` scalars lie, from the one at `position`. Null if no cell has that many.
  CellAddress locate(const UnitRun &run, Value position, int64_t lanes) {
    Root &root = roots[run.root];
    int64_t row = root.space == Space::Buffer ? lanes : root.lanes;
    if (lanes != 1 && lanes != row)
      return {};
    Type scalar = getScalar(run);
    Value &window = root.windows[withLanes(scalar, row)];
    if (!window)
      window = entry.addArgument(row == 1 ? MemRefType::get(ShapedType::kDynamic, scalar)
                                          : MemRefType::get({ShapedType::kDynamic, row}, scalar),
                                 b.getLoc());
    if (row == 1)
      return {window, {position}};
    return {window,
            {b.with<arith::ShRUIOp>(position, llvm::Log2_64(row)),
             lanes == 1 ? b.with<arith::AndIOp>(position, row - 1) : b.index(0)}};
  }

  /// Loads a `type` of whole scalars, or stores `value`.
  Value transfer(const UnitRun &run, Value position, Type type, Value value) {
    int64_t lanes = countLanes(type);
    CellAddress place = locate(run, position, lanes);
    if (!place.window)
      return inPieces(type, 1, value, [&](int64_t lane, Type scalar, Value part) {
        return transfer(run, b.with<arith::AddIOp>(position, lane), scalar, part);
      });
    if (!value)
      return lanes == 1 ? memref::LoadOp::create(b, place.window, place.indices).getResult()
                        : vector::LoadOp::create(b, type, place.window, place.indices);
    if (lanes == 1)
      memref::StoreOp::create(b, value, place.window, place.indices);
    else
      vector::StoreOp::create(b, value, place.window, place.indices);
    return {};
  }

  /// Hands `visit` each `piece` lanes of `value`, or joins the pieces that it gives.
  Value inPieces(Type type, int64_t piece, Value value,
                 function_ref<Value(int64_t, Type, Value)> visit) {
    Type part = withLanes(getElementTypeOrSelf(type), piece);
    if (part == type)
      return visit(0, type, value);
    Values lanes;
    for (int64_t first = 0; first < countLanes(type); first += piece)
      if (Value loaded = visit(first, part, value ? b.slice(value, first, piece) : value))
        lanes.append(b.lanesOf(loaded));
    return value ? Value() : b.join(lanes, type);
  }

  /// Some of the bits of a word.
  struct Field {
    CellAddress place;
    Value shift;
    Type type;
  };

  Field findField(const UnitRun &run, Value position, Type type) {
    int64_t perWord = 32 / widthOf(run.unit);
    Value within = b.resize(b.with<arith::AndIOp>(position, perWord - 1), word);
    return {locate(run, b.with<arith::ShRUIOp>(position, llvm::Log2_64(perWord)), 1),
            b.with<arith::MulIOp>(within, widthOf(run.unit)), type};
  }

  Type bitsLike(Type type) { return b.getIntegerType(countLanes(type) * widthOf(type)); }

  Value extract(const Field &field, Value whole) {
    return b.repack(b.resize(b.make<arith::ShRUIOp>(whole, field.shift), bitsLike(field.type)),
                    field.type);
  }

  /// `value` in its place, in a word of zeros.
  Value spread(const Field &field, Value value) {
    return b.make<arith::ShLIOp>(b.resize(b.repack(value, bitsLike(value.getType())), word),
                                 field.shift);
  }

  /// Ones in all other bits of the word.
  Value getOthers(const Field &field) {
    return b.with<arith::XOrIOp>(spread(field, b.integer(bitsLike(field.type), -1)), -1);
  }

  Value insert(const Field &field, Value value, Value whole) {
    return b.make<arith::OrIOp>(b.make<arith::AndIOp>(whole, getOthers(field)),
                                spread(field, value));
  }

  Value transferPiece(const UnitRun &run, Value position, Type type, Value value) {
    Type scalar = getScalar(run);
    unsigned from = widthOf(run.unit);
    unsigned to = widthOf(scalar);
    if (int64_t lanes = countLanes(type) * from / to; lanes > 0) {
      Type cells = withLanes(scalar, lanes);
      Value first = from > to ? b.with<arith::MulIOp>(position, from / to)
                              : b.with<arith::ShRUIOp>(position, llvm::Log2_32(to / from));
      Value loaded = transfer(run, first, cells, value ? b.repack(value, cells) : value);
      return value ? loaded : b.repack(loaded, type);
    }
    Field field = findField(run, position, type);
    auto [window, indices] = field.place;
    if (!value)
      return extract(field, memref::LoadOp::create(b, window, indices));
    if (roots[run.root].space == Space::Private) {
      Value whole = insert(field, value, memref::LoadOp::create(b, window, indices));
      memref::StoreOp::create(b, whole, window, indices);
    } else {
      memref::AtomicRMWOp::create(b, arith::AtomicRMWKind::andi, getOthers(field), window, indices);
      memref::AtomicRMWOp::create(b, arith::AtomicRMWKind::ori, spread(field, value), window,
                                  indices);
    }
    return {};
  }

  Value toUnits(const UnitRun &run, Value value) {
    Type element = getElementTypeOrSelf(value);
    Values lanes;
    if (isa<ComplexType>(element)) {
      lanes = {toUnits(run, complex::ReOp::create(b, value)),
               toUnits(run, complex::ImOp::create(b, value))};
    } else if (element.isIndex()) {
      Value low = b.resize(value, word, /*isSigned=*/true);
      lanes = {low, b.with<arith::ShRSIOp>(low, 31)};
    } else {
      bool isSigned = element.isInteger() && !element.isInteger(1) && !element.isUnsignedInteger();
      return element == run.unit ? value : b.resize(b.bitsOf(value), run.unit, isSigned);
    }
    return b.join(lanes, withLanes(run.unit, run.count));
  }

  Value fromUnits(Value units, Type type) {
    Type element = getElementTypeOrSelf(type);
    if (auto complex = dyn_cast<ComplexType>(element)) {
      Values parts = b.lanesOf(units);
      return complex::CreateOp::create(b, type, fromUnits(parts[0], complex.getElementType()),
                                       fromUnits(parts[1], complex.getElementType()));
    }
    if (element.isIndex())
      return b.resize(b.lanesOf(units).front(), element, /*isSigned=*/true);
    if (element != getElementTypeOrSelf(units))
      units = b.fromBits(units, element);
    return units.getType() == type ? units : b.join(b.lanesOf(units), type);
  }

  Value transferAll(const UnitRun &run, Value value) {
    Value units = inPieces(withLanes(run.unit, run.count), run.piece,
                           value ? b.slice(toUnits(run, value), 0, run.count) : value,
                           [&](int64_t first, Type type, Value part) {
                             return transferPiece(run, b.with<arith::AddIOp>(run.position, first),
                                                  type, part);
                           });
    return value ? units : fromUnits(units, run.access.type);
  }

  /// What an atomic op makes of the element `old`.
  Value update(Operation *op, Value old) {
    auto simple = dyn_cast<memref::AtomicRMWOp>(op);
    if (!simple)
      return b.cloneBlock(op->getRegion(0).front(), old).front();
    if (simple.getKind() == arith::AtomicRMWKind::assign)
      return simple.getValue();
    return arith::getReductionOp(simple.getKind(), b, b.getLoc(), old, simple.getValue());
  }

  Value rewriteAtomic(const UnitRun &run) {
    Operation *op = run.access.op;
    if (roots[run.root].space == Space::Private) {
      Value old = transferAll(run, {});
      transferAll(run, update(op, old));
      return old;
    }
    Field field = findField(run, run.position, withLanes(run.unit, run.count));
    auto [window, indices] = field.place;
    auto simple = dyn_cast<memref::AtomicRMWOp>(op);
    if (simple && simple.getType() == word && simple.getKind() != arith::AtomicRMWKind::muli)
      return memref::AtomicRMWOp::create(b, simple.getKind(), simple.getValue(), window, indices);
    auto generic = memref::GenericAtomicRMWOp::create(b, window, indices);
    b.setInsertionPointToStart(&generic.getAtomicBody().front());
    Value whole = generic.getCurrentValue();
    Value next = update(op, fromUnits(extract(field, whole), run.access.type));
    memref::AtomicYieldOp::create(b, insert(field, toUnits(run, next), whole));
    b.setInsertionPointAfter(generic);
    return fromUnits(extract(field, generic), run.access.type);
  }

  Values rewrite(const UnitRun &run) {
    b.moveTo(run.access.op);
    Value result = run.access.isAtomic ? rewriteAtomic(run) : transferAll(run, run.access.stored);
    return result ? Values{result} : Values();
  }

  /// A matrix lies in cells of any type. Other accesses have made the window of its tile.
  void countInCells(KernelAccess &access) {
    b.moveTo(access.op);
    Value memory = access.memory->get();
    Root &root = roots[memory.getDefiningOp()->getOperand(0)];
    auto [cell, window] = root.windows.front();
    int64_t elements = bytesOf(cell) / bytesOf(getElementTypeOrSelf(memory));
    access.indices[0].set(b.with<arith::ShRUIOp>(access.indices[0].get(), llvm::Log2_64(elements)));
    access.memory->set(window);
    access.op->setAttr(
        "pitch",
        b.getI64IntegerAttr(access.op->getAttrOfType<IntegerAttr>("pitch").getInt() / elements));
  }

  static LogicalResult fill(Window &window, memref::GetGlobalOp op) {
    if (window.cells > kMaxConstantCells)
      return refuse(op, "a constant in a kernel may have at most " + Twine(kMaxConstantCells) +
                            " elements");
    std::string bytes = layOutConstant(op);
    bytes.resize(window.cells * bytesOf(window.cell));
    window.contents = DenseElementsAttr::getFromRawBuffer(
        RankedTensorType::get(window.cells, window.cell), {bytes.data(), bytes.size()});
    return success();
  }

  LogicalResult finish() {
    std::array<int64_t, 3> used{};
    for (auto &[memory, root] : roots) {
      for (auto [cell, argument] : root.windows) {
        Window &window = kernel.windows[argument] = {
            root.space,     cell,
            root.binding,   root.isRead,
            root.isWritten, kernel.mayAlias || (root.isWritten && root.windows.size() > 1)};
        if (root.space == Space::Buffer)
          continue;
        window.cells =
            std::max<int64_t>(llvm::divideCeilSigned(bytesOfArray(memory), bytesOf(cell)), 1);
        bool isShared = root.space == Space::Workgroup;
        int64_t limit = isShared ? device.sharedMemoryBytes : device.privateMemoryBytes;
        if ((used[llvm::to_underlying(root.space)] += window.cells * bytesOf(cell)) > limit)
          return emitError(memory.getLoc())
                 << "this kernel needs more than the " << limit << " bytes of memory that "
                 << (isShared ? "a workgroup" : "an invocation") << " has on the device";
        if (auto global = memory.getDefiningOp<memref::GetGlobalOp>();
            global && failed(fill(window, global)))
          return failure();
      }
    }
    return success();
  }

  Kernel &kernel;
  const Device &device;
  Block &entry;
  KernelBuilder b;
  Type word;
  Multiples multiples;
  llvm::MapVector<Value, Root> roots;
};

} // namespace

LogicalResult openWindows(Kernel &kernel, const Device &device) {
  return Windows(kernel, device).open();
}

} // namespace pleat::vulkan

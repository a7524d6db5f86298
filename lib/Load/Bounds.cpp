// --check-bounds. The checks go into the source program, so that they name the user's own ops.
// The operands of linalg ops are checked in any case, by `normalize`.

#include "Load/Load.h"
#include "Support/Sizes.h"
#include "Support/Steps.h"
#include "pleat/Dialect/Abstract/Abstract.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat {
namespace {

using arith::CmpIPredicate;

/// Emits the checks for one op, just before it.
class Checker {
public:
  explicit Checker(Operation *op) : op(op), b(op->getLoc(), op) {
    // Nothing but writes may stand in the terminator of a forall or the region of a mask.
    if (isa<scf::InParallelOp, vector::MaskOp>(op->getParentOp()))
      b.setInsertionPoint(op->getParentOp());
  }

  void element(Value base, ValueRange indices) {
    for (auto [dim, index] : llvm::enumerate(indices))
      require(inRange(index, size(base, dim)), base, dim);
  }

  /// The lanes of `mask`, or all lanes, read consecutive elements along the last dimensions.
  void block(Value base, ValueRange indices, VectorType vector, Value mask = {}) {
    ArrayRef<int64_t> shape = vector.getShape();
    auto type = cast<ShapedType>(base.getType());
    if (isa<VectorType>(type.getElementType()) || std::cmp_less(indices.size(), shape.size()))
      return element(base, indices);
    size_t leading = indices.size() - shape.size();
    for (auto [dim, index] : llvm::enumerate(indices))
      lanes(base, dim, index, mask, vector,
            dim < leading ? std::nullopt : std::optional(dim - leading));
  }

  void transfer(VectorTransferOpInterface transfer) {
    if (isa<VectorType>(transfer.getShapedType().getElementType()))
      return;
    // The mask of a transfer is in the order of memory, without broadcast dimensions.
    Value mask = transfer.getMask();
    if (auto masking = dyn_cast<vector::MaskOp>(op->getParentOp()))
      mask = masking.getMask();
    AffineMap map = transfer.getPermutationMap();
    VectorType maskType = vector::inferTransferOpMaskType(transfer.getVectorType(), map);
    size_t maskDim = 0;
    for (auto [dim, index] : llvm::enumerate(transfer.getIndices())) {
      std::optional<unsigned> along = map.getResultPosition(b.getAffineDimExpr(dim));
      if (!along)
        lanes(transfer.getBase(), dim, index, mask, maskType, std::nullopt);
      else if (transfer.isDimInBounds(*along))
        lanes(transfer.getBase(), dim, index, mask, maskType, maskDim++);
      else
        ++maskDim;
    }
  }

  /// A gather may leave its row, so what counts is the position in the whole buffer.
  void gather(Value base, ValueRange offsets, Value indices, Value mask) {
    Value position = constant(0);
    Value total = constant(1);
    for (auto [dim, offset] : llvm::enumerate(offsets)) {
      Value extent = size(base, dim);
      position = arith::AddIOp::create(b, arith::MulIOp::create(b, position, extent), offset);
      total = arith::MulIOp::create(b, total, extent);
    }
    auto type = cast<VectorType>(indices.getType()).clone(b.getIndexType());
    if (indices.getType() != type)
      indices = arith::IndexCastOp::create(b, type, indices);
    Value positions = arith::AddIOp::create(b, splat(position, type), indices);
    require(allLanes(inRange(positions, splat(total, type)), mask),
            "reaches outside " + spell(base.getType()));
  }

  /// As many consecutive elements as `mask` has set lanes.
  void packed(Value base, ValueRange indices, Value mask) {
    auto type = cast<VectorType>(mask.getType()).clone(b.getIndexType());
    Value count = reduce(vector::CombiningKind::ADD, arith::IndexCastUIOp::create(b, type, mask),
                         constant(0));
    Value none = compare(CmpIPredicate::eq, count, constant(0));
    for (auto [dim, index] : llvm::enumerate(indices)) {
      Value length = dim + 1 == indices.size() ? count : constant(1);
      require(arith::OrIOp::create(b, none, spans(index, length, constant(1), size(base, dim))),
              base, dim);
    }
  }

  void slice(Value base, OffsetSizeAndStrideOpInterface slice) {
    for (auto [dim, offset, length, stride] :
         llvm::enumerate(slice.getMixedOffsets(), slice.getMixedSizes(), slice.getMixedStrides())) {
      Value empty = compare(CmpIPredicate::eq, value(length), constant(0));
      Value fits = spans(value(offset), value(length), value(stride), size(base, dim));
      require(arith::OrIOp::create(b, empty, fits), base, dim);
    }
  }

  /// Dynamic sizes must describe the tensor that is inserted.
  template <typename Insert>
  void insertion(Insert insert) {
    slice(insert.getDest(), insert);
    llvm::SmallBitVector dropped = insert.getDroppedDims();
    size_t next = 0;
    for (auto [dim, length] : llvm::enumerate(insert.getMixedSizes()))
      if (!dropped.test(dim))
        require(compare(CmpIPredicate::eq, value(length), size(insert.getSource(), next++)),
                "is given a source of another size in dimension " + std::to_string(dim));
  }

  template <typename Expand>
  void expansion(Expand expand) {
    SmallVector<OpFoldResult> sizes =
        getMixedValues(expand.getStaticOutputShape(), expand.getOutputShape(), b);
    for (auto [dim, group] : llvm::enumerate(expand.getReassociationIndices())) {
      Value count = constant(1);
      for (int64_t part : group)
        count = b.createOrFold<arith::MulIOp>(count, value(sizes[part]));
      require(compare(CmpIPredicate::eq, count, size(expand.getSrc(), dim)),
              "is given sizes that do not make up dimension " + std::to_string(dim));
    }
  }

  void position(VectorType type, ArrayRef<OpFoldResult> position) {
    for (auto [dim, index] : llvm::enumerate(position))
      if (auto dynamic = dyn_cast<Value>(index))
        require(inRange(dynamic, createVectorSize(b, type, dim)), outOfRange(type, dim));
  }

  void refinement(Value source, Type target) {
    auto type = dyn_cast<RankedShaped>(target);
    if (!type)
      return;
    std::string message = "is given a value that is no " + spell(type);
    Value rank = createRankOp(b, b.getLoc(), source);
    require(compare(CmpIPredicate::eq, rank, constant(type.getRank())), message);
    for (auto [dim, extent] : llvm::enumerate(type.getShape()))
      if (std::optional<int64_t> stated = extent.tryGetSize())
        require(compare(CmpIPredicate::eq, size(source, dim), constant(*stated)), message);
  }

  void copy(memref::CopyOp copy) {
    auto type = dyn_cast<MemRefType>(copy.getSource().getType());
    for (int64_t dim = 0; type && dim < type.getRank(); ++dim)
      require(compare(CmpIPredicate::eq, size(copy.getSource(), dim), size(copy.getTarget(), dim)),
              "is given buffers that differ in dimension " + std::to_string(dim));
  }

private:
  Value constant(int64_t number) { return arith::ConstantIndexOp::create(b, number); }
  Value value(OpFoldResult size) { return getValueOrCreateConstantIndexOp(b, b.getLoc(), size); }
  Value reduce(vector::CombiningKind kind, Value vector, Value start) {
    if (cast<VectorType>(vector.getType()).getRank() == 0)
      return vector::ExtractOp::create(b, vector);
    SmallVector<bool> all(cast<VectorType>(vector.getType()).getRank(), true);
    return vector::MultiDimReductionOp::create(b, vector, start, all, kind);
  }

  Value splat(Value scalar, VectorType type) {
    return vector::BroadcastOp::create(b, type, scalar);
  }

  Value size(Value base, size_t dim) {
    return createDimOp(b, b.getLoc(), base, static_cast<int64_t>(dim));
  }

  Value compare(CmpIPredicate predicate, Value left, Value right) {
    return b.createOrFold<arith::CmpIOp>(predicate, left, right);
  }

  Value inRange(Value index, Value size) { return compare(CmpIPredicate::ult, index, size); }

  Value spans(Value offset, Value length, Value stride, Value size) {
    Value steps = arith::SubIOp::create(b, length, constant(1));
    Value last = arith::AddIOp::create(b, offset, arith::MulIOp::create(b, steps, stride));
    Value endsFit = arith::AndIOp::create(b, inRange(offset, size), inRange(last, size));
    return arith::AndIOp::create(b, endsFit, compare(CmpIPredicate::sge, steps, constant(0)));
  }

  /// Whether `holds` is true in every lane that `mask` enables.
  Value allLanes(Value holds, Value mask) {
    auto type = cast<VectorType>(mask.getType());
    Value yes = arith::ConstantIntOp::create(b, 1, 1);
    return reduce(vector::CombiningKind::AND,
                  arith::SelectOp::create(b, mask, holds, splat(yes, type)), yes);
  }

  /// Checks dimension `dim` of `base`, which dimension `along` of a vector walks from `index`.
  void lanes(Value base, size_t dim, Value index, Value mask, VectorType shape,
             std::optional<size_t> along) {
    if (!mask)
      return require(spans(index, along ? createVectorSize(b, shape, *along) : constant(1),
                           constant(1), size(base, dim)),
                     base, dim);
    auto type = cast<VectorType>(mask.getType()).clone(b.getIndexType());
    Value indices = splat(index, type);
    if (along) {
      SmallVector<int64_t> sizes(type.getRank(), 1);
      SmallVector<bool> scales(type.getRank());
      sizes[*along] = shape.getDimSize(*along);
      scales[*along] = shape.getScalableDims()[*along];
      Value ramp = vector::ShapeCastOp::create(
          b, VectorType::get(sizes, b.getIndexType(), scales),
          vector::StepOp::create(b,
                                 VectorType::get(sizes[*along], b.getIndexType(), scales[*along])));
      indices = arith::AddIOp::create(b, indices, splat(ramp, type));
    }
    require(allLanes(inRange(indices, splat(size(base, dim), type)), mask), base, dim);
  }

  static std::string outOfRange(Type type, size_t dim) {
    return "is out of range in dimension " + std::to_string(dim) + " of " + spell(type);
  }

  void require(Value holds, Value base, size_t dim) {
    require(holds, outOfRange(base.getType(), dim));
  }

  void require(Value holds, const std::string &fault) {
    if (!matchPattern(holds, m_One()))
      cf::AssertOp::create(b, holds, ("'" + op->getName().getStringRef() + "' " + fault).str());
  }

  Operation *op;
  ImplicitLocOpBuilder b;
};

void check(Operation *root) {
  Checker checker(root);
  llvm::TypeSwitch<Operation *>(root)
      .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(
          [&](auto op) { checker.element(op.getMemref(), op.getIndices()); })
      .Case([&](tensor::ExtractOp op) { checker.element(op.getTensor(), op.getIndices()); })
      .Case([&](tensor::InsertOp op) { checker.element(op.getDest(), op.getIndices()); })
      .Case<vector::LoadOp, vector::StoreOp>(
          [&](auto op) { checker.block(op.getBase(), op.getIndices(), op.getVectorType()); })
      .Case<vector::MaskedLoadOp, vector::MaskedStoreOp>([&](auto op) {
        checker.block(op.getBase(), op.getIndices(), op.getVectorType(), op.getMask());
      })
      .Case<vector::ExpandLoadOp, vector::CompressStoreOp>(
          [&](auto op) { checker.packed(op.getBase(), op.getIndices(), op.getMask()); })
      .Case<vector::GatherOp, vector::ScatterOp>([&](auto op) {
        checker.gather(op.getBase(), op.getOffsets(), op.getIndices(), op.getMask());
      })
      .Case([&](VectorTransferOpInterface op) { checker.transfer(op); })
      .Case([&](vector::ExtractOp op) {
        checker.position(op.getSourceVectorType(), op.getMixedPosition());
      })
      .Case([&](vector::InsertOp op) {
        checker.position(op.getDestVectorType(), op.getMixedPosition());
      })
      .Case<memref::SubViewOp, tensor::ExtractSliceOp>(
          [&](auto op) { checker.slice(op.getSource(), op); })
      .Case<tensor::InsertSliceOp, tensor::ParallelInsertSliceOp>(
          [&](auto op) { checker.insertion(op); })
      .Case<memref::ExpandShapeOp, tensor::ExpandShapeOp>([&](auto op) { checker.expansion(op); })
      .Case<memref::CastOp, tensor::CastOp>(
          [&](auto op) { checker.refinement(op.getSource(), op.getType()); })
      .Case([&](abstract::CastOp op) { checker.refinement(op.getSource(), op.getType()); })
      .Case([&](memref::CopyOp op) { checker.copy(op); });
}

} // namespace

void insertBoundsChecks(ModuleOp module) {
  for (Operation *op : collect<Operation *>(module))
    if (op != module)
      check(op);
}

} // namespace pleat

#include "Registers/Registers.h"

#include "Support/Steps.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat {
namespace {

/// Calls `visit` with the position of each row of `type`, and with `indices` moved to that row.
void forEachRow(ImplicitLocOpBuilder &b, VectorType type, ValueRange indices,
                function_ref<void(ArrayRef<int64_t>, ValueRange)> visit) {
  ArrayRef<int64_t> outer = type.getShape().drop_back();
  SmallVector<int64_t> strides = computeStrides(outer);
  for (int64_t row : llvm::seq(llvm::product_of(outer))) {
    SmallVector<int64_t> position = delinearize(row, strides);
    SmallVector<Value> moved(indices);
    for (auto [index, step] : llvm::zip(llvm::drop_begin(llvm::reverse(moved)),
                                        llvm::reverse(position)))
      index = b.createOrFold<arith::AddIOp>(index, arith::ConstantIndexOp::create(b, step));
    visit(position, moved);
  }
}

/// Splits an access of several rows: each vector operand gives its row to a copy of the op.
template <typename Op>
LogicalResult splitIntoRows(Op op, PatternRewriter &rewriter) {
  VectorType type = op.getVectorType();
  if (type.getRank() < 2)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  if constexpr (llvm::is_one_of<Op, LoadOp, StoreOp>::value) {
    if (op.getMemRefType().getElementType() == type) {
      if constexpr (std::is_same_v<Op, LoadOp>)
        rewriter.replaceOpWithNewOp<memref::LoadOp>(op, op.getBase(), op.getIndices());
      else
        rewriter.replaceOpWithNewOp<memref::StoreOp>(op, op.getValueToStore(), op.getBase(),
                                                     op.getIndices());
      return success();
    }
  }
  SmallVector<Value> result;
  if (op->getNumResults() == 1)
    result.push_back(ub::PoisonOp::create(b, type));
  // The rows of a scatter differ in their index vectors alone.
  ValueRange indices;
  if constexpr (!std::is_same_v<Op, ScatterOp>)
    indices = op.getIndices();
  forEachRow(b, type, indices, [&](ArrayRef<int64_t> position, ValueRange moved) {
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      operands.push_back(isa<VectorType>(operand.getType())
                             ? b.createOrFold<ExtractOp>(operand, position)
                             : operand);
    auto row = cast<Op>(b.clone(*op));
    row->setOperands(operands);
    row.setAlignment(std::nullopt);
    if constexpr (!std::is_same_v<Op, ScatterOp>)
      row.getIndicesMutable().assign(moved);
    for (Value &whole : result) {
      row->getResult(0).setType(withShape(type, type.getShape().back()));
      whole = InsertOp::create(b, row->getResult(0), whole, position);
    }
  });
  rewriter.replaceOp(op, result);
  return success();
}

bool hasUnitStride(Value base) {
  auto type = dyn_cast<MemRefType>(base.getType());
  return !type || type.isLastDimUnitStride();
}

/// A 1-D view that starts at `base[offsets]`, and `lanes`, which count along dimension `dim`,
/// scaled to count its elements.
std::pair<Value, Value> flatten(ImplicitLocOpBuilder &b, Value base, ValueRange offsets,
                                Value lanes, std::optional<unsigned> dim) {
  auto metadata = memref::ExtractStridedMetadataOp::create(b, base);
  Value start = metadata.getOffset();
  for (auto [offset, stride] : llvm::zip_equal(offsets, metadata.getStrides()))
    start = arith::AddIOp::create(b, start, arith::MulIOp::create(b, offset, stride));
  auto type = cast<VectorType>(lanes.getType()).clone(b.getIndexType());
  if (lanes.getType() != type)
    lanes = arith::IndexCastOp::create(b, type, lanes);
  if (dim)
    lanes =
        arith::MulIOp::create(b, lanes, BroadcastOp::create(b, type, metadata.getStrides()[*dim]));
  OpFoldResult one = b.getIndexAttr(1);
  Value view = memref::ReinterpretCastOp::create(b, metadata.getBaseBuffer(), OpFoldResult(start),
                                                 ArrayRef(one), ArrayRef(one));
  return {view, lanes};
}

template <typename Op>
LogicalResult unstrideIndexed(Op op, PatternRewriter &rewriter) {
  if (hasUnitStride(op.getBase()) || isa<MaskOp>(op->getParentOp()))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  std::pair<Value, Value> flat = flatten(b, op.getBase(), op.getOffsets(), op.getIndices(), op.getOffsets().size() - 1);
  Value zero = arith::ConstantIndexOp::create(b, 0);
  rewriter.modifyOpInPlace(op, [&] {
    op.getBaseMutable().set(flat.first);
    op.getIndicesMutable().set(flat.second);
    op.getOffsetsMutable().assign(zero);
  });
  return success();
}

template <typename Op>
LogicalResult unstrideMasked(Op op, PatternRewriter &rewriter) {
  if (hasUnitStride(op.getBase()) || op.getVectorType().getRank() != 1)
    return failure();
  Value lanes =
      StepOp::create(rewriter, op.getLoc(), op.getVectorType().clone(rewriter.getIndexType()));
  if constexpr (std::is_same_v<Op, MaskedLoadOp>)
    rewriter.replaceOpWithNewOp<GatherOp>(op, op.getType(), op.getBase(), op.getIndices(), lanes,
                                          op.getMask(), op.getPassThru());
  else
    rewriter.replaceOpWithNewOp<ScatterOp>(op, Type(), op.getBase(), op.getIndices(), lanes,
                                           op.getMask(), op.getValueToStore());
  return success();
}

/// Lowers a transfer to one access for each row, with the vector's dimensions brought into the
/// order of memory. Upstream's unrolling crashes on a read that feeds an insert, and branches for
/// each row that may be out of bounds.
class TransferLowering {
public:
  TransferLowering(VectorTransferOpInterface op, PatternRewriter &rewriter)
      : op(op), b(op.getLoc(), rewriter), map(op.getPermutationMap()) {
    for (unsigned dim = 0; dim < map.getNumDims(); ++dim) {
      if (std::optional<unsigned> along = map.getResultPosition(b.getAffineDimExpr(dim))) {
        memoryDims.push_back(dim);
        order.push_back(*along);
        shape.push_back(op.getVectorType().getDimSize(*along));
      }
    }
    // A transfer of one element is a row of one lane.
    type = withShape(op.getVectorType(), shape.empty() ? ArrayRef<int64_t>(1) : ArrayRef(shape));
    rowType = withShape(type, type.getShape().back());
  }

  Value read(Value padding) {
    Value result = BroadcastOp::create(b, type, padding);
    Value paddingRow = BroadcastOp::create(b, rowType, padding);
    forEachRow([&](ArrayRef<int64_t> position, ValueRange indices, Value mask) {
      Value row;
      if (isContiguous() && mask) {
        row = MaskedLoadOp::create(b, rowType, op.getBase(), indices, mask, paddingRow);
      } else if (isContiguous()) {
        row = LoadOp::create(b, rowType, op.getBase(), indices);
      } else if (mask) {
        auto [view, lanes] = strided(indices);
        row = GatherOp::create(b, rowType, view, constant(0), lanes, mask, paddingRow);
      } else {
        SmallVector<Value> elements;
        for (int64_t lane : llvm::seq(rowType.getNumElements()))
          elements.push_back(memref::LoadOp::create(b, op.getBase(), atLane(indices, lane)));
        row = FromElementsOp::create(b, rowType, elements);
      }
      result = position.empty() ? row : InsertOp::create(b, row, result, position);
    });
    // Back to the vector's order, with a dimension of one wherever it broadcasts.
    SmallVector<int64_t> sorted(order);
    llvm::sort(sorted);
    SmallVector<int64_t> permutation;
    SmallVector<int64_t> unbroadcast(op.getVectorType().getRank(), 1);
    for (int64_t along : sorted) {
      permutation.push_back(llvm::find(order, along) - order.begin());
      unbroadcast[along] = op.getVectorType().getDimSize(along);
    }
    if (!isIdentityPermutation(permutation))
      result = TransposeOp::create(b, result, permutation);
    result = b.createOrFold<ShapeCastOp>(withShape(type, unbroadcast), result);
    return b.createOrFold<BroadcastOp>(op.getVectorType(), result);
  }

  void write(Value vector) {
    if (!isIdentityPermutation(order))
      vector = TransposeOp::create(b, vector, order);
    vector = b.createOrFold<ShapeCastOp>(type, vector);
    forEachRow([&](ArrayRef<int64_t> position, ValueRange indices, Value mask) {
      Value row = rowOf(vector, position);
      if (isContiguous() && mask) {
        MaskedStoreOp::create(b, op.getBase(), indices, mask, row);
      } else if (isContiguous()) {
        StoreOp::create(b, row, op.getBase(), indices);
      } else if (mask) {
        auto [view, lanes] = strided(indices);
        ScatterOp::create(b, Type(), view, constant(0), lanes, mask, row);
      } else {
        for (int64_t lane : llvm::seq(rowType.getNumElements()))
          memref::StoreOp::create(b, ExtractOp::create(b, row, lane), op.getBase(),
                                  atLane(indices, lane));
      }
    });
  }

private:
  Value constant(int64_t number) { return arith::ConstantIndexOp::create(b, number); }

  Value rowOf(Value vector, ArrayRef<int64_t> position) {
    return position.empty() ? vector : b.createOrFold<ExtractOp>(vector, position);
  }

  bool isContiguous() {
    return !memoryDims.empty() && memoryDims.back() + 1 == map.getNumDims() &&
           hasUnitStride(op.getBase());
  }

  SmallVector<Value> atLane(ValueRange indices, int64_t lane) {
    SmallVector<Value> moved(indices);
    if (lane != 0)
      moved[memoryDims.back()] = arith::AddIOp::create(b, moved[memoryDims.back()], constant(lane));
    return moved;
  }

  std::pair<Value, Value> strided(ValueRange indices) {
    Value lanes = StepOp::create(b, rowType.clone(b.getIndexType()));
    return flatten(b, op.getBase(), indices, lanes,
                   memoryDims.empty() ? std::nullopt : std::optional(memoryDims.back()));
  }

  /// How many elements lie between `index` and the end of the memory that dimension `dim` walks.
  Value remaining(size_t dim, Value index) {
    Value size = b.createOrFold<memref::DimOp>(op.getBase(), constant(memoryDims[dim]));
    return b.createOrFold<arith::SubIOp>(size, index);
  }

  /// Visits each row with its position, its indices in memory, and its mask or null.
  void forEachRow(function_ref<void(ArrayRef<int64_t>, ValueRange, Value)> visit) {
    VectorType maskType = rowType.clone(b.getI1Type());
    Value wholeMask = op.getMask();
    if (wholeMask)
      wholeMask = b.createOrFold<ShapeCastOp>(type.clone(b.getI1Type()), wholeMask);
    ArrayRef<int64_t> outer = type.getShape().drop_back();
    SmallVector<int64_t> strides = computeStrides(outer);
    for (int64_t row : llvm::seq(llvm::product_of(outer))) {
      SmallVector<int64_t> position = delinearize(row, strides);
      SmallVector<Value> indices(op.getIndices());
      Value length = constant(rowType.getNumElements());
      for (size_t dim = memoryDims.size(); dim-- > 0;) {
        Value &index = indices[memoryDims[dim]];
        if (dim < position.size())
          index = b.createOrFold<arith::AddIOp>(index, constant(position[dim]));
        if (op.isDimInBounds(order[dim]))
          continue;
        Value left = remaining(dim, index);
        length = dim == position.size()
                     ? left
                     : b.createOrFold<arith::SelectOp>(
                           b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sgt, left,
                                                         constant(0)),
                           length, constant(0));
      }
      Value mask = wholeMask ? rowOf(wholeMask, position) : nullptr;
      if (getConstantIntValue(length).value_or(0) < rowType.getNumElements()) {
        Value inside = CreateMaskOp::create(b, maskType, length);
        mask = mask ? arith::AndIOp::create(b, mask, inside) : inside;
      }
      visit(position, indices, mask);
    }
  }

  VectorTransferOpInterface op;
  ImplicitLocOpBuilder b;
  AffineMap map;
  /// For each dimension of memory that the vector walks: it, the vector's dimension, its length.
  SmallVector<unsigned> memoryDims;
  SmallVector<int64_t> order;
  SmallVector<int64_t> shape;
  VectorType type;
  VectorType rowType;
};

template <typename Op>
LogicalResult lowerTransfer(Op op, PatternRewriter &rewriter) {
  auto type = dyn_cast<MemRefType>(op.getShapedType());
  if (!type || isa<VectorType>(type.getElementType()) || isa<MaskOp>(op->getParentOp()))
    return failure();
  TransferLowering lowering(op, rewriter);
  if constexpr (std::is_same_v<Op, TransferReadOp>) {
    rewriter.replaceOp(op, lowering.read(op.getPadding()));
  } else {
    lowering.write(op.getVector());
    rewriter.eraseOp(op);
  }
  return success();
}

/// The integer as which an element of `type` lies in memory, if that is wider.
IntegerType storageType(Type type) {
  auto integer = dyn_cast<IntegerType>(type);
  if (!integer)
    return nullptr;
  unsigned width = std::max(8U, llvm::bit_ceil(integer.getWidth()));
  return width == integer.getWidth() ? nullptr : IntegerType::get(type.getContext(), width);
}

Type withElement(Type type, Type element) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(element) : element;
}

/// Stands for a change of type that LLVM does not see: of signedness, or of a pointer's element.
Value retype(ImplicitLocOpBuilder &b, Value value, Type element) {
  Type type = withElement(value.getType(), element);
  return type == value.getType() ? value
                                 : UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

/// `data` is the operand that is stored or passed through, if there is one.
void widen(Operation *op, OpOperand &base, OpOperand *data = nullptr) {
  Type narrow = getElementTypeOrSelf(base.get());
  IntegerType wide = storageType(narrow);
  if (!wide)
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Type signless = b.getIntegerType(narrow.getIntOrFloatBitWidth());
  base.set(retype(b, base.get(), wide));
  if (data) {
    Value value = retype(b, data->get(), signless);
    Type type = withElement(value.getType(), wide);
    data->set(narrow.isInteger(1) || narrow.isUnsignedInteger()
                  ? arith::ExtUIOp::create(b, type, value).getResult()
                  : arith::ExtSIOp::create(b, type, value).getResult());
  }
  b.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    Type type = result.getType();
    result.setType(withElement(type, wide));
    auto truncated = arith::TruncIOp::create(b, withElement(type, signless), result);
    result.replaceAllUsesExcept(retype(b, truncated, narrow), truncated);
  }
}

} // namespace

void populateMemoryPatterns(RewritePatternSet &patterns) {
  patterns.add(splitIntoRows<LoadOp>).add(splitIntoRows<StoreOp>);
  patterns.add(splitIntoRows<MaskedLoadOp>).add(splitIntoRows<MaskedStoreOp>);
  patterns.add(splitIntoRows<ScatterOp>);
  patterns.add(lowerTransfer<TransferReadOp>, kBeforeUpstream);
  patterns.add(lowerTransfer<TransferWriteOp>, kBeforeUpstream);
  patterns.add(unstrideIndexed<GatherOp>).add(unstrideIndexed<ScatterOp>);
  patterns.add(unstrideMasked<MaskedLoadOp>).add(unstrideMasked<MaskedStoreOp>);
}

void widenNarrowAccesses(Operation *root) {
  root->walk([](Operation *access) {
    llvm::TypeSwitch<Operation *>(access)
        .Case([](memref::LoadOp op) { widen(op, op.getMemrefMutable()); })
        .Case([](memref::StoreOp op) { widen(op, op.getMemrefMutable(), &op.getValueMutable()); })
        .Case([](LoadOp op) { widen(op, op.getBaseMutable()); })
        .Case<MaskedLoadOp, GatherOp, ExpandLoadOp>(
            [](auto op) { widen(op, op.getBaseMutable(), &op.getPassThruMutable()); })
        .Case<StoreOp, MaskedStoreOp, ScatterOp, CompressStoreOp>(
            [](auto op) { widen(op, op.getBaseMutable(), &op.getValueToStoreMutable()); });
  });
}

} // namespace pleat

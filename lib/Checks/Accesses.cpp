// Loads and stores of elements and vectors.

#include "Checks/Checker.h"
#include "Support/Assertions.h"
#include "Support/Steps.h"
#include "pleat/Dialect/Abstract/Abstract.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Utils/MemRefUtils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat::checks {
namespace {

/// How a vector walks one dimension of memory.
struct Walked {
  /// The dimension of the mask's shape, unless all lanes have the same index.
  std::optional<size_t> along;
  /// Whether the op itself leaves out the lanes outside.
  bool isClipped = false;
};

class AccessRules {
public:
  explicit AccessRules(Checker &checker) : checker(checker), known(checker.known), b(checker.b) {}

  void element(Value base, MutableOperandRange indices) {
    for (auto [dim, index, size] : llvm::enumerate(indices, known.sizesOf(base)))
      checker.requireBelow(index, size, [&] { return outOfRange(base.getType(), dim); });
  }

  /// The lanes are consecutive elements along the last dimensions.
  template <typename Op>
  void block(Op op, Value mask = {}) {
    VectorType type = op.getVectorType();
    SmallVector<Walked> walks(op.getIndices().size());
    if (!isa<VectorType>(op.getMemRefType().getElementType())) {
      int64_t leading = std::ssize(walks) - type.getRank();
      for (int64_t dim : llvm::seq(type.getRank())) {
        if (leading + dim >= 0)
          walks[leading + dim].along = dim;
        else if (type.getDimSize(dim) != 1 || type.getScalableDims()[dim])
          checker.require({-1}, [&] { return "reaches outside " + spell(op.getMemRefType()); });
      }
    }
    // In dense memory, a row may run on into the next.
    Value base = op.getBase();
    Polynomials sizes = known.sizesOf(base);
    if (type.getRank() == 1 && sizes.size() > 1 && walks.back().along &&
        op.getMemRefType().getLayout().isIdentity() &&
        !checker.proves(
            claimsFor(sizes.back(), op.getIndices().back(), walks.back(), known.sizesOf(type)))) {
      Polynomial row = flatten(op.getIndices().drop_back(), sizes);
      room = known.product(sizes) - known.product({row, sizes.back()});
    }
    lanes(base, op.getIndices(), walks, type, mask);
  }

  void transfer(VectorTransferOpInterface op) {
    // The mask of a transfer is in the order of memory, without broadcast dimensions.
    AffineMap map = op.getPermutationMap();
    SmallVector<Walked> walks(op.getIndices().size());
    SmallVector<int64_t> shape;
    SmallVector<bool> scalable;
    for (auto [dim, walk] : llvm::enumerate(walks)) {
      if (std::optional<unsigned> along = map.getResultPosition(b.getAffineDimExpr(dim))) {
        walk = {shape.size(), !op.isDimInBounds(*along)};
        shape.push_back(op.getVectorType().getDimSize(*along));
        scalable.push_back(op.getVectorType().getScalableDims()[*along]);
      }
    }
    lanes(op.getBase(), op.getIndices(), walks, VectorType::get(shape, b.getI1Type(), scalable),
          maskOf(op.getMask()));
  }

  /// In dense memory a gather may leave its row, so what counts is the position in the whole.
  void gather(Value base, ValueRange offsets, Value indices, Value mask) {
    auto buffer = dyn_cast<MemRefType>(base.getType());
    Polynomials sizes = known.sizesOf(base);
    size_t apart = buffer && !sizes.empty() &&
                           !memref::isStaticShapeAndContiguousRowMajor(buffer) &&
                           !buffer.getLayout().isIdentity()
                       ? sizes.size() - 1
                       : 0;
    // The row that it starts from must exist, or the position could wrap round into the whole.
    size_t leading = std::max<size_t>(offsets.size(), 1) - 1;
    lanes(base, offsets.take_front(leading), SmallVector<Walked>(leading),
          cast<VectorType>(mask.getType()), mask);
    Polynomial start = flatten(offsets.drop_front(apart), ArrayRef(sizes).drop_front(apart));
    Polynomial total = known.product(ArrayRef(sizes).drop_front(apart));
    Polynomial position = start + known.exact(indices);
    if (checker.proves({position, total - 1 - position}))
      return;
    auto type = cast<VectorType>(indices.getType()).clone(b.getIndexType());
    indices = b.castInteger(indices, b.getIndexType());
    Value positions = arith::AddIOp::create(b, splat(start, type), indices);
    checker.require(inAllLanes(b, isBelow(positions, total), mask),
                    [&] { return "reaches outside " + spell(base.getType()); });
  }

  /// As many consecutive elements as `mask` has set lanes.
  void packed(Value base, ValueRange indices, Value mask) {
    auto type = cast<VectorType>(mask.getType());
    SmallVector<Walked> walks(indices.size());
    if (!walks.empty())
      walks.back().along = type.getRank() - 1;
    if (checker.proves(claimsFor(base, indices, walks, known.sizesOf(type))))
      return;
    Value count = vector::MultiDimReductionOp::create(
        b, arith::IndexCastUIOp::create(b, type.clone(b.getIndexType()), mask), b.index(0),
        SmallVector<bool>(type.getRank(), true), vector::CombiningKind::ADD);
    box(base, indices, walks, Polynomials(type.getRank(), known.wrapping(count)));
  }

  template <typename Op>
  void position(Op op, VectorType type) {
    Polynomials sizes = known.sizesOf(type);
    MutableOperandRange dynamic = op.getDynamicPositionMutable();
    unsigned next = 0;
    for (auto [dim, index] : llvm::enumerate(op.getStaticPosition()))
      if (ShapedType::isDynamic(index))
        checker.requireBelow(dynamic[next++], sizes[dim], [&] { return outOfRange(type, dim); });
  }

  void dimension(Operation *op) {
    Value shaped = op->getOperand(0);
    auto fault = [&] { return "asks for a dimension that " + spell(shaped.getType()) + " lacks"; };
    if (auto type = dyn_cast<RankedShaped>(shaped.getType()))
      return checker.requireBelow(op->getOpOperand(1), type.getRank(), fault);
    checker.require(arith::CmpIOp::create(b, arith::CmpIPredicate::ult, op->getOperand(1),
                                          createRankOp(b, b.getLoc(), shaped)),
                    fault);
  }

  /// The op's own mask, and that of a `vector.mask` around it.
  Value maskOf(Value own) { return b.both(own, getRootAndMask(checker.op).second); }

private:
  /// The position of `indices` in row-major order.
  Polynomial flatten(ValueRange indices, ArrayRef<Polynomial> sizes) {
    Polynomial position;
    for (auto [index, size] : llvm::zip(indices, sizes))
      position = known.product({position, size}) + known.wrapping(index);
    return position;
  }

  /// What each index must stay below.
  Polynomials limitsOf(Value base) {
    Polynomials limits = known.sizesOf(base);
    if (room)
      limits.back() = *room;
    return limits;
  }

  Value splat(const Polynomial &value, VectorType type) {
    return vector::BroadcastOp::create(b, type, checker.tests().evaluate(value));
  }

  Value isBelow(Value indices, const Polynomial &size) {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ult, indices,
                                 splat(size, cast<VectorType>(indices.getType())));
  }

  Polynomials claimsFor(const Polynomial &size, Value index, Walked walk,
                        const Polynomials &shape) {
    Polynomial first = known.wrapping(index);
    if (walk.isClipped)
      return {};
    return {first, size - first - (walk.along ? shape[*walk.along] : 1)};
  }

  Polynomials claimsFor(Value base, ValueRange indices, ArrayRef<Walked> walks,
                        const Polynomials &shape) {
    Polynomials claims;
    for (auto [size, index, walk] : llvm::zip(limitsOf(base), indices, walks))
      claims.append(claimsFor(size, index, walk, shape));
    return claims;
  }

  /// The lanes that are accessed are the first `shape` ones.
  void box(Value base, ValueRange indices, ArrayRef<Walked> walks, const Polynomials &shape) {
    Polynomials sizes = limitsOf(base), isAccessed;
    for (const Polynomial &count : shape)
      isAccessed.push_back(count - 1);
    for (auto [dim, index, walk] : llvm::enumerate(indices, walks))
      checker.require(
          claimsFor(sizes[dim], index, walk, shape),
          [&] { return outOfRange(base.getType(), dim); }, isAccessed);
  }

  /// The shape of the set lanes, if they are known to form a box at the origin.
  std::optional<Polynomials> findBox(Value mask, VectorType type) {
    Polynomials shape = known.sizesOf(type);
    if (!mask || matchPattern(mask, m_One()))
      return shape;
    if (cast<VectorType>(mask.getType()).getShape() != type.getShape() || shape.empty())
      return std::nullopt;
    if (auto made = mask.getDefiningOp<vector::CreateMaskOp>()) {
      for (auto [size, count] : llvm::zip_equal(shape, made.getOperands()))
        size = known.least(size, known.exact(count));
      return shape;
    }
    auto constant = mask.getDefiningOp<vector::ConstantMaskOp>();
    if (!constant)
      return std::nullopt;
    for (auto [dim, count] : llvm::enumerate(constant.getMaskDimSizes()))
      if (count != type.getDimSize(dim))
        shape[dim] = count;
    return shape;
  }

  void lanes(Value base, ValueRange indices, ArrayRef<Walked> walks, VectorType type, Value mask) {
    if (mask && checker.proves(claimsFor(base, indices, walks, known.sizesOf(type))))
      return;
    if (std::optional<Polynomials> shape = findBox(mask, type))
      return box(base, indices, walks, *shape);
    auto wide = cast<VectorType>(mask.getType()).clone(b.getIndexType());
    for (auto [dim, index, walk] : llvm::enumerate(indices, walks)) {
      Polynomial size = limitsOf(base)[dim];
      if (checker.proves(claimsFor(size, index, walk, known.sizesOf(type))))
        continue;
      Value positions = vector::BroadcastOp::create(b, wide, index);
      if (walk.along) {
        SmallVector<int64_t> sizes(wide.getRank(), 1);
        SmallVector<bool> scales(wide.getRank());
        sizes[*walk.along] = type.getDimSize(*walk.along);
        scales[*walk.along] = type.getScalableDims()[*walk.along];
        Value step = vector::StepOp::create(
            b, VectorType::get(sizes[*walk.along], b.getIndexType(), scales[*walk.along]));
        Value ramp =
            vector::ShapeCastOp::create(b, VectorType::get(sizes, b.getIndexType(), scales), step);
        positions = arith::AddIOp::create(b, positions, vector::BroadcastOp::create(b, wide, ramp));
      }
      Value holds = isBelow(positions, size);
      checker.require(inAllLanes(b, holds, mask), [&] { return outOfRange(base.getType(), dim); });
    }
  }

  Checker &checker;
  Knowledge &known;
  FoldingBuilder &b;
  /// The elements from the start of the accessed row to the end of the memref, if those count.
  std::optional<Polynomial> room;
};

} // namespace

void checkStart(Checker &checker) {
  auto op = dyn_cast<VectorTransferOpInterface>(checker.op);
  if (!op)
    return;
  Polynomials starts;
  for (auto [along, index] : llvm::enumerate(op.getPermutationMap().getResults()))
    if (auto dim = dyn_cast<AffineDimExpr>(index); dim && !op.isDimInBounds(along))
      starts.push_back(checker.known.wrapping(op.getIndices()[dim.getPosition()]));
  if (!checker.proves(starts))
    return;
  for (Polynomial &start : starts)
    start = Interval::ofSigned(checker.options.indexBits).high - start;
  checker.require(starts, [] { return "has an index that overflows"; });
  op->setAttr(kStartsInsideTag, checker.b.getUnitAttr());
}

void checkAccess(Checker &checker) {
  AccessRules rules(checker);
  llvm::TypeSwitch<Operation *>(checker.op)
      .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(
          [&](auto op) { rules.element(op.getMemref(), op.getIndicesMutable()); })
      .Case([&](tensor::ExtractOp op) { rules.element(op.getTensor(), op.getIndicesMutable()); })
      .Case([&](tensor::InsertOp op) { rules.element(op.getDest(), op.getIndicesMutable()); })
      .Case<vector::LoadOp, vector::StoreOp>([&](auto op) { rules.block(op); })
      .Case<vector::MaskedLoadOp, vector::MaskedStoreOp>(
          [&](auto op) { rules.block(op, op.getMask()); })
      .Case<vector::ExpandLoadOp, vector::CompressStoreOp>(
          [&](auto op) { rules.packed(op.getBase(), op.getIndices(), op.getMask()); })
      .Case<vector::GatherOp, vector::ScatterOp>([&](auto op) {
        rules.gather(op.getBase(), op.getOffsets(), op.getIndices(), rules.maskOf(op.getMask()));
      })
      .Case([&](VectorTransferOpInterface op) { rules.transfer(op); })
      .Case([&](vector::ExtractOp op) { rules.position(op, op.getSourceVectorType()); })
      .Case([&](vector::InsertOp op) { rules.position(op, op.getDestVectorType()); })
      .Case<tensor::DimOp, memref::DimOp, abstract::DimOp>(
          [&](Operation *op) { rules.dimension(op); });
}

} // namespace pleat::checks

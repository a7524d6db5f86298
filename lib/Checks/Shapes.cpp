// The ops that make, cut, join and reshape tensors and buffers.

#include "Checks/Checker.h"
#include "Support/Assertions.h"
#include "Support/Steps.h"
#include "pleat/Dialect/Abstract/Abstract.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pleat::checks {
namespace {

bool isRankedValue(Value value) { return isa<RankedShaped>(value.getType()); }

class ShapeRules {
public:
  explicit ShapeRules(Checker &checker) : checker(checker), known(checker.known), b(checker.b) {}

  /// The result has the sizes in its type, and `dynamic` for the others.
  void make(ValueRange dynamic) {
    auto type = dyn_cast<RankedShaped>(result().getType());
    if (!type || type.hasStaticShape())
      return;
    Polynomials sizes;
    auto next = dynamic.begin();
    for (Extent extent : type.getShape())
      sizes.push_back(extent.isDynamic() ? known.wrapping(*next++) : *extent.tryGetSize());
    checkNewSizes(checker, result(), sizes);
  }

  /// Gives the sizes of the slice, without the dimensions that `part` drops.
  Polynomials slice(Value whole, OffsetSizeAndStrideOpInterface op, ShapedType part) {
    std::optional<llvm::SmallDenseSet<unsigned>> dropped =
        computeRankReductionMask(op.getStaticSizes(), part.getShape(), /*matchDynamic=*/true);
    Polynomials lengths = known.wrapping(op.getMixedSizes()), kept;
    for (auto [dim, offset, length, stride, size] :
         llvm::enumerate(known.wrapping(op.getMixedOffsets()), lengths,
                         known.wrapping(op.getMixedStrides()), known.sizesOf(whole))) {
      auto fault = [&] { return outOfRange(whole.getType(), dim); };
      bool moves = checker.proves({stride - 1}) || checker.proves({-1 - stride});
      checker.require({length, moves ? 0 : known.maxSize - length}, fault);
      Polynomial last = offset + known.product({length - 1, stride});
      Polynomials claims{offset, size - 1 - last};
      if (!checker.proves({stride}))
        claims.append({last, size - 1 - offset});
      checker.require(claims, fault, {length - 1});
      if (moves && checker.options.checkBounds)
        known.facts.assume({size - length});
      repeats |= !moves;
      if (!dropped || !dropped->contains(dim))
        kept.push_back(length);
    }
    return kept;
  }

  template <typename Op>
  void extraction(Op op) {
    Polynomials sizes = slice(op.getSource(), op, op.getType());
    if (repeats)
      checkNewSizes(checker, op, sizes);
    else
      give(sizes);
  }

  template <typename Op>
  void insertion(Op op) {
    Polynomials sizes = slice(op.getDest(), op, op.getSourceType());
    for (auto [dim, stated, given] : llvm::enumerate(sizes, known.sizesOf(op.getSource())))
      checker.requireEqual(stated, given, [&] {
        return "is given a source of another size in dimension " + std::to_string(dim);
      });
  }

  template <typename Op>
  void expansion(Op op) {
    Polynomials sizes =
        known.wrapping(getMixedValues(op.getStaticOutputShape(), op.getOutputShape(), b));
    for (auto [dim, group, whole] :
         llvm::enumerate(op.getReassociationIndices(), known.sizesOf(op.getSrc()))) {
      auto fault = [&] {
        return "is given sizes that do not make up dimension " + std::to_string(dim);
      };
      ArrayRef<Polynomial> parts = ArrayRef(sizes).slice(group.front(), group.size());
      checker.requireEqual(known.product(parts), whole, fault);
      for (const Polynomial &part : parts)
        checker.require({part, known.maxSize - part}, fault);
    }
    give(sizes);
  }

  template <typename Op>
  void collapse(Op op) {
    Polynomials parts = known.sizesOf(op.getSrc()), sizes;
    for (const ReassociationIndices &group : op.getReassociationIndices())
      sizes.push_back(known.product(ArrayRef(parts).slice(group.front(), group.size())));
    if (sizes.empty() && !parts.empty())
      checker.requireEqual(known.product(parts), 1,
                           [] { return "is given other than one element"; });
    if (op.getSrcType().getNumDynamicDims() > 1)
      checkNewSizes(checker, op, sizes);
    else
      give(sizes);
  }

  void reshape(Value source, Value shape) {
    if (!checker.options.checkBounds)
      return;
    auto read = [&](Value dim) {
      Value size = isa<TensorType>(shape.getType())
                       ? tensor::ExtractOp::create(b, shape, dim).getResult()
                       : memref::LoadOp::create(b, shape, dim);
      return b.castInteger(size, b.getIndexType());
    };
    auto fault = [] { return "is given a shape with another number of elements"; };
    auto type = dyn_cast<RankedShaped>(result().getType());
    if (!type)
      return checker.requireEqual(multiply(createDimOp(b, b.getLoc(), shape, 0), read),
                                  countElements(source), fault);
    Polynomials sizes;
    auto listed = shape.getDefiningOp<tensor::FromElementsOp>();
    for (auto [dim, extent] : llvm::enumerate(type.getShape())) {
      auto position = static_cast<int64_t>(dim);
      if (!extent.isDynamic())
        sizes.emplace_back(*extent.tryGetSize());
      else
        sizes.push_back(listed ? known.exact(listed.getElements()[dim])
                               : known.exact(read(b.index(position))));
    }
    checker.requireEqual(known.product(sizes), countElements(source), fault);
    checkNewSizes(checker, result(), sizes);
  }

  void pad(tensor::PadOp op) {
    Polynomials sizes;
    for (auto [low, size, high] :
         llvm::zip_equal(known.wrapping(op.getMixedLowPad()), known.sizesOf(op.getSource()),
                         known.wrapping(op.getMixedHighPad()))) {
      // A negative padding cuts elements off.
      checker.require({low + known.maxSize, high + known.maxSize},
                      [] { return "cuts off more than there can be"; });
      sizes.push_back(low + size + high);
    }
    checkNewSizes(checker, op, sizes);
  }

  void concat(tensor::ConcatOp op) {
    Polynomials sizes = known.sizesOf(op.getInputs().front());
    for (auto [number, input] : llvm::drop_begin(llvm::enumerate(op.getInputs()))) {
      for (auto [dim, size] : llvm::enumerate(known.sizesOf(input))) {
        if (dim == op.getDim())
          sizes[dim] = known.shorten(sizes[dim] + size);
        else
          agree(sizes[dim], size, number, dim);
      }
    }
    checkNewSizes(checker, op, sizes);
  }

  /// For a pack and for its inverse. The tiles cover the source, and none is all padding.
  template <typename Op>
  void tiles(Op op, Value plain, Value packed, bool mayPad) {
    Polynomials sizes = known.sizesOf(plain), tiled = known.sizesOf(packed);
    Polynomials tile(sizes.size(), 1);
    for (auto [place, dim, size] :
         llvm::enumerate(op.getInnerDimsPos(), known.wrapping(op.getMixedTiles()))) {
      tile[dim] = size;
      checker.require({size - 1}, [] { return "is given a tile that is not positive"; });
      checker.requireEqual(size, tiled[sizes.size() + place], [&] {
        return "is given tiles of another size in dimension " + std::to_string(dim);
      });
    }
    for (size_t place : llvm::seq(sizes.size())) {
      size_t dim = op.getOuterDimsPerm().empty() ? place : op.getOuterDimsPerm()[place];
      Polynomial spare = known.product({tiled[place], tile[dim]}) - sizes[dim];
      checker.require({spare, (mayPad ? tile[dim] - 1 : 0) - spare}, [&] {
        return "is given a number of tiles that does not fit dimension " + std::to_string(dim);
      });
    }
  }

  /// The result is the source, with other knowledge in its type.
  void refine(Value source) {
    auto type = dyn_cast<RankedShaped>(result().getType());
    if (!type)
      return;
    if (isRankedValue(source))
      return give(known.sizesOf(source));
    if (!checker.options.checkBounds)
      return;
    auto fault = [&] { return "is given a value that is no " + spell(type); };
    checker.requireEqual(known.exact(createRankOp(b, b.getLoc(), source)), type.getRank(), fault);
    for (auto [dim, extent] : llvm::enumerate(type.getShape()))
      if (!extent.isDynamic())
        checker.requireEqual(sizeOf(source, dim), *extent.tryGetSize(), fault);
  }

  /// The shaped values among `values` have one shape.
  void alike(ValueRange values) {
    Value first;
    for (auto [number, value] : llvm::enumerate(values)) {
      if (!isa<TensorType, BaseMemRefType>(value.getType()))
        continue;
      if (!first)
        first = value;
      else if (isRankedValue(first) && isRankedValue(value))
        for (auto [dim, left, right] : llvm::enumerate(known.sizesOf(first), known.sizesOf(value)))
          agree(left, right, number, dim);
      else if (checker.options.checkBounds)
        alikeAtAnyRank(first, value);
    }
    if (first && checker.op->getNumResults() > 0 && isRankedValue(first) && isRankedValue(result()))
      requireStated(known.sizesOf(first));
  }

  void give(const Polynomials &sizes) { known.defineSizes(result(), requireStated(sizes)); }

  Polynomial countElements(Value shaped) {
    if (isRankedValue(shaped))
      return known.product(known.sizesOf(shaped));
    return multiply(createRankOp(b, b.getLoc(), shaped),
                    [&](Value dim) { return createDimOp(b, b.getLoc(), shaped, dim); });
  }

private:
  Value result() const { return checker.op->getResult(0); }

  Polynomial sizeOf(Value shaped, size_t dim) {
    return known.exact(createDimOp(b, b.getLoc(), shaped, static_cast<int64_t>(dim)));
  }

  /// Replaces the sizes that the result's type states by those, which they must equal.
  Polynomials requireStated(Polynomials sizes) {
    auto type = cast<RankedShaped>(result().getType());
    for (auto [size, extent] : llvm::zip_equal(sizes, type.getShape())) {
      if (extent.isDynamic())
        continue;
      checker.requireEqual(size, *extent.tryGetSize(),
                           [&] { return "is given a value that is no " + spell(type); });
      size = *extent.tryGetSize();
    }
    return sizes;
  }

  void agree(const Polynomial &left, const Polynomial &right, size_t operand, size_t dim) {
    llvm::SaveAndRestore mandatory(checker.isMandatory, true);
    checker.requireEqual(left, right, [&] { return mismatch(operand, dim); });
  }

  /// The product of `count` sizes. It is -1 if one of them is negative or too large.
  Polynomial multiply(Value count, function_ref<Value(Value)> sizeAt) {
    using enum arith::CmpIPredicate;
    return known.exact(b.accumulate(count, b.index(1), [&](Value dim, Value all) {
      Value size = sizeAt(dim);
      auto product = arith::MulIOp::create(b, all, size);
      Value isSensible = b.both(b.is(all, sge, 0), b.is(size, ule, known.maxSize));
      return arith::SelectOp::create(b, b.both(isSensible, staysInRange(b, product)), product,
                                     b.integer(all.getType(), -1));
    }));
  }

  void alikeAtAnyRank(Value left, Value right) {
    auto fault = [] { return "is given operands of different shapes"; };
    Value rank = createRankOp(b, b.getLoc(), left);
    checker.require(b.is(rank, IntTest::eq, createRankOp(b, b.getLoc(), right)), fault);
    auto step = [&](Value dim, Value earlier) {
      Value size = createDimOp(b, b.getLoc(), left, dim);
      return b.both(earlier, b.is(size, IntTest::eq, createDimOp(b, b.getLoc(), right, dim)));
    };
    checker.require(b.accumulate(rank, b.truth(true), step), fault);
  }

  Checker &checker;
  Knowledge &known;
  FoldingBuilder &b;
  /// Whether a slice may take an element more than once.
  bool repeats = false;
};

} // namespace

Polynomial countElements(Checker &checker, Value shaped) {
  return ShapeRules(checker).countElements(shaped);
}

void checkNewSizes(Checker &checker, Value result, const Polynomials &sizes) {
  Knowledge &known = checker.known;
  checker.require(sizes, [] { return "is given a negative size"; });
  Polynomials claims;
  for (const Polynomial &size : sizes)
    claims.push_back(known.maxSize - size);
  if (!cast<RankedShaped>(result.getType()).hasStaticShape()) {
    claims.push_back(known.maxSize - known.product(sizes));
    if (cf::AssertOp assertion = checker.require(claims, [&] {
          return "cannot allocate " + spell(result.getType()) +
                 ": a size or their product is above " + std::to_string(known.maxSize);
        }))
      assertion->setAttr(kOutOfMemoryTag, checker.b.getUnitAttr());
  }
  ShapeRules(checker).give(sizes);
}

void checkShape(Checker &checker) {
  ShapeRules rules(checker);
  llvm::TypeSwitch<Operation *>(checker.op)
      .Case<tensor::EmptyOp, tensor::SplatOp, memref::AllocOp, memref::AllocaOp>(
          [&](auto op) { rules.make(op.getDynamicSizes()); })
      .Case<tensor::GenerateOp, abstract::MakeOp>([&](auto op) { rules.make(op->getOperands()); })
      .Case([&](bufferization::AllocTensorOp op) {
        op.getCopy() ? rules.refine(op.getCopy()) : rules.make(op.getDynamicSizes());
      })
      .Case([&](memref::ReallocOp op) { rules.make(op->getOperands().drop_front()); })
      .Case<tensor::ExtractSliceOp, memref::SubViewOp>([&](auto op) { rules.extraction(op); })
      .Case<tensor::InsertSliceOp, tensor::ParallelInsertSliceOp>(
          [&](auto op) { rules.insertion(op); })
      .Case<tensor::ExpandShapeOp, memref::ExpandShapeOp>([&](auto op) { rules.expansion(op); })
      .Case<tensor::CollapseShapeOp, memref::CollapseShapeOp>([&](auto op) { rules.collapse(op); })
      .Case<tensor::ReshapeOp, memref::ReshapeOp>(
          [&](auto op) { rules.reshape(op.getSource(), op.getShape()); })
      .Case([&](tensor::PadOp op) { rules.pad(op); })
      .Case([&](tensor::ConcatOp op) { rules.concat(op); })
      .Case([&](linalg::PackOp op) {
        rules.tiles(op, op.getSource(), op.getDest(), op.getPaddingValue() != nullptr);
      })
      .Case([&](linalg::UnPackOp op) { rules.tiles(op, op.getDest(), op.getSource(), true); })
      .Case<linalg::WinogradFilterTransformOp, linalg::WinogradInputTransformOp,
            linalg::WinogradOutputTransformOp>([&](Operation *op) {
        if (!llvm::all_of(op->getOperandTypes(),
                          [](Type type) { return cast<ShapedType>(type).hasStaticShape(); }))
          checker.require({-1}, [] { return "needs static shapes"; });
      })
      .Case<tensor::CastOp, memref::CastOp, abstract::CastOp, abstract::LikeOp,
            abstract::MaterializeOp, bufferization::ToTensorOp, bufferization::ToBufferOp,
            bufferization::CloneOp>([&](Operation *op) { rules.refine(op->getOperand(0)); })
      .Case<memref::CopyOp, linalg::SoftmaxOp, bufferization::MaterializeInDestinationOp>(
          [&](Operation *op) { rules.alike(op->getOperands()); })
      .Default([&](Operation *op) {
        // A choice between whole tensors is also one between their sizes.
        if (op->hasTrait<OpTrait::Elementwise>() &&
            !(isa<arith::SelectOp>(op) && op->getOperand(0).getType().isInteger(1)))
          rules.alike(op->getOperands());
      });
}

} // namespace pleat::checks

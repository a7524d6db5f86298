#include "Dialect/Compute/Lower.h"
#include "pleat/Dialect/Abstract/Abstract.h"
#include "pleat/Dialect/Compute/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/TileUsingInterface.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace pleat::compute {
namespace {

/// A box of iterations of one op.
struct Tile {
  ComputeOp op;
  const Structure &structure;
  ArrayRef<OpFoldResult> offsets, sizes;

  /// The part of an operand that the tile touches, such that the same indices find its elements.
  FailureOr<Value> slice(ImplicitLocOpBuilder &b, const Structure::Use &use) {
    if (use.map.getNumResults() == 0)
      return use.operand;
    SmallVector<AffineExpr> last = structure.getLastPositions();
    auto operand = cast<TypedValue<RankedShaped>>(use.operand);
    SmallVector<OpFoldResult> starts, lengths;
    for (auto [dim, index] : llvm::enumerate(use.map.getResults())) {
      if (isIncreasingSum(index)) {
        auto [least, greatest] = getBounds(index, last);
        starts.push_back(evaluate(b, index - least, offsets));
        lengths.push_back(evaluate(b, greatest + 1, sizes));
        continue;
      }
      for (unsigned loop : llvm::seq(structure.getNumLoops()))
        if (index.isFunctionOfDim(loop) && !isZeroInteger(offsets[loop]))
          return op.emitOpError() << "cannot be tiled along '" << structure.getLoopName(loop)
                                  << "', as an index of '" << use.name
                                  << "' that holds it subtracts or divides";
      starts.push_back(b.getIndexAttr(0));
      lengths.push_back(createSizes(b, b.getLoc(), operand)[dim]);
    }
    return buildSlice(b, operand, starts, lengths);
  }

  /// The tensor with the partial results of the earlier tiles of a reduction.
  ///
  /// Upstream's driver gives an op that is not in destination style a nest of `scf.for` that starts
  /// from an empty tensor, and inserts each tile there. This makes the nest start from the op's
  /// initial value, so that what it carries is the running result.
  FailureOr<Value> carryPartialResults(ImplicitLocOpBuilder &b) {
    Type type = op->getResult(0).getType();
    SmallVector<scf::ForOp> nest;
    for (auto loop = dyn_cast<scf::ForOp>(b.getBlock()->getParentOp());
         loop && loop.getNumResults() == 1 && loop.getResult(0).getType() == type &&
         (nest.empty() || nest.back().getInitArgs()[0] == loop.getRegionIterArg(0));
         loop = dyn_cast<scf::ForOp>(loop->getParentOp()))
      nest.push_back(loop);
    auto isInNest = [&](OpFoldResult offset) {
      return isZeroInteger(offset) || llvm::any_of(nest, [&](scf::ForOp loop) {
               return offset == OpFoldResult(loop.getInductionVar());
             });
    };
    if (!llvm::all_of(offsets.drop_front(structure.getNumParallelLoops()), isInNest) ||
        !nest.back().getInitArgs()[0].getDefiningOp<tensor::EmptyOp>())
      return op.emitOpError("needs 'scf.for' loops to carry the partial results of its reduction");
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(nest.back());
    nest.back().getInitArgsMutable()[0].set(
        buildInitialValue(b, op, structure, buildOutput(b, op, structure)));
    return Value(nest.front().getRegionIterArg(0));
  }

  /// Whether the op itself computes the tile from one slice of each input.
  bool keepsItsName() const {
    const Definition &definition = structure.getDefinition();
    return definition.accesses.size() == definition.inputs.size() &&
           !usesPosition(definition.value);
  }

  bool usesPosition(unsigned id) const {
    const Term &term = structure.getDefinition().terms[id];
    return llvm::is_contained({Term::Kind::Loop, Term::Kind::Extent, Term::Kind::Lookup},
                              term.kind) ||
           llvm::any_of(term.operands, [&](unsigned operand) { return usesPosition(operand); });
  }
};

/// Tiles the loops from `first` up to `last`, and gives the op that computes one tile.
FailureOr<Operation *> tileLoops(RewriterBase &rewriter, Operation *op, ArrayRef<int64_t> sizes,
                                 size_t first, size_t last) {
  SmallVector<int64_t> chosen(sizes.take_front(last));
  std::fill_n(chosen.begin(), std::min(first, chosen.size()), 0);
  if (llvm::all_of(chosen, [](int64_t size) { return size == 0; }))
    return op;
  scf::SCFTilingOptions options;
  options.setTileSizes(getAsIndexOpFoldResult(rewriter.getContext(), chosen));
  FailureOr<scf::SCFTilingResult> tiled =
      scf::tileUsingSCF(rewriter, cast<TilingInterface>(op), options);
  if (failed(tiled))
    return failure();
  rewriter.replaceOp(op, tiled->replacements);
  return tiled->tiledOps.front();
}

} // namespace

SmallVector<utils::IteratorType> ComputeOp::getLoopIteratorTypes() {
  return Structure::of(*this).getIteratorTypes();
}

SmallVector<Range> ComputeOp::getIterationDomain(OpBuilder &builder) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(*this);
  SmallVector<Range> domain;
  for (OpFoldResult extent : Structure::of(*this).createExtents(builder, getLoc()))
    domain.push_back({builder.getIndexAttr(0), extent, builder.getIndexAttr(1)});
  return domain;
}

FailureOr<TilingResult> ComputeOp::getTiledImplementation(OpBuilder &builder,
                                                          ArrayRef<OpFoldResult> offsets,
                                                          ArrayRef<OpFoldResult> sizes) {
  ImplicitLocOpBuilder b(getLoc(), builder);
  Structure structure = Structure::of(*this);
  Tile tile{*this, structure, offsets, sizes};
  SmallVector<Structure::Use> uses(structure.getUses());
  uses.back().operand = buildOutput(b, *this, structure);
  if (getNumResults() == 1 &&
      !llvm::all_of(offsets.drop_front(structure.getNumParallelLoops()), isZeroInteger)) {
    FailureOr<Value> carried = tile.carryPartialResults(b);
    if (failed(carried))
      return failure();
    uses.back().operand = *carried;
  }

  TilingResult result;
  SmallVector<Value> slices;
  for (const Structure::Use &use : uses) {
    FailureOr<Value> slice = tile.slice(b, use);
    if (failed(slice))
      return failure();
    slices.push_back(*slice);
    if (*slice != use.operand && !abstract::isAbstract(slice->getType()))
      result.generatedSlices.push_back(slice->getDefiningOp());
  }
  if (tile.keepsItsName()) {
    SmallVector<Value> inputs(getInputs().size());
    for (auto [access, slice] : llvm::zip(structure.getDefinition().accesses, slices))
      inputs[access.input] = slice;
    result.tiledOps.push_back(create(b, getLoc(), (*this)->getName().getStringRef(), inputs,
                                     slices.back(), (*this)->getAttrs()));
    if (isInferred())
      result.tiledOps.back()->removeAttr(kInferredAttr);
  } else {
    result.tiledOps.push_back(buildGeneric(b, *this, structure, slices, offsets));
  }
  llvm::append_range(result.tiledValues, result.tiledOps.front()->getResults());
  return result;
}

LogicalResult ComputeOp::getResultTilePosition(OpBuilder &, unsigned,
                                               ArrayRef<OpFoldResult> offsets,
                                               ArrayRef<OpFoldResult> sizes,
                                               SmallVector<OpFoldResult> &resultOffsets,
                                               SmallVector<OpFoldResult> &resultSizes) {
  int64_t rank = cast<RankedShaped>(getOutput().getType()).getRank();
  resultOffsets.assign(offsets.take_front(rank));
  resultSizes.assign(sizes.take_front(rank));
  return success();
}

FailureOr<TilingResult> ComputeOp::generateResultTileValue(OpBuilder &builder, unsigned,
                                                           ArrayRef<OpFoldResult> offsets,
                                                           ArrayRef<OpFoldResult> sizes) {
  SmallVector<OpFoldResult> allOffsets(offsets), allSizes(sizes);
  for (SmallVector<Range> domain = getIterationDomain(builder);
       const Range &loop : llvm::drop_begin(domain, offsets.size())) {
    allOffsets.push_back(loop.offset);
    allSizes.push_back(loop.size);
  }
  return getTiledImplementation(builder, allOffsets, allSizes);
}

LogicalResult tile(RewriterBase &rewriter, ComputeOp op, ArrayRef<int64_t> sizes) {
  if (llvm::any_of(sizes, [](int64_t size) { return size < 0; }))
    return op.emitOpError("cannot have a negative tile size");
  Structure structure = Structure::of(op);
  unsigned parallel = structure.getNumParallelLoops();
  FailureOr<Operation *> inner = tileLoops(rewriter, op, sizes, 0, parallel);
  if (failed(inner))
    return failure();
  return tileLoops(rewriter, *inner, sizes, parallel, structure.getNumLoops());
}

} // namespace pleat::compute

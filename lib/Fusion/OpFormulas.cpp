#include "Fusion/OpFormulas.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// The element at `indices` of a tensor that has `source` at `origin`, and `outside` elsewhere.
const Node *embed(OpOperand &source, const Indices &indices, ArrayRef<OpFoldResult> origin,
                  const Indices &sizes, const llvm::SmallBitVector &dropped, const Node *outside,
                  FormulaContext context) {
  Indices inner;
  Guards inside;
  for (auto [dim, index] : llvm::enumerate(indices)) {
    Index position = index - context.shapes.toIndex(origin[dim]);
    inside.append({position, sizes[dim] - 1 - position});
    if (!dropped.test(dim))
      inner.push_back(position);
  }
  Guards all = inside;
  all.append(context.guards);
  return context.program.choose(inside, context.inputs.element(source, inner, all), outside);
}

template <typename PackOrUnPack>
SmallVector<int64_t> outerOrder(PackOrUnPack op, int64_t rank) {
  return op.getOuterDimsPerm().empty() ? llvm::to_vector(llvm::seq(rank))
                                       : llvm::to_vector(op.getOuterDimsPerm());
}

const Node *buildPack(linalg::PackOp op, const Indices &indices, FormulaContext context) {
  int64_t rank = op.getSourceRank();
  Indices source(rank);
  for (auto [place, dim] : llvm::enumerate(outerOrder(op, rank)))
    source[dim] = indices[place];
  Guards inside;
  for (auto [place, dim, tile] : llvm::enumerate(op.getInnerDimsPos(), op.getStaticInnerTiles())) {
    source[dim] = source[dim] * tile + indices[rank + place];
    inside.push_back(context.shapes.sizeOf(op.getSource(), dim) - 1 - source[dim]);
  }
  Guards all = inside;
  all.append(context.guards);
  const Node *element = context.inputs.element(op.getSourceMutable(), source, all);
  Value padding = op.getPaddingValue();
  return padding ? context.program.choose(inside, element, context.inputs.scalar(padding))
                 : element;
}

Indices undoUnPack(linalg::UnPackOp op, Indices outer, Program &program) {
  Indices inner, source;
  for (auto [dim, tile] : llvm::zip_equal(op.getInnerDimsPos(), op.getStaticInnerTiles())) {
    inner.push_back(program.mod(outer[dim], tile));
    outer[dim] = program.floorDiv(outer[dim], tile);
  }
  for (int64_t dim : outerOrder(op, op.getDestRank()))
    source.push_back(outer[dim]);
  source.append(inner);
  return source;
}

Indices undoCollapse(tensor::CollapseShapeOp op, const Indices &indices, Program &program) {
  Indices source(op.getSrcType().getRank());
  for (auto [group, index] : llvm::zip_equal(op.getReassociationIndices(), indices)) {
    Index rest = index;
    ArrayRef<int64_t> dividing = getDividingDims(op, group);
    for (int64_t dim : llvm::reverse(dividing)) {
      int64_t size = op.getSrcType().getDimSize(dim);
      source[dim] = program.mod(rest, size);
      rest = program.floorDiv(rest, size);
    }
    source[group[group.size() - dividing.size() - 1]] = rest;
  }
  return source;
}

Indices undoExpand(tensor::ExpandShapeOp op, const Indices &indices, FormulaContext context) {
  Indices source;
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    Index flat;
    for (int64_t dim : group)
      flat = context.program.multiply(flat, context.shapes.sizeOf(op, dim)) + indices[dim];
    source.push_back(flat);
  }
  return source;
}

Indices undoSlice(tensor::ExtractSliceOp op, const Indices &indices, FormulaContext context) {
  llvm::SmallBitVector dropped = op.getDroppedDims();
  const Index *next = indices.begin();
  Indices source;
  for (auto [dim, offset, stride] : llvm::enumerate(op.getMixedOffsets(), op.getMixedStrides())) {
    Index position = dropped.test(dim) ? 0 : *next++;
    source.push_back(context.shapes.toIndex(offset) +
                     context.program.multiply(position, context.shapes.toIndex(stride)));
  }
  return source;
}

/// Keeps arithmetic on loop indices as an index, so that a body's own loads can be contiguous.
const Node *buildIndexArithmetic(Program &program, Operation *source,
                                 ArrayRef<const Node *> operands) {
  if (llvm::any_of(operands, [](const Node *node) { return node->kind != Node::Position; }))
    return nullptr;
  // Only the loops of a linalg op have these: `load` has lowered the program's own.
  if (auto apply = dyn_cast<affine::AffineApplyOp>(source);
      apply && apply.getSymbolOperands().empty()) {
    std::optional<Index> index = program.fromAffine(
        apply.getAffineMap().getResult(0),
        llvm::map_to_vector(operands, [](const Node *node) { return node->indices[0]; }));
    return index ? program.position(*index) : nullptr;
  }
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(source))
    return nullptr;
  const Index &left = operands[0]->indices[0], &right = operands[1]->indices[0];
  if (!isa<arith::MulIOp>(source))
    return program.position(isa<arith::AddIOp>(source) ? left + right : left - right);
  // Products of sums would grow without bound.
  bool isLinear = left.getConstant() || right.getConstant();
  return isLinear ? program.position(program.multiply(left, right)) : nullptr;
}

/// `value` as an index, if it follows from the positions in `loops` by a little arithmetic that
/// can neither go below zero nor overflow.
std::optional<Index> traceToLoops(Program &program, Value value, const Indices &loops,
                                  int depth = 0) {
  constexpr int kMostDepth = 4, kSmallBits = 12;
  Operation *source = value.getDefiningOp();
  if (!source || depth > kMostDepth ||
      !(value.getType().isIndex() || value.getType().isInteger(64)))
    return std::nullopt;
  if (auto position = dyn_cast<linalg::IndexOp>(source))
    return loops[position.getDim()];
  if (isa<arith::IndexCastOp>(source))
    return traceToLoops(program, source->getOperand(0), loops, depth);
  int64_t number =
      source->getNumOperands() == 2 ? getConstantIntValue(source->getOperand(1)).value_or(0) : 0;
  std::optional<Index> left = number > 0 && llvm::isUInt<kSmallBits>(number)
                                  ? traceToLoops(program, source->getOperand(0), loops, depth + 1)
                                  : std::nullopt;
  if (left && isa<arith::DivSIOp, arith::DivUIOp>(source))
    return program.floorDiv(*left, number);
  if (left && isa<arith::RemSIOp, arith::RemUIOp>(source))
    return program.mod(*left, number);
  return left && isa<arith::AddIOp>(source) ? std::optional(*left + number) : std::nullopt;
}

} // namespace

const Node *makeConstant(Program &program, TypedAttr value) {
  if (auto integer = dyn_cast<IntegerAttr>(value); integer && integer.getType().isIndex())
    return program.position(integer.getInt());
  return program.constant(value);
}

const Node *buildScalarOp(Program &program, OpResult result, ArrayRef<const Node *> operands,
                          const Guards &guards) {
  Operation *source = result.getOwner();
  if (TypedAttr constant; matchPattern(source, m_Constant(&constant)) &&
                          constant.getType().isSignlessIntOrIndexOrFloat())
    return makeConstant(program, constant);
  if (const Node *index = buildIndexArithmetic(program, source, operands))
    return index;
  Node node{.kind = Node::Apply,
            .type = result.getType(),
            .operands = {operands.begin(), operands.end()},
            .attribute = source->getAttrDictionary(),
            .name = source->getName(),
            .resultTypes = llvm::to_vector(source->getResultTypes()),
            .number = result.getResultNumber(),
            .location = source->getLoc()};
  if (node.canTrap())
    node.guards = guards;
  return program.make(std::move(node));
}

const Node *buildMovement(Operation *op, const Indices &indices, FormulaContext context) {
  Program &program = context.program;
  auto sourceAt = [&](const Indices &source) {
    return context.inputs.element(op->getOpOperand(0), source, context.guards);
  };
  return TypeSwitch<Operation *, const Node *>(op)
      .Case([&](tensor::CastOp) { return sourceAt(indices); })
      .Case(
          [&](tensor::CollapseShapeOp op) { return sourceAt(undoCollapse(op, indices, program)); })
      .Case([&](tensor::ExpandShapeOp op) { return sourceAt(undoExpand(op, indices, context)); })
      .Case([&](tensor::ExtractSliceOp op) { return sourceAt(undoSlice(op, indices, context)); })
      .Case([&](linalg::UnPackOp op) { return sourceAt(undoUnPack(op, indices, program)); })
      .Case([&](linalg::PackOp op) { return buildPack(op, indices, context); })
      .Case([&](tensor::PadOp op) {
        return embed(op.getSourceMutable(), indices, op.getMixedLowPad(),
                     context.shapes.of(op.getSource()), llvm::SmallBitVector(indices.size()),
                     context.inputs.scalar(op.getConstantPaddingValue()), context);
      })
      .Case([&](tensor::InsertSliceOp op) {
        Indices sizes;
        for (OpFoldResult size : op.getMixedSizes())
          sizes.push_back(context.shapes.toIndex(size));
        return embed(op.getSourceMutable(), indices, op.getMixedOffsets(), sizes,
                     op.getDroppedDims(),
                     context.inputs.element(op.getDestMutable(), indices, context.guards), context);
      })
      .Case([&](tensor::SplatOp op) { return context.inputs.scalar(op.getInput()); })
      .Case([&](tensor::EmptyOp op) { return program.zero(op.getType().getElementType()); })
      .Case([&](arith::ConstantOp op) {
        return makeConstant(program,
                            cast<SplatElementsAttr>(op.getValue()).getSplatValue<TypedAttr>());
      })
      .DefaultUnreachable("the op cannot be part of a group");
}

Indices loopsOfElement(OpResult result, const Indices &indices) {
  AffineMap map = cast<linalg::LinalgOp>(result.getOwner()).getIndexingMapMatchingResult(result);
  Indices loops(map.getNumDims());
  for (auto [expr, index] : llvm::zip_equal(map.getResults(), indices))
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      loops[dim.getPosition()] = index;
  return loops;
}

Indices indicesOfOperand(IndexSpace &space, linalg::LinalgOp op, OpOperand &operand,
                         const Indices &loops) {
  Indices indices;
  for (AffineExpr expr : op.getMatchingIndexingMap(&operand).getResults())
    indices.push_back(space.fromAffine(expr, loops).value_or(0)); // isSchedulable has checked.
  return indices;
}

LinalgFormula::LinalgFormula(linalg::LinalgOp op, Indices point, Stage &stage,
                             FormulaContext context)
    : op(op), loops(std::move(point)), stage(stage), context(context) {
  for (unsigned loop : getReducedLoops(op)) {
    Index extent = context.shapes.extentOfLoop(op, loop);
    if (extent == 1)
      continue;
    stage.reduction.push_back(context.program.makeLoop(extent));
    stage.reorderable &= op.getIteratorTypesArray()[loop] == utils::IteratorType::reduction;
    loops[loop] = stage.reduction.back();
    reduces = true;
  }
}

const Node *LinalgFormula::result(unsigned number) {
  Operation *yield = op.getBlock()->getTerminator();
  if (!reduces)
    return nodeOf(yield->getOperand(number));

  // Only the accumulators that this one needs are built, so an unused index result costs nothing.
  const Node *final = nodeOf(op.getRegionOutputArgs()[number]);
  while (!unfinished.empty()) {
    auto [self, position] = unfinished.pop_back_val();
    const Node *init = elementOf(*op.getDpsInitOperand(position));
    stage.accumulators.push_back({self, init, nodeOf(yield->getOperand(position))});
  }
  return final;
}

const Node *LinalgFormula::nodeOf(Value value) {
  if (const Node *node = nodes.lookup(value))
    return node;
  const Node *node = build(value);
  return nodes[value] = node;
}

const Node *LinalgFormula::elementOf(OpOperand &operand) {
  if (op.isScalar(&operand))
    return context.inputs.scalar(operand.get());
  return context.inputs.element(operand, indicesOfOperand(context.program, op, operand, loops),
                                context.guards);
}

const Node *LinalgFormula::build(Value value) {
  Program &program = context.program;
  if (TypedAttr constant; matchPattern(value, m_Constant(&constant)) &&
                          constant.getType().isSignlessIntOrIndexOrFloat())
    return makeConstant(program, constant);
  if (value.getParentBlock() != op.getBlock())
    return context.inputs.scalar(value);
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    OpOperand &operand = op->getOpOperand(argument.getArgNumber());
    if (!reduces || !op.isDpsInit(&operand))
      return elementOf(operand);
    const Node *self = program.fresh(Node::Accumulator, value.getType());
    unfinished.emplace_back(self, argument.getArgNumber() - op.getNumDpsInputs());
    return self;
  }

  Operation *source = value.getDefiningOp();
  if (auto index = dyn_cast<linalg::IndexOp>(source))
    return program.position(loops[index.getDim()]);
  if (auto extract = dyn_cast<tensor::ExtractOp>(source)) {
    Node node{.kind = Node::Load, .type = value.getType(), .location = source->getLoc()};
    node.buffer = context.inputs.buffer(extract.getTensor());
    node.guards = context.guards;
    for (auto [dim, index] : llvm::enumerate(extract.getIndices())) {
      const Node *position = nodeOf(index);
      node.indices.push_back(position->kind == Node::Position ? position->indices[0] : 0);
      if (position->kind != Node::Position) {
        node.operands.push_back(position);
        node.dims.push_back(dim);
      }
    }
    return program.make(std::move(node));
  }

  // As an index, the number of a block shows that it changes only from block to block.
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(source) &&
      value.getType().isInteger(64) && !op->getParentOfType<linalg::LinalgOp>())
    if (std::optional<Index> index = traceToLoops(program, value, loops))
      return program.convert(arith::IndexCastOp::getOperationName(), program.position(*index),
                             value.getType());

  auto operands =
      llvm::map_to_vector(source->getOperands(), [&](Value operand) { return nodeOf(operand); });
  return buildScalarOp(program, cast<OpResult>(value), operands, context.guards);
}

} // namespace pleat::schedule

// The ops of a group are visited last to first. By the time an op is reached, every formula that
// needs one of its elements has left a demand, with a placeholder. The op is then either inlined,
// which answers each demand with a formula and leaves new demands on its operands, or stored, which
// answers each with a load and starts a stage.

#include "Fusion/Fusion.h"

#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Fusion/Decoders.h"
#include "Fusion/OpFormulas.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Arithmetic up to this cost is repeated for a few consumers; storing it would cost more.
constexpr int kRepeatableCost = 4;
constexpr size_t kMaxRepeats = 4;
/// Arithmetic up to this cost is done while a contraction packs its operand.
constexpr int kPackableCost = 10;
constexpr int64_t kMinPaddedRow = 100;
/// Reshapes that do not cancel nest their divisions, and each level doubles the size of an index.
constexpr int kMaxIndexNesting = 4;

/// How often a stage asks for each element.
struct Reuse {
  bool broadcast = false; ///< A loop does not index it.
  bool window = false;    ///< Two loops index one dimension.
  bool isSmall = true;    ///< The window has few enough points to be unrolled.
  bool packed = false;    ///< The broadcast is a contraction's, which packs its operands.
};

struct Demand {
  Stage *stage;
  Indices indices;
  Guards guards;
  Reuse reuse;
  /// The scalar ops between this element and the stage's store.
  int depth = 0;
  const Node *placeholder = nullptr;
};

bool isSamePlace(const Demand &left, const Demand &right) {
  return left.stage == right.stage && left.indices == right.indices && left.guards == right.guards;
}

/// Whether quotients and products stand inside each other more than `levels` deep.
bool isNestedBeyond(const Index &index, int levels) {
  return llvm::any_of(index.getTerms(), [&](Index::Term term) {
    return (term.atom->kind == Atom::Quotient || term.atom->kind == Atom::Product) &&
           (levels == 0 || isNestedBeyond(term.atom->left, levels - 1) ||
            isNestedBeyond(term.atom->right, levels - 1));
  });
}

/// Whether `index` divides a loop that no split can free of the division, as an interleaving does
/// that is then cut at an offset. A product whose loops stay divided is no longer seen as one.
bool staysDivided(const Index &index) {
  return llvm::any_of(index.getTerms(), [](Index::Term term) {
    if (term.atom->kind != Atom::Quotient || term.atom->vars.size() != 1)
      return false;
    const Index &dividend = term.atom->left;
    int64_t divisor = term.atom->right.getOffset();
    return dividend.strideOf(term.atom->vars.front()) == 1 && dividend.getOffset() % divisor != 0;
  });
}

int countOps(Operation *op) {
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  return linalgOp ? static_cast<int>(linalgOp.getBlock()->getOperations().size()) : 1;
}

class StageBuilder final : FormulaInputs {
public:
  explicit StageBuilder(IndexBuilder &indexer)
      : indexer(indexer), program(indexer.program),
        shapes(
            program, [this](Value shaped, unsigned dim) { return givenSize(shaped, dim); },
            [this](Value value) { return this->indexer.indexOf(outside.lookupOrDefault(value)); }) {
  }

  LogicalResult build(kernel::GroupOp group);
  void build(linalg::LinalgOp op);

private:
  const Node *element(OpOperand &operand, const Indices &indices, const Guards &guards) override;
  const Node *scalar(Value value) override;
  Buffer *buffer(Value shaped) override;

  std::optional<Index> givenSize(Value shaped, unsigned dim);
  LogicalResult prepare(Operation &op);
  Reuse reuseOf(OpOperand &operand);
  bool reduces(Operation *op);
  const Node *demand(Value tensor, Demand wanted);
  FormulaContext contextFor(const Demand &demand) {
    current = demand;
    return {program, shapes, *this, demand.guards};
  }

  void visit(Operation *op);
  std::vector<Demand> placesOf(Operation *op);
  bool shouldInline(Operation *op, ArrayRef<Demand> places);
  void inlineInto(Operation *op, const Demand &place);
  void store(Operation *op);
  void storeLinalg(linalg::LinalgOp op, ArrayRef<Buffer *> results);
  Stage &startStage(ArrayRef<Index> shape, Indices &indices);
  void storeCopy(Value tensor, Buffer *target, const Indices &origin);
  void answerWithLoads(Value tensor, Buffer *source);
  void finish();
  void preserveOverwritten(Buffer *original, Buffer *output);

  IndexBuilder &indexer;
  Program &program;
  Shapes shapes;
  /// From the group's arguments and scalars to values outside it.
  IRMapping outside;
  DenseMap<Value, Buffer *> buffers;
  DenseMap<Value, SmallVector<Demand, 1>> demands;
  DenseMap<const Node *, const Node *> answers;
  /// What inlining an op costs, with the producers that only it uses.
  DenseMap<Operation *, int> costs;
  /// The ops that could be computed as a reduction stores its result.
  DenseSet<Operation *> epilogues;
  std::deque<Stage> stages;
  /// The ops that each stage computes.
  DenseMap<const Stage *, SmallVector<Location>> members;
  Demand current{};
};

std::optional<Index> StageBuilder::givenSize(Value shaped, unsigned dim) {
  Value memref = outside.lookupOrDefault(shaped);
  if (isa<MemRefType>(memref.getType()))
    return indexer.sizeOf(memref, dim);
  return std::nullopt;
}

const Node *StageBuilder::scalar(Value value) {
  if (TypedAttr constant;
      matchPattern(value, m_Constant(&constant)) && constant.getType().isSignlessIntOrFloat())
    return program.constant(constant);
  if (value.getType().isIndex())
    return program.position(shapes.toIndex(value));
  return program.known(outside.lookupOrDefault(value));
}

Buffer *StageBuilder::buffer(Value shaped) {
  Buffer *&result = buffers[shaped];
  if (!result)
    result = indexer.wrap(outside.lookupOrDefault(shaped));
  return result;
}

Reuse StageBuilder::reuseOf(OpOperand &operand) {
  Reuse reuse = current.reuse;
  auto op = dyn_cast<linalg::LinalgOp>(operand.getOwner());
  if (!op || op.isDpsInit(&operand))
    return reuse;
  AffineMap map = op.getMatchingIndexingMap(&operand);
  SmallVector<unsigned> loops =
      llvm::filter_to_vector(llvm::seq(op.getNumLoops()),
                             [&](unsigned loop) { return shapes.extentOfLoop(op, loop) != 1; });
  for (AffineExpr expr : map.getResults())
    reuse.window |= llvm::count_if(loops, [&](unsigned l) { return expr.isFunctionOfDim(l); }) > 1;
  double taps = 1;
  for (unsigned loop : getReducedLoops(op))
    taps *= static_cast<double>(estimate(shapes.extentOfLoop(op, loop)));
  reuse.isSmall &= taps <= kMaxUnrolledPoints;
  if (!llvm::all_of(loops, [&](unsigned loop) { return map.isFunctionOfDim(loop); })) {
    // In a matrix-vector product the vector is not packed, so its partner must be broadcast too.
    bool isContraction =
        linalg::isaContractionOpInterface(op) && !indexer.options.strictFP &&
        llvm::all_of(op.getIndexingMapsArray(), [&](AffineMap other) {
          return llvm::any_of(loops, [&](unsigned loop) { return !other.isFunctionOfDim(loop); });
        });
    reuse.packed = isContraction && !reuse.broadcast;
    reuse.broadcast = true;
  }
  return reuse;
}

const Node *StageBuilder::element(OpOperand &operand, const Indices &indices,
                                  const Guards &guards) {
  if (isa<MemRefType>(operand.get().getType()))
    return program.load(buffer(operand.get()), indices, guards);
  return demand(operand.get(), {current.stage, indices, guards, reuseOf(operand),
                                current.depth + countOps(operand.getOwner())});
}

const Node *StageBuilder::demand(Value tensor, Demand wanted) {
  auto type = cast<ShapedType>(tensor.getType());
  if (llvm::is_contained(type.getShape(), 0))
    return program.zero(type.getElementType());
  llvm::erase_if(wanted.guards, [](const Index &guard) { return guard.getRange().low >= 0; });
  for (Demand &earlier : demands[tensor]) {
    if (isSamePlace(earlier, wanted)) {
      earlier.depth = std::max(earlier.depth, wanted.depth);
      return earlier.placeholder;
    }
  }
  wanted.placeholder = program.fresh(Node::Pending, type.getElementType());
  return demands[tensor].emplace_back(std::move(wanted)).placeholder;
}

bool StageBuilder::reduces(Operation *op) {
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  return linalgOp && llvm::any_of(getReducedLoops(linalgOp), [&](unsigned loop) {
           return shapes.extentOfLoop(linalgOp, loop) != 1;
         });
}

/// Moves a scalar op out of the group, or notes the shape and the cost of a tensor op.
LogicalResult StageBuilder::prepare(Operation &op) {
  auto isTensor = llvm::IsaPred<TensorType>;
  if (auto dim = dyn_cast<tensor::DimOp>(op); dim && dim.getConstantIndex()) {
    outside.map(dim.getResult(), indexer.valueOf(shapes.sizeOf(
                                     dim.getSource(), dim.getConstantIndex().value_or(0))));
    return success();
  }
  if (llvm::none_of(op.getOperandTypes(), isTensor) &&
      llvm::none_of(op.getResultTypes(), isTensor)) {
    indexer.builder.clone(op, outside);
    return success();
  }
  if (!isComputation(&op) && !isView(&op) && !isFreeSource(&op) && !isa<tensor::InsertSliceOp>(op))
    return op.emitOpError("cannot be scheduled inside a kernel group");

  int cost = 0;
  for (Value result : op.getResults())
    shapes.of(result);
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op)) {
    for (Operation &inner : linalgOp.getBlock()->without_terminator())
      cost += costOf(inner.getName());
  }
  for (OpOperand &operand : op.getOpOperands()) {
    Operation *producer = operand.get().getDefiningOp();
    if (!producer || !readsElements(operand) || !producer->hasOneUse())
      continue;
    cost += costs.lookup(producer);
    if ((reduces(producer) || epilogues.contains(producer)) && !reuseOf(operand).broadcast)
      epilogues.insert(&op);
  }
  costs[&op] = reduces(&op) ? 0 : std::min(cost, kMaxFormulaOps);
  return success();
}

/// The distinct points at which `op` is demanded. For a linalg op, they are points of its loops.
std::vector<Demand> StageBuilder::placesOf(Operation *op) {
  std::vector<Demand> places;
  for (OpResult result : op->getResults()) {
    for (Demand place : demands.lookup(result)) {
      if (isa<linalg::LinalgOp>(op))
        place.indices = loopsOfElement(result, place.indices);
      if (llvm::none_of(places, [&](const Demand &other) { return isSamePlace(place, other); }))
        places.push_back(std::move(place));
    }
  }
  return places;
}

bool StageBuilder::shouldInline(Operation *op, ArrayRef<Demand> places) {
  if (isa<tensor::ConcatOp>(op) ||
      llvm::any_of(op->getResults(), [&](Value result) { return buffers.contains(result); }))
    return false;
  if (isFreeSource(op))
    return true;
  auto any = [&](auto predicate) { return llvm::any_of(places, predicate); };
  auto isTangled = [](const Index &index) { return isNestedBeyond(index, kMaxIndexNesting); };
  if (any([&](const Demand &place) {
        return place.depth + countOps(op) > kMaxFormulaOps ||
               llvm::any_of(place.indices, isTangled);
      }))
    return false;

  // A stage has one reduction, and computes it once for each element that it stores.
  if (reduces(op)) {
    const Demand &place = places.front();
    return places.size() == 1 && place.stage->reduction.empty() && place.guards.empty() &&
           !place.reuse.broadcast && !place.reuse.window &&
           llvm::none_of(place.indices, staysDivided);
  }
  // The loops of a window have no time to test for padding, nor has a row that is mostly edge.
  if (isa<tensor::PadOp, tensor::InsertSliceOp, linalg::PackOp>(op)) {
    if (indexer.options.target.device)
      return true; // On a GPU, the test costs far less than a trip through memory.
    Indices padded = shapes.of(op->getResult(0)), source = shapes.of(op->getOperand(0));
    bool isMostlyEdge = !padded.empty() && !source.empty() && padded.back() != source.back() &&
                        estimate(padded.back()) < kMinPaddedRow;
    return !any([&](const Demand &place) {
      return place.reuse.window && (place.reuse.broadcast || !place.reuse.isSmall || isMostlyEdge);
    });
  }

  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  if (!linalgOp)
    return true;
  if (linalgOp.getBlock()->without_terminator().empty())
    return !any([](const Demand &place) { return place.reuse.window; }) ||
           linalgOp.getNumDpsInputs() != 1 || linalgOp.getIndexingMapsArray().back().isIdentity();
  if (op->hasAttr(kDecoderTag) && !any([](const Demand &place) { return place.reuse.window; }))
    return true;
  // A GPU widens for less than it takes to move the wider numbers, and may multiply the narrow
  // ones.
  if (indexer.options.target.device &&
      llvm::all_of(linalgOp.getBlock()->without_terminator(), [](Operation &inner) {
        return isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(inner);
      }))
    return true;
  int cost = costs.lookup(op);
  // The result of a reduction is stored in any case, and can then be read where it lies.
  bool isPackable = cost <= kPackableCost && !epilogues.contains(op);
  if (any([&](const Demand &place) {
        return place.reuse.window || (place.reuse.broadcast && !(place.reuse.packed && isPackable));
      }))
    return false;
  return places.size() == 1 ||
         (places.size() <= kMaxRepeats && cost <= kRepeatableCost && !epilogues.contains(op));
}

void StageBuilder::inlineInto(Operation *op, const Demand &place) {
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  if (!linalgOp) {
    const Node *formula = buildMovement(op, place.indices, contextFor(place));
    answers[place.placeholder] = formula;
    return;
  }
  LinalgFormula formula(linalgOp, place.indices, *place.stage, contextFor(place));
  for (OpResult result : op->getResults()) {
    for (Demand wanted : demands.lookup(result)) {
      wanted.indices = loopsOfElement(result, wanted.indices);
      if (isSamePlace(wanted, place)) {
        const Node *answer = formula.result(result.getResultNumber());
        answers[wanted.placeholder] = answer;
      }
    }
  }
}

Stage &StageBuilder::startStage(ArrayRef<Index> shape, Indices &indices) {
  Stage &stage = stages.emplace_back();
  for (const Index &size : shape) {
    if (size != 1)
      stage.parallel.push_back(program.makeLoop(size));
    indices.push_back(size != 1 ? Index(stage.parallel.back()) : Index(0));
  }
  return stage;
}

void StageBuilder::storeCopy(Value tensor, Buffer *target, const Indices &origin) {
  Indices indices;
  Stage &stage = startStage(shapes.of(tensor), indices);
  const Node *value = demand(tensor, {&stage, indices});
  for (auto [index, offset] : llvm::zip(indices, origin))
    index = index + offset;
  stage.stores.push_back({target, indices, value});
}

/// `results` is null for a result that nothing needs.
void StageBuilder::storeLinalg(linalg::LinalgOp op, ArrayRef<Buffer *> results) {
  SmallVector<unsigned> order;
  for (AffineExpr expr : op.getMatchingIndexingMap(op.getDpsInitOperand(0)).getResults())
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      order.push_back(dim.getPosition());
  Indices point, loops(op.getNumLoops());
  Stage &stage = startStage(
      llvm::map_to_vector<4>(order, [&](unsigned loop) { return shapes.extentOfLoop(op, loop); }),
      point);
  for (auto [loop, index] : llvm::zip_equal(order, point))
    loops[loop] = index;
  Demand whole{&stage};
  LinalgFormula formula(op, loops, stage, contextFor(whole));
  for (auto [number, init, target] : llvm::enumerate(op.getDpsInitsMutable(), results))
    if (target)
      stage.stores.push_back(
          {target, indicesOfOperand(program, op, init, loops), formula.result(number)});
}

void StageBuilder::answerWithLoads(Value tensor, Buffer *source) {
  for (const Demand &wanted : demands.lookup(tensor))
    answers[wanted.placeholder] = program.load(source, wanted.indices, wanted.guards);
}

void StageBuilder::store(Operation *op) {
  SmallVector<Buffer *> targets;
  for (Value result : op->getResults()) {
    Buffer *target = buffers.lookup(result);
    if (!target && demands.contains(result))
      target = program.makeBuffer(getElementTypeOrSelf(result), shapes.of(result));
    answerWithLoads(result, target);
    targets.push_back(target);
  }
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op)) {
    storeLinalg(linalgOp, targets);
  } else if (auto concat = dyn_cast<tensor::ConcatOp>(op)) {
    Indices origin(concat.getRank());
    for (Value input : concat.getInputs()) {
      storeCopy(input, targets[0], origin);
      origin[concat.getDim()] = origin[concat.getDim()] + shapes.sizeOf(input, concat.getDim());
    }
  } else if (!llvm::is_contained(cast<ShapedType>(op->getResultTypes()[0]).getShape(), 0)) {
    Demand whole{};
    whole.stage = &startStage(shapes.of(op->getResult(0)), whole.indices);
    whole.stage->stores.push_back(
        {targets[0], whole.indices, buildMovement(op, whole.indices, contextFor(whole))});
  }
}

void StageBuilder::visit(Operation *op) {
  std::vector<Demand> places = placesOf(op);
  bool isOutput = llvm::any_of(op->getResults(), [&](Value v) { return buffers.contains(v); });
  if (places.empty() && !isOutput)
    return;
  if (!shouldInline(op, places)) {
    size_t earlier = stages.size();
    store(op);
    for (const Stage &stage : llvm::drop_begin(stages, earlier))
      members[&stage].push_back(op->getLoc());
    return;
  }
  for (const Demand &place : places) {
    members[place.stage].push_back(op->getLoc());
    inlineInto(op, place);
  }
}

/// Replaces the placeholders, and puts producers before their consumers.
void StageBuilder::finish() {
  DenseMap<const Node *, const Node *> resolved;
  Rewrite resolve;
  resolve.replace = [&](const Node *node) -> const Node * {
    if (node->kind != Node::Pending)
      return nullptr;
    if (!resolved.contains(node)) {
      const Node *formula = program.rewrite(answers.at(node), resolve);
      resolved[node] = formula;
    }
    return resolved.at(node);
  };
  for (Stage &stage : llvm::reverse(stages)) {
    stage.ops = program.keep(members[&stage]);
    program.stages.push_back(program.rewrite(stage, resolve));
  }
}

/// `original` is what `output` held before the group ran. A stage may read an element just before
/// it overwrites it, and on a CPU so may the stages before that one; any other read needs a copy.
void StageBuilder::preserveOverwritten(Buffer *original, Buffer *output) {
  auto first = llvm::find_if(program.stages, [&](const Stage &stage) {
    return indexer.options.target.device ||
           llvm::any_of(stage.stores, [&](const Store &store) { return store.buffer == output; });
  });
  bool isSafe = std::all_of(first, program.stages.end(), [&](const Stage &stage) {
    return llvm::all_of(loadsUnder(stage.getRoots()), [&](const Access &load) {
      return load.buffer != original || llvm::any_of(stage.stores, [&](const Store &store) {
               return store.buffer == output && load.load->operands.empty() &&
                      ArrayRef(store.indices) == load.indices;
             });
    });
  });
  if (!isSafe) {
    Indices indices;
    Stage copy = startStage(original->shape, indices);
    copy.stores.push_back({original, indices, program.load(output, indices)});
    program.stages.insert(program.stages.begin(), copy);
    return;
  }
  Rewrite redirect{.replace = [&](const Node *node) {
    return node->buffer == original ? program.load(output, node->indices, node->guards) : nullptr;
  }};
  for (Stage &stage : program.stages)
    stage = program.rewrite(stage, redirect);
}

LogicalResult StageBuilder::build(kernel::GroupOp group) {
  Block *body = group.getBody();
  outside.map(body->getArguments(), group.getOperands());
  for (Operation &op : body->without_terminator())
    if (failed(prepare(op)))
      return failure();

  SmallVector<std::pair<Buffer *, Buffer *>> overwritten;
  for (auto [operand, value] :
       llvm::zip_equal(group.getOutputsMutable(), body->getTerminator()->getOperands())) {
    Buffer *output = indexer.wrap(operand.get());
    Buffer *original = program.makeBuffer(output->element, output->shape);
    buffers[body->getArgument(operand.getOperandNumber())] = original;
    overwritten.emplace_back(original, output);
    if (isa<BlockArgument>(value) || !buffers.try_emplace(value, output).second)
      storeCopy(value, output, {});
  }
  for (Operation &op : llvm::reverse(body->without_terminator()))
    visit(&op);
  for (Value argument : body->getArguments())
    if (demands.contains(argument))
      answerWithLoads(argument, buffer(argument));
  finish();
  for (auto [original, output] : overwritten)
    preserveOverwritten(original, output);
  return success();
}

void StageBuilder::build(linalg::LinalgOp op) {
  storeLinalg(op, llvm::map_to_vector(op.getDpsInits(), [&](Value init) { return buffer(init); }));
  members[&stages.back()].push_back(op.getLoc());
  finish();
}

} // namespace

LogicalResult buildStages(kernel::GroupOp group, IndexBuilder &indexer) {
  return StageBuilder(indexer).build(group);
}

void buildStage(linalg::LinalgOp op, IndexBuilder &indexer) { StageBuilder(indexer).build(op); }

} // namespace pleat::schedule

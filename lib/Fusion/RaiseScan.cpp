// Runs a nest of loops once, on formulas in place of values. What a step loads from where an
// earlier step stored becomes an accumulator, so a scan may be carried in memory or in `iter_args`.
// Whatever might depend on the order of the rows, or cannot be told, ends the attempt.

#include "Fusion/RaiseScan.h"
#include "Fusion/OpFormulas.h"
#include "Support/Steps.h"
#include "Upstream/Sizes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// How many steps back a recurrence may look, as a recursive filter does.
constexpr int64_t kMaxDistance = 4;
/// The steps are unrolled, and formulas have a limit.
constexpr int kMaxNestOps = kMaxFormulaOps / 8;

bool isScalar(Type type) { return type.isSignlessIntOrIndexOrFloat(); }

/// The outcome of comparing two indices, if it is the same at all points.
std::optional<bool> decide(arith::CmpIPredicate test, const Index &left, const Index &right) {
  using enum arith::CmpIPredicate;
  bool isUnsigned = llvm::is_contained({ult, ule, ugt, uge}, test);
  if (isUnsigned && (left.getRange().low < 0 || right.getRange().low < 0))
    return std::nullopt;
  auto holds = [&](int64_t difference) {
    return arith::applyCmpPredicate(test, APInt(8, 1 + std::clamp<int64_t>(difference, -1, 1)),
                                    APInt(8, 1));
  };
  auto [low, high] = (left - right).getRange();
  if (holds(low) != holds(high) || holds(low) != holds(std::min(std::max<int64_t>(low, 0), high)))
    return std::nullopt;
  return holds(low);
}

class Raiser {
public:
  /// `outer` are the loops around `loop`, outermost first.
  Raiser(Program &program, scf::ForOp loop, ArrayRef<LoopLikeOpInterface> outer)
      : program(program), loop(loop), outer(outer), raised{.nest = outer.front()} {}

  std::optional<RaisedScan> raise();

private:
  struct Place {
    Buffer *buffer;
    Indices indices;
  };

  void require(bool condition) { isValid &= condition; }
  bool isOutside(Value value) const {
    return !raised.nest->isAncestor(value.getParentRegion()->getParentOp());
  }

  const Node *nodeOf(Value value);
  Index indexOf(OpFoldResult value);
  Span spanOf(OpFoldResult lower, OpFoldResult upper, OpFoldResult step);
  Place placeOf(Value memref, Indices indices);
  Store *findPending(const Place &place);
  const Node *load(const Place &place);
  void store(const Place &place, const Node *value);
  void run(Operation &op);
  SmallVector<const Node *> run(Block &block);
  SmallVector<const Node *> runStep(const Index &position, ArrayRef<const Node *> state);
  const Node *carry(const Store &store, int64_t distance);
  void carryThroughMemory(SmallVectorImpl<Store> &steps);
  void checkRowsAreIndependent();

  Program &program;
  scf::ForOp loop;
  ArrayRef<LoopLikeOpInterface> outer;
  RaisedScan raised;
  Scan &scan = raised.scan;
  bool isValid = true;
  DenseMap<Value, const Node *> nodes;
  /// The values from before the loop. A formula is evaluated where it is used, so the memory that
  /// they read must not change if they are used later.
  DenseMap<Value, const Node *> earlyNodes;
  DenseSet<Buffer *> mustStay;
  /// The stores of the part that is being run, and all accesses so far.
  SmallVector<Store, 1> pending;
  std::vector<Place> places;
  std::map<std::pair<const Store *, int64_t>, const Node *> carried;
};

const Node *Raiser::nodeOf(Value value) {
  if (const Node *node = nodes.lookup(value))
    return node;
  if (const Node *node = earlyNodes.lookup(value)) {
    for (const Access &read : loadsUnder(node))
      mustStay.insert(read.buffer);
    return node;
  }
  require(isOutside(value) && isScalar(value.getType()));
  if (TypedAttr constant; isValid && matchPattern(value, m_Constant(&constant)))
    return makeConstant(program, constant);
  return value.getType().isIndex() ? program.position(program.makeSymbol(value))
                                   : program.known(value);
}

Index Raiser::indexOf(OpFoldResult value) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant;
  const Node *node = nodeOf(cast<Value>(value));
  require(node->kind == Node::Position);
  return isValid ? node->indices[0] : 0;
}

Span Raiser::spanOf(OpFoldResult lower, OpFoldResult upper, OpFoldResult step) {
  Span span{indexOf(lower), indexOf(upper) - indexOf(lower)};
  SmallVector<Var> vars;
  span.size.collectVars(vars);
  require(vars.empty() && isOneInteger(step));
  return span;
}

/// Looks through views, so that overlapping slices of one memref are one buffer.
Raiser::Place Raiser::placeOf(Value memref, Indices indices) {
  if (auto cast = memref.getDefiningOp<memref::CastOp>();
      cast && isa<MemRefType>(cast.getSource().getType()))
    return placeOf(cast.getSource(), indices);
  if (auto view = memref.getDefiningOp<memref::SubViewOp>()) {
    llvm::SmallBitVector dropped = droppedDims(view, view.getType());
    const Index *next = indices.begin();
    Indices source;
    for (auto [dim, offset, stride] :
         llvm::enumerate(view.getMixedOffsets(), view.getMixedStrides()))
      source.push_back(indexOf(offset) +
                       program.multiply(dropped.test(dim) ? 0 : *next++, indexOf(stride)));
    return placeOf(view.getSource(), source);
  }
  auto type = cast<MemRefType>(memref.getType());
  require(isOutside(memref) && type.getLayout().isIdentity() && isScalar(type.getElementType()));
  Buffer *&buffer = raised.buffers[memref];
  if (!buffer)
    buffer = program.makeBuffer(type.getElementType(), {});
  return places.emplace_back(Place{buffer, indices});
}

Store *Raiser::findPending(const Place &place) {
  for (Store &store : pending) {
    if (store.buffer == place.buffer && store.indices == place.indices)
      return &store;
    require(store.buffer != place.buffer ||
            llvm::any_of(llvm::zip_equal(store.indices, place.indices), [](auto pair) {
              return (std::get<0>(pair) - std::get<1>(pair)).getConstant().value_or(0) != 0;
            }));
  }
  return nullptr;
}

const Node *Raiser::load(const Place &place) {
  Store *earlier = findPending(place);
  return earlier ? earlier->value : program.load(place.buffer, place.indices);
}

void Raiser::store(const Place &place, const Node *value) {
  raised.written.insert(place.buffer);
  Store *earlier = findPending(place);
  (earlier ? *earlier : pending.emplace_back()) = {place.buffer, place.indices, value};
}

void Raiser::run(Operation &op) {
  auto placeIn = [&](auto access) {
    return placeOf(access.getMemRef(), llvm::map_to_vector<4>(access.getIndices(), [&](Value each) {
                     return indexOf(each);
                   }));
  };
  if (!isValid || isa<memref::SubViewOp, memref::CastOp>(op))
    return;
  if (auto read = dyn_cast<memref::LoadOp>(op)) {
    const Node *value = load(placeIn(read));
    nodes[read] = value;
  } else if (auto write = dyn_cast<memref::StoreOp>(op)) {
    const Node *value = nodeOf(write.getValue());
    store(placeIn(write), value);
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    const Node *condition = nodeOf(branch.getCondition());
    require(condition->kind == Node::Constant);
    Block *taken = isValid && cast<BoolAttr>(condition->attribute).getValue() ? branch.thenBlock()
                                                                              : branch.elseBlock();
    if (taken)
      for (auto [result, value] : llvm::zip_equal(branch.getResults(), run(*taken)))
        nodes[result] = value;
  } else {
    require(isScalarFormulaOp(op) && !isa<linalg::IndexOp>(op) &&
            llvm::all_of(op.getOperandTypes(), isScalar) &&
            llvm::all_of(op.getResultTypes(), isScalar));
    auto operands = llvm::map_to_vector(op.getOperands(), [&](Value each) { return nodeOf(each); });
    if (!isValid)
      return;
    for (OpResult result : op.getResults())
      nodes[result] = buildScalarOp(program, result, operands, {});
    if (auto test = dyn_cast<arith::CmpIOp>(op);
        test && operands[0]->kind == Node::Position && operands[1]->kind == Node::Position)
      if (std::optional<bool> outcome =
              decide(test.getPredicate(), operands[0]->indices[0], operands[1]->indices[0]))
        nodes[test] = program.constant(BoolAttr::get(op.getContext(), *outcome));
  }
}

SmallVector<const Node *> Raiser::run(Block &block) {
  for (Operation &op : block.without_terminator())
    run(op);
  return llvm::map_to_vector(block.getTerminator()->getOperands(),
                             [&](Value value) { return nodeOf(value); });
}

SmallVector<const Node *> Raiser::runStep(const Index &position, ArrayRef<const Node *> state) {
  nodes[loop.getInductionVar()] = program.position(position);
  for (auto [argument, value] : llvm::zip_equal(loop.getRegionIterArgs(), state))
    nodes[argument] = value;
  return run(*loop.getBody());
}

/// The accumulator that holds what `store` wrote `distance` steps ago.
const Node *Raiser::carry(const Store &store, int64_t distance) {
  if (distance == 0)
    return store.value;
  if (auto found = carried.find({&store, distance}); found != carried.end())
    return found->second;
  Place first{store.buffer, store.indices};
  for (Index &index : first.indices)
    index = program.substitute(index, {{scan.along, -distance}});
  const Node *self = program.fresh(Node::Accumulator, store.value->type);
  const Node *update = carry(store, distance - 1);
  scan.accumulators.push_back({self, load(first), update});
  return carried[{&store, distance}] = self;
}

/// Leaves no load of what an earlier step has stored, and no store that the next step overwrites.
void Raiser::carryThroughMemory(SmallVectorImpl<Store> &steps) {
  DenseMap<const Node *, const Node *> replacements;
  SmallVector<Access> loads =
      loadsUnder(Stage{.stores = SmallVector<Store, 1>(ArrayRef(steps))}.getRoots());
  for (const Accumulator &accumulator : scan.accumulators)
    loads.append(loadsUnder(accumulator.update));
  for (const Store &store : steps) {
    auto moves = [&](const Index &index) { return index.strideOf(scan.along).value_or(0) != 0; };
    auto stays = [&](const Index &index) { return !index.dependsOn(scan.along); };
    bool isFixed = llvm::all_of(store.indices, stays);
    require((isFixed || llvm::any_of(store.indices, moves)) &&
            llvm::count_if(steps, [&](const Store &each) { return each.buffer == store.buffer; }) ==
                1);
    if (isFixed)
      scan.after.push_back({store.buffer, store.indices, carry(store, 1)});
    else
      scan.during.push_back(store);
    for (const Access &read : loads) {
      if (read.buffer != store.buffer)
        continue;
      auto distances = llvm::seq_inclusive<int64_t>(isFixed, kMaxDistance);
      auto distance = llvm::find_if(distances, [&](int64_t back) {
        return llvm::equal(store.indices, read.indices, [&](const Index &to, const Index &from) {
          return program.substitute(to, {{scan.along, Index(scan.along) - back}}) == from;
        });
      });
      require(distance != distances.end());
      if (isValid && *distance > 0)
        replacements[read.load] = carry(store, *distance);
    }
  }
  Rewrite forward{.replace = [&](const Node *node) { return replacements.lookup(node); }};
  for (Accumulator &accumulator : scan.accumulators)
    accumulator.update = program.rewrite(accumulator.update, forward);
  for (Store &store : scan.during)
    store.value = program.rewrite(store.value, forward);
}

/// Each row must keep to a slice of its own in everything that is written.
void Raiser::checkRowsAreIndependent() {
  for (Buffer *buffer : raised.written) {
    require(!mustStay.contains(buffer));
    auto own =
        llvm::filter_to_vector<1>(places, [&](auto &place) { return place.buffer == buffer; });
    for (Var row : scan.rows)
      require(llvm::any_of(llvm::enumerate(own.front().indices), [&](auto entry) {
        const Index &index = entry.value();
        SmallVector<Var> vars;
        index.collectVars(vars);
        return vars.size() == 1 && index.strideOf(row).value_or(0) != 0 &&
               llvm::all_of(own,
                            [&](auto &place) { return place.indices[entry.index()] == index; });
      }));
  }
}

std::optional<RaisedScan> Raiser::raise() {
  for (auto [level, each] : llvm::enumerate(outer)) {
    LoopLikeOpInterface around = each;
    for (auto [variable, lower, upper, step] :
         llvm::zip_equal(around.getLoopInductionVars().value_or(SmallVector<Value>()),
                         around.getLoopLowerBounds().value_or(SmallVector<OpFoldResult>()),
                         around.getLoopUpperBounds().value_or(SmallVector<OpFoldResult>()),
                         around.getLoopSteps().value_or(SmallVector<OpFoldResult>()))) {
      Span span = spanOf(lower, upper, step);
      scan.rows.push_back(program.makeLoop(span.size));
      nodes[variable] = program.position(span.origin + scan.rows.back());
    }
    Operation *inner = level + 1 < outer.size() ? outer[level + 1] : loop.getOperation();
    for (Operation &op : llvm::make_range(inner->getBlock()->begin(), inner->getIterator()))
      run(op);
  }

  // A branch mostly singles out the first step, which then joins what comes before the loop.
  Span span = spanOf(loop.getLowerBound(), loop.getUpperBound(), loop.getStep());
  auto state = llvm::map_to_vector(loop.getInitArgs(), [&](Value init) { return nodeOf(init); });
  if (!loop.getOps<scf::IfOp>().empty()) {
    state = runStep(span.origin, state);
    span = {span.origin + 1, span.size - 1};
  }
  if (!isValid)
    return std::nullopt;
  scan.along = program.makeLoop(span.size);
  std::swap(earlyNodes, nodes);

  SmallVector<Store, 1> before = std::exchange(pending, {});
  auto selves = llvm::map_to_vector(
      state, [&](const Node *init) { return program.fresh(Node::Accumulator, init->type); });
  for (auto [self, init, update, result] : llvm::zip_equal(
           selves, state, runStep(span.origin + scan.along, selves), loop.getResults())) {
    scan.accumulators.push_back({self, init, update});
    nodes[result] = self;
  }
  SmallVector<Store, 1> steps = std::exchange(pending, before);
  carryThroughMemory(steps);
  scan.before = std::exchange(pending, scan.after);
  for (Operation *op = loop->getNextNode(); op->getNextNode(); op = op->getNextNode())
    run(*op);
  scan.after = pending;

  checkRowsAreIndependent();
  auto recurs = [](const Accumulator &each) {
    return llvm::any_of(reachableFrom(each.update),
                        [](const Node *node) { return node->kind == Node::Accumulator; });
  };
  require(!scan.during.empty() && llvm::any_of(scan.accumulators, recurs));
  return isValid ? std::optional(raised) : std::nullopt;
}

/// Whether `op` counts upwards by an index, and passes nothing on.
bool isPlainLoop(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return loop.getInductionVar().getType().isIndex() && !loop.getUnsignedCmp();
  return isa<scf::ParallelOp>(op);
}

} // namespace

std::optional<RaisedScan> raiseScan(Program &program, scf::ForOp loop) {
  SmallVector<LoopLikeOpInterface> outer;
  for (Operation *inner = loop; isPlainLoop(inner);) {
    Operation *parent = inner->getParentOp();
    // Only the loop just around the scan may do more than compute indices.
    bool isAlone = inner == loop ||
                   (!inner->getNextNode()->getNextNode() &&
                    llvm::all_of(llvm::make_range(inner->getBlock()->begin(), inner->getIterator()),
                                 [](Operation &op) { return isPure(&op); }));
    if (!isPlainLoop(parent) || parent->getNumResults() != 0 || !isAlone)
      break;
    outer.insert(outer.begin(), cast<LoopLikeOpInterface>(inner = parent));
  }
  for (ArrayRef<LoopLikeOpInterface> rows = outer; !rows.empty(); rows = rows.drop_front()) {
    SmallVector<Operation *> ops = collect<Operation *>(rows.front());
    if (std::ssize(ops) <= kMaxNestOps &&
        llvm::count_if(ops, llvm::IsaPred<LoopLikeOpInterface>) == std::ssize(rows) + 1)
      if (std::optional<RaisedScan> raised = Raiser(program, loop, rows).raise())
        return raised;
  }
  return std::nullopt;
}

} // namespace pleat::schedule

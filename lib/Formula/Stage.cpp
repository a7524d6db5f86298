#include "Formula/Stage.h"

#include "Formula/KernelOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

size_t hashOf(const Node &node) {
  llvm::hash_code hash = llvm::hash_combine(node.kind, node.type, node.buffer, node.value,
                                            node.number, llvm::hash_combine_range(node.operands));
  hash = llvm::hash_combine(hash, node.attribute);
  for (const Index &index : llvm::concat<const Index>(node.indices, node.guards)) {
    hash = llvm::hash_combine(hash, index.getOffset());
    for (auto [atom, factor] : index.getTerms())
      hash = llvm::hash_combine(hash, atom, factor);
  }
  return hash;
}

auto identityOf(const Node &node) {
  return std::tie(node.kind, node.type, node.operands, node.indices, node.guards, node.buffer,
                  node.dims, node.value, node.attribute, node.name, node.resultTypes, node.number,
                  node.vars);
}

Node applying(StringRef name, ArrayRef<const Node *> operands, Type type) {
  return {.kind = Node::Apply,
          .type = type,
          .operands = {operands.begin(), operands.end()},
          .name = OperationName(name, type.getContext()),
          .resultTypes = {type}};
}

Node comparing(StringRef name, int64_t predicate, const Node *left, const Node *right) {
  Builder builder(left->type.getContext());
  Node node = applying(name, {left, right}, builder.getI1Type());
  node.attribute = builder.getDictionaryAttr({{"predicate", builder.getI64IntegerAttr(predicate)}});
  return node;
}

class Rewriter {
public:
  Rewriter(Program &program, const Rewrite &change) : program(program), change(change) {
    if (change.protect)
      change.protect->collectVars(protectedVars);
  }

  const Node *operator()(const Node *node) {
    if (const Node *done = results.lookup(node))
      return done;
    const Node *result = change.replace ? change.replace(node) : nullptr;
    if (!result)
      result = rebuild(*node);
    return results[node] = result;
  }

  void update(Store &store) {
    store.buffer = moved(store.buffer);
    update(store.indices);
    updateGuards(store.guards);
    if (change.protect)
      store.guards.push_back(*change.protect);
    simplify(store.guards);
    store.value = (*this)(store.value);
  }

private:
  Buffer *moved(Buffer *buffer) const {
    return change.buffers.contains(buffer) ? change.buffers.at(buffer) : buffer;
  }

  void update(MutableArrayRef<Index> indices) {
    for (Index &index : indices)
      index = program.substitute(index, change.substitution);
  }

  void updateGuards(Guards &guards) {
    update(guards);
    llvm::erase_if(guards,
                   [&](const Index &guard) { return llvm::is_contained(change.assume, guard); });
  }

  /// An accumulator names no loop variable, but each point has its own.
  bool variesWithProtected(const Node *node) const {
    return llvm::any_of(protectedVars, [&](Var var) { return node->dependsOn(var); }) ||
           llvm::any_of(reachableFrom(node),
                        [](const Node *part) { return part->kind == Node::Accumulator; });
  }

  const Node *rebuild(Node node) {
    node.buffer = moved(node.buffer);
    update(node.indices);
    updateGuards(node.guards);
    for (const Node *&operand : node.operands)
      operand = (*this)(operand);
    const Node *result = program.make(node);
    bool atRisk = result->kind == node.kind && (node.kind == Node::Load || node.canTrap());
    if (!change.protect || !atRisk || !variesWithProtected(result))
      return result;
    node.guards.push_back(*change.protect);
    return program.make(std::move(node));
  }

  Program &program;
  const Rewrite &change;
  SmallVector<Var> protectedVars;
  DenseMap<const Node *, const Node *> results;
};

} // namespace

void simplify(Guards &guards) {
  llvm::erase_if(guards, [](const Index &guard) { return guard.getRange().low >= 0; });
  llvm::sort(guards);
  // Of two guards that differ by a constant, the first is the stricter.
  guards.erase(
      llvm::unique(guards, [](const Index &left,
                              const Index &right) { return left.getTerms() == right.getTerms(); }),
      guards.end());
}

bool Node::canTrap() const {
  return is<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp, arith::CeilDivSIOp,
            arith::CeilDivUIOp, arith::FloorDivSIOp, math::IPowIOp, kernel::CheckedOp>();
}

SmallVector<const Node *> Stage::getRoots() const {
  SmallVector<const Node *> roots;
  for (const Accumulator &accumulator : accumulators)
    roots.append({accumulator.init, accumulator.update});
  for (const Store &store : stores)
    roots.push_back(store.value);
  return roots;
}

bool Stage::isEmpty() const {
  return llvm::any_of(parallel, [](Var var) { return var->extent.getRange().high <= 0; });
}

bool Stage::isIdempotent() const {
  return llvm::none_of(loadsUnder(getRoots()), [&](const Access &load) {
    return llvm::any_of(stores, [&](const Store &store) { return store.buffer == load.buffer; });
  });
}

SmallVector<const Node *> reachableFrom(ArrayRef<const Node *> roots) {
  llvm::SetVector<const Node *> order;
  auto visit = [&](auto &self, const Node *node) -> void {
    if (order.contains(node))
      return;
    for (const Node *operand : node->operands)
      self(self, operand);
    order.insert(node);
  };
  for (const Node *root : roots)
    visit(visit, root);
  return order.takeVector();
}

SmallVector<Access> loadsUnder(ArrayRef<const Node *> roots) {
  SmallVector<Access> loads;
  for (const Node *node : reachableFrom(roots))
    if (node->kind == Node::Load)
      loads.push_back({node->buffer, node->indices, node});
  return loads;
}

SmallVector<Access> accessesOf(const Stage &stage) {
  SmallVector<Access> accesses = loadsUnder(stage.getRoots());
  for (const Store &store : stage.stores)
    accesses.push_back({store.buffer, store.indices, nullptr});
  return accesses;
}

Indices extentsOf(ArrayRef<Var> vars) {
  return llvm::map_to_vector<4>(vars, [](Var var) { return var->extent; });
}

int64_t estimatePoints(ArrayRef<Var> vars) {
  constexpr uint64_t kMostPoints = uint64_t(1) << 48;
  uint64_t points = 1;
  for (Var var : vars)
    points =
        std::min(llvm::SaturatingMultiply<uint64_t>(points, estimate(var->extent)), kMostPoints);
  return static_cast<int64_t>(points);
}

const Node *Program::make(Node node) {
  simplify(node.guards);
  if (node.kind == Node::Choose && node.guards.empty())
    return node.operands[0];
  if (node.kind == Node::Choose && node.guards.front().getRange().high < 0)
    return node.operands[1];

  if (node.kind != Node::Known) {
    node.vars.clear();
    for (const Index &index : llvm::concat<Index>(node.indices, node.guards))
      index.collectVars(node.vars);
    for (const Node *operand : node.operands)
      for (Var var : operand->vars)
        Index(var).collectVars(node.vars);
  }
  size_t hash = hashOf(node);
  for (auto [key, other] : llvm::make_range(nodesByHash.equal_range(hash)))
    if (identityOf(*other) == identityOf(node))
      return other;
  if (!node.location)
    node.location = location;
  return nodesByHash.emplace(hash, &nodes.emplace_back(std::move(node)))->second;
}

const Node *Program::known(Value value, Var lane) {
  Node node{.kind = Node::Known, .type = value.getType(), .value = value};
  if (lane) {
    node.type = cast<VectorType>(node.type).getElementType();
    node.vars = {lane};
  }
  return make(std::move(node));
}

const Node *Program::constant(TypedAttr value) {
  return make({.kind = Node::Constant, .type = value.getType(), .attribute = value});
}

const Node *Program::zero(Type type) {
  if (type.isSignlessIntOrIndexOrFloat())
    return constant(Builder(type.getContext()).getZeroAttr(type));
  return make(applying(ub::PoisonOp::getOperationName(), {}, type));
}

const Node *Program::position(const Index &index) {
  return make(
      {.kind = Node::Position, .type = IndexType::get(location.getContext()), .indices = {index}});
}

const Node *Program::load(Buffer *buffer, ArrayRef<Index> indices, Guards guards) {
  return make({.kind = Node::Load,
               .type = buffer->element,
               .indices = Indices(indices),
               .guards = std::move(guards),
               .buffer = buffer});
}

const Node *Program::choose(Guards guards, const Node *inside, const Node *outside) {
  return make({.kind = Node::Choose,
               .type = inside->type,
               .operands = {inside, outside},
               .guards = std::move(guards)});
}

const Node *Program::apply(StringRef name, const Node *left, const Node *right) {
  return make(applying(name, {left, right}, left->type));
}

const Node *Program::apply(StringRef name, ArrayRef<const Node *> operands) {
  return make(applying(name, operands, operands.front()->type));
}

const Node *Program::convert(StringRef name, const Node *operand, Type type) {
  return make(applying(name, operand, type));
}

const Node *Program::select(const Node *condition, const Node *then, const Node *otherwise) {
  return make(
      applying(arith::SelectOp::getOperationName(), {condition, then, otherwise}, then->type));
}

const Node *Program::compare(arith::CmpIPredicate predicate, const Node *left, const Node *right) {
  return make(
      comparing(arith::CmpIOp::getOperationName(), static_cast<int64_t>(predicate), left, right));
}

const Node *Program::compare(arith::CmpFPredicate predicate, const Node *left, const Node *right) {
  return make(
      comparing(arith::CmpFOp::getOperationName(), static_cast<int64_t>(predicate), left, right));
}

const Node *Program::reapply(const Node *pattern, ArrayRef<const Node *> operands) {
  Node node = *pattern;
  node.operands.assign(operands.begin(), operands.end());
  return make(std::move(node));
}

const Node *Program::fresh(Node::Kind kind, Type type) {
  return make({.kind = kind, .type = type, .number = freshNodes++});
}

Buffer *Program::makeBuffer(Type element, ArrayRef<Index> shape) {
  Buffer &buffer = buffers.emplace_back(Buffer{.element = element, .shape = Indices(shape)});
  setDenseStrides(buffer);
  return &buffer;
}

void Program::setDenseStrides(Buffer &buffer) {
  SmallVector<unsigned, 4> order = buffer.order;
  if (order.empty())
    llvm::append_range(order, llvm::seq<unsigned>(buffer.shape.size()));
  buffer.strides.resize(order.size());
  Index stride = 1;
  for (unsigned dim : llvm::reverse(order))
    stride = multiply(buffer.strides[dim] = stride, buffer.shape[dim]);
}

void Program::setInnermost(Buffer &buffer, unsigned dim) {
  if (buffer.order.empty())
    llvm::append_range(buffer.order, llvm::seq<unsigned>(buffer.shape.size()));
  llvm::erase(buffer.order, dim);
  buffer.order.push_back(dim);
  setDenseStrides(buffer);
}

Index Program::countElements(const Buffer &buffer) {
  Index count = 1;
  for (const Index &size : buffer.shape)
    count = multiply(count, size);
  return count;
}

Index Program::addressOf(const Buffer &buffer, ArrayRef<Index> indices) {
  Index address = buffer.offset;
  for (auto [index, stride] : llvm::zip_equal(indices, buffer.strides))
    address = address + multiply(index, stride);
  return address;
}

const Node *Program::rewrite(const Node *node, const Rewrite &change) {
  return Rewriter(*this, change)(node);
}

Stage Program::rewrite(const Stage &stage, const Rewrite &change) {
  Rewriter rewriter(*this, change);
  Stage result = stage;
  for (Accumulator &accumulator : result.accumulators) {
    accumulator.init = rewriter(accumulator.init);
    accumulator.update = rewriter(accumulator.update);
  }
  for (Store &store : result.stores)
    rewriter.update(store);
  return result;
}

Stage Program::replaceVar(const Stage &stage, Var var, const Index &index, ArrayRef<Var> with) {
  Stage result = rewrite(stage, {.substitution = {{var, index}}});
  for (SmallVector<Var> *loops : {&result.parallel, &result.reduction})
    if (auto *place = llvm::find(*loops, var); place != loops->end())
      loops->insert(loops->erase(place), with.begin(), with.end());
  return result;
}

Stage Program::confine(const Stage &stage, Var &var, const Index &origin, const Index &size) {
  if (size == 1)
    return replaceVar(stage, std::exchange(var, nullptr), origin);
  Var old = std::exchange(var, makeLoop(size, var->name));
  return replaceVar(stage, old, origin + var, var);
}

} // namespace pleat::schedule

#include "Emit/Evaluator.h"

#include "Emit/LaneAccess.h"
#include "Emit/Lookups.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// What is the same in every lane stays a scalar for as long as it can.
class Evaluator {
public:
  Evaluator(Emitter &emitter, Var lane)
      : access(emitter, lane), emitter(emitter), builder(emitter.builder), lane(lane) {}

  Values evaluate(ArrayRef<const Node *> formulas) {
    SmallVector<const Node *> roots = emitLookups(emitter, lane, formulas);
    SmallVector<const Node *> order = reachableFrom(roots);
    loadInterleaved(order);
    for (const Node *node : order) {
      if (values.contains(node))
        continue;
      Value value = emit(*node);
      values[node] = value;
    }
    return llvm::map_to_vector(roots, [&](const Node *root) { return vectorOf(root); });
  }

  Place placeOf(Buffer *buffer, ArrayRef<Index> indices, const Guards &guards) {
    return {buffer, emitter.program.addressOf(*buffer, indices), guards};
  }

  LaneAccess access;

private:
  bool isVector(const Node *node) const { return isa<VectorType>(values.at(node).getType()); }

  Value vectorOf(const Node *node) {
    Value &vector = broadcasts[node];
    if (!vector)
      vector = access.broadcast(values.at(node));
    return vector;
  }

  /// Strided loads are made together, since they may share registers. The others stay next to
  /// their uses.
  void loadInterleaved(ArrayRef<const Node *> nodes) {
    SmallVector<const Node *> loads;
    SmallVector<Place> places;
    for (const Node *node : nodes) {
      if (node->kind != Node::Load || !node->operands.empty())
        continue;
      Place place = placeOf(node->buffer, node->indices, node->guards);
      if (place.address.dependsOn(lane) && place.address.strideOf(lane) != 1) {
        loads.push_back(node);
        places.push_back(std::move(place));
      }
    }
    for (auto [node, value] : llvm::zip_equal(loads, access.load(places)))
      values[node] = value;
  }

  Value emitLoad(const Node &node) {
    Place place = placeOf(node.buffer, node.indices, node.guards);
    Value offsets;
    for (auto [operand, dim] : llvm::zip_equal(node.operands, node.dims)) {
      const Index &stride = node.buffer->strides[dim];
      if (!isVector(operand)) {
        Index position = emitter.program.makeSymbol(values.at(operand));
        place.address = place.address + emitter.program.multiply(position, stride);
        continue;
      }
      Value steps = arith::MulIOp::create(builder, values.at(operand),
                                          access.broadcast(emitter.valueOf(stride)));
      offsets = offsets ? arith::AddIOp::create(builder, offsets, steps) : steps;
    }
    return offsets ? access.gather(place, offsets) : access.load(place)[0];
  }

  /// The operands of `node`: all vectors, if any is or if `mask` is.
  Values operandsOf(const Node &node, Value mask) {
    bool asVectors =
        llvm::any_of(node.operands, [&](const Node *each) { return isVector(each); }) ||
        (mask && isa<VectorType>(mask.getType()));
    return llvm::map_to_vector(node.operands, [&](const Node *each) {
      return asVectors ? vectorOf(each) : values.at(each);
    });
  }

  Value emitApply(const Node &node, OperationName name) {
    Value mask = access.maskOf(node.guards);
    Values operands = operandsOf(node, mask);
    if (mask)
      for (Value &operand : operands)
        operand = arith::SelectOp::create(builder, mask, operand,
                                          emitter.constant(builder.getOneAttr(operand.getType())));
    OperationState state(node.location, name);
    state.addOperands(operands);
    bool isVector = !operands.empty() && isa<VectorType>(operands[0].getType());
    for (Type type : node.resultTypes)
      state.addTypes(isVector ? access.vectorOf(type) : type);
    if (node.attribute)
      state.addAttributes(cast<DictionaryAttr>(node.attribute).getValue());
    return builder.create(state)->getResult(node.number);
  }

  Value emit(const Node &node) {
    if (node.name)
      return emitApply(node, *node.name);
    switch (node.kind) {
    case Node::Known:
      return node.value;
    case Node::Constant:
      return emitter.constant(cast<TypedAttr>(node.attribute));
    case Node::Position:
      return access.valueOf(node.indices[0]);
    case Node::Load:
      return emitLoad(node);
    case Node::Choose: {
      Value mask = access.maskOf(node.guards);
      Values operands = operandsOf(node, mask);
      return arith::SelectOp::create(builder, mask, operands[0], operands[1]);
    }
    default:
      llvm_unreachable("accumulators and placeholders are replaced before evaluation");
    }
  }

  Emitter &emitter;
  ImplicitLocOpBuilder &builder;
  Var lane;
  DenseMap<const Node *, Value> values, broadcasts;
};

} // namespace

Values evaluate(Emitter &emitter, Var lane, ArrayRef<const Node *> roots) {
  return Evaluator(emitter, lane).evaluate(roots);
}

void evaluateStores(Emitter &emitter, Var lane, ArrayRef<Store> stores) {
  Evaluator evaluator(emitter, lane);
  SmallVector<const Node *> roots;
  SmallVector<Place> places;
  for (const Store &store : stores) {
    roots.push_back(store.value);
    places.push_back(evaluator.placeOf(store.buffer, store.indices, store.guards));
  }
  evaluator.access.store(places, evaluator.evaluate(roots));
}

} // namespace pleat::schedule

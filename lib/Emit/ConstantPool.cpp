#include "Emit/ConstantPool.h"

#include "Formula/Constants.h"
#include "Support/DeadOps.h"
#include "Support/Elements.h"
#include "Support/Ops.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Runs a stage that stores a constant movement, one element at a time.
class Mover {
public:
  Mover(Program &program, const Stage &stage)
      : loops(stage.parallel), point(loops.size()), value(stage.stores[0].value),
        width(bytesOf(value->type)),
        target(program.addressOf(*stage.stores[0].buffer, stage.stores[0].indices)),
        result(program.countElements(*stage.stores[0].buffer).getOffset() * width) {
    for (const Node *node : reachableFrom(value)) {
      if (node->kind == Node::Load)
        addresses[node] = program.addressOf(*node->buffer, node->indices);
      if (node->kind == Node::Constant)
        literals[node] = DenseElementsAttr::get(VectorType::get(1, node->type), node->attribute);
    }
  }

  ArrayRef<char> run() {
    visit(0);
    return result;
  }

private:
  int64_t valueOf(const Index &index) const {
    int64_t sum = index.getOffset();
    for (auto [atom, factor] : index.getTerms()) {
      if (atom->kind == Atom::Loop)
        sum += factor * point[llvm::find(loops, atom) - loops.begin()];
      else if (atom->kind == Atom::Product)
        sum += factor * valueOf(atom->left) * valueOf(atom->right);
      else
        sum += factor * llvm::divideFloorSigned(valueOf(atom->left), atom->right.getOffset());
    }
    return sum;
  }

  /// Null for an element that does not exist.
  const char *find(const Node *node) const {
    bool holds =
        llvm::all_of(node->guards, [&](const Index &guard) { return valueOf(guard) >= 0; });
    if (node->kind == Node::Choose)
      return find(node->operands[holds ? 0 : 1]);
    if (node->kind == Node::Constant)
      return literals.at(node).getRawData().data();
    // A program may slice past the end of its constant.
    auto offset = static_cast<uint64_t>(valueOf(addresses.at(node)) * width);
    return holds && offset < node->buffer->bytes.size() ? &node->buffer->bytes[offset] : nullptr;
  }

  void visit(size_t level) {
    if (level < loops.size()) {
      for (point[level] = 0; point[level] < loops[level]->extent.getOffset(); ++point[level])
        visit(level + 1);
    } else if (const char *element = find(value)) {
      std::copy_n(element, width, &result[valueOf(target) * width]);
    }
  }

  ArrayRef<Var> loops;
  SmallVector<int64_t> point;
  const Node *value;
  int64_t width;
  Index target;
  std::vector<char> result;
  DenseMap<const Node *, Index> addresses;
  DenseMap<const Node *, DenseElementsAttr> literals;
};

/// The global that `wrap` made `buffer` of.
memref::GlobalOp globalBehind(const Buffer &buffer, SymbolTable &symbols) {
  Operation *view = buffer.memory.getDefiningOp();
  while (!isa<memref::GetGlobalOp>(view))
    view = view->getOperand(0).getDefiningOp();
  return symbols.lookup<memref::GlobalOp>(cast<memref::GetGlobalOp>(view).getName());
}

/// Of constants, `vscale` and views of globals.
Value repeatInside(OpBuilder &builder, Value value, IRMapping &mapping) {
  if (!mapping.contains(value)) {
    for (Value operand : value.getDefiningOp()->getOperands())
      repeatInside(builder, operand, mapping);
    builder.clone(*value.getDefiningOp(), mapping);
  }
  return mapping.lookup(value);
}

} // namespace

bool readsWeights(const Node *formula) {
  return llvm::any_of(loadsUnder(formula),
                      [](const Access &load) { return holdsWeight(*load.buffer); });
}

const Node *keepInsideWeights(Program &program, const Node *formula) {
  auto guard = [&](const Node *node) -> const Node * {
    if (node->kind != Node::Load || !holdsWeight(*node->buffer))
      return nullptr;
    Index address = program.addressOf(*node->buffer, node->indices);
    Guards guards = node->guards;
    guards.append({address, program.countElements(*node->buffer) - 1 - address});
    return program.load(node->buffer, node->indices, guards);
  };
  return program.rewrite(formula, {.replace = guard});
}

Value ConstantPool::read(Emitter &emitter, TypedAttr value) {
  auto elements = cast<ShapedType>(value.getType());
  auto type = MemRefType::get(elements.getShape(), elements.getElementType());
  memref::GlobalOp &global = globals[value];
  if (!global) {
    OpBuilder builder(type.getContext());
    global = memref::GlobalOp::create(
        builder, emitter.program.location, "pleat.packed." + std::to_string(globals.size()),
        builder.getStringAttr("private"), type, value, /*constant=*/true,
        builder.getI64IntegerAttr(emitter.options.target.cacheLineBytes));
    symbols.insert(global);
  }
  return memref::GetGlobalOp::create(emitter.builder, type, global.getName());
}

void ConstantPool::fold(Emitter &emitter, const Stage &stage) {
  Buffer &buffer = *stage.stores[0].buffer;
  int64_t count = emitter.program.countElements(buffer).getOffset();
  buffer.memory = read(
      emitter, DenseElementsAttr::getFromRawBuffer(RankedTensorType::get({count}, buffer.element),
                                                   Mover(emitter.program, stage).run()));
}

void ConstantPool::defer(Emitter &emitter, const Stage &stage, function_ref<void()> emit) {
  Location place = emitter.program.location;
  auto step = func::FuncOp::create(place, "", emitter.builder.getFunctionType({}, {}));
  Block *body = step.addEntryBlock();
  auto passIn = [&](Buffer &buffer) {
    int64_t count = emitter.program.countElements(buffer).getOffset();
    return std::exchange(buffer.memory,
                         body->addArgument(MemRefType::get({count}, buffer.element), place));
  };
  SmallVector<Attribute> inputs;
  llvm::MapVector<Buffer *, Value> outside;
  for (const Access &load : loadsUnder(stage.stores[0].value)) {
    if (!holdsWeight(*load.buffer) || outside.contains(load.buffer))
      continue;
    inputs.push_back(globalBehind(*load.buffer, symbols).getInitialValueAttr());
    outside[load.buffer] = passIn(*load.buffer);
  }
  Buffer &result = *stage.stores[0].buffer;
  passIn(result);

  auto loops = scf::ExecuteRegionOp::create(emitter.builder, TypeRange());
  {
    llvm::SaveAndRestore<SmallVector<Stream, 0>> fetching(emitter.streams, {});
    emitter.withOwnValues(loops.getRegion(), [&] { emitter.withScratchScope(emit); });
  }
  for (auto [buffer, memory] : outside)
    buffer->memory = memory;
  eraseDeadOps(loops);
  auto inside = OpBuilder::atBlockEnd(body);
  IRMapping mapping;
  mapping.map(body->getArguments(), body->getArguments());
  for (Value value : findCaptured(loops.getRegion()))
    repeatInside(inside, value, mapping);
  for (Operation &op : loops.getRegion().front().without_terminator())
    inside.clone(op, mapping);
  func::ReturnOp::create(inside, place);
  loops.erase();
  step.setType(inside.getFunctionType(body->getArgumentTypes(), {}));
  auto type =
      RankedTensorType::get({emitter.program.countElements(result).getOffset()}, result.element);
  result.memory = read(emitter, table.derive(step, inputs, type, symbols));
}

} // namespace pleat::schedule

#include "Emit/ConstantPool.h"

#include "Formula/Constants.h"
#include "Formula/Folding.h"
#include "Support/DeadOps.h"
#include "Support/Elements.h"
#include "Support/Ops.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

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

/// A program may slice past the ends of its weights on a path that no call takes, and preparing
/// runs all the same.
Stage keepInsideWeights(Program &program, const Stage &stage) {
  auto guard = [&](const Node *node) -> const Node * {
    if (node->kind != Node::Load || !holdsWeight(*node->buffer))
      return nullptr;
    Index address = program.addressOf(*node->buffer, node->indices);
    Guards guards = node->guards;
    guards.append({address, program.countElements(*node->buffer) - 1 - address});
    return program.load(node->buffer, node->indices, guards);
  };
  return program.rewrite(stage, {.replace = guard});
}

} // namespace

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

void ConstantPool::prepare(Emitter &emitter, const Stage &stage,
                           function_ref<void(const Stage &)> emit) {
  if (readsWeights(stage.getRoots()))
    return defer(emitter, stage, [&] { emit(keepInsideWeights(emitter.program, stage)); });
  Buffer &buffer = *stage.stores[0].buffer;
  int64_t count = emitter.program.countElements(buffer).getOffset();
  buffer.bytes = folded.emplace_back(foldStage(emitter.program, stage));
  buffer.memory = read(emitter, DenseElementsAttr::getFromRawBuffer(
                                    RankedTensorType::get({count}, buffer.element), buffer.bytes));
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
  for (const Access &load : loadsUnder(stage.getRoots())) {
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

#include "Emit/ConstantPool.h"

#include "Support/Elements.h"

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

} // namespace

void ConstantPool::fold(Emitter &emitter, const Stage &stage) {
  Buffer &buffer = *stage.stores[0].buffer;
  int64_t count = emitter.program.countElements(buffer).getOffset();
  auto value = DenseElementsAttr::getFromRawBuffer(RankedTensorType::get({count}, buffer.element),
                                                   Mover(emitter.program, stage).run());
  auto type = MemRefType::get({count}, buffer.element);
  memref::GlobalOp &global = globals[value];
  if (!global) {
    OpBuilder builder(type.getContext());
    global = memref::GlobalOp::create(
        builder, emitter.program.location, "pleat.packed." + std::to_string(globals.size()),
        builder.getStringAttr("private"), type, value, /*constant=*/true,
        builder.getI64IntegerAttr(emitter.options.target.cacheLineBytes));
    symbols.insert(global);
  }
  buffer.memory = memref::GetGlobalOp::create(emitter.builder, type, global.getName());
}

} // namespace pleat::schedule

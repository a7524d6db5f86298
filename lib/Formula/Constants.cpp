#include "Formula/Constants.h"

#include "Formula/Cost.h"
#include "Formula/Folding.h"
#include "Weights/Table.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

bool hasSymbols(const Index &index) {
  return llvm::any_of(index.getTerms(), [](Index::Term term) {
    return term.atom->kind == Atom::Symbol || hasSymbols(term.atom->left) ||
           hasSymbols(term.atom->right);
  });
}

bool isWholeBytes(Type element) {
  return element.isIntOrFloat() && element.getIntOrFloatBitWidth() == 8 * bytesOf(element);
}

/// Whether `node` is the same in every call, if its operands are.
bool isFixed(const Node *node) {
  if (node->kind == Node::Load && (node->buffer->bytes.empty() || !node->operands.empty()))
    return false;
  return node->kind != Node::Known && !node->canTrap() &&
         llvm::none_of(node->indices, hasSymbols) && llvm::none_of(node->guards, hasSymbols);
}

} // namespace

bool isConstantMovement(const Node *formula) {
  return isWholeBytes(formula->type) && llvm::all_of(reachableFrom(formula), [](const Node *node) {
           return llvm::is_contained({Node::Load, Node::Choose, Node::Constant}, node->kind) &&
                  isFixed(node);
         });
}

bool readsWeights(ArrayRef<const Node *> formulas) {
  return llvm::any_of(loadsUnder(formulas), [](const Access &load) {
    const Stage *recipe = load.buffer->recipe;
    return recipe ? readsWeights(recipe->getRoots()) : holdsWeight(*load.buffer);
  });
}

bool canPrepare(ArrayRef<const Node *> formulas) {
  SmallVector<const Node *> nodes = reachableFrom(formulas);
  return llvm::all_of(nodes, isFixed) && (readsWeights(formulas) || llvm::all_of(nodes, canFold));
}

bool tryToPrepare(Program &program, const Stage &stage) {
  Buffer &buffer = *stage.stores.front().buffer;
  int64_t count = program.countElements(buffer).getConstant().value_or(0);
  if (count <= 0 || !isWholeBytes(buffer.element) || !canPrepare(stage.getRoots()) ||
      llvm::any_of(llvm::concat<const Var>(stage.parallel, stage.reduction),
                   [](Var var) { return !var->extent.getConstant(); }))
    return false;
  buffer.bytes = {static_cast<const char *>(nullptr),
                  static_cast<size_t>(count * bytesOf(buffer.element))};
  buffer.recipe = program.keep(stage);
  return true;
}

const Node *foldLoad(Program &program, const Node *node) {
  if (node->kind != Node::Load || !node->vars.empty() || !node->guards.empty() ||
      !node->type.isSignlessIntOrFloat() || !isConstantMovement(node) || holdsWeight(*node->buffer))
    return nullptr;
  ArrayRef<char> bytes = node->buffer->bytes;
  int64_t width = bytesOf(node->type);
  int64_t offset =
      program.addressOf(*node->buffer, node->indices).getConstant().value_or(-1) * width;
  if (offset < 0 || offset >= std::ssize(bytes))
    return nullptr;
  return program.constant(DenseElementsAttr::getFromRawBuffer(VectorType::get(1, node->type),
                                                              bytes.slice(offset, width))
                              .getSplatValue<TypedAttr>());
}

ArrayRef<char> contentsOf(Value memref, SymbolTable &symbols) {
  auto use = memref.getDefiningOp<memref::GetGlobalOp>();
  auto global = use ? symbols.lookup<memref::GlobalOp>(use.getName()) : nullptr;
  ElementsAttr value = global ? global.getConstantInitValue() : nullptr;
  if (!value || !isWholeBytes(value.getElementType()) || !use.getType().getLayout().isIdentity())
    return {};
  int64_t size = value.getNumElements() * bytesOf(value.getElementType());
  if (weights::isWeight(value))
    return {static_cast<const char *>(nullptr), static_cast<size_t>(size)};
  ArrayRef<char> bytes;
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value))
    bytes = dense.getRawData();
  else if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    bytes = resource.getData();
  // A splat holds one element only.
  return std::ssize(bytes) == size ? bytes : ArrayRef<char>();
}

} // namespace pleat::schedule

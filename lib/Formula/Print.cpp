#include "Formula/Print.h"

#include "Support/Steps.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Numbers things in the order in which they are first asked about.
template <typename Key>
struct Numbering : llvm::MapVector<Key, size_t> {
  size_t operator()(Key key) { return this->try_emplace(key, this->size()).first->second; }
};

/// Such as ` <= 32`, for a size that is not known and yet has a bound.
std::string spellBound(const Index &size) {
  int64_t bound = size.getRange().high;
  return size.getConstant() || bound > INT32_MAX ? "" : " <= " + std::to_string(bound);
}

class FormulaPrinter {
public:
  FormulaPrinter(Program &program, const CodegenOptions &options)
      : program(program), options(options) {}

  void print(const Stage &stage);
  std::string finish(ArrayRef<Buffer *> locals);

private:
  std::string nameOf(Buffer *buffer);
  std::string spell(const Atom *atom);
  std::string spell(const Index &index);
  std::string spellGuards(ArrayRef<Index> guards);
  std::string spellLoops(ArrayRef<Var> loops);
  std::string spellAccess(Buffer *buffer, ArrayRef<Index> indices, const Node *load);
  std::string spellOp(const Node *node);
  std::string spell(const Node *node);
  void printShared(ArrayRef<const Node *> roots, StringRef indent);

  Program &program;
  const CodegenOptions &options;
  std::string text;
  Numbering<Buffer *> buffers;
  Numbering<const Atom *> sizes;
  Numbering<Value> scalars;
  DenseMap<const Node *, std::string> names;
  int sharedValues = 0;
};

std::string FormulaPrinter::nameOf(Buffer *buffer) {
  size_t number = buffers(buffer);
  return number < 26 ? std::string(1, static_cast<char>('A' + number))
                     : "A" + std::to_string(number);
}

std::string FormulaPrinter::spell(const Atom *atom) {
  auto operand = [&](const Index &index) {
    std::string spelled = spell(index);
    return StringRef(spelled).contains(' ') ? "(" + spelled + ")" : spelled;
  };
  if (atom->kind == Atom::Loop)
    return atom->name.str();
  // However a size was computed, it is just a number here.
  if (atom->vars.empty())
    return Index(atom) == program.vscale ? "vscale" : "n" + std::to_string(sizes(atom));
  std::string left = operand(atom->left), right = operand(atom->right);
  return atom->kind == Atom::Product ? std::min(left, right) + "*" + std::max(left, right)
                                     : "(" + left + "/" + right + ")";
}

std::string FormulaPrinter::spell(const Index &index) {
  // The order of the terms must not depend on how the formula was built.
  SmallVector<std::pair<std::string, int64_t>> terms;
  for (auto [atom, factor] : index.getTerms())
    terms.emplace_back(spell(atom), factor);
  llvm::sort(terms);
  if (index.getOffset() != 0 || terms.empty())
    terms.emplace_back("", index.getOffset());
  std::string sum;
  for (const auto &[name, factor] : terms) {
    sum += sum.empty() ? (factor < 0 ? "-" : "") : (factor < 0 ? " - " : " + ");
    std::string size = std::to_string(llvm::AbsoluteValue(factor));
    sum += name.empty() ? size : size == "1" ? name : size.append("*").append(name);
  }
  return sum;
}

std::string FormulaPrinter::spellGuards(ArrayRef<Index> guards) {
  auto tests =
      llvm::map_to_vector(guards, [&](const Index &guard) { return spell(guard) + " >= 0"; });
  llvm::sort(tests);
  return guards.empty() ? "" : " if " + llvm::join(tests, " and ");
}

std::string FormulaPrinter::spellLoops(ArrayRef<Var> loops) {
  return "for " + llvm::join(llvm::map_to_vector(loops,
                                                 [&](Var var) {
                                                   return var->name.str() + " < " +
                                                          spell(var->extent) +
                                                          spellBound(var->extent);
                                                 }),
                             ", ");
}

std::string FormulaPrinter::spellAccess(Buffer *buffer, ArrayRef<Index> indices, const Node *load) {
  std::string access = nameOf(buffer) + "[";
  access += spell(program.addressOf(*buffer, indices) - buffer->offset);
  if (load) {
    for (auto [operand, dim] : llvm::zip_equal(load->operands, load->dims)) {
      access += " + " + spell(buffer->strides[dim]) + "*";
      access += spell(operand);
    }
    access += spellGuards(load->guards);
  }
  return access + "]";
}

std::string FormulaPrinter::spellOp(const Node *node) {
  std::string op = node->name->stripDialect().str();
  auto attributes = dyn_cast_if_present<DictionaryAttr>(node->attribute);
  if (auto predicate = attributes ? attributes.getAs<IntegerAttr>("predicate") : nullptr)
    op += "." + (node->is<arith::CmpFOp>()
                     ? stringifyEnum(static_cast<arith::CmpFPredicate>(predicate.getInt()))
                     : stringifyEnum(static_cast<arith::CmpIPredicate>(predicate.getInt())))
                    .str();
  else if (node->operands.empty() || node->operands.back()->type != node->type)
    op += "." + pleat::spell(node->type);
  if (node->resultTypes.size() > 1)
    op += "#" + std::to_string(node->number);
  auto operands =
      llvm::map_to_vector(node->operands, [&](const Node *each) { return spell(each); });
  return op + "(" + llvm::join(operands, ", ") + spellGuards(node->guards) + ")";
}

std::string FormulaPrinter::spell(const Node *node) {
  if (auto known = names.find(node); known != names.end())
    return known->second;
  std::string spelled;
  switch (node->kind) {
  case Node::Constant: {
    SmallString<16> digits;
    if (auto real = dyn_cast<FloatAttr>(node->attribute))
      real.getValue().toString(digits);
    else if (auto whole = dyn_cast<IntegerAttr>(node->attribute))
      whole.getValue().toString(digits, 10, /*Signed=*/!node->type.isInteger(1));
    return digits.empty() ? "constant" : std::string(digits);
  }
  case Node::Position:
    return "index(" + spell(node->indices[0]) + ")";
  case Node::Load:
    return spellAccess(node->buffer, node->indices, node);
  case Node::Apply:
    return spellOp(node);
  case Node::Choose:
    spelled = "(" + spell(node->operands[0]);
    spelled += spellGuards(node->guards);
    return spelled + " else " + spell(node->operands[1]) + ")";
  default:
    return "x" + std::to_string(scalars(node->value)) + "." + pleat::spell(node->type);
  }
}

/// Gives a line of its own to each op that has several readers, or that lies deep in a formula.
void FormulaPrinter::printShared(ArrayRef<const Node *> roots, StringRef indent) {
  constexpr int kDeepest = 4;
  SmallVector<const Node *> nodes = reachableFrom(roots);
  DenseMap<const Node *, int> readers, depths;
  for (const Node *root : roots)
    ++readers[root];
  for (const Node *node : nodes)
    for (const Node *operand : node->operands)
      ++readers[operand];
  for (const Node *node : nodes) {
    if (node->operands.empty() || names.contains(node))
      continue;
    int depth = 1;
    for (const Node *operand : node->operands)
      depth = std::max(depth, depths.lookup(operand) + 1);
    if (readers[node] == 1 && (depth < kDeepest || llvm::is_contained(roots, node))) {
      depths[node] = depth;
      continue;
    }
    std::string name = "t" + std::to_string(sharedValues++);
    text += (indent + name + " = " + spell(node) + "\n").str();
    names[node] = name;
  }
}

void FormulaPrinter::print(const Stage &stage) {
  names.clear();
  sharedValues = 0;
  text += stage.parallel.empty() ? "once:\n" : spellLoops(stage.parallel) + ":\n";
  auto printAccumulators = [&](const Node *Accumulator::*formula, StringRef indent) {
    auto roots = llvm::map_to_vector(stage.accumulators, [&](auto &each) { return each.*formula; });
    printShared(roots, indent);
    for (auto [accumulator, root] : llvm::zip_equal(stage.accumulators, roots))
      text += (indent + names[accumulator.self] + " = " + spell(root) + "\n").str();
  };
  for (auto [number, accumulator] : llvm::enumerate(stage.accumulators))
    names[accumulator.self] = "s" + std::to_string(number);
  printAccumulators(&Accumulator::init, "  ");
  if (!stage.reduction.empty()) {
    text += "  " + spellLoops(stage.reduction) +
            (options.strictFP || !stage.reorderable ? ", in order:\n" : ":\n");
    printAccumulators(&Accumulator::update, "    ");
    // After the loop, the same nodes stand for other values.
    for (auto &[node, name] : llvm::make_early_inc_range(names))
      if (node->kind != Node::Accumulator)
        names.erase(node);
  }
  printShared(llvm::map_to_vector(stage.stores, [](auto &store) { return store.value; }), "  ");
  for (const Store &store : stage.stores) {
    std::string value = spell(store.value);
    text += "  " + spellAccess(store.buffer, store.indices, nullptr) + " = " + value;
    text += spellGuards(store.guards) + "\n";
  }
}

std::string FormulaPrinter::finish(ArrayRef<Buffer *> locals) {
  auto types = llvm::map_to_vector(buffers.keys(), [&](Buffer *buffer) {
    return nameOf(buffer) +
           (llvm::is_contained(locals, buffer) ? ": local "
            : buffer->bytes.empty()            ? ": "
                                               : ": const ") +
           pleat::spell(buffer->element);
  });
  return text + llvm::join(types, ", ") + "\n";
}

} // namespace

void nameLoops(Program &program, const Stage &stage) {
  constexpr StringLiteral kLetters = "ijklmpqruvwabcdefgh";
  MLIRContext *context = program.location.getContext();
  for (auto [number, var] :
       llvm::enumerate(llvm::concat<const Var>(stage.parallel, stage.reduction)))
    program.rename(var, number < kLetters.size()
                            ? kLetters.substr(number, 1)
                            : StringAttr::get(context, "i" + Twine(number)).getValue());
}

std::string printLoops(const Stage &stage) {
  auto print = [](ArrayRef<Var> loops) {
    return llvm::join(llvm::map_range(loops,
                                      [](Var var) {
                                        std::optional<int64_t> size = var->extent.getConstant();
                                        return var->name.str() + " < " +
                                               (size ? std::to_string(*size) : "?") +
                                               spellBound(var->extent);
                                      }),
                      ", ");
  };
  if (stage.reduction.empty())
    return stage.parallel.empty() ? "one point" : print(stage.parallel);
  return (stage.parallel.empty() ? "one point" : print(stage.parallel)) + "; " +
         print(stage.reduction);
}

std::string printFormula(Program &program, ArrayRef<Stage> stages, const CodegenOptions &options,
                         ArrayRef<Buffer *> locals) {
  FormulaPrinter printer(program, options);
  for (const Stage &stage : stages)
    printer.print(stage);
  return printer.finish(locals);
}

} // namespace pleat::schedule

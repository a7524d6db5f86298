// One C++ class is registered under the name of each entry, so an op costs no code.

#include "Dialect/Abstract/AlwaysInline.h"
#include "Dialect/Compute/Definition.h"
#include "pleat/Dialect/Abstract/Abstract.h"
#include "pleat/Dialect/Compute/Compute.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include "llvm/Support/CommandLine.h"

MLIR_DEFINE_EXPLICIT_TYPE_ID(pleat::compute::ComputeDialect)
MLIR_DEFINE_EXPLICIT_TYPE_ID(pleat::compute::ComputeOp)

using namespace mlir;

namespace pleat::compute {
namespace {

struct NamedModel : RegisteredOperationName::Model<ComputeOp> {
  NamedModel(Dialect *dialect, StringRef opName, TypeID id) : Model(dialect) {
    name = StringAttr::get(dialect->getContext(), opName);
    typeID = id;
  }
};

class AddOps : public DialectExtension<AddOps, ComputeDialect> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AddOps)

  explicit AddOps(std::shared_ptr<const OpTable> table) : table(std::move(table)) {}

  void apply(MLIRContext *, ComputeDialect *dialect) const override { dialect->addOps(*table); }

private:
  std::shared_ptr<const OpTable> table;
};

const std::shared_ptr<OpTable> &commandLineTable() {
  static const auto table = std::make_shared<OpTable>();
  return table;
}

/// Reads each table as it is named, so that a bad one stops the tool.
struct TableParser : llvm::cl::parser<std::string> {
  using parser::parser;

  static bool parse(llvm::cl::Option &, StringRef, StringRef path, std::string &value) {
    value = path;
    llvm::Error error = commandLineTable()->addFile(path);
    if (!error)
      return false;
    llvm::errs() << llvm::toString(std::move(error));
    return true;
  }
};

} // namespace

ComputeDialect::ComputeDialect(MLIRContext *context)
    : Dialect(getDialectNamespace(), context, TypeID::get<ComputeDialect>()) {
  // What tiling and lowering build. Upstream's drivers cannot know to load them.
  context->loadDialect<abstract::AbstractDialect, affine::AffineDialect, cf::ControlFlowDialect,
                       complex::ComplexDialect, linalg::LinalgDialect, math::MathDialect,
                       memref::MemRefDialect, scf::SCFDialect>();
  addInterfaces<abstract::AlwaysInline>();
  addOp(kFormulaOp, nullptr);
  addOps(OpTable::builtin());
}

void ComputeDialect::addOp(StringRef name, std::shared_ptr<const Definition> definition) {
  if (definitions.insert_or_assign(name, std::move(definition)).second)
    RegisteredOperationName::insert(
        std::make_unique<NamedModel>(this, (getDialectNamespace() + "." + name).str(),
                                     typeIDs.allocate()),
        {});
}

void ComputeDialect::addOps(const OpTable &table) {
  for (const OpTable::Entry &entry : table.getEntries())
    addOp(entry.name, entry.definition);
}

const Definition *ComputeDialect::findDefinition(Operation *op) {
  if (const Definition *named = definitions.at(op->getName().stripDialect()).get())
    return named;
  auto text = op->getAttrOfType<StringAttr>(kDefinitionAttr);
  if (!text)
    return op->emitOpError("needs its definition, as the text 'def'"), nullptr;
  std::scoped_lock lock(formulasMutex);
  if (auto known = formulas.find(text); known != formulas.end())
    return known->second.get();
  auto definition = std::make_shared<Definition>(Definition{.isInline = true});
  if (std::optional<Fault> fault = parseDefinition(
          text, *definition, [&](StringRef name) { return definitions.lookup(name).get(); })) {
    op->emitOpError() << "has a fault at character " << fault->where - text.data() + 1
                      << " of its definition: " << fault->message;
    return nullptr;
  }
  return (formulas[text] = definition).get();
}

std::optional<Dialect::ParseOpHook> ComputeDialect::getParseOperationHook(StringRef) const {
  return ParseOpHook([](OpAsmParser &parser, OperationState &state) -> ParseResult {
    return parser.emitError(parser.getNameLoc())
           << "is in no table; 'pleat ops' lists the built-in ops, and --ops adds a table";
  });
}

void registerOpTable(DialectRegistry &registry, std::shared_ptr<const OpTable> table) {
  registry.insert<ComputeDialect>();
  registry.addExtension(TypeID::get<AddOps>(), std::make_unique<AddOps>(std::move(table)));
}

void registerOpsOption(DialectRegistry &registry) {
  static llvm::cl::list<std::string, bool, TableParser> option(
      "ops", llvm::cl::value_desc("TABLE.yaml"),
      llvm::cl::desc("Add a table of ops to the compute dialect"));
  registerOpTable(registry, commandLineTable());
}

} // namespace pleat::compute

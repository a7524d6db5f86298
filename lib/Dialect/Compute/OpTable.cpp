#include "pleat/Dialect/Compute/OpTable.h"

#include "Dialect/Compute/Definition.h"
#include "Dialect/Compute/Yaml.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;

namespace pleat::compute {
namespace {

using Kind = YamlNode::Kind;

constexpr size_t kMaxTableBytes = size_t{16} << 20;

/// Turns the tree of one file into entries.
class Reader {
public:
  explicit Reader(const YamlFile &file) : file(file) {}

  /// The list of ops. A file that is nothing but that list has version 1.
  Expected<const YamlNode *> findOps(const YamlNode &root) const {
    if (root.kind == Kind::List)
      return &root;
    if (root.kind != Kind::Map)
      return fault(root, "expected a table: 'version: 1', and a list under 'ops'");
    const YamlNode *version = root.find("version");
    if (!version)
      return fault(root, "the table has no 'version'; it starts with 'version: 1' and 'ops:'");
    if (int number = 0; StringRef(version->text).getAsInteger(10, number) || number < 1 ||
                        number > OpTable::kVersion)
      return fault(*version, "the table has version '" + version->text +
                                 "', but this release reads version " + Twine(OpTable::kVersion));
    if (Error error = checkKeys(root, {"version", "ops"}))
      return error;
    const YamlNode *ops = root.find("ops");
    if (!ops || ops->kind != Kind::List)
      return fault(ops ? *ops : root, "expected a list under 'ops'");
    return ops;
  }

  Expected<OpTable::Entry> readEntry(const YamlNode &node, FindEntry findEntry) const {
    if (node.kind != Kind::Map)
      return fault(node, "expected an op, with a 'name' and a 'def'");
    if (Error error = checkKeys(node, {"name", "doc", "def", "attrs", "ins"}))
      return error;
    for (StringRef key : {"name", "def", "doc"}) {
      const YamlNode *value = node.find(key);
      if (!value && key != "doc")
        return fault(node, "the op has no '" + key + "'");
      if (value && value->kind != Kind::Scalar)
        return fault(*value, "'" + key + "' must be text; put it in quotes");
    }
    const YamlNode &name = *node.find("name");
    if (!all_of(split(name.text, '.'), isIdentifier))
      return fault(name, "the name of an op has only letters, digits, '_' and '.', and starts "
                         "with a letter");

    auto definition = std::make_shared<Definition>();
    if (const YamlNode *attrs = node.find("attrs"))
      if (Error error = readParameters(*attrs, definition->parameters))
        return error;
    const YamlNode &formula = *node.find("def");
    if (std::optional<Fault> bad = parseDefinition(formula.text, *definition, findEntry)) {
      ptrdiff_t offset = formula.isVerbatim ? bad->where - formula.text.data() : 0;
      return file.makeError(SMLoc::getFromPointer(formula.place.getPointer() + offset),
                            bad->message);
    }
    if (const YamlNode *order = node.find("ins"))
      if (Error error = reorderInputs(*order, *definition))
        return error;
    const YamlNode *doc = node.find("doc");
    return OpTable::Entry{.name = name.text,
                          .doc = doc ? StringRef(doc->text).trim().str() : "",
                          .formula = StringRef(formula.text).trim().str(),
                          .definition = std::move(definition)};
  }

private:
  Error fault(const YamlNode &node, const Twine &message) const {
    return file.makeError(node.place, message);
  }

  Error checkKeys(const YamlNode &map, ArrayRef<StringRef> known) const {
    for (const YamlNode *key : map.keys)
      if (!is_contained(known, key->text))
        return fault(*key, "unknown key '" + key->text + "'; the keys are " + join(known, ", "));
    return Error::success();
  }

  Error readParameters(const YamlNode &attrs, std::vector<Parameter> &parameters) const {
    if (attrs.kind != Kind::Map)
      return fault(attrs, "expected names with their defaults, as in '{strides: [1, 1]}'");
    for (auto [key, value] : zip_equal(attrs.keys, attrs.items)) {
      if (!isIdentifier(key->text) || key->text == kUnsignedAttr)
        return fault(*key, "'" + key->text + "' cannot be the name of an attribute");
      Parameter parameter{.name = key->text, .isList = value->kind == Kind::List};
      bool isReal = false;
      for (const YamlNode *item :
           value->items.empty() || !parameter.isList ? ArrayRef(value) : ArrayRef(value->items)) {
        std::optional<Number> number = parseNumber(item->text);
        if (!number)
          return fault(*item,
                       "the default of '" + key->text + "' must be a number or a list of numbers");
        isReal |= std::holds_alternative<double>(*number);
        parameter.defaults.push_back(*number);
      }
      for (Number &number : parameter.defaults)
        if (isReal)
          number = std::visit([](auto n) { return static_cast<double>(n); }, number);
      parameters.push_back(std::move(parameter));
    }
    return Error::success();
  }

  Error reorderInputs(const YamlNode &order, Definition &definition) const {
    SmallVector<StringRef> given =
        map_to_vector(order.items, [](const YamlNode *item) { return StringRef(item->text); });
    SmallVector<StringRef> names =
        map_to_vector(definition.inputs, [](const Input &input) { return StringRef(input.name); });
    if (order.kind != Kind::List ||
        !std::is_permutation(given.begin(), given.end(), names.begin(), names.end()))
      return fault(order, "'ins' must list each input once: " + join(names, ", "));
    std::vector<Input> inputs(names.size());
    auto renumber = [&](unsigned &number) {
      const Input &input = definition.inputs[number];
      number = find(given, input.name) - given.begin();
      inputs[number] = input;
    };
    for (IndexedOperand &access : definition.accesses)
      renumber(access.input);
    for (Term &term : definition.terms)
      if (term.kind == Term::Kind::Lookup)
        renumber(term.id);
    definition.inputs = std::move(inputs);
    return Error::success();
  }

  const YamlFile &file;
};

void printEntry(raw_ostream &os, const OpTable::Entry &entry) {
  const Definition &definition = *entry.definition;
  os << "compute." << entry.name << " ins(";
  interleaveComma(definition.inputs, os, [&](const Input &input) { os << input.name; });
  os << ") outs(" << definition.output << ")\n";
  for (StringRef text : {entry.doc, entry.formula})
    for (StringRef line : split(text, '\n'))
      if (!line.empty())
        os << "    " << line << "\n";
  for (const Parameter &parameter : definition.parameters) {
    os << "    " << parameter.name << " defaults to " << (parameter.isList ? "[" : "");
    interleaveComma(parameter.defaults, os, [&](Number number) {
      if (parameter.isReal())
        os << format("%.15g", std::get<double>(number));
      else
        os << std::get<int64_t>(number);
    });
    os << (parameter.isList ? "]\n" : "\n");
  }
}

} // namespace

const OpTable &OpTable::builtin() {
  static const OpTable table = [] {
    OpTable parsed;
    for (MemoryBufferRef file : std::initializer_list<MemoryBufferRef>{
#include "Dialect/Compute/BuiltinTables.inc"
         })
      if (Error error = parsed.add(file, OpTable()))
        report_fatal_error(std::move(error));
    return parsed;
  }();
  return table;
}

Error OpTable::add(MemoryBufferRef yaml) { return add(yaml, builtin()); }

Error OpTable::add(MemoryBufferRef yaml, const OpTable &base) {
  if (yaml.getBufferSize() > kMaxTableBytes)
    return createStringError(yaml.getBufferIdentifier() + ": error: a table has at most " +
                             Twine(kMaxTableBytes >> 20) + " MiB\n");
  YamlFile file(yaml);
  Reader reader(file);
  Expected<const YamlNode *> root = file.parse();
  if (!root)
    return root.takeError();
  Expected<const YamlNode *> ops = reader.findOps(**root);
  if (!ops)
    return ops.takeError();
  OpTable grown = *this;
  for (const YamlNode *node : (*ops)->items) {
    Expected<Entry> entry = reader.readEntry(*node, [&](StringRef name) {
      const Entry *callee = grown.lookup(name) ? grown.lookup(name) : base.lookup(name);
      return callee ? callee->definition.get() : nullptr;
    });
    if (!entry)
      return entry.takeError();
    if (!grown.positions.try_emplace(entry->name, grown.entries.size()).second)
      return file.makeError(node->find("name")->place,
                            "the op '" + entry->name + "' is already defined");
    grown.entries.push_back(std::move(*entry));
  }
  *this = std::move(grown);
  return Error::success();
}

Error OpTable::addFile(StringRef path) {
  ErrorOr<std::unique_ptr<MemoryBuffer>> buffer = MemoryBuffer::getFile(path);
  if (!buffer)
    return createStringError(
        path + ": error: cannot read the table: " + buffer.getError().message() + "\n");
  return add(**buffer);
}

const OpTable::Entry *OpTable::lookup(StringRef name) const {
  auto found = positions.find(name);
  return found == positions.end() ? nullptr : &entries[found->second];
}

void printOps(raw_ostream &os, const OpTable &user) {
  for (const OpTable::Entry &entry : OpTable::builtin().getEntries())
    if (!user.lookup(entry.name))
      printEntry(os, entry);
  for (const OpTable::Entry &entry : user.getEntries())
    printEntry(os, entry);
}

} // namespace pleat::compute

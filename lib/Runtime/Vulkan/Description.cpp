#include "Runtime/Vulkan/Description.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;

namespace pleat::vulkan {
namespace {

constexpr int64_t kNewestVersion = 2;

using Word = uint64_t;
int64_t withSign(Word word) { return static_cast<int64_t>(word); }
/// These two divisors could trap.
int64_t divisorOf(Word word) { return word == 0 || word == ~Word(0) ? 1 : withSign(word); }

constexpr std::pair<StringLiteral, Word (*)(Word, Word)> kOperators[] = {
    {"add", [](Word l, Word r) { return l + r; }},
    {"sub", [](Word l, Word r) { return l - r; }},
    {"mul", [](Word l, Word r) { return l * r; }},
    {"div", [](Word l, Word r) -> Word { return r == ~Word(0) ? -l : withSign(l) / divisorOf(r); }},
    {"rem", [](Word l, Word r) -> Word { return withSign(l) % divisorOf(r); }},
    {"udiv", [](Word l, Word r) { return l / std::max<Word>(r, 1); }},
    {"urem", [](Word l, Word r) { return l % std::max<Word>(r, 1); }},
    {"min", [](Word l, Word r) -> Word { return std::min(withSign(l), withSign(r)); }},
    {"max", [](Word l, Word r) -> Word { return std::max(withSign(l), withSign(r)); }},
    {"umin", [](Word l, Word r) { return std::min(l, r); }},
    {"umax", [](Word l, Word r) { return std::max(l, r); }},
    {"and", [](Word l, Word r) { return l & r; }},
    {"or", [](Word l, Word r) { return l | r; }},
    {"xor", [](Word l, Word r) { return l ^ r; }},
    {"shl", [](Word l, Word r) { return l << r % 64; }},
    {"shr", [](Word l, Word r) -> Word { return withSign(l) >> r % 64; }},
    {"ushr", [](Word l, Word r) { return l >> r % 64; }},
    {"eq", [](Word l, Word r) -> Word { return l == r; }},
    {"lt", [](Word l, Word r) -> Word { return withSign(l) < withSign(r); }},
    {"ult", [](Word l, Word r) -> Word { return l < r; }}};

/// The keys of each kind of step. One that ends in `*` has a list.
struct StepKeys {
  StringLiteral op, buffers, numbers, parts = "";
};
constexpr StepKeys kSteps[] = {{"set", "", "value"},
                               {"allocate", "buffer", "count elementBytes"},
                               {"alias", "buffer source", ""},
                               {"release", "buffer", ""},
                               {"dispatch", "buffers*", "workgroups* pushConstants*"},
                               {"copy", "buffer source", "offset sourceOffset bytes"},
                               {"write", "buffer", "offset value"},
                               {"read", "buffer", "offset bytes"},
                               {"if", "", "condition", "then else"},
                               {"while", "", "condition", "before steps"},
                               {"check", "", "condition"},
                               {"report", "buffer", ""},
                               {"enter", "", ""},
                               {"leave", "", "group operations bytes"}};

/// After a fault it goes on with harmless values.
class Reader {
public:
  explicit Reader(StringRef data) : data(data) {}

  Description read(const json::Value &all);

  std::string fault;

private:
  using Value = json::Value;

  template <typename T>
  T expect(std::optional<T> value, const Twine &what) {
    require(value.has_value(), what);
    return value.value_or(T());
  }
  void require(bool holds, const Twine &what) {
    if (!holds && fault.empty())
      fault = ("its description is damaged at '" + what + "'").str();
  }
  static const Value &at(const Value &object, StringRef key) {
    static const Value kNone = nullptr;
    const Value *found = object.getAsObject() ? object.getAsObject()->get(key) : nullptr;
    return found ? *found : kNone;
  }
  StringRef text(const Value &object, StringRef key) {
    return expect(at(object, key).getAsString(), key);
  }
  int64_t count(const Value &object, StringRef key) {
    int64_t number = at(object, key).getAsInteger().value_or(-1);
    require(number >= 0, key);
    return std::max<int64_t>(number, 0);
  }
  static bool flag(const Value &object, StringRef key) { return at(object, key) == true; }
  ArrayRef<Value> list(const Value &object, StringRef key, bool isOptional = false) {
    const json::Array *array = at(object, key).getAsArray();
    require(array || isOptional, key);
    return array ? ArrayRef(array->data(), array->size()) : ArrayRef<Value>();
  }
  SmallVector<const Value *> valuesOf(const Value &step, StringRef keys) {
    SmallVector<const Value *> values;
    for (StringRef key : split(keys, ' ')) {
      if (key.consume_back("*"))
        append_range(values, make_pointer_range(list(step, key)));
      else if (!key.empty())
        values.push_back(&at(step, key));
    }
    return values;
  }
  StringRef slice(const Value &object, StringRef offset, StringRef bytes) {
    StringRef part = data.substr(count(object, offset), count(object, bytes));
    require(std::ssize(part) == count(object, bytes), bytes);
    return part;
  }
  size_t slotOf(StringMap<size_t> &slots, const Value &name) {
    return slots.try_emplace(expect(name.getAsString(), "a name"), slots.size()).first->second;
  }

  Expression readExpression(const Value &value);
  std::vector<Step> readSteps(ArrayRef<Value> values);
  OperandType readOperand(const Value &value);
  Function readFunction(const Value &value);
  void readKernel(const Value &value);
  void readWeight(const Value &value);
  void readLimits(const Value &value);

  StringRef data;
  Description made;
  StringMap<size_t> buffers, variables, kernels;
};

Expression Reader::readExpression(const Value &value) {
  if (value.getAsString())
    return {Expression::Variable, static_cast<int64_t>(slotOf(variables, value))};
  const json::Array *parts = value.getAsArray();
  if (!parts || parts->size() < 2)
    return {Expression::Number, expect(value.getAsInteger(), "an expression")};
  if (parts->front() == "bytes")
    return {Expression::Bytes, static_cast<int64_t>(slotOf(buffers, parts->back()))};
  Expression expression{parts->front() == "select" ? Expression::Select : Expression::Binary};
  for (auto [name, function] : kOperators)
    if (parts->front().getAsString() == name)
      expression.apply = function;
  require(expression.apply ? parts->size() == 3
                           : expression.kind == Expression::Select && parts->size() == 4,
          "an expression");
  for (const Value &operand : drop_begin(*parts))
    expression.operands.push_back(readExpression(operand));
  return expression;
}

std::vector<Step> Reader::readSteps(ArrayRef<Value> values) {
  std::vector<Step> steps;
  for (const Value &value : values) {
    StringRef op = text(value, "op");
    const auto *keys = find_if(kSteps, [&](const StepKeys &each) { return each.op == op; });
    require(keys != std::end(kSteps), op);
    if (!fault.empty())
      break;
    Step step{static_cast<Step::Kind>(keys - std::begin(kSteps))};
    for (const Value *name : valuesOf(value, keys->buffers))
      step.buffers.push_back(slotOf(buffers, *name));
    for (const Value *number : valuesOf(value, keys->numbers))
      step.numbers.push_back(readExpression(*number));
    if (auto [first, second] = keys->parts.split(' '); !first.empty())
      step.parts = {readSteps(list(value, first)), readSteps(list(value, second))};
    if (step.kind == Step::Set || step.kind == Step::Read)
      step.target = slotOf(variables, at(value, "variable"));
    if (step.kind == Step::Dispatch) {
      step.target = slotOf(kernels, at(value, "kernel"));
      require(step.target < made.kernels.size() &&
                  step.buffers.size() == made.kernels[step.target].writes.size() &&
                  4 * step.numbers.size() ==
                      12 + made.kernels[step.target].shader.pushConstantBytes,
              op);
    }
    step.text =
        at(value, step.kind == Step::Check ? "message" : "place").getAsString().value_or("");
    steps.push_back(std::move(step));
  }
  return steps;
}

OperandType Reader::readOperand(const Value &value) {
  OperandType operand{
      text(value, "type").str(),    at(value, "name").getAsString().value_or("").str(),
      text(value, "element").str(), count(value, "typeCode"),
      count(value, "elementBytes"), flag(value, "signless"),
      flag(value, "writable"),      slotOf(buffers, at(value, "buffer"))};
  for (const Value &size : list(value, "shape"))
    operand.shape.push_back(readExpression(size));
  for (const Value &stride : list(value, "strides", /*isOptional=*/true))
    operand.strides.push_back(readExpression(stride));
  require(operand.strides.empty() || operand.strides.size() == operand.shape.size(), "strides");
  return operand;
}

Function Reader::readFunction(const Value &value) {
  Function function{text(value, "name").str(), text(value, "place").str()};
  for (const Value &argument : list(value, "arguments"))
    function.arguments.push_back(readOperand(argument));
  for (const Value &result : list(value, "results"))
    function.results.push_back(readOperand(result));
  function.steps = readSteps(list(value, "steps"));
  return function;
}

void Reader::readKernel(const Value &value) {
  require(slotOf(kernels, at(value, "name")) == made.kernels.size(), "kernels");
  ArrayRef<Value> bindings = list(value, "bindings");
  made.kernels.push_back(
      {{text(value, "name").str(), slice(value, "codeOffset", "codeBytes"),
        static_cast<uint32_t>(bindings.size()),
        static_cast<uint32_t>(count(value, "pushConstantBytes")), flag(value, "usesSubgroups")},
       map_to_vector(bindings, [](const Value &access) { return access != "read"; })});
}

void Reader::readWeight(const Value &value) {
  Description::Weight weight{.buffer = slotOf(buffers, at(value, "buffer")),
                             .bytes = count(value, "bytes"),
                             .isKept = flag(value, "kept"),
                             .isWritable = flag(value, "writable")};
  if (std::optional<StringRef> name = at(value, "parameter").getAsString()) {
    weight.parameter = *name;
  } else {
    weight.preparation = count(value, "preparation");
    for (const Value &input : list(value, "inputs"))
      weight.inputs.push_back(slotOf(buffers, input));
    require(*weight.preparation < made.preparations.size() &&
                made.preparations[*weight.preparation].arguments.size() == weight.inputs.size() &&
                made.preparations[*weight.preparation].results.size() == 1,
            "weights");
  }
  made.weights.push_back(std::move(weight));
}

void Reader::readLimits(const Value &value) {
  constexpr StringLiteral kSize = "maxComputeWorkGroupSize";
  for (auto [size, axis] : zip(list(value, kSize), StringRef("XYZ")))
    made.limits[kSize.str() + axis] = expect(size.getAsInteger(), kSize);
  if (const json::Object *limits = value.getAsObject())
    for (const auto &[name, least] : *limits)
      if (StringRef(name) != kSize)
        made.limits[name] = count(value, name);
}

Description Reader::read(const Value &all) {
  if (text(all, "format") != "pleat-dispatch" || count(all, "version") > kNewestVersion)
    fault = "its description has an unknown format or version";
  else if (!at(all, "checksum").getAsString())
    fault = "it is for a host of your own, and lacks what Pleat's needs; compile it again";
  else if (text(all, "checksum") != utohexstr(xxh3_64bits(data), /*LowerCase=*/true))
    fault = "its .bin file is damaged, or belongs to another module";
  require(!text(all, "fingerprint").getAsInteger(16, made.fingerprint), "fingerprint");
  for (auto [key, names] : {std::pair("features", &made.features),
                            {"failures", &made.failures},
                            {"matrices", &made.multiplies}})
    for (const Value &name : list(all, key))
      names->emplace_back(expect(name.getAsString(), key));
  readLimits(at(all, "limits"));
  made.subgroupSize = at(all, "subgroupSize").getAsInteger().value_or(0);
  for (const Value &kernel : list(all, "kernels"))
    readKernel(kernel);
  for (const Value &global : list(all, "globals"))
    made.globals.push_back({slotOf(buffers, at(global, "buffer")), count(global, "bytes"),
                            slice(global, "dataOffset", "dataBytes"), flag(global, "writable"),
                            flag(global, "workspace")});
  for (const Value &function : list(all, "functions"))
    made.functions.push_back(readFunction(function));
  for (const Value &function : list(all, "preparations", /*isOptional=*/true))
    made.preparations.push_back(readFunction(function));
  for (const Value &weight : list(all, "weights", /*isOptional=*/true))
    readWeight(weight);
  made.bufferCount = buffers.size();
  made.variableCount = variables.size();
  return std::move(made);
}

} // namespace

Expected<Description> Description::parse(StringRef text, StringRef data) {
  Expected<json::Value> all = json::parse(text);
  if (!all)
    return createStringError("its description is no JSON: " + toString(all.takeError()));
  Reader reader(data);
  Description description = reader.read(*all);
  if (!reader.fault.empty())
    return createStringError(Twine(reader.fault));
  return description;
}

} // namespace pleat::vulkan

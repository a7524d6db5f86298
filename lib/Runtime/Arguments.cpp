#include "Runtime/Arguments.h"

#include "Support/Places.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

#include <random>

using namespace llvm;

namespace pleat {
namespace {

/// On an argument: the name of each dimension, and the least and the most that each may be.
constexpr StringLiteral kSizesAttr = "pleat.sizes", kRangesAttr = "pleat.ranges";

bool suits(const Array &array, const Operand &operand) {
  return operand.accepts(array.element()) &&
         std::ranges::equal(array.shape(), operand.shape, [](int64_t given, int64_t wanted) {
           return wanted == Operand::kDynamic || wanted == given;
         });
}

void fillRandomly(Array &array, const Operand &operand, bool areWhole, std::mt19937 &random) {
  ElementType element = array.element();
  int bytes = element.partBytes();
  // Conversion is slow, so the elements are drawn from a pool.
  SmallVector<APInt> pool;
  for (int index = 0; index < 4096; ++index) {
    APFloat number(areWhole ? std::uniform_int_distribution(-3, 3)(random)
                            : std::uniform_real_distribution(-1.0, 1.0)(random));
    bool inexact = false;
    if (!APFloat::semanticsHasSignedRepr(element.semantics()))
      number = abs(number);
    number.convert(element.semantics(), APFloat::rmNearestTiesToEven, &inexact);
    pool.push_back(
        element.isInteger()
            ? APInt(8 * bytes, random() % (operand.valueBits == 1 || !operand.name.empty() ? 2 : 4))
            : number.bitcastToAPInt().zext(8 * bytes));
  }
  for (size_t at = 0; at < array.bytes().size(); at += bytes)
    StoreIntToMemory(pool[random() % pool.size()], reinterpret_cast<uint8_t *>(&array.bytes()[at]),
                     bytes);
}

/// The argument that `input` starts with the name of, unless the whole of it is a file.
std::optional<size_t> findNamed(const Signature &function, StringRef input) {
  std::optional<size_t> found;
  for (auto [number, operand] : enumerate(function.arguments))
    if (!operand.name.empty() && input.starts_with(operand.name + "=") &&
        (!found || function.arguments[*found].name.size() < operand.name.size()))
      found = number;
  return found && !sys::fs::exists(input) ? found : std::nullopt;
}

Error refuseInputs(const Signature &function, const Twine &why) {
  return createStringError(function.place + "@" + function.name + " " + why);
}

/// The path for each argument. With `mayOmit`, some lack one if there are none, or one has a name.
Expected<std::vector<std::optional<StringRef>>>
assignInputs(const Signature &function, ArrayRef<std::string> inputs, bool mayOmit) {
  std::vector<std::optional<StringRef>> paths(function.arguments.size());
  std::vector<std::string> names;
  for (const Operand &operand : function.arguments)
    if (!operand.name.empty())
      names.push_back("'" + asPlainText(operand.name) + "'");
  size_t unnamed = 0;
  for (StringRef input : inputs) {
    std::optional<size_t> named = findNamed(function, input);
    if (!named && !names.empty() && input.contains('=') && !sys::fs::exists(input))
      return createStringError("'" + input + "' is no file, and names no argument of @" +
                               function.name + "; it has " + join(names, ", "));
    size_t number = named ? *named : unnamed++;
    if (number >= paths.size())
      continue;
    if (paths[number])
      return refuseInputs(function, "got " + function.describeArgument(number) + " twice");
    paths[number] = input.drop_front(named ? function.arguments[number].name.size() + 1 : 0);
  }
  bool hasNames = unnamed < inputs.size();
  if (inputs.size() == paths.size() ||
      (inputs.size() < paths.size() && mayOmit && (hasNames || inputs.empty())))
    return paths;
  return refuseInputs(function,
                      formatv("takes {0} argument(s){1}, but got {2} --input file(s)", paths.size(),
                              names.empty() ? "" : " (" + join(names, ", ") + ")", inputs.size()));
}

Expected<Array> readArgument(const Signature &function, size_t number, StringRef path) {
  const Operand &operand = function.arguments[number];
  ErrorOr<std::unique_ptr<MemoryBuffer>> file =
      MemoryBuffer::getFileOrSTDIN(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file)
    return createFileError(path, file.getError());
  Expected<Array> array = parseNpy((*file)->getBuffer());
  if (!array)
    return createFileError(path, array.takeError());
  // The file does not say which of the types of ml_dtypes it holds.
  if (array->element().code == TypeCode::Opaque &&
      (operand.element.isSmallFloat() || (operand.valueBits > 1 && operand.valueBits < 8)))
    array->reinterpret(operand.element);
  if (!suits(*array, operand))
    return createFileError(
        path,
        createStringError(formatv("it holds {0}, but {1} of @{2} is {3}", array->describe(),
                                  function.describeArgument(number), function.name, operand.type)));
  return array;
}

/// The dynamic sizes of a function's arguments. Dimensions with one name have one size.
class Dimensions {
public:
  Dimensions(const Signature &function, mlir::FunctionOpInterface op, int64_t usual)
      : function(function), op(op) {
    forEach([&](size_t argument, size_t dim) {
      Dimension &known = sizes.try_emplace(nameOf(argument, dim), Dimension{usual}).first->second;
      // A model's first dimension is mostly its batch, of which 256 would take very long.
      if (dim == 0 && function.arguments[argument].shape.size() > 1 &&
          op.getArgAttr(argument, kSizesAttr))
        known.size = 1;
      auto ranges = op.getArgAttrOfType<mlir::DenseI64ArrayAttr>(argument, kRangesAttr);
      if (ranges && 2 * dim + 1 < ranges.asArrayRef().size())
        known.size =
            std::max({std::min(known.size, ranges[2 * dim + 1]), ranges[2 * dim], int64_t{0}});
    });
  }

  /// From `NAME=N`.
  Error set(StringRef setting) {
    auto [name, number] = setting.rsplit('=');
    auto *found = sizes.find(name.str());
    if (found == sizes.end())
      return refuseInputs(function, "has no dynamic size '" + name + "'" +
                                        (sizes.empty() ? "" : "; it has " + list()));
    found->second.isGuessed = false;
    if (number.getAsInteger(10, found->second.size) || found->second.size < 0)
      return createStringError("--size " + setting + " must be NAME=N, and N a count");
    return Error::success();
  }

  void learn(size_t argument, ArrayRef<int64_t> shape) {
    for (auto [dim, size] : enumerate(shape))
      if (function.arguments[argument].shape[dim] == Operand::kDynamic)
        sizes[nameOf(argument, dim)] = {size, false};
  }

  std::vector<int64_t> shapeOf(size_t argument) {
    std::vector<int64_t> shape = function.arguments[argument].shape;
    for (auto [dim, size] : enumerate(shape))
      if (size == Operand::kDynamic)
        size = sizes[nameOf(argument, dim)].size;
    return shape;
  }

  /// Says what was guessed, if anything.
  void note(int64_t usual) const {
    auto values = make_second_range(sizes);
    if (none_of(values, [](const Dimension &each) { return each.isGuessed; }))
      return;
    bool isModel = any_of(seq(function.arguments.size()), [&](size_t argument) {
      return !function.arguments[argument].name.empty();
    });
    if (!isModel && all_of(values, [&](const Dimension &each) { return each.size == usual; }))
      errs() << "note: each dynamic size is " << usual;
    else
      errs() << "note: the sizes are " << list();
    errs() << "; give --input files or --size for others\n";
  }

private:
  struct Dimension {
    int64_t size = 0;
    bool isGuessed = true;
  };

  void forEach(function_ref<void(size_t, size_t)> visit) const {
    for (auto [argument, operand] : enumerate(function.arguments))
      for (auto [dim, size] : enumerate(operand.shape))
        if (size == Operand::kDynamic)
          visit(argument, dim);
  }

  std::string nameOf(size_t argument, size_t dim) {
    auto names = op.getArgAttrOfType<mlir::ArrayAttr>(argument, kSizesAttr);
    if (auto name = names && dim < names.size() ? dyn_cast<mlir::StringAttr>(names[dim]) : nullptr)
      return name.str();
    const std::string &own = function.arguments[argument].name;
    return formatv("{0}.shape[{1}]", own.empty() ? "arg" + std::to_string(argument) : own, dim);
  }

  std::string list() const {
    return join(map_to_vector(sizes,
                              [](const auto &each) {
                                return asPlainText(each.first) + "=" +
                                       std::to_string(each.second.size);
                              }),
                ",");
  }

  const Signature &function;
  mlir::FunctionOpInterface op;
  MapVector<std::string, Dimension, StringMap<unsigned>> sizes;
};

} // namespace

Expected<std::vector<Array>> readArguments(const Signature &function,
                                           ArrayRef<std::string> inputs) {
  auto paths = assignInputs(function, inputs, /*mayOmit=*/false);
  if (!paths)
    return paths.takeError();
  std::vector<Array> arrays;
  for (auto [number, path] : enumerate(*paths)) {
    Expected<Array> array = readArgument(function, number, path.value_or(""));
    if (!array)
      return array.takeError();
    arrays.push_back(std::move(*array));
  }
  return arrays;
}

Expected<std::vector<Array>> completeArguments(const Request &request, const Signature &function,
                                               mlir::ModuleOp program, Drawing drawing) {
  auto paths = assignInputs(function, request.inputs, /*mayOmit=*/true);
  if (!paths)
    return paths.takeError();
  Dimensions dimensions(function, program.lookupSymbol<mlir::FunctionOpInterface>(function.name),
                        drawing.dynamicSize);
  for (const std::string &setting : request.sizes)
    if (Error error = dimensions.set(setting))
      return error;
  std::vector<std::optional<Array>> given(paths->size());
  for (auto [number, path, array] : enumerate(*paths, given)) {
    if (Error error =
            path ? readArgument(function, number, *path).moveInto(array) : Error::success())
      return error;
    if (array)
      dimensions.learn(number, array->shape());
  }
  if (drawing.notesSizes)
    dimensions.note(drawing.dynamicSize);

  std::seed_seq seed{1};
  std::mt19937 random(seed);
  std::vector<Array> arrays;
  for (auto [number, operand, read] : enumerate(function.arguments, given)) {
    Expected<Array> array =
        read ? std::move(*read) : Array::allocate(operand.element, dimensions.shapeOf(number));
    if (!array)
      return array.takeError();
    if (!(*paths)[number])
      fillRandomly(*array, operand, drawing.areWhole, random);
    arrays.push_back(std::move(*array));
  }
  return arrays;
}

} // namespace pleat

#include "Runtime/Arguments.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

#include <random>

using namespace llvm;

namespace pleat {
namespace {

bool suits(const Array &array, const Operand &operand) {
  return operand.accepts(array.element()) &&
         std::ranges::equal(array.shape(), operand.shape, [](int64_t given, int64_t wanted) {
           return wanted == Operand::kDynamic || wanted == given;
         });
}

void fillRandomly(Array &array, int valueBits, bool areWhole, std::mt19937 &random) {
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
    pool.push_back(element.isInteger() ? APInt(8 * bytes, random() % (valueBits == 1 ? 2 : 4))
                                       : number.bitcastToAPInt().zext(8 * bytes));
  }
  for (size_t at = 0; at < array.bytes().size(); at += bytes)
    StoreIntToMemory(pool[random() % pool.size()], reinterpret_cast<uint8_t *>(&array.bytes()[at]),
                     bytes);
}

} // namespace

Expected<std::vector<Array>> readArguments(const Signature &function, ArrayRef<std::string> paths) {
  if (paths.size() != function.arguments.size())
    return createStringError(formatv("{0}@{1} takes {2} argument(s), but got {3} --input file(s)",
                                     function.place, function.name, function.arguments.size(),
                                     paths.size()));
  std::vector<Array> arrays;
  for (auto [index, path, operand] : enumerate(paths, function.arguments)) {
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
          path, createStringError(formatv("it holds {0}, but {1} of @{2} is {3}", array->describe(),
                                          function.describeArgument(index), function.name,
                                          operand.type)));
    arrays.push_back(std::move(*array));
  }
  return arrays;
}

Expected<std::vector<Array>> randomArguments(const Signature &function, int64_t dynamicSize,
                                             bool areWhole) {
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  std::vector<Array> arrays;
  for (const Operand &operand : function.arguments) {
    std::vector<int64_t> shape = operand.shape;
    replace(shape, Operand::kDynamic, dynamicSize);
    Expected<Array> array = Array::allocate(operand.element, shape);
    if (!array)
      return array.takeError();
    fillRandomly(arrays.emplace_back(std::move(*array)), operand.valueBits, areWhole, random);
  }
  return arrays;
}

} // namespace pleat

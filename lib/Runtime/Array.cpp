#include "Runtime/Array.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/FormatVariadic.h"

#include <charconv>
#include <sys/mman.h>

using namespace llvm;

namespace pleat {
namespace {

constexpr size_t kAlignment = 64;
/// An inaccessible stretch on each side of an array, so that running far off it is a crash that
/// gets reported, and not silent damage to the process.
constexpr size_t kGuardBytes = 64 << 10;

APInt loadBits(const char *at, int bytes) {
  APInt bits(8 * bytes, 0);
  LoadIntFromMemory(bits, reinterpret_cast<const uint8_t *>(at), bytes);
  return bits;
}

void printFloat(raw_ostream &os, const char *at, ElementType type, bool isScalar) {
  int bytes = type.partBytes();
  double value = type.readFloat(at).convertToDouble();
  if (isScalar) {
    os << value;
    return;
  }
  // The fewest digits that give the value back.
  std::array<char, 32> digits{};
  char *end = bytes == 8
                  ? std::to_chars(digits.begin(), digits.end(), value).ptr
                  : std::to_chars(digits.begin(), digits.end(), static_cast<float>(value)).ptr;
  os << StringRef(digits.data(), end - digits.data());
}

void printElement(raw_ostream &os, const char *at, ElementType type, bool isScalar) {
  if (type.isInteger())
    return loadBits(at, type.bytes).print(os, type.code == TypeCode::Int);
  if (type.code != TypeCode::Complex)
    return printFloat(os, at, type, isScalar);
  os << "(";
  printFloat(os, at, type, isScalar);
  os << ", ";
  printFloat(os, at + type.partBytes(), type, isScalar);
  os << ")";
}

std::string describeArray(ElementType element, ArrayRef<int64_t> shape) {
  return formatv("{0} of shape [{1}]", element.name(), make_range(shape.begin(), shape.end()));
}

} // namespace

void Array::Unmap::operator()(char *start) const {
  if (length > 0)
    munmap(start, length);
  else
    std::free(start); // NOLINT(cppcoreguidelines-no-malloc)
}

Array Array::adopt(ElementType element, const DLTensor &result) {
  Array array;
  array.type = element;
  array.sizes.assign(result.shape, result.shape + result.ndim);
  array.mapping = {static_cast<char *>(result.data), {0}};
  array.data = array.mapping.get() + result.byte_offset;
  array.byteCount = product_of(array.sizes, int64_t{element.bytes});
  return array;
}

Expected<Array> Array::allocate(ElementType element, ArrayRef<int64_t> shape) {
  auto refuse = [&] {
    return createStringError("cannot allocate " + describeArray(element, shape));
  };
  uint64_t bytes = element.bytes;
  for (int64_t size : shape)
    bytes = SaturatingMultiply<uint64_t>(bytes, size);
  if (bytes > std::numeric_limits<int64_t>::max())
    return refuse();
  size_t usable = alignTo(bytes + 1, kGuardBytes);
  size_t length = usable + 2 * kGuardBytes;
  void *start = mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    return refuse();
  Array array;
  array.mapping = {static_cast<char *>(start), {length}};
  char *first = array.mapping.get() + kGuardBytes;
  if (mprotect(first, usable, PROT_READ | PROT_WRITE) != 0)
    return refuse();
  array.type = element;
  array.sizes = shape.vec();
  array.data = first + usable - alignTo(bytes, kAlignment);
  array.byteCount = bytes;
  return array;
}

Expected<std::vector<Array>> copyArrays(ArrayRef<Array> arrays) {
  std::vector<Array> copies;
  for (const Array &array : arrays) {
    Expected<Array> fresh = Array::allocate(array.element(), array.shape());
    if (!fresh)
      return fresh.takeError();
    copy(array.bytes(), copies.emplace_back(std::move(*fresh)).bytes().begin());
  }
  return copies;
}

std::string Array::describe() const { return describeArray(type, sizes); }

DLTensor Array::view() {
  return {.data = data,
          .device = {kDLCPU, 0},
          .ndim = static_cast<int>(sizes.size()),
          .dtype = {static_cast<uint8_t>(type.code), static_cast<uint8_t>(8 * type.bytes), 1},
          .shape = sizes.data()};
}

void Array::extendFrom(int valueBits) {
  if (valueBits == 8 * type.bytes)
    return;
  for (size_t at = 0; at < byteCount; at += type.bytes) {
    APInt value = loadBits(data + at, type.bytes);
    value = type.code == TypeCode::Bool ? APInt(1, value.isZero() ? 0 : 1) : value.trunc(valueBits);
    value = type.code == TypeCode::Int ? value.sext(8 * type.bytes) : value.zext(8 * type.bytes);
    StoreIntToMemory(value, reinterpret_cast<uint8_t *>(data + at), type.bytes);
  }
}

void Array::print(raw_ostream &os, bool isScalar) const {
  const char *next = data;
  std::function<void(size_t)> printFrom = [&](size_t dim) {
    if (dim == sizes.size()) {
      printElement(os, next, type, isScalar);
      next += type.bytes;
      return;
    }
    std::string separator = dim + 1 == sizes.size() ? ", " : ",\n" + std::string(dim + 1, ' ');
    os << "[";
    for (int64_t index = 0; byteCount > 0 && index < sizes[dim]; ++index) {
      os << (index > 0 ? separator : "");
      printFrom(dim + 1);
    }
    os << "]";
  };
  printFrom(0);
  os << "\n";
}

} // namespace pleat

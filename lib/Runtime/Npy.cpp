// NumPy's file format: a magic string, a version, the length of a header, the header as a Python
// dictionary, and the elements.

#include "Runtime/Array.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/Regex.h"

using namespace llvm;

namespace pleat {
namespace {

constexpr StringLiteral kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;
/// NumPy's own limits.
constexpr size_t kLongestHeader = 10000;
constexpr size_t kMaxDimensions = 64;

/// NumPy has no bf16; the `ml_dtypes` package saves it as two raw bytes, and its smaller types as
/// one.
constexpr std::pair<char, TypeCode> kKinds[] = {{'i', TypeCode::Int},   {'u', TypeCode::UInt},
                                                {'f', TypeCode::Float}, {'c', TypeCode::Complex},
                                                {'b', TypeCode::Bool},  {'V', TypeCode::BFloat}};

struct Header {
  ElementType element;
  bool isBigEndian = false;
  bool isColumnMajor = false;
  SmallVector<int64_t> shape;
};

/// The first group of `pattern`, where that follows `key` in the dictionary.
Expected<StringRef> field(StringRef dictionary, StringRef key, StringRef pattern) {
  SmallVector<StringRef> groups;
  if (!Regex(("['\"]" + key + "['\"] *: *" + pattern).str()).match(dictionary, &groups))
    return createStringError("the .npy header has no plain '" + key + "'");
  return groups[1];
}

Error parseElement(StringRef descr, Header &header) {
  StringRef rest = descr;
  header.isBigEndian = rest.consume_front(">");
  rest = rest.ltrim("<|=");
  const auto *kind = find_if(kKinds, [&](const auto &k) { return rest.starts_with(k.first); });
  uint8_t bytes = 0;
  if (kind == std::end(kKinds) || rest.drop_front().getAsInteger(10, bytes) || bytes > 16 ||
      !isPowerOf2_32(bytes) || (kind->second == TypeCode::BFloat && bytes > 2) ||
      (kind->second == TypeCode::Complex && bytes < 8))
    return createStringError("its element type '" + descr + "' is not a number that Pleat has");
  bool isRaw = bytes == 1 && is_contained({TypeCode::BFloat, TypeCode::Float}, kind->second);
  header.element = {isRaw ? TypeCode::Opaque : kind->second, bytes};
  return Error::success();
}

Expected<Header> parseHeader(StringRef dictionary) {
  StringRef descr;
  StringRef order;
  StringRef shape;
  Header header;
  if (Error error = field(dictionary, "descr", "['\"]([^'\"]*)['\"]").moveInto(descr))
    return error;
  if (Error error = field(dictionary, "fortran_order", "(True|False)").moveInto(order))
    return error;
  if (Error error = field(dictionary, "shape", "\\(([^)]*)\\)").moveInto(shape))
    return error;
  if (Error error = parseElement(descr, header))
    return error;
  header.isColumnMajor = order == "True";
  SmallVector<StringRef> sizes;
  shape.trim().split(sizes, ',', -1, /*KeepEmpty=*/false);
  // Python 2 wrote its long integers with a suffix.
  for (StringRef size : sizes)
    if (size.trim().rtrim('L').getAsInteger(10, header.shape.emplace_back()) ||
        header.shape.back() < 0 || sizes.size() > kMaxDimensions)
      return createStringError("the .npy header has the bad shape (" + shape + ")");
  return header;
}

void copyFromColumnMajor(StringRef source, Array &array) {
  ArrayRef<int64_t> shape = array.shape();
  size_t bytes = array.element().bytes;
  SmallVector<int64_t> strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim-- > 1;)
    strides[dim - 1] = strides[dim] * shape[dim];
  SmallVector<int64_t> index(shape.size());
  int64_t target = 0;
  for (size_t at = 0; at < source.size(); at += bytes) {
    std::memcpy(&array.bytes()[target * bytes], source.data() + at, bytes);
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      target += strides[dim];
      if (++index[dim] < shape[dim])
        break;
      target -= strides[dim] * std::exchange(index[dim], 0);
    }
  }
}

void swapBytes(Array &array) {
  int width = array.element().partBytes();
  for (char *at = array.bytes().begin(); at != array.bytes().end(); at += width)
    std::reverse(at, at + width);
}

} // namespace

Expected<Array> parseNpy(StringRef file) {
  if (!file.consume_front(kMagic) || file.size() < 6)
    return createStringError("it is not a .npy file");
  int version = static_cast<unsigned char>(file[0]);
  if (version < 1 || version > 3)
    return createStringError("version " + Twine(version) + " of the .npy format is unknown");
  size_t length = version == 1 ? support::endian::read16le(file.data() + 2)
                               : support::endian::read32le(file.data() + 2);
  file = file.drop_front(version == 1 ? 4 : 6);
  if (length > file.size())
    return createStringError("the .npy header is cut short");
  Expected<Header> header = parseHeader(file.take_front(std::min(length, kLongestHeader)));
  if (!header)
    return header.takeError();
  file = file.drop_front(length);

  uint64_t bytes = header->element.bytes;
  for (int64_t size : header->shape)
    bytes = SaturatingMultiply<uint64_t>(bytes, size);
  if (bytes != file.size())
    return createStringError("it has " + Twine(file.size()) +
                             " bytes of data, but its shape needs " + Twine(bytes));
  Expected<Array> array = Array::allocate(header->element, header->shape);
  if (!array || bytes == 0)
    return array;
  if (header->isColumnMajor)
    copyFromColumnMajor(file, *array);
  else
    copy(file, array->bytes().begin());
  if (header->isBigEndian)
    swapBytes(*array);
  return array;
}

void writeNpy(const Array &array, raw_ostream &os) {
  ElementType element = array.element();
  TypeCode code = element.isSmallFloat() ? TypeCode::BFloat : element.code;
  const auto *kind = find_if(kKinds, [&](const auto &k) { return k.second == code; });
  std::string header;
  raw_string_ostream text(header);
  text << "{'descr': '" << (element.bytes == 1 ? '|' : '<') << kind->first << element.bytes
       << "', 'fortran_order': False, 'shape': (";
  for (int64_t size : array.shape())
    text << size << ", ";
  text << "), }";
  size_t preamble = kMagic.size() + 4;
  header.resize(alignTo(preamble + header.size() + 1, kHeaderAlignment) - preamble, ' ');
  header.back() = '\n';
  os << kMagic << '\1' << '\0';
  support::endian::write<uint16_t>(os, header.size(), endianness::little);
  os << header << StringRef(array.bytes().data(), array.bytes().size());
}

} // namespace pleat

#ifndef PLEAT_RUNTIME_ARRAY_H
#define PLEAT_RUNTIME_ARRAY_H

#include "ABI/Signature.h"

#include <dlpack/dlpack.h>

namespace pleat {

/// Elements in row-major order and the machine's byte order.
class Array {
public:
  /// An array of zeros.
  static llvm::Expected<Array> allocate(ElementType element, llvm::ArrayRef<int64_t> shape);
  /// Takes over a result of `pleat_f_allocating`.
  static Array adopt(ElementType element, const DLTensor &result);

  ElementType element() const { return type; }
  /// Gives a meaning to elements that a file has as plain bytes.
  void reinterpret(ElementType element) { type = element; }
  llvm::ArrayRef<int64_t> shape() const { return sizes; }
  int64_t size() const { return static_cast<int64_t>(byteCount) / type.bytes; }
  llvm::MutableArrayRef<char> bytes() { return {data, byteCount}; }
  llvm::ArrayRef<char> bytes() const { return {data, byteCount}; }

  /// Such as `float32 of shape [2, 3]`.
  std::string describe() const;
  DLTensor view();

  /// Extends numbers such as i4, of which only the low bits count, over their whole element.
  void extendFrom(int valueBits);

  /// A scalar as `mlir-runner` prints it; anything else in nested brackets, a row on each line.
  void print(llvm::raw_ostream &os, bool isScalar) const;

private:
  struct Unmap {
    /// 0 for memory from `malloc`.
    size_t length;
    void operator()(char *start) const;
  };

  Array() = default;

  ElementType type;
  std::vector<int64_t> sizes;
  std::unique_ptr<char, Unmap> mapping{nullptr, {0}};
  char *data = nullptr;
  size_t byteCount = 0;
};

llvm::Expected<std::vector<Array>> copyArrays(llvm::ArrayRef<Array> arrays);

/// Reads a NumPy file of version 1, 2 or 3, in either order of bytes and of dimensions.
llvm::Expected<Array> parseNpy(llvm::StringRef file);
void writeNpy(const Array &array, llvm::raw_ostream &os);

} // namespace pleat

#endif // PLEAT_RUNTIME_ARRAY_H

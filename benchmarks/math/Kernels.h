#ifndef PLEAT_BENCHMARKS_MATH_KERNELS_H
#define PLEAT_BENCHMARKS_MATH_KERNELS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/Twine.h"

#include <array>
#include <cstring>
#include <vector>

namespace pleat::measure {

struct Range {
  double low;
  double high;
};

struct Function {
  /// The op's name in the math dialect.
  llvm::StringRef op;
  /// The name in C, which libmvec and SLEEF share; empty if C has none.
  llvm::StringRef cName;
  /// Where ordinary operands lie: one range for each.
  std::vector<Range> ordinary;
  /// Whether the result must be the correctly rounded one.
  bool exact = false;
};

/// The functions with the given names, or all of them if there are no names.
std::vector<Function> selectFunctions(llvm::ArrayRef<std::string> names);

/// Every array is this long, so that the operands and results stay in the L1 cache.
constexpr size_t kBlockBytes = 8192;

template <typename T>
struct alignas(64) Block : std::array<T, kBlockBytes / sizeof(T)> {};

template <typename T>
constexpr llvm::StringLiteral kTypeName = sizeof(T) == 4 ? llvm::StringLiteral("f32") : "f64";

/// A compiled loop that applies one function to blocks.
template <typename T>
class Kernel {
public:
  Kernel(void *entry, size_t arity) : entry(entry), arity(arity) {}
  void operator()(const Block<T> *operands, Block<T> &result) const;

private:
  void *entry;
  size_t arity;
};

/// Runs `pleat compile` with `flags` on a loop over vectors of `vectorBits` for each function.
template <typename T>
std::vector<Kernel<T>> compileKernels(llvm::ArrayRef<Function> functions, llvm::StringRef flags,
                                      int vectorBits);

/// Runs `pleat run` with `flags` on a tensor of `cases`, for a target that has no libraries.
template <typename T>
std::vector<T> runOnCases(const Function &function, llvm::StringRef flags,
                          llvm::ArrayRef<std::array<T, 3>> cases);

/// The widest vectors of the machine that this program was built for.
#ifdef __AVX512F__
constexpr int kNativeBits = 512;
#elif defined(__AVX2__)
constexpr int kNativeBits = 256;
#else
constexpr int kNativeBits = 128;
#endif

/// Applies a library's function on vectors of `Bits` to `count` elements of one or two arrays.
template <typename T, int Bits>
void applyToVectors(void *function, const T *x, const T *y, T *result, size_t count) {
  using Vector __attribute__((vector_size(Bits / 8), aligned(sizeof(T)), may_alias)) = T;
  const auto *first = reinterpret_cast<const Vector *>(x);
  const auto *second = reinterpret_cast<const Vector *>(y);
  auto *out = reinterpret_cast<Vector *>(result);
  count /= sizeof(Vector) / sizeof(T);
  if (y)
    for (size_t i = 0; i < count; ++i)
      out[i] = reinterpret_cast<Vector (*)(Vector, Vector)>(function)(first[i], second[i]);
  else
    for (size_t i = 0; i < count; ++i)
      out[i] = reinterpret_cast<Vector (*)(Vector)>(function)(first[i]);
}

/// A symbol of a shared library, or null if the library has none of that name.
void *findSymbol(const char *library, const llvm::Twine &name);

/// SLEEF's version of a function on `bits` of `T`: the first of the accuracy suffixes that it has.
template <typename T>
void *findInSleef(llvm::StringRef cName, int bits, llvm::ArrayRef<llvm::StringRef> accuracies) {
  for (llvm::StringRef accuracy : accuracies)
    if (void *found =
            findSymbol(PLEAT_SLEEF_LIBRARY, "Sleef_" + cName + (sizeof(T) == 4 ? "f" : "d") +
                                                llvm::Twine(bits / 8 / sizeof(T)) + accuracy))
      return found;
  return nullptr;
}

[[noreturn]] void fail(const llvm::Twine &message);

} // namespace pleat::measure

#endif // PLEAT_BENCHMARKS_MATH_KERNELS_H

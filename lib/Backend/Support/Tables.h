// The data that the backend lays out for the support routines. Both C and C++ read this file.

#ifndef PLEAT_BACKEND_SUPPORT_TABLES_H
#define PLEAT_BACKEND_SUPPORT_TABLES_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers)

#ifdef __cplusplus
namespace pleat::support {
#endif

enum OperandFlag : uint8_t {
  kSignless = 1,
  kWritten = 2,
  kMayAlias = 4,
  kGivesShapes = 8,
  /// A result that the code allocates. Its one field is the address of a slot for a memref.
  kAllocated = 16,
};

/// As `pleat::Sizing`.
enum SizingCode : uint8_t { kEarly, kLate, kOnlyLate };

/// What a function expects of one operand.
struct OperandRow {
  const char *type;
  /// May be null.
  const char *name;
  const int64_t *shape;
  /// Null for row-major order.
  const int64_t *strides;
  int32_t rank;
  int32_t code;
  int32_t bytes;
  int32_t flags;
};

/// One exported function. Its code takes *fields*: for each operand the address of its first
/// element, its dynamic sizes and its dynamic strides. It may store a failure, which is a string
/// whose first byte is the status and whose rest is the message.
struct FunctionRow {
  const char *name;
  const struct OperandRow *operands;
  void (*run)(const int64_t *fields, const char **failure);
  /// Takes the arguments' fields, and then where to store the results' dynamic sizes. May be null.
  void (*findShapes)(const int64_t *fields, const char **failure);
  /// Null if the frames are too small to ask about.
  bool (*hasStack)(uint64_t bytes);
  int64_t stackBytes;
  int32_t argumentCount;
  int32_t operandCount;
  int32_t fieldCount;
  int32_t dynamicSizeCount;
  /// Which of the thread's messages is this function's.
  int64_t number;
  int64_t sizing;
};

/// One weight: a parameter, or what a step makes of earlier weights.
struct WeightRow {
  /// Null for the result of a step.
  const char *name;
  /// Its fields are the addresses of its inputs and of its result.
  void (*step)(const int64_t *fields, const char **failure);
  const int32_t *inputs;
  int64_t bytes;
  /// In the block that the program reads, or -1 if only steps read it.
  int64_t offset;
  int32_t inputCount;
  /// The last row that is made of it, or else its own.
  int32_t lastReader;
};

struct WeightTable {
  const struct WeightRow *rows;
  int64_t count;
  int64_t blockBytes;
  /// Of all parameters, each padded as in a file.
  int64_t parameterBytes;
  /// Of a file of prepared weights, and of one of parameters, which serves the code for each CPU.
  uint64_t fingerprint;
  uint64_t parametersFingerprint;
  int64_t stackBytes;
  /// Whether the program stores to any.
  int64_t isWritten;
  /// Whether the library has code for several CPUs.
  int64_t travels;
};

/// Where the machine tells of its features, besides the leaves of x86's `cpuid`.
enum FeatureSource : int8_t {
  kSavedRegisters = -1, ///< x86's XCR0
  kHwcap = -2,
  kHwcap2 = -3,
  kHwprobe = -4, ///< RISC-V's
};

/// Bits that the CPU must report. A row with no name ends the list.
struct FeatureRow {
  const char *name;
  uint64_t bits;
  int32_t source;
  int16_t subleaf;
  /// Which of EAX, EBX, ECX and EDX.
  int16_t word;
};

/// A function or global of one of the `--shared-libs`. A row with no library ends the list.
struct ImportRow {
  const char *library;
  const char *name;
  void **address;
  void *handle;
};

// Each of the rest is thread-local. The backend defines it, as only the backend knows whether a
// loader will set up such storage, and gives its address through a function.

/// The last failure of one function. `__pleat_messages` gives an array of these.
struct Message {
  const char *text;
  char buffer[504];
};

/// The live buffers that roam (see Roaming.cpp), each with its number in this thread's listings.
struct RoamingList {
  int64_t listings;
  int64_t count;
  struct {
    void *buffer;
    int64_t number;
  } entries[256];
};

struct StackBounds {
  uintptr_t low;
  uintptr_t high;
  /// The process's limit on its main stack, at the time when the bounds were found.
  uint64_t limit;
};

/// The CPUs that work started by this thread may use.
struct Cpus {
  int64_t checkedAt;
  int64_t count;
  uint64_t maskHash;
  uint64_t mask[64];
};

#ifdef __cplusplus
} // namespace pleat::support
#endif

#endif // PLEAT_BACKEND_SUPPORT_TABLES_H

// The routines that compiled code calls besides libc. Each program gets private copies of those
// that it uses, so that it needs no library of Pleat's or MLIR's. Built as LLVM bitcode.

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Failures. One is a string whose first byte is the status and whose rest is the message.

typedef const char *Failure;

enum { kBadOperand = 1, kMessageBytes = 504 };

/// The last failure of one function on one thread.
typedef struct {
  const char *text;
  char buffer[kMessageBytes];
} Message;

int __pleat_report(Failure failure, Message *message) {
  message->text = failure + 1;
  return failure[0];
}

/// For callers that take no status.
void __pleat_abort(Failure failure) {
  fflush(NULL);
  dprintf(2, "%s\n", failure + 1);
  abort();
}

void __pleat_free_all(void **blocks, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    free(blocks[i]);
}

// The live buffers that roam (see Roaming.cpp), each with its number in this thread's listings.
// A buffer that an earlier call never freed is left alone, as it is older than any running
// function; its entry goes when its address or its place is needed.

enum { kMostListed = 256 };

static _Thread_local struct {
  int64_t listings;
  int64_t count;
  struct {
    void *buffer;
    int64_t number;
  } entries[kMostListed];
} list;

int64_t __pleat_listings(void) { return list.listings; }

void __pleat_unlist(void *buffer) {
  for (int64_t i = list.count; i-- > 0;)
    if (list.entries[i].buffer == buffer)
      list.entries[i] = list.entries[--list.count];
}

void __pleat_list(void *buffer) {
  __pleat_unlist(buffer);
  int64_t place = list.count < kMostListed ? list.count++ : list.listings % kMostListed;
  list.entries[place].buffer = buffer;
  list.entries[place].number = list.listings++;
}

/// Frees the buffers that were listed since `__pleat_listings` gave `start`.
void __pleat_free_listed(int64_t start) {
  for (int64_t i = list.count; i-- > 0;) {
    if (list.entries[i].number >= start) {
      free(list.entries[i].buffer);
      list.entries[i] = list.entries[--list.count];
    }
  }
}

// Operands.

enum { kBoolCode = 6 };
enum { kSignless = 1, kWritten = 2, kMayAlias = 4, kGivesShapes = 8 };
static const int64_t kDynamic = INT64_MIN;

/// What a function expects of one operand. Wrappers.cpp builds these.
typedef struct {
  const char *role;
  const char *type;
  const int64_t *shape;
  /// Null for row-major order.
  const int64_t *strides;
  int32_t rank;
  int32_t code;
  int32_t bytes;
  int32_t flags;
} Operand;

// This file is compiled once for all targets, whose `va_list`s differ.
#define append(message, ...)                                                                       \
  snprintf((message)->buffer + strlen((message)->buffer),                                          \
           kMessageBytes - strlen((message)->buffer), __VA_ARGS__)

static int refuse(Message *message, const Operand *operand, const char *fault) {
  message->text = message->buffer;
  snprintf(message->buffer, kMessageBytes, "%s (%s) %s", operand->role, operand->type, fault);
  return kBadOperand;
}

static int refuseType(Message *message, const Operand *operand, const DLTensor *tensor) {
  static const char names[][8] = {"int", "uint", "float", "opaque", "bfloat", "complex", "bool"};
  refuse(message, operand, "was given ");
  append(message, "%s%d", tensor->dtype.code <= kBoolCode ? names[tensor->dtype.code] : "unknown",
         tensor->dtype.bits);
  if (tensor->dtype.lanes != 1)
    append(message, "x%d", tensor->dtype.lanes);
  append(message, " of shape [");
  for (int dim = 0; tensor->shape && dim < tensor->ndim && dim < 64; ++dim)
    append(message, dim ? ", %ld" : "%ld", tensor->shape[dim]);
  append(message, "]");
  return kBadOperand;
}

static bool hasType(const DLTensor *tensor, const Operand *operand) {
  DLDataType type = tensor->dtype;
  bool isInteger = type.code == kDLInt || type.code == kDLUInt;
  if ((type.code != operand->code && !(isInteger && operand->flags & kSignless)) ||
      type.bits != 8 * operand->bytes || type.lanes != 1 || tensor->ndim != operand->rank ||
      (tensor->ndim > 0 && !tensor->shape))
    return false;
  for (int dim = 0; dim < operand->rank; ++dim)
    if (tensor->shape[dim] < 0 ||
        (operand->shape[dim] != kDynamic && operand->shape[dim] != tensor->shape[dim]))
      return false;
  return true;
}

/// The addresses from a tensor's lowest byte to just past its highest; both 0 if it is empty.
typedef struct {
  uintptr_t begin;
  uintptr_t end;
} Extent;

/// Gives what is wrong with the tensor's memory, or null after finding its extent.
static const char *measure(const DLTensor *tensor, const Operand *operand, Extent *extent) {
  if (tensor->device.device_type != kDLCPU && tensor->device.device_type != kDLCUDAHost &&
      tensor->device.device_type != kDLROCMHost)
    return "is not in the CPU's memory";
  for (int dim = 0; dim < operand->rank; ++dim)
    if (tensor->shape[dim] == 0)
      return NULL;
  uintptr_t begin = (uintptr_t)tensor->data + tensor->byte_offset;
  uintptr_t end = begin + operand->bytes;
  if (!tensor->data)
    return "has no data";
  if (begin & ((operand->code == kDLComplex ? operand->bytes / 2 : operand->bytes) - 1))
    return "is not aligned to its element type";
  int64_t rowMajor = 1;
  for (int dim = operand->rank; dim-- > 0;) {
    int64_t stride = tensor->strides ? tensor->strides[dim] : rowMajor;
    int64_t wanted = operand->strides ? operand->strides[dim] : rowMajor;
    if (tensor->shape[dim] > 1 && wanted != kDynamic && wanted != stride)
      return operand->strides ? "has other strides" : "is not contiguous in row-major order";
    *(stride < 0 ? &begin : &end) += (uintptr_t)(tensor->shape[dim] - 1) * stride * operand->bytes;
    if (__builtin_mul_overflow(rowMajor, tensor->shape[dim], &rowMajor) ||
        rowMajor > INT64_MAX / operand->bytes)
      return "has more elements than memory can hold";
  }
  *extent = (Extent){begin, end};
  return NULL;
}

/// Checks the operands: the first `argCount` are in `args`, and the rest in `results`.
/// With `onlyShapes`, the memory of an argument matters only if it gives shapes.
int __pleat_check(const Operand *operands, int64_t argCount, int64_t count, const DLTensor *args,
                  const DLTensor *results, int64_t onlyShapes, Message *message) {
  Extent extents[count + 1];
  for (int64_t i = 0; i < count; ++i) {
    if (!(i < argCount ? args : results))
      return refuse(message, &operands[i], "is missing");
    const DLTensor *tensor = i < argCount ? &args[i] : &results[i - argCount];
    if (!hasType(tensor, &operands[i]))
      return refuseType(message, &operands[i], tensor);
    extents[i] = (Extent){0, 0};
    if (onlyShapes && !(operands[i].flags & kGivesShapes))
      continue;
    const char *fault = measure(tensor, &operands[i], &extents[i]);
    if (fault)
      return refuse(message, &operands[i], fault);
  }
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; operands[i].flags & kWritten && j < count; ++j) {
      if (i != j && !(operands[i].flags & operands[j].flags & kMayAlias) &&
          extents[i].begin < extents[j].end && extents[j].begin < extents[i].end) {
        refuse(message, &operands[i], "overlaps ");
        append(message, j < argCount ? "argument %ld" : "result %ld",
               j < argCount ? j : j - argCount);
        return kBadOperand;
      }
    }
  }
  return 0;
}

int64_t __pleat_stride(const DLTensor *tensor, int64_t dim) {
  if (tensor->strides)
    return tensor->strides[dim];
  int64_t stride = 1;
  while (++dim < tensor->ndim)
    stride *= tensor->shape[dim];
  return stride;
}

/// Fills in the results' types and shapes. `sizes` has the dynamic ones, in order.
int __pleat_describe(const Operand *operands, int64_t count, DLTensor *results,
                     const int64_t *sizes, Message *message) {
  for (int64_t i = 0; i < count; ++i) {
    const Operand *operand = &operands[i];
    if (!results)
      return refuse(message, operand, "is missing");
    results[i].ndim = operand->rank;
    results[i].dtype = (DLDataType){operand->code, 8 * operand->bytes, 1};
    for (int dim = 0; dim < operand->rank; ++dim) {
      int64_t size = operand->shape[dim] == kDynamic ? *sizes++ : operand->shape[dim];
      if (size < 0)
        return refuse(message, operand, "would have a negative size");
      if (results[i].shape)
        results[i].shape[dim] = size;
    }
  }
  return 0;
}

// Threads, through the entry points that GCC's and LLVM's OpenMP libraries share.

void GOMP_parallel(void (*body)(void *), void *data, unsigned threads, unsigned flags);
int omp_get_thread_num(void);
int omp_get_num_threads(void);

typedef void Chunk(void *captures, int64_t chunk, int64_t chunks, Failure *failure);

typedef struct {
  Chunk *run;
  void *captures;
  int64_t chunks;
  Failure *failures;
} Job;

/// OpenMP may give fewer threads than were asked for; the chunks, and so the results, stay the
/// same.
static void work(void *data) {
  const Job *job = data;
  for (int64_t chunk = omp_get_thread_num(); chunk < job->chunks; chunk += omp_get_num_threads())
    job->run(job->captures, chunk, job->chunks, &job->failures[chunk]);
}

/// Runs all the chunks, and passes on the failure of the first that had one.
void __pleat_parallel(Chunk *run, void *captures, int64_t chunks, Failure *failure) {
  if (chunks <= 0)
    return;
  Failure failures[chunks];
  memset(failures, 0, sizeof failures);
  Job job = {run, captures, chunks, failures};
  GOMP_parallel(work, &job, chunks, 0);
  while (chunks-- > 0)
    if (failures[chunks])
      *failure = failures[chunks];
}

// What upstream's lowering of `memref.copy` and `vector.print` calls.

typedef struct {
  int64_t rank;
  struct {
    char *allocated;
    char *aligned;
    int64_t offset;
    int64_t sizesThenStrides[];
  } *descriptor;
} UnrankedMemRef;

static void copyFrom(int64_t dim, int64_t bytes, const UnrankedMemRef *source, const char *from,
                     const UnrankedMemRef *target, char *to) {
  int64_t rank = source->rank;
  if (dim == rank) {
    memmove(to, from, bytes);
    return;
  }
  const int64_t *sizes = source->descriptor->sizesThenStrides;
  for (int64_t i = 0; i < sizes[dim]; ++i)
    copyFrom(dim + 1, bytes, source, from + i * sizes[rank + dim] * bytes, target,
             to + i * target->descriptor->sizesThenStrides[rank + dim] * bytes);
}

void memrefCopy(int64_t bytes, const UnrankedMemRef *source, const UnrankedMemRef *target) {
  copyFrom(0, bytes, source, source->descriptor->aligned + source->descriptor->offset * bytes,
           target, target->descriptor->aligned + target->descriptor->offset * bytes);
}

typedef union {
  float value;
  uint32_t bits;
} Float;

void printI64(int64_t number) { printf("%ld", number); }
void printU64(uint64_t number) { printf("%lu", number); }
void printF64(double number) { printf("%g", number); }
void printF32(float number) { printF64(number); }
void printBF16(uint16_t bits) { printF32((Float){.bits = (uint32_t)bits << 16}.value); }
void printF16(uint16_t bits) {
  _Float16 number;
  memcpy(&number, &bits, sizeof number);
  printF32(number);
}
void printString(const char *text) { printf("%s", text); }
void printOpen(void) { printString("( "); }
void printClose(void) { printString(" )"); }
void printComma(void) { printString(", "); }
void printNewline(void) { printString("\n"); }

// What LLVM calls to round to bf16, and GCC's support library lacks before version 13.

__bf16 __truncsfbf2(float number) {
  uint32_t bits = (Float){.value = number}.bits;
  uint16_t rounded =
      number != number ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  __bf16 result;
  memcpy(&result, &rounded, sizeof result);
  return result;
}

/// Goes through a float that is rounded to odd, so that rounding twice does no harm.
__bf16 __truncdfbf2(double number) {
  Float narrow = {.value = (float)number};
  if (number == number && narrow.value != number)
    narrow.bits = (narrow.bits - (__builtin_fabs(narrow.value) > __builtin_fabs(number))) | 1;
  return __truncsfbf2(narrow.value);
}

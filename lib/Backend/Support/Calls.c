// The three exported symbols of each function, which only add their row of the table and jump here.

#include "FloatMode.h"
#include "Support.h"

#include <dlpack/dlpack.h>

typedef struct FunctionRow Function;
typedef struct OperandRow Operand;

enum { kBadOperand = 1, kOutOfMemory = 3, kUnsupportedCpu = 4 };
enum { kBoolCode = 6 };
constexpr int64_t kDynamic = INT64_MIN;
/// The checks of bounds count on this limit, for each size and for their product.
constexpr int64_t kMostElements = 1L << 48;

struct Message *__pleat_messages(void);

// Messages.

static struct Message *messageOf(const Function *function) {
  return &__pleat_messages()[function->number];
}

static void startMessage(const Function *function) {
  struct Message *message = messageOf(function);
  message->text = message->buffer;
  message->buffer[0] = 0;
}

static void append(const Function *function, const char *format, ...) {
  struct Message *message = messageOf(function);
  size_t used = strlen(message->buffer);
  __builtin_va_list values;
  __builtin_va_start(values, format);
  vsnprintf(message->buffer + used, sizeof message->buffer - used, format, values);
  __builtin_va_end(values);
}

static void appendRole(const Function *function, int index) {
  bool isResult = index >= function->argumentCount;
  append(function, isResult ? "result %d" : "argument %d",
         isResult ? index - function->argumentCount : index);
}

static int refuse(const Function *function, int index, const char *fault) {
  startMessage(function);
  appendRole(function, index);
  append(function, " of @%s (%s) %s", function->name, function->operands[index].type, fault);
  return kBadOperand;
}

static int refuseType(const Function *function, int index, const DLTensor *tensor) {
  static const char names[][8] = {"int", "uint", "float", "opaque", "bfloat", "complex", "bool"};
  refuse(function, index, "was given ");
  append(function, "%s%d", tensor->dtype.code <= kBoolCode ? names[tensor->dtype.code] : "unknown",
         tensor->dtype.bits);
  if (tensor->dtype.lanes != 1)
    append(function, "x%d", tensor->dtype.lanes);
  append(function, " of shape [");
  for (int dim = 0; tensor->shape && dim < tensor->ndim && dim < 64; ++dim)
    append(function, dim ? ", %ld" : "%ld", tensor->shape[dim]);
  append(function, "]");
  return kBadOperand;
}

// Operands.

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

static bool isTooLarge(const DLTensor *tensor) {
  int64_t count = 1;
  for (int dim = 0; dim < tensor->ndim; ++dim) {
    if (tensor->shape[dim] > kMostElements)
      return true;
    if (__builtin_mul_overflow(count, tensor->shape[dim], &count))
      count = INT64_MAX;
  }
  return count > kMostElements;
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
    rowMajor *= tensor->shape[dim];
  }
  *extent = (Extent){begin, end};
  return NULL;
}

static int64_t strideOf(const DLTensor *tensor, int dim) {
  if (tensor->strides)
    return tensor->strides[dim];
  uint64_t stride = 1;
  while (++dim < tensor->ndim)
    stride *= tensor->shape[dim];
  return stride;
}

static int64_t *addFields(int64_t *fields, const DLTensor *tensor, const Operand *operand) {
  *fields++ = (uintptr_t)tensor->data + tensor->byte_offset;
  for (int dim = 0; dim < operand->rank; ++dim)
    if (operand->shape[dim] == kDynamic)
      *fields++ = tensor->shape[dim];
  for (int dim = 0; operand->strides && dim < operand->rank; ++dim)
    if (operand->strides[dim] == kDynamic)
      *fields++ = strideOf(tensor, dim);
  return fields;
}

static int checkOverlaps(const Function *function, const Extent *extents, int count) {
  const Operand *operands = function->operands;
  for (int i = 0; i < count; ++i) {
    for (int j = 0; operands[i].flags & kWritten && j < count; ++j) {
      if (i != j && !(operands[i].flags & operands[j].flags & kMayAlias) &&
          extents[i].begin < extents[j].end && extents[j].begin < extents[i].end) {
        refuse(function, i, "overlaps ");
        appendRole(function, j);
        return kBadOperand;
      }
    }
  }
  return 0;
}

// Calls.

static int checkMachine(const Function *function) {
  const char *feature = __pleat_missing_feature();
  if (!feature && (!function->hasStack || function->hasStack(function->stackBytes)))
    return 0;
  startMessage(function);
  if (feature) {
    append(function, "@%s was compiled for a CPU with %s, which this one lacks", function->name,
           feature);
    return kUnsupportedCpu;
  }
  append(function, "@%s needs more stack than this thread has left", function->name);
  return kOutOfMemory;
}

/// Checks the operands, and runs the function or, given a place for `sizes`, its shape function.
/// The memory of an argument then matters only if it gives shapes.
static int call(const Function *function, const DLTensor *args, const DLTensor *results,
                int64_t *sizes) {
  int status = checkMachine(function);
  if (status != 0)
    return status;
  int count = sizes ? function->argumentCount : function->operandCount;
  Extent extents[count + 1];
  int64_t fields[function->fieldCount + 1];
  int64_t *next = fields;
  for (int i = 0; i < count; ++i) {
    const Operand *operand = &function->operands[i];
    bool isResult = i >= function->argumentCount;
    if (!(isResult ? results : args))
      return refuse(function, i, "is missing");
    const DLTensor *tensor = isResult ? &results[i - function->argumentCount] : &args[i];
    if (!hasType(tensor, operand))
      return refuseType(function, i, tensor);
    if (isTooLarge(tensor))
      return refuse(function, i, "has more elements than memory can hold");
    next = addFields(next, tensor, operand);
    extents[i] = (Extent){0, 0};
    if (sizes && !(operand->flags & kGivesShapes))
      continue;
    const char *fault = measure(tensor, operand, &extents[i]);
    if (fault)
      return refuse(function, i, fault);
  }
  status = checkOverlaps(function, extents, count);
  if (status != 0 || (sizes && !function->findShapes))
    return status;

  *next = (uintptr_t)sizes;
  Failure failure = NULL;
  FloatMode callers = switchFloatMode(kStandardMode);
  (sizes ? function->findShapes : function->run)(fields, &failure);
  if (callers != kStandardMode)
    setFloatMode(callers);
  if (!failure)
    return 0;
  messageOf(function)->text = failure + 1;
  return failure[0];
}

int __pleat_call(const DLTensor *args, const DLTensor *results, const Function *function) {
  return call(function, args, results, NULL);
}

int __pleat_call_shapes(const DLTensor *args, DLTensor *results, const Function *function) {
  int64_t sizes[function->dynamicSizeCount + 1];
  int status = call(function, args, NULL, sizes);
  if (status != 0)
    return status;
  const int64_t *next = sizes;
  for (int i = function->argumentCount; i < function->operandCount; ++i, ++results) {
    const Operand *operand = &function->operands[i];
    if (!results)
      return refuse(function, i, "is missing");
    results->ndim = operand->rank;
    results->dtype = (DLDataType){operand->code, 8 * operand->bytes, 1};
    for (int dim = 0; dim < operand->rank; ++dim) {
      int64_t size = operand->shape[dim] == kDynamic ? *next++ : operand->shape[dim];
      if (size < 0)
        return refuse(function, i, "would have a negative size");
      if (results->shape)
        results->shape[dim] = size;
    }
  }
  return 0;
}

const char *__pleat_call_error(const Function *function) {
  const char *text = messageOf(function)->text;
  return text ? text : "";
}

// The exported symbols of each function, which only add their row of the table and jump here.

#include "FloatMode.h"
#include "Support.h"

#include <dlpack/dlpack.h>

typedef struct FunctionRow Function;
typedef struct OperandRow Operand;

enum { kBadOperand = 1, kOutOfMemory = 3, kUnsupportedCpu = 4, kSizesUnknown = 5 };
enum { kBoolCode = 6, kCacheLine = 64 };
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
  if (function->operands[index].name)
    append(function, " '%.120s'", function->operands[index].name);
}

static int refuse(const Function *function, int index, const char *fault) {
  startMessage(function);
  appendRole(function, index);
  append(function, " of @%s (%s) %s", function->name, function->operands[index].type, fault);
  return kBadOperand;
}

static int refuseType(const Function *function, int index, const DLTensor *tensor) {
  static const char names[][8] = {"int", "uint", "float", "opaque", "bfloat", "complex", "bool"};
  static const char smallFloats[][16] = {"8_e3m4",     "8_e4m3",   "8_e4m3b11fnuz", "8_e4m3fn",
                                         "8_e4m3fnuz", "8_e5m2",   "8_e5m2fnuz",    "8_e8m0fnu",
                                         "6_e2m3fn",   "6_e3m2fn", "4_e2m1fn"};
  unsigned code = tensor->dtype.code, small = code - kBoolCode - 1;
  refuse(function, index, "was given ");
  if (small < sizeof smallFloats / sizeof *smallFloats)
    append(function, tensor->dtype.bits == 8 ? "float%s" : "packed float%s", smallFloats[small]);
  else
    append(function, "%s%d", code <= kBoolCode ? names[code] : "unknown", tensor->dtype.bits);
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

/// `tensors` are all the arguments, or all the results.
static int checkType(const Function *function, int index, const DLTensor *tensors) {
  if (!tensors)
    return refuse(function, index, "is missing");
  tensors += index < function->argumentCount ? index : index - function->argumentCount;
  if (!hasType(tensors, &function->operands[index]))
    return refuseType(function, index, tensors);
  return isTooLarge(tensors) ? refuse(function, index, "has more elements than memory can hold")
                             : 0;
}

static size_t bytesOf(const DLTensor *tensor) {
  size_t bytes = tensor->dtype.bits / 8;
  for (int dim = 0; dim < tensor->ndim; ++dim)
    bytes *= tensor->shape[dim];
  return bytes;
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

/// Shell's sort, as a model may have thousands of operands.
static void sortByBegin(int *order, int count, const Extent *extents) {
  for (int gap = count / 2; gap > 0; gap = gap == 2 ? 1 : gap * 5 / 11) {
    for (int i = gap; i < count; ++i) {
      int moved = order[i], at = i;
      for (; at >= gap && extents[order[at - gap]].begin > extents[moved].begin; at -= gap)
        order[at] = order[at - gap];
      order[at] = moved;
    }
  }
}

static int checkOverlaps(const Function *function, const Extent *extents, int count) {
  enum { kRead, kShared, kSole, kKinds };
  int order[count + 1];
  for (int i = 0; i < count; ++i)
    order[i] = i;
  sortByBegin(order, count, extents);
  // Of each kind, the operand that reaches furthest so far.
  int furthest[kKinds] = {-1, -1, -1};
  for (int place = 0; place < count; ++place) {
    int i = order[place], flags = function->operands[i].flags;
    int own = flags & kMayAlias ? kShared : flags & kWritten ? kSole : kRead;
    for (int kind = 0; kind < kKinds; ++kind) {
      int j = furthest[kind];
      if (j < 0 || extents[j].end <= extents[i].begin || (kind == own && own != kSole))
        continue;
      bool isFirst = kind == kRead || (own != kRead && i < j);
      refuse(function, isFirst ? i : j, "overlaps ");
      appendRole(function, isFirst ? j : i);
      return kBadOperand;
    }
    if (furthest[own] < 0 || extents[furthest[own]].end < extents[i].end)
      furthest[own] = i;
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

/// A result that the code has allocated: a memref's descriptor, whose strides follow its sizes.
typedef struct {
  char *block;
  char *data;
  int64_t offset;
  int64_t sizes[];
} Slot;

static int wordsOfSlot(const Operand *operand) {
  return operand->flags & kAllocated ? 3 + 2 * operand->rank : 0;
}

/// Checks the operands, and runs the function or, given a place for `sizes`, its shape function.
/// The memory of an argument then matters only if it gives shapes.
static int call(const Function *function, const DLTensor *args, const DLTensor *results,
                int64_t *sizes, int64_t *slots) {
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
    status = checkType(function, i, isResult ? results : args);
    if (status != 0)
      return status;
    const DLTensor *tensor = isResult ? &results[i - function->argumentCount] : &args[i];
    if (operand->flags & kAllocated) {
      *next++ = (uintptr_t)slots;
      slots += wordsOfSlot(operand);
    } else {
      next = addFields(next, tensor, operand);
    }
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

/// Runs a function that allocates results. With `keeps`, they take the place of the empty ones that
/// are given, even after a failure. Otherwise they are copied there.
static int callLate(const Function *function, const DLTensor *args, DLTensor *results, bool keeps) {
  int words = 0;
  for (int i = function->argumentCount; i < function->operandCount; ++i)
    words += wordsOfSlot(&function->operands[i]);
  int64_t slots[words + 1];
  memset(slots, 0, sizeof slots);
  int status = call(function, args, results, NULL, slots);
  int64_t *next = slots;
  for (int i = function->argumentCount; i < function->operandCount; ++i) {
    const Operand *operand = &function->operands[i];
    const Slot *slot = (const Slot *)next;
    next += wordsOfSlot(operand);
    if (!(operand->flags & kAllocated) || !slot->block)
      continue;
    DLTensor *result = &results[i - function->argumentCount];
    if (keeps) {
      result->data = slot->block;
      result->byte_offset = slot->data - slot->block;
      memcpy(result->shape, slot->sizes, operand->rank * sizeof(int64_t));
      continue;
    }
    for (int dim = 0; dim < operand->rank && status == 0; ++dim)
      if (result->shape[dim] != slot->sizes[dim])
        status = refuse(function, i, "does not have the shape that the arguments give it");
    if (status == 0 && bytesOf(result) > 0)
      memcpy((char *)result->data + result->byte_offset, slot->data, bytesOf(result));
    free(slot->block);
  }
  return status;
}

int __pleat_call(const DLTensor *args, const DLTensor *results, const Function *function) {
  return function->sizing == kEarly ? call(function, args, results, NULL, NULL)
                                    : callLate(function, args, (DLTensor *)results, false);
}

/// `sizes` are the dynamic ones. Without them, each is 0.
static int describeResults(const Function *function, DLTensor *results, const int64_t *sizes) {
  for (int i = function->argumentCount; i < function->operandCount; ++i, ++results) {
    const Operand *operand = &function->operands[i];
    if (!results)
      return refuse(function, i, "is missing");
    results->ndim = operand->rank;
    results->dtype = (DLDataType){operand->code, 8 * operand->bytes, 1};
    for (int dim = 0; dim < operand->rank; ++dim) {
      int64_t size = operand->shape[dim] != kDynamic ? operand->shape[dim] : sizes ? *sizes++ : 0;
      if (size < 0)
        return refuse(function, i, "would have a negative size");
      if (results->shape)
        results->shape[dim] = size;
    }
  }
  return 0;
}

static int askShapeFunction(const Function *function, const DLTensor *args, DLTensor *results) {
  int64_t sizes[function->dynamicSizeCount + 1];
  int status = call(function, args, NULL, sizes, NULL);
  return status != 0 ? status : describeResults(function, results, sizes);
}

static int refuseToAllocate(const Function *function, int index) {
  refuse(function, index, "cannot be allocated");
  return kOutOfMemory;
}

/// Runs the function on results of its own, and describes them in `results`. Unless it `keeps`
/// them, it frees them and leaves only their shapes.
static int callAllocating(const Function *function, const DLTensor *args, DLTensor *results,
                          bool keeps) {
  const Operand *operands = function->operands + function->argumentCount;
  int count = function->operandCount - function->argumentCount, ranks = 0;
  if (count > 0 && !results)
    return refuse(function, function->argumentCount, "is missing");
  for (int i = 0; i < count; ++i)
    ranks += operands[i].rank;
  DLTensor made[count + 1];
  int64_t shapes[ranks + 1];
  for (int i = 0, used = 0; i < count; used += operands[i++].rank)
    made[i] = (DLTensor){.device = {kDLCPU, 0}, .shape = shapes + used};
  bool isEarly = function->sizing == kEarly;
  int status =
      isEarly ? askShapeFunction(function, args, made) : describeResults(function, made, NULL);
  for (int i = 0; i < count && status == 0; ++i) {
    if (operands[i].flags & kAllocated)
      continue;
    made[i].data = isTooLarge(&made[i]) ? NULL : malloc(bytesOf(&made[i]) + kCacheLine);
    made[i].byte_offset = -(uintptr_t)made[i].data % kCacheLine;
    if (!made[i].data)
      status = refuseToAllocate(function, function->argumentCount + i);
  }
  if (status == 0)
    status =
        isEarly ? call(function, args, made, NULL, NULL) : callLate(function, args, made, true);
  for (int i = 0; i < count; ++i) {
    if (status != 0 || !keeps) {
      free(made[i].data);
      made[i].data = NULL;
    }
    if (status == 0 && results[i].shape)
      memcpy(results[i].shape, made[i].shape, made[i].ndim * sizeof(int64_t));
    made[i].shape = results[i].shape;
    if (keeps) {
      results[i] = made[i];
    } else {
      results[i].ndim = made[i].ndim;
      results[i].dtype = made[i].dtype;
    }
  }
  return status;
}

int __pleat_call_allocating(const DLTensor *args, DLTensor *results, const Function *function) {
  return callAllocating(function, args, results, true);
}

/// Points an argument at a copy if the function would write to it, and at zeros if it has no data
/// and the shapes need none. Leaves that memory in `block`.
static int standIn(const Function *function, int index, DLTensor *tensor, void **block) {
  const Operand *operand = &function->operands[index];
  Extent extent = {0, 0};
  if (!tensor->data && !(operand->flags & kGivesShapes)) {
    tensor->data = *block = calloc(bytesOf(tensor) + 1, 1);
    tensor->byte_offset = 0;
    tensor->strides = NULL;
  } else if (operand->flags & kWritten && !measure(tensor, operand, &extent) && extent.end) {
    tensor->byte_offset += (uintptr_t)tensor->data - extent.begin;
    tensor->data = *block = malloc(extent.end - extent.begin);
    if (*block)
      memcpy(*block, (void *)extent.begin, extent.end - extent.begin);
  } else {
    return 0;
  }
  return *block ? 0 : refuseToAllocate(function, index);
}

static int makeTrialRun(const Function *function, const DLTensor *args, DLTensor *results) {
  DLTensor copies[function->argumentCount + 1];
  void *blocks[function->argumentCount + 1];
  int status = 0, count = 0;
  for (; count < function->argumentCount && status == 0; ++count) {
    blocks[count] = NULL;
    status = checkType(function, count, args);
    if (status == 0) {
      copies[count] = args[count];
      status = standIn(function, count, &copies[count], &blocks[count]);
    }
  }
  if (status == 0)
    status = callAllocating(function, copies, results, false);
  while (count-- > 0)
    free(blocks[count]);
  return status;
}

int __pleat_call_shapes(const DLTensor *args, DLTensor *results, const Function *function) {
  if (function->findShapes || function->sizing == kEarly)
    return askShapeFunction(function, args, results);
  if (function->sizing == kLate)
    return makeTrialRun(function, args, results);
  startMessage(function);
  append(function,
         "the shapes of the results of @%s can only be found by running it, and it calls external "
         "code or uses a mutable global; let the call allocate them",
         function->name);
  return kSizesUnknown;
}

const char *__pleat_call_error(const Function *function) {
  const char *text = messageOf(function)->text;
  return text ? text : "";
}

// Prepares, loads and saves a program's weights; see docs/reference/weights.md.

#include "FloatMode.h"
#include "Support.h"
#include "WeightsFile.h"

typedef struct FunctionRow Function;
typedef struct WeightRow Weight;
typedef int Fetch(void *data, int64_t bytes, const char *name, void *context);

enum { kOutOfMemory = 3, kUnsupportedCpu = 4, kBadWeights = 6 };
constexpr int64_t kHugePage = 2 << 20, kOwnPagesBytes = 128 << 10;

struct Message *__pleat_messages(void);
bool __pleat_has_stack_for_call(uint64_t frames);
extern const struct WeightTable __pleat_weight_table;
static const struct WeightTable *const table = &__pleat_weight_table;

/// Where the program finds its weights. It does not change during a call.
char *__pleat_weights;

typedef struct {
  char *start;
  int64_t bytes;
  char *weights;
} Mapping;

static Mapping current;

static int64_t padded(int64_t bytes) { return (bytes + kLineBytes - 1) & -kLineBytes; }

static int fail(const Function *function, int status, const char *format, ...) {
  struct Message *message = &__pleat_messages()[function->number];
  __builtin_va_list values;
  __builtin_va_start(values, format);
  vsnprintf(message->buffer, sizeof message->buffer, format, values);
  __builtin_va_end(values);
  message->text = message->buffer;
  return status;
}

static int lackMemory(const Function *function) {
  return fail(function, kOutOfMemory, "cannot allocate the weights");
}

// Calls pass a gate, which is closed while the weights are replaced. A forked child finds its page
// zeroed, and so waits for no call of its parent's.

typedef struct {
  int64_t calls;
  int32_t isClosed;
} Gate;

static Gate *gate;

#define READ(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define ADD(place, amount) __atomic_fetch_add(&(place), amount, __ATOMIC_SEQ_CST)
#define SWAP(place, value) __atomic_exchange_n(&(place), value, __ATOMIC_SEQ_CST)

static void waitBriefly(void) { usleep(100); }

static char *mapZeros(int64_t bytes) {
  char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? NULL : start;
}

static void unmap(Mapping mapping) {
  if (mapping.start)
    munmap(mapping.start, mapping.bytes);
}

void __pleat_leave_weights(void) { ADD(gate->calls, -1); }

bool __pleat_enter_weights(Failure *failure) {
  while (READ(gate)) {
    ADD(gate->calls, 1);
    bool isClosed = READ(gate->isClosed);
    if (!isClosed && __pleat_weights)
      return true;
    __pleat_leave_weights();
    if (!isClosed)
      break;
    while (READ(gate->isClosed))
      waitBriefly();
  }
  *failure = "\6the program's weights have not been loaded";
  return false;
}

/// The gate is closed, and no call is inside.
static void replaceAndOpen(Mapping mapping) {
  Mapping old = current;
  __pleat_weights = mapping.weights;
  current = mapping;
  SWAP(gate->isClosed, 0);
  unmap(old);
}

static int install(const Function *function, Mapping mapping) {
  if (!READ(gate)) {
    Gate *none = NULL, *fresh = (Gate *)mapZeros(sizeof(Gate));
    if (!fresh) {
      unmap(mapping);
      return lackMemory(function);
    }
    madvise(fresh, sizeof(Gate), MADV_WIPEONFORK);
    if (!__atomic_compare_exchange_n(&gate, &none, fresh, false, __ATOMIC_SEQ_CST,
                                     __ATOMIC_SEQ_CST))
      munmap(fresh, sizeof(Gate));
  }
  while (SWAP(gate->isClosed, 1))
    waitBriefly();
  while (READ(gate->calls) > 0)
    waitBriefly();
  replaceAndOpen(mapping);
  return 0;
}

/// This also runs as the process exits, when other threads may still be calling. So the gate stays.
__attribute__((destructor)) void __pleat_close_weights(void) {
  if (!READ(gate) || SWAP(gate->isClosed, 1))
    return;
  if (READ(gate->calls) > 0)
    SWAP(gate->isClosed, 0);
  else
    replaceAndOpen((Mapping){});
}

// Preparing.

/// Takes the weights that the program keeps, in their order, for a file.
typedef struct {
  int descriptor;
  struct Checksum checksum;
} Writer;

static int put(const Function *function, Writer *writer, const void *data, int64_t bytes) {
  for (int64_t done = 0, count = 0; done < bytes; done += count)
    if ((count = write(writer->descriptor, (const char *)data + done, bytes - done)) <= 0)
      return fail(function, kBadWeights, "cannot write the weights: %m");
  return 0;
}

static int putLines(const Function *function, Writer *writer, const char *data, int64_t bytes) {
  addToChecksum(&writer->checksum, data, bytes);
  return put(function, writer, data, bytes);
}

static int runStep(const Function *function, const Weight *row, char *result, char **places) {
  int64_t fields[row->inputCount + 1];
  for (int input = 0; input < row->inputCount; ++input)
    fields[input] = (uintptr_t)places[row->inputs[input]];
  fields[row->inputCount] = (uintptr_t)result;
  Failure failure = NULL;
  FloatMode callers = switchFloatMode(kStandardMode);
  row->step(fields, &failure);
  if (callers != kStandardMode)
    setFloatMode(callers);
  return failure ? fail(function, failure[0], "%s", failure + 1) : 0;
}

static int fetchParameter(const Function *function, Fetch *fetch, void *context, const Weight *row,
                          char *place) {
  return fetch(place, row->bytes, row->name, context)
             ? fail(function, kBadWeights, "cannot get the parameter '%s'", row->name)
             : 0;
}

static int checkMachine(const Function *function) {
  const char *feature = __pleat_missing_feature();
  if (feature)
    return fail(function, kUnsupportedCpu,
                "@%s was compiled for a CPU with %s, which this one lacks", function->name,
                feature);
  if (!__pleat_has_stack_for_call(table->stackBytes))
    return fail(function, kOutOfMemory, "the weights need more stack than this thread has left");
  return 0;
}

// A large weight that is soon dropped gets pages of its own, since the heap would keep them.

static char *takeScratch(int64_t bytes, Mapping *spare) {
  if (bytes < kOwnPagesBytes)
    return aligned_alloc(kLineBytes, bytes);
  Mapping old = *spare;
  *spare = (Mapping){};
  if (old.bytes == bytes)
    return old.start;
  unmap(old);
  return mapZeros(bytes);
}

/// The next weight is likely as large, so the last pages are kept as `spare`.
static void dropScratch(char *start, int64_t bytes, Mapping *spare) {
  if (bytes < kOwnPagesBytes || !start)
    return free(start);
  unmap(*spare);
  *spare = (Mapping){.start = start, .bytes = bytes};
}

static int64_t scratchBytes(const Weight *row) { return padded(row->bytes) + kLineBytes; }

/// Makes each weight in turn. Those that the program keeps go to `block`, or else to `writer`.
static int makeWeights(const Function *function, Fetch *fetch, void *context, char *block,
                       Writer *writer) {
  const Weight *rows = table->rows;
  char **places = calloc(2 * table->count + 1, sizeof(char *));
  if (!places)
    return lackMemory(function);
  char **owned = places + table->count;
  Mapping spare = {};
  int status = 0;
  for (int64_t at = 0; status == 0 && at < table->count; ++at) {
    const Weight *row = &rows[at];
    int64_t bytes = padded(row->bytes);
    char *place = block && row->offset >= 0 ? block + row->offset
                                            : (owned[at] = takeScratch(scratchBytes(row), &spare));
    if (!(places[at] = place)) {
      status = lackMemory(function);
      break;
    }
    memset(place + row->bytes, 0, bytes - row->bytes);
    status = row->step ? runStep(function, row, place, places)
                       : fetchParameter(function, fetch, context, row, place);
    if (status == 0 && writer && row->offset >= 0)
      status = putLines(function, writer, place, bytes);
    for (int input = 0; input <= row->inputCount; ++input) {
      int64_t done = input < row->inputCount ? row->inputs[input] : at;
      if (rows[done].lastReader == at) {
        dropScratch(owned[done], scratchBytes(&rows[done]), &spare);
        owned[done] = NULL;
      }
    }
  }
  for (int64_t at = 0; at < table->count; ++at)
    dropScratch(owned[at], scratchBytes(&rows[at]), &spare);
  unmap(spare);
  free(places);
  return status;
}

/// Leaves the memory to the caller, even if it fails.
static int prepare(const Function *function, Fetch *fetch, void *context, Mapping *mapping) {
  int status = checkMachine(function);
  if (status != 0)
    return status;
  bool isHuge = table->blockBytes >= kHugePage;
  mapping->bytes = table->blockBytes + (isHuge ? kHugePage : 1);
  if (!(mapping->weights = mapping->start = mapZeros(mapping->bytes)))
    return lackMemory(function);
  if (isHuge) {
    mapping->weights += -(uintptr_t)mapping->start & (kHugePage - 1);
    madvise(mapping->weights, table->blockBytes, MADV_HUGEPAGE);
  }
  return makeWeights(function, fetch, context, mapping->weights, NULL);
}

static int installIfWell(const Function *function, Mapping mapping, int status) {
  if (status == 0)
    return install(function, mapping);
  unmap(mapping);
  return status;
}

int __pleat_call_prepare(Fetch *fetch, void *context, const Function *function) {
  Mapping mapping = {};
  int status = prepare(function, fetch, context, &mapping);
  return installIfWell(function, mapping, status);
}

// Files.

static int putParameters(const Function *function, Fetch *fetch, void *context, Writer *writer) {
  int status = 0;
  for (const Weight *row = table->rows; status == 0 && row < table->rows + table->count; ++row) {
    if (row->step)
      continue;
    char *place = calloc(padded(row->bytes) + 1, 1);
    if (!place)
      return lackMemory(function);
    status = fetchParameter(function, fetch, context, row, place);
    if (status == 0)
      status = putLines(function, writer, place, padded(row->bytes));
    free(place);
  }
  return status;
}

static void describeFile(char *header, bool isPrepared) {
  formatHeader(header, isPrepared ? table->fingerprint : table->parametersFingerprint, isPrepared,
               isPrepared ? table->blockBytes : table->parameterBytes);
}

int __pleat_call_save(int descriptor, Fetch *fetch, void *context, const Function *function) {
  bool isPrepared = !fetch || !table->travels;
  int status = fetch && isPrepared ? checkMachine(function) : 0;
  if (status != 0)
    return status;
  Failure failure = NULL;
  if (!fetch && !__pleat_enter_weights(&failure))
    return fail(function, failure[0], "%s", failure + 1);
  Writer writer = {.descriptor = descriptor};
  char header[kHeaderBytes];
  describeFile(header, isPrepared);
  status = put(function, &writer, header, kHeaderBytes);
  if (status == 0)
    status = !isPrepared ? putParameters(function, fetch, context, &writer)
             : fetch     ? makeWeights(function, fetch, context, NULL, &writer)
                         : putLines(function, &writer, __pleat_weights, table->blockBytes);
  if (!fetch)
    __pleat_leave_weights();
  uint64_t checksum = finishChecksum(&writer.checksum);
  return status ? status : put(function, &writer, &checksum, kChecksumBytes);
}

typedef struct {
  int descriptor;
  int64_t position;
  struct Checksum checksum;
} Reader;

static bool readAt(int descriptor, void *data, int64_t bytes, int64_t position) {
  for (int64_t done = 0, count = 0; done < bytes; done += count)
    if ((count = pread(descriptor, (char *)data + done, bytes - done, position + done)) <= 0)
      return false;
  return true;
}

/// There is room for the padding too.
static int readParameter(void *data, int64_t bytes, const char *, void *context) {
  Reader *reader = context;
  if (!readAt(reader->descriptor, data, padded(bytes), reader->position))
    return 1;
  reader->position += padded(bytes);
  addToChecksum(&reader->checksum, data, padded(bytes));
  return 0;
}

/// Null if `header` is the one that this library expects. The first difference says why not.
static const char *findFault(const char *header, bool isPrepared) {
  char wanted[kHeaderBytes + 1] = {};
  describeFile(wanted, isPrepared);
  const char *text = wanted + sizeof(uint64_t), *at = wanted;
  while (at < wanted + kHeaderBytes && *at == header[at - wanted])
    ++at;
  return at < strstr(text, "version")   ? "is no file of a library's weights"
         : at < strstr(text, "library") ? "has a format that another version of Pleat wrote"
         : at < strstr(text, "},")      ? table->travels ? "was made for another library or CPU"
                                                         : "was made for another library"
         : at < wanted + kHeaderBytes   ? "is damaged: its header is wrong"
                                        : NULL;
}

static int readFile(const Function *function, const char *path, int descriptor, Mapping *mapping) {
  char header[kHeaderBytes] = {};
  int64_t size = lseek(descriptor, 0, SEEK_END);
  if (size < 0 || !readAt(descriptor, header, min(size, kHeaderBytes), 0))
    return fail(function, kBadWeights, "cannot read '%s': %m", path);
  bool isPrepared = findFault(header, /*isPrepared=*/false) != NULL;
  int64_t bytes = isPrepared ? table->blockBytes : table->parameterBytes;
  const char *fault = findFault(header, isPrepared);
  if (fault)
    return fail(function, kBadWeights, "'%s' %s", path, fault);
  uint64_t checksum = 0;
  int64_t wanted = kHeaderBytes + bytes + kChecksumBytes;
  if (size != wanted || !readAt(descriptor, &checksum, kChecksumBytes, size - kChecksumBytes))
    return fail(function, kBadWeights, "'%s' is damaged: it has %ld bytes, and should have %ld",
                path, size, wanted);

  Reader reader = {.descriptor = descriptor, .position = kHeaderBytes};
  if (isPrepared) {
    char *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, descriptor, 0);
    if (start == MAP_FAILED)
      return fail(function, kOutOfMemory, "cannot map '%s': %m", path);
    *mapping = (Mapping){start, size, start + kHeaderBytes};
    // Populated as writable, each page would be copied.
    if (table->isWritten && mprotect(start, size, PROT_READ | PROT_WRITE) != 0)
      return lackMemory(function);
    addToChecksum(&reader.checksum, mapping->weights, bytes);
  } else {
    int status = prepare(function, readParameter, &reader, mapping);
    if (status != 0)
      return status;
  }
  return finishChecksum(&reader.checksum) == checksum
             ? 0
             : fail(function, kBadWeights, "'%s' is damaged: its checksum is wrong", path);
}

int __pleat_call_load(const char *path, const Function *function) {
  // Opening a pipe would otherwise wait for its writer.
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    return fail(function, kBadWeights, "cannot open '%s': %m", path);
  Mapping mapping = {};
  int status = readFile(function, path, descriptor, &mapping);
  close(descriptor);
  return installIfWell(function, mapping, status);
}

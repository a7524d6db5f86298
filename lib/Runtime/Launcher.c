// Calls one compiled function on an emulated machine: launcher CALL SHAPES ERROR REQUEST REPLY.
// The first three name the function's symbols. If SHAPES is empty, CALL allocates the results.
// A program with weights takes two more words: the symbol that loads them, and their file.
// Numbers in the two files are of 64 bits.
//
//   request   the counts of arguments and of results; for each argument its type's code and bits,
//             its rank, its sizes and its bytes; for each result its rank
//   reply     the status; then the message, or else for each result its sizes and its bytes, and
//             the bytes of each argument
//
// After a crash, the exit status is 128 and the signal's number.

#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/// A `DLTensor`, whose header a cross compiler may not find.
typedef struct {
  void *data;
  int32_t deviceType;
  int32_t deviceNumber;
  int32_t rank;
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
  int64_t *shape;
  int64_t *strides;
  uint64_t byteOffset;
} Tensor;

enum { kCpu = 1, kGuardBytes = 64 << 10, kSignalled = 128 };

static void require(int holds) {
  if (!holds) {
    perror("error: the emulated machine cannot exchange its operands");
    _Exit(1);
  }
}

static int64_t readNumber(FILE *file) {
  int64_t number = 0;
  require(fread(&number, sizeof number, 1, file) == 1);
  return number;
}

static size_t countBytes(const Tensor *tensor) {
  size_t bytes = tensor->bits / 8;
  for (int dim = 0; dim < tensor->rank; ++dim)
    require(!__builtin_mul_overflow(bytes, tensor->shape[dim], &bytes));
  return bytes;
}

static void readRank(FILE *file, Tensor *tensor) {
  tensor->deviceType = kCpu;
  tensor->lanes = 1;
  tensor->rank = (int32_t)readNumber(file);
  tensor->shape = calloc(tensor->rank + 1, sizeof(int64_t));
}

/// The elements end where an inaccessible page begins, so that running off them is a crash.
static void allocate(Tensor *tensor) {
  size_t bytes = countBytes(tensor);
  size_t pages = (bytes / kGuardBytes + 1) * kGuardBytes;
  char *start = mmap(NULL, pages + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(start != MAP_FAILED && mprotect(start + kGuardBytes, pages, PROT_READ | PROT_WRITE) == 0);
  tensor->data = start + kGuardBytes + pages - bytes;
}

/// Saves what the program has printed so far. Dying of the signal would leave a core file.
static void flushAndExit(int signal) {
  fflush_unlocked(stdout);
  _Exit(kSignalled + signal);
}

int main(int count, char **words) {
  int (*call)(const Tensor *, const Tensor *) = dlsym(RTLD_DEFAULT, words[1]);
  int (*shapes)(const Tensor *, Tensor *) = dlsym(RTLD_DEFAULT, words[2]);
  const char *(*error)(void) = dlsym(RTLD_DEFAULT, words[3]);
  FILE *request = fopen(words[4], "rb");
  FILE *reply = fopen(words[5], "wb");
  require(count >= 6 && call && (shapes || !*words[2]) && error && request && reply);
  static const int kCrashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
  for (size_t i = 0; i < sizeof kCrashes / sizeof *kCrashes; ++i)
    signal(kCrashes[i], flushAndExit);

  int64_t argumentCount = readNumber(request);
  int64_t resultCount = readNumber(request);
  Tensor *arguments = calloc(argumentCount + resultCount + 1, sizeof(Tensor));
  Tensor *results = arguments + argumentCount;
  Tensor *end = results + resultCount;
  for (Tensor *tensor = arguments; tensor != results; ++tensor) {
    tensor->code = (uint8_t)readNumber(request);
    tensor->bits = (uint8_t)readNumber(request);
    readRank(request, tensor);
    for (int dim = 0; dim < tensor->rank; ++dim)
      tensor->shape[dim] = readNumber(request);
    allocate(tensor);
    require(fread(tensor->data, 1, countBytes(tensor), request) == countBytes(tensor));
  }
  for (Tensor *tensor = results; tensor != end; ++tensor)
    readRank(request, tensor);

  int (*load)(const char *) = count == 8 ? dlsym(RTLD_DEFAULT, words[6]) : NULL;
  int64_t status = load ? load(words[7]) : 0;
  if (status == 0 && shapes)
    status = shapes(arguments, results);
  for (Tensor *tensor = results; shapes && status == 0 && tensor != end; ++tensor)
    allocate(tensor);
  if (status == 0)
    status = call(arguments, results);

  fwrite(&status, sizeof status, 1, reply);
  if (status != 0)
    fputs(error(), reply);
  for (Tensor *tensor = results; status == 0 && tensor != end; ++tensor) {
    fwrite(tensor->shape, sizeof(int64_t), tensor->rank, reply);
    fwrite((char *)tensor->data + tensor->byteOffset, 1, countBytes(tensor), reply);
  }
  for (Tensor *tensor = arguments; status == 0 && tensor != results; ++tensor)
    fwrite(tensor->data, 1, countBytes(tensor), reply);
  require(!ferror(reply) && fclose(reply) == 0 && fflush(stdout) == 0);
  return 0;
}

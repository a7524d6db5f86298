// What Pleat and LLVM, built with a newer C library's headers, use that glibc 2.17 lacks.

#define _GNU_SOURCE

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HIDDEN __attribute__((visibility("hidden")))

/// The C++ library then always counts references atomically.
HIDDEN char __libc_single_threaded = 0;

HIDDEN int memfd_create(const char *name, unsigned flags) {
  return (int)syscall(SYS_memfd_create, name, flags);
}

/// For LLVM's timers.
HIDDEN struct mallinfo2 mallinfo2(void) { return (struct mallinfo2){0}; }

/// For the names of temporary files, which are opened only if they are new.
HIDDEN uint32_t arc4random(void) {
  uint32_t number = 0;
  if (syscall(SYS_getrandom, &number, sizeof number, 0) == sizeof number)
    return number;
  return (uint32_t)random() ^ (uint32_t)getpid() << 12;
}

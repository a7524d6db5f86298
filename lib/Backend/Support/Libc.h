// What the support routines use of Linux's C library. It is declared here so that building Pleat
// needs no headers of other machines; but for system calls' numbers, all three have the same.

#ifndef PLEAT_BACKEND_SUPPORT_LIBC_H
#define PLEAT_BACKEND_SUPPORT_LIBC_H

#include <stddef.h>
#include <stdint.h>

void abort(void);
void *malloc(size_t bytes);
void *calloc(size_t count, size_t bytes);
void *aligned_alloc(size_t alignment, size_t bytes);
void free(void *block);
size_t malloc_usable_size(void *block);
char *getenv(const char *name);
long strtol(const char *text, char **end, int base);
void *memcpy(void *to, const void *from, size_t bytes);
void *memmove(void *to, const void *from, size_t bytes);
void *memset(void *to, int byte, size_t bytes);
char *strchr(const char *text, int byte);
char *strrchr(const char *text, int byte);
char *strstr(const char *text, const char *part);
size_t strlen(const char *text);

typedef struct FILE FILE;
FILE *fopen(const char *path, const char *mode);
char *fgets(char *line, int bytes, FILE *file);
int fclose(FILE *file);
int fflush(FILE *file);
int printf(const char *format, ...);
int dprintf(int descriptor, const char *format, ...);
int snprintf(char *text, size_t bytes, const char *format, ...);
int vsnprintf(char *text, size_t bytes, const char *format, __builtin_va_list values);

enum { RTLD_LAZY = 1 };
void *dlopen(const char *path, int flags);
void *dlsym(void *library, const char *name);
char *dlerror(void);
int dlclose(void *library);

enum { PT_NOTE = 4 };
struct Segment {
  uint32_t type, flags;
  uint64_t offset, address, physicalAddress, fileBytes, bytes, alignment;
};
struct LoadedFile {
  uintptr_t base;
  const char *name;
  const struct Segment *segments;
  uint16_t segmentCount;
};
int dl_iterate_phdr(int (*visit)(struct LoadedFile *, size_t, void *), void *data);

enum { AT_HWCAP = 16, AT_HWCAP2 = 26 };
unsigned long getauxval(unsigned long type);

enum { CLOCK_MONOTONIC = 1 };
struct timespec {
  int64_t seconds, nanoseconds;
};
int clock_gettime(int clock, struct timespec *time);

enum { RLIMIT_STACK = 3 };
struct rlimit {
  uint64_t current, most;
};
int getrlimit(int resource, struct rlimit *limit);

enum { PROT_READ = 1, PROT_WRITE = 2, MAP_PRIVATE = 2, MAP_ANONYMOUS = 0x20 };
#define MAP_FAILED ((void *)-1)
void *mmap(void *place, size_t bytes, int protection, int flags, int descriptor, long offset);
int munmap(void *place, size_t bytes);
int mprotect(void *place, size_t bytes, int protection);
enum { MAP_POPULATE = 0x8000, MADV_HUGEPAGE = 14, MADV_WIPEONFORK = 18 };
int madvise(void *place, size_t bytes, int advice);

enum { O_RDONLY = 0, O_NONBLOCK = 0x800, O_CLOEXEC = 0x80000, SEEK_END = 2 };
int open(const char *path, int flags, ...);
long lseek(int descriptor, long offset, int whence);
long pread(int descriptor, void *data, size_t bytes, long position);
long write(int descriptor, const void *data, size_t bytes);
int close(int descriptor);
int usleep(unsigned microseconds);

int getpid(void);
int sched_getaffinity(int thread, size_t bytes, uint64_t *mask);
int sched_setaffinity(int thread, size_t bytes, const uint64_t *mask);
int sched_getcpu(void);
int sched_yield(void);

enum { SIGILL = 4, SIGTRAP = 5, SIGBUS = 7, SIGFPE = 8, SIGSEGV = 11, SIGSYS = 31 };
enum { SIG_SETMASK = 2 };
typedef struct {
  uint64_t bits[16];
} sigset_t;
int sigfillset(sigset_t *signals);
int sigdelset(sigset_t *signals, int signal);
int pthread_sigmask(int how, const sigset_t *signals, sigset_t *old);

typedef unsigned long pthread_t;
typedef struct {
  uint64_t opaque[8];
} pthread_attr_t;
pthread_t pthread_self(void);
int pthread_create(pthread_t *thread, const pthread_attr_t *, void *(*run)(void *), void *data);
int pthread_join(pthread_t thread, void **result);
int pthread_setname_np(pthread_t thread, const char *name);
int pthread_getattr_np(pthread_t thread, pthread_attr_t *);
int pthread_attr_init(pthread_attr_t *);
int pthread_attr_destroy(pthread_attr_t *);
int pthread_attr_getstack(const pthread_attr_t *, void **low, size_t *bytes);
int pthread_attr_setstacksize(pthread_attr_t *, size_t bytes);

#ifdef __x86_64__
enum { SYS_futex = 202 };
#else
enum { SYS_futex = 98, SYS_riscv_hwprobe = 258 };
#endif
enum { FUTEX_WAIT_BITSET_PRIVATE = 137, FUTEX_WAKE_BITSET_PRIVATE = 138 };
long syscall(long number, ...);

#endif // PLEAT_BACKEND_SUPPORT_LIBC_H

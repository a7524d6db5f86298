// A host of the libraries a.so and b.so, on a machine that it makes up: the first argument names a
// scenario, and the status tells whether it held.

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <dlpack/dlpack.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(holds)                                                                              \
  ((holds) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #holds), _exit(1)))

enum { kSize = 1 << 20, kCallers = 4 };

static int cpus = 6;

int sched_getaffinity(pid_t thread, size_t bytes, cpu_set_t *mask) {
  memset(mask, 0, bytes);
  for (int cpu = 0; cpu < cpus; ++cpu)
    CPU_SET(cpu, mask);
  return 0;
}

/// The files of the cgroups are those below the working folder.
FILE *fopen(const char *path, const char *mode) {
  return fopen64(strstr(path, "/cgroup") ? path + 1 : path, mode);
}

static void *load(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  EXPECT(library);
  return library;
}

/// Halves a denormal that rounding upwards would leave larger.
static void call(void *library) {
  int (*halve)(DLTensor *, DLTensor *) = dlsym(library, "pleat_halve");
  uint32_t *in = malloc(2 * kSize * sizeof *in), *out = in + kSize;
  for (int i = 0; i < kSize; ++i)
    in[i] = i % 4096 ? 0 : 4 * i + 1, out[i] = -1;
  int64_t size = kSize;
  DLTensor x = {in, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size}, y = x;
  y.data = out;
  EXPECT(halve(&x, &y) == 0);
  for (int i = 0; i < kSize; ++i)
    EXPECT(out[i] == in[i] / 2);
  free(in);
}

/// A thread that has been joined may still be listed for a moment.
static int hasThreads(int expected) {
  for (int tries = 0; tries < 1000; ++tries, usleep(1000)) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    for (struct dirent *task; (task = readdir(tasks));)
      count += task->d_name[0] != '.';
    closedir(tasks);
    if (count == expected)
      return 1;
  }
  return 0;
}

/// Outlasts what the libraries remember of the machine, and any rest of their workers.
static void callAfresh(void *library) {
  usleep(250000);
  call(library);
}

static void count(int expected) {
  call(load("./a.so"));
  EXPECT(hasThreads(expected));
}

static void affinity(void) {
  void *a = load("./a.so");
  cpus = 1;
  call(a);
  EXPECT(hasThreads(1));
  cpus = 3;
  callAfresh(a);
  EXPECT(hasThreads(3));
}

static void sharing(void) {
  void *a = load("./a.so"), *b = load("./b.so");
  call(a), call(b);
  EXPECT(hasThreads(cpus));
  dlclose(a);
  EXPECT(hasThreads(1) && !dlopen("./a.so", RTLD_NOW | RTLD_NOLOAD));
  callAfresh(b);
  EXPECT(hasThreads(cpus));
  dlclose(b);
  EXPECT(hasThreads(1));
}

static atomic_int stops;

static void *keepCalling(void *library) {
  while (!stops)
    call(library);
  return NULL;
}

/// Loads, unloads and forks while other threads call, and exits in the midst of their calls.
static void turmoil(void) {
  void *a = load("./a.so");
  pthread_t callers[kCallers];
  for (int i = 0; i < kCallers; ++i)
    pthread_create(&callers[i], NULL, keepCalling, a);
  for (int round = 0; round < 5; ++round) {
    void *b = load("./b.so");
    call(b);
    dlclose(b);
    int status;
    if (!fork()) {
      alarm(60);
      callAfresh(a);
      EXPECT(hasThreads(cpus));
      dlclose(a);
      _exit(!hasThreads(1));
    }
    EXPECT(wait(&status) > 0 && status == 0);
  }
}

static void signals(void) {
  call(load("./a.so"));
  sigset_t user, pending;
  sigemptyset(&user), sigaddset(&user, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &user, NULL);
  // A worker that took the signal would end the process.
  kill(getpid(), SIGUSR1);
  usleep(20000);
  EXPECT(sigpending(&pending) == 0 && sigismember(&pending, SIGUSR1));
}

static void rounding(void) {
  fesetround(FE_UPWARD);
  feenableexcept(FE_UNDERFLOW);
  call(load("./a.so"));
  EXPECT(fegetround() == FE_UPWARD && fegetexcept() == FE_UNDERFLOW);
}

int main(int, char **words) {
  const struct {
    const char *name;
    void (*run)(void);
  } scenarios[] = {{"affinity", affinity},
                   {"sharing", sharing},
                   {"turmoil", turmoil},
                   {"signals", signals},
                   {"rounding", rounding}};
  for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; ++i)
    if (strcmp(words[1], scenarios[i].name) == 0)
      return scenarios[i].run(), 0;
  count(atoi(words[1]));
}

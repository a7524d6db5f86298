// How many threads the host allows: by its affinity, its cgroup's quota and OpenMP's settings. Each
// may change at any time, so each is read again as often as its cost permits.

#include "Support.h"

#include <stdatomic.h>

constexpr int64_t kNoLimit = INT32_MAX;
constexpr int64_t kAffinityNanoseconds = 200'000;
constexpr int64_t kSurveyNanoseconds = 100'000'000;
constexpr int kMaskWords = sizeof((struct Cpus){}.mask) / sizeof(uint64_t);

struct Cpus *__pleat_cpus(void);

/// What is the same for all threads.
static struct {
  _Atomic int64_t madeAt;
  _Atomic int64_t quota;
  _Atomic int64_t wanted;
  _Atomic int64_t limit;
  int (*_Atomic getMaxThreads)(void);
  /// The CPUs of OpenMP's places, if it has bound the host's threads to one each.
  _Atomic uint64_t places[kMaskWords];
} __pleat_survey;

static int64_t readVariable(const char *name) {
  const char *text = getenv(name);
  int64_t count = text ? strtol(text, NULL, 10) : 0;
  return count > 0 ? min(count, kNoLimit) : kNoLimit;
}

/// The number that starts the file, and the one after it. What is missing or a word counts as 0.
static int64_t readNumbers(const char *root, const char *group, const char *name, int64_t *second) {
  char text[640];
  snprintf(text, sizeof text, "%s%s/%s", root, group, name);
  FILE *file = fopen(text, "re");
  if (!file)
    return 0;
  char *end = fgets(text, sizeof text, file);
  fclose(file);
  if (!end)
    return 0;
  int64_t first = strtol(text, &end, 10);
  *second = strtol(end, NULL, 10);
  return first;
}

/// The least quota of `group` and of those above it, in whole CPUs. In a container, only the root
/// may be there to see.
static int64_t findGroupQuota(char *group, bool isVersion2) {
  int64_t least = kNoLimit;
  for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
    *end = 0;
    int64_t period = 0, unused;
    int64_t time = isVersion2
                       ? readNumbers("/sys/fs/cgroup", group, "cpu.max", &period)
                       : readNumbers("/sys/fs/cgroup/cpu", group, "cpu.cfs_quota_us", &unused);
    if (time > 0 && !isVersion2)
      period = readNumbers("/sys/fs/cgroup/cpu", group, "cpu.cfs_period_us", &unused);
    if (time > 0 && period > 0)
      least = min(least, (time + period - 1) / period);
  }
  return least;
}

static int64_t findQuota(void) {
  int64_t least = kNoLimit;
  FILE *groups = fopen("/proc/self/cgroup", "re");
  if (!groups)
    return least;
  // Each line is NUMBER:CONTROLLER,...:GROUP, and that of version 2 has no controllers.
  for (char line[512]; fgets(line, sizeof line, groups);) {
    char *controllers = strchr(line, ':'), *group = strchr(line, '/'), *end = strchr(line, '\n');
    if (!controllers || !group || !end)
      continue;
    *end = 0;
    *controllers = group[-1] = ',';
    bool isVersion2 = controllers + 2 == group;
    if (isVersion2 || strstr(controllers, ",cpu,"))
      least = min(least, findGroupQuota(group, isVersion2));
  }
  fclose(groups);
  return least;
}

static void findPlaces(void) {
  int (*countPlaces)(void) = dlsym(NULL, "omp_get_num_places");
  int (*countCpus)(int) = dlsym(NULL, "omp_get_place_num_procs");
  void (*listCpus)(int, int *) = dlsym(NULL, "omp_get_place_proc_ids");
  int (*isBound)(void) = dlsym(NULL, "omp_get_proc_bind");
  if (!countPlaces || !countCpus || !listCpus || !isBound || !isBound())
    return;
  for (int place = countPlaces(); place-- > 0;) {
    int count = countCpus(place);
    int cpus[count + 1];
    listCpus(place, cpus);
    while (count-- > 0)
      if (cpus[count] < 64 * kMaskWords)
        __pleat_survey.places[cpus[count] / 64] |= 1UL << cpus[count] % 64;
  }
}

/// Threads may do this at once, and write the same.
static void survey(int64_t now) {
  // Another thread may be changing the environment, so it is read only once.
  if (!__pleat_survey.madeAt) {
    __pleat_survey.wanted = readVariable("OMP_NUM_THREADS");
    __pleat_survey.limit = readVariable("OMP_THREAD_LIMIT");
  }
  __pleat_survey.quota = findQuota();
  // PyTorch's and threadpoolctl's settings are those of the host's OpenMP, which may come late.
  // Once a symbol is found, the loader keeps its library for as long as it keeps this one.
  if (!__pleat_survey.getMaxThreads) {
    int (*found)(void) = dlsym(NULL, "omp_get_max_threads");
    if (found)
      findPlaces();
    __pleat_survey.getMaxThreads = found;
    dlerror();
  }
  __pleat_survey.madeAt = now;
}

const struct Cpus *__pleat_find_cpus(void) {
  struct Cpus *cpus = __pleat_cpus();
  int64_t now = nanoseconds();
  if (cpus->count && now - cpus->checkedAt < kAffinityNanoseconds)
    return cpus;
  if (!__pleat_survey.madeAt || now - __pleat_survey.madeAt >= kSurveyNanoseconds)
    survey(now);
  sched_getaffinity(0, sizeof cpus->mask, cpus->mask);
  int64_t count = 0;
  cpus->maskHash = 0;
  for (int word = 0; word < kMaskWords; ++word) {
    uint64_t bits = cpus->mask[word] |= __pleat_survey.places[word];
    cpus->maskHash = (cpus->maskHash ^ bits) * 0x9e3779b97f4a7c15;
    for (; bits; bits &= bits - 1)
      ++count;
  }
  cpus->count = count ? min(count, __pleat_survey.quota) : 1;
  cpus->checkedAt = now;
  return cpus;
}

int64_t __pleat_wanted_threads(void) {
  int (*getMaxThreads)(void) = __pleat_survey.getMaxThreads;
  return min(getMaxThreads ? getMaxThreads() : __pleat_survey.wanted, __pleat_survey.limit);
}

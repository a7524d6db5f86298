// Stands in for libvulkan.so.1. It passes every call on to the REAL one, but lets $FAIL_COUNT
// of the function $FAIL_FUNCTION give $FAIL_RESULT, once $FAIL_AFTER of them have succeeded.

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

typedef VkResult (*Function)(void *, void *, void *, void *, void *, void *);

static Function passed;

static VkResult faulty(void *a, void *b, void *c, void *d, void *e, void *f) {
  static int calls;
  int late = calls++ - atoi(getenv("FAIL_AFTER"));
  return late < 0 || late >= atoi(getenv("FAIL_COUNT")) ? passed(a, b, c, d, e, f)
                                                        : atoi(getenv("FAIL_RESULT"));
}

static PFN_vkVoidFunction choose(const char *name, PFN_vkVoidFunction real) {
  if (strcmp(name, getenv("FAIL_FUNCTION")) != 0)
    return real;
  passed = (Function)real;
  return (PFN_vkVoidFunction)faulty;
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
  PFN_vkGetInstanceProcAddr find = dlsym(dlopen(REAL, RTLD_NOW), "vkGetInstanceProcAddr");
  return choose(name, find(instance, name));
}

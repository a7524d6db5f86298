// Stands in for libvulkan.so.1. It passes every call on to the REAL one, but lets those of the
// function $FAIL_FUNCTION give $FAIL_RESULT, once $FAIL_AFTER of them have succeeded.

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

typedef VkResult (*Function)(void *, void *, void *, void *, void *, void *);

static Function passed;
static PFN_vkGetDeviceProcAddr findOfDevice;

static VkResult faulty(void *a, void *b, void *c, void *d, void *e, void *f) {
  static int calls;
  return calls++ < atoi(getenv("FAIL_AFTER")) ? passed(a, b, c, d, e, f)
                                              : atoi(getenv("FAIL_RESULT"));
}

static PFN_vkVoidFunction choose(const char *name, PFN_vkVoidFunction real) {
  if (strcmp(name, getenv("FAIL_FUNCTION")) != 0)
    return real;
  passed = (Function)real;
  return (PFN_vkVoidFunction)faulty;
}

static PFN_vkVoidFunction getDeviceProcAddr(VkDevice device, const char *name) {
  return choose(name, findOfDevice(device, name));
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
  PFN_vkGetInstanceProcAddr find = dlsym(dlopen(REAL, RTLD_NOW), "vkGetInstanceProcAddr");
  if (strcmp(name, "vkGetDeviceProcAddr") != 0)
    return choose(name, find(instance, name));
  findOfDevice = (PFN_vkGetDeviceProcAddr)find(instance, name);
  return (PFN_vkVoidFunction)getDeviceProcAddr;
}

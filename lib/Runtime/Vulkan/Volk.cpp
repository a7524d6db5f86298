// Volk finds Vulkan's functions at run time, so that no other target needs the library.

#define VOLK_IMPLEMENTATION
#include <volk.h>

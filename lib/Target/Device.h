// What a GPU can do. The defaults are what every Vulkan 1.2 device promises.

#ifndef PLEAT_TARGET_DEVICE_H
#define PLEAT_TARGET_DEVICE_H

#include <array>
#include <cstdint>

namespace pleat {

/// What a kernel may ask of the floats of one width.
struct FloatControls {
  /// shaderSignedZeroInfNanPreserveFloatN
  bool keepsSpecials = false;
  /// shaderDenormPreserveFloatN
  bool keepsDenormals = false;
  /// shaderRoundingModeRTEFloatN
  bool roundsToEven = false;
};

struct Device {
  std::array<int64_t, 3> maxWorkgroups{65535, 65535, 65535};
  std::array<int64_t, 3> maxWorkgroupSize{128, 128, 64};
  int64_t maxInvocations = 128;
  int64_t sharedMemoryBytes = 16 << 10;
  int64_t maxBufferBytes = 128 << 20;
  int64_t maxPushConstantBytes = 128;
  int64_t maxBindings = 4;
  /// Of one invocation. Vulkan states no limit, and drivers fail in their own ways.
  int64_t privateMemoryBytes = 512 << 10;
  /// Of all buffers together.
  int64_t memoryBytes = INT64_MAX;
  /// The trips of all its loops after which the device silently cuts an invocation short; 0 if it
  /// never does.
  int64_t maxLoopTrips = 0;
  /// Whether its compiler gets arithmetic wrong on a zero that it knows beforehand.
  bool misfoldsZeros = false;

  /// The invocations that run in step; 0 if that is known only at run time.
  int subgroupSize = 0;
  bool hasSubgroupArithmetic = false;

  bool hasFloat16 = false;
  bool hasFloat64 = false;
  bool hasInt8 = false;
  bool hasInt16 = false;
  bool hasInt64 = false;
  bool hasStorage8 = false;
  bool hasStorage16 = false;

  FloatControls float16;
  FloatControls float32;
  FloatControls float64;
};

} // namespace pleat

#endif // PLEAT_TARGET_DEVICE_H

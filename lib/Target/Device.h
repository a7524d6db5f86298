// What a GPU can do. The defaults are what every Vulkan 1.2 device promises.

#ifndef PLEAT_TARGET_DEVICE_H
#define PLEAT_TARGET_DEVICE_H

#include <array>
#include <cstdint>
#include <string>
#include <vector>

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

/// Which widths of floats may have other controls than the rest.
enum Independence : uint8_t { kNoWidth, kOnly32Bits, kEachWidth };

/// A row of a device's table of instructions that multiply narrow numbers, and add in 32 bits. A
/// subgroup multiplies two matrices together, and an invocation takes a dot product alone.
struct DeviceMultiply {
  enum Number : uint8_t { F16, BF16, I8, U8 };

  bool isMatrix() const { return rows > 1; }
  /// Such as `matrix 16x16x16 f16` or `dot i8 u8`.
  std::string name() const {
    constexpr std::array kNames{" f16", " bf16", " i8", " u8"};
    std::string shape =
        std::to_string(rows) + "x" + std::to_string(columns) + "x" + std::to_string(depth);
    return (isMatrix() ? "matrix " + shape : "dot") + kNames[left] +
           (left == right ? "" : kNames[right]);
  }

  Number left, right;
  int64_t rows = 1, columns = 1, depth = 4;
};

constexpr std::array<DeviceMultiply, 4> kDotProducts{{{DeviceMultiply::I8, DeviceMultiply::I8},
                                                      {DeviceMultiply::U8, DeviceMultiply::U8},
                                                      {DeviceMultiply::I8, DeviceMultiply::U8},
                                                      {DeviceMultiply::U8, DeviceMultiply::I8}}};

struct Device {
  /// The least limits, but with every optional type and the bindings that are usual. A module says
  /// which of them it needs.
  static Device usual() {
    constexpr FloatControls kUsual{.keepsSpecials = true, .roundsToEven = true};
    return {.maxBindings = 16,
            // The module may meet lavapipe, so it is safe from that one's faults.
            .maxLoopTrips = 65535,
            .misfoldsZeros = true,
            .hasFloat16 = true,
            .hasFloat64 = true,
            .hasInt8 = true,
            .hasInt16 = true,
            .hasInt64 = true,
            .hasStorage8 = true,
            .hasStorage16 = true,
            .float16 = kUsual,
            .float32 = kUsual,
            .float64 = kUsual};
  }

  std::array<int64_t, 3> maxWorkgroups{65535, 65535, 65535};
  std::array<int64_t, 3> maxWorkgroupSize{128, 128, 64};
  int64_t maxInvocations = 128;
  int64_t sharedMemoryBytes = 16 << 10;
  /// Of one that is bound. With `hasAddresses`, a host reaches a larger one by its address.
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
  /// Whether it has other sizes too, so that a host must ask for that one.
  bool hasOtherSubgroups = false;
  bool hasSubgroupArithmetic = false;
  bool hasSubgroupShuffles = false;
  std::vector<DeviceMultiply> multiplies;

  bool hasFloat16 = false;
  bool hasFloat64 = false;
  bool hasInt8 = false;
  bool hasInt16 = false;
  bool hasInt64 = false;
  bool hasStorage8 = false;
  bool hasStorage16 = false;
  bool hasAddresses = false;

  FloatControls float16;
  FloatControls float32;
  FloatControls float64;
  Independence ofDenormals = kEachWidth, ofRounding = kEachWidth;
};

} // namespace pleat

#endif // PLEAT_TARGET_DEVICE_H

#include "Runtime/Vulkan/Facts.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace pleat::vulkan {
namespace {

constexpr int64_t kMost = std::numeric_limits<uint32_t>::max();

struct Fact {
  StringRef name;
  int64_t value;
  /// What can be compiled for.
  int64_t least;
  int64_t most;
};

/// What `cooperativeMatrix=1` assumes where no device is named.
constexpr DeviceMultiply kUsualMatrices[] = {
    {DeviceMultiply::F16, DeviceMultiply::F16, 16, 16, 16},
    {DeviceMultiply::BF16, DeviceMultiply::BF16, 16, 16, 16},
    {DeviceMultiply::I8, DeviceMultiply::I8, 16, 16, 32},
    {DeviceMultiply::U8, DeviceMultiply::U8, 16, 16, 32}};

/// Calls `visit` on each fact of `device`, and keeps the value that it leaves.
void forEachFact(Device &device, function_ref<void(Fact &)> visit) {
  auto number = [&](StringRef name, auto &field, int64_t least, int64_t most = kMost) {
    Fact fact{name, field, least, most};
    visit(fact);
    field = static_cast<std::remove_reference_t<decltype(field)>>(fact.value);
  };
  auto flag = [&](const Twine &name, bool &field) { number(name.str(), field, 0, 1); };
  const Device promised;
  for (auto [axis, letter] : enumerate(StringRef("XYZ"))) {
    number(std::string("maxComputeWorkGroupCount") + letter, device.maxWorkgroups[axis], 1);
    number(std::string("maxComputeWorkGroupSize") + letter, device.maxWorkgroupSize[axis],
           promised.maxWorkgroupSize[axis]);
  }
  number("maxComputeWorkGroupInvocations", device.maxInvocations, promised.maxInvocations);
  number("maxComputeSharedMemorySize", device.sharedMemoryBytes, promised.sharedMemoryBytes);
  number("maxStorageBufferRange", device.maxBufferBytes, 16);
  number("maxPushConstantsSize", device.maxPushConstantBytes, 4);
  number("maxPerStageDescriptorStorageBuffers", device.maxBindings, promised.maxBindings);
  number("heapSize", device.memoryBytes, 16, promised.memoryBytes);
  flag("VK_SUBGROUP_FEATURE_ARITHMETIC_BIT", device.hasSubgroupArithmetic);
  flag("VK_SUBGROUP_FEATURE_SHUFFLE_BIT", device.hasSubgroupShuffles);
  number("subgroupSize", device.subgroupSize, 0, 128);
  auto multiplies = [&](StringRef name, ArrayRef<DeviceMultiply> usual) {
    auto isAlike = [&](const DeviceMultiply &row) { return row.isMatrix() == usual[0].isMatrix(); };
    bool had = any_of(device.multiplies, isAlike), has = had;
    flag(name, has);
    if (!has)
      erase_if(device.multiplies, isAlike);
    else if (!had)
      append_range(device.multiplies, usual);
  };
  multiplies("cooperativeMatrix", kUsualMatrices);
  multiplies("shaderIntegerDotProduct", kDotProducts);
  flag("shaderFloat16", device.hasFloat16);
  flag("shaderFloat64", device.hasFloat64);
  flag("shaderInt8", device.hasInt8);
  flag("shaderInt16", device.hasInt16);
  flag("shaderInt64", device.hasInt64);
  flag("storageBuffer8BitAccess", device.hasStorage8);
  flag("storageBuffer16BitAccess", device.hasStorage16);
  flag("bufferDeviceAddress", device.hasAddresses);
  for (auto [bits, controls] :
       {std::pair{16, &device.float16}, {32, &device.float32}, {64, &device.float64}}) {
    flag("shaderSignedZeroInfNanPreserveFloat" + Twine(bits), controls->keepsSpecials);
    flag("shaderDenormPreserveFloat" + Twine(bits), controls->keepsDenormals);
    flag("shaderRoundingModeRTEFloat" + Twine(bits), controls->roundsToEven);
  }
  number("denormBehaviorIndependence", device.ofDenormals, kNoWidth, kEachWidth);
  number("roundingModeIndependence", device.ofRounding, kNoWidth, kEachWidth);
}

void lowerToPortable(Device &device) {
  Device portable = Device::usual();
  portable.maxBindings = Device().maxBindings;
  StringMap<int64_t> values = listFacts(portable);
  forEachFact(device, [&](Fact &fact) { fact.value = std::min(fact.value, values[fact.name]); });
}

} // namespace

StringMap<int64_t> listFacts(Device device) {
  StringMap<int64_t> values;
  forEachFact(device, [&](Fact &fact) { values[fact.name] = fact.value; });
  return values;
}

void tieFloatControls(Device &device) {
  for (auto [independence, control] :
       {std::pair(device.ofDenormals, &FloatControls::keepsDenormals),
        {device.ofRounding, &FloatControls::roundsToEven}}) {
    SmallVector<FloatControls *> tied;
    for (auto [controls, isTied] :
         {std::pair(&device.float16, device.hasFloat16 && independence != kEachWidth),
          {&device.float32, independence == kNoWidth},
          {&device.float64, device.hasFloat64 && independence != kEachWidth}})
      if (isTied)
        tied.push_back(controls);
    bool haveAll = all_of(tied, [&](FloatControls *each) { return each->*control; });
    for (FloatControls *each : tied)
      each->*control = haveAll;
  }
}

Error applyLimits(Device &device, ArrayRef<std::string> settings, bool mayRaise) {
  for (StringRef setting : settings) {
    if (setting == "portable") {
      lowerToPortable(device);
      continue;
    }
    auto [name, text] = setting.split('=');
    SmallVector<std::string> names;
    std::string problem;
    forEachFact(device, [&](Fact &fact) {
      names.emplace_back(fact.name);
      int64_t value = 0;
      if (fact.name != name)
        return;
      if (text.getAsInteger(10, value) || value < fact.least || value > fact.most)
        problem = formatv("{0} must be from {1} to {2}", name, fact.least, fact.most);
      else if (name == "subgroupSize" && value != 0 &&
               (mayRaise ? !isPowerOf2_64(value) : value != fact.value))
        problem = "subgroupSize must be 0, or else the device's own power of two";
      else if (value > fact.value && !mayRaise)
        problem = formatv("the device's {0} is only {1}", name, fact.value);
      else
        fact.value = value;
    });
    if (!is_contained(names, name))
      problem = "expected portable or NAME=NUMBER, with one of the names " + join(names, ", ");
    if (!problem.empty())
      return createStringError("--device-limits " + setting + ": " + problem);
  }
  tieFloatControls(device);
  return Error::success();
}

void printFacts(const Device &device, raw_ostream &os) {
  Device copy = device;
  forEachFact(copy, [&](Fact &fact) { os << "  " << fact.name << "=" << fact.value << "\n"; });
  for (const DeviceMultiply &row : device.multiplies)
    os << "  " << row.name() << "\n";
}

} // namespace pleat::vulkan

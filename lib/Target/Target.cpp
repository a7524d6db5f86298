#include "pleat/Target/Target.h"

#include "Target/Device.h"
#include "Target/VectorUnit.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <mutex>
#include <unistd.h>

using namespace llvm;

namespace pleat {
namespace {

/// One generation of x86 vector registers, with the L2 cache of its smallest common core.
struct X86Level {
  StringLiteral feature;
  int vectorBits;
  int vectorRegisters;
  int maskedElementBits;
  bool hasGather;
  int64_t l2Bytes;
  StringLiteral pairwiseDot;
};

constexpr X86Level kX86Levels[] = {
    {"+avx512bw", 512, 32, 8, true, 1 << 20, "llvm.x86.avx512.pmaddw.d.512"},
    {"+avx2", 256, 16, 32, true, 256 << 10, "llvm.x86.avx2.pmadd.wd"},
    {"+avx", 256, 16, 32, false, 256 << 10, ""},
    {"+sse2", 128, 16, 0, false, 256 << 10, "llvm.x86.sse2.pmadd.wd"},
};

/// LLVM's own description of the CPU, with every implied feature.
std::unique_ptr<MCSubtargetInfo> subtargetOf(const Target &target) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    InitializeAllTargetInfos();
    InitializeAllTargetMCs();
  });
  Triple triple(target.triple);
  std::string error;
  const llvm::Target *backend = TargetRegistry::lookupTarget(triple, error);
  return std::unique_ptr<MCSubtargetInfo>(
      backend->createMCSubtargetInfo(triple, target.cpu, target.features));
}

void describeX86(Target &target) {
  std::unique_ptr<MCSubtargetInfo> cpu = subtargetOf(target);
  const X86Level *level = find_if(
      kX86Levels, [&](const X86Level &candidate) { return cpu->checkFeatures(candidate.feature); });
  assert(level != std::end(kX86Levels) && "every 64-bit x86 has SSE2");
  target.vectorBits = level->vectorBits;
  target.vectorRegisters = level->vectorRegisters;
  target.maskedElementBits = level->maskedElementBits;
  target.hasGather = level->hasGather;
  target.l2Bytes = level->l2Bytes;
  target.hasFMA = cpu->checkFeatures("+fma");
  target.hasRounding = cpu->checkFeatures("+sse4.1");
  target.pairwiseDot = level->pairwiseDot;
  target.byteLookup = cpu->checkFeatures("+ssse3") ? "llvm.x86.ssse3.pshuf.b.128" : "";
  target.vectorUnit = std::make_shared<VectorUnit>(
      VectorUnit::x86([&](StringRef feature) { return cpu->checkFeatures(feature); }));
}

Expected<Target> lookupX86(StringRef cpu) {
  if (X86::parseArchX86(cpu, /*Only64Bit=*/true) == X86::CK_None)
    return createStringError("unknown x86-64 CPU '" + cpu +
                             "'; try x86-64-v2, x86-64-v3, x86-64-v4, znver3 or skylake-avx512");
  Target target{.triple = "x86_64-unknown-linux-gnu", .cpu = cpu.str()};
  describeX86(target);
  return target;
}

Expected<Target> lookupNeon(StringRef cpu) {
  if (!AArch64::parseCpu(cpu))
    return createStringError("unknown AArch64 CPU '" + cpu +
                             "'; try generic, cortex-a72, neoverse-n1 or neoverse-v2");
  return Target{.triple = "aarch64-unknown-linux-gnu",
                .cpu = cpu.str(),
                .features = "+neon,-sve,-sme",
                .vectorRegisters = 32,
                .hasFMA = true,
                .hasRounding = true,
                .vectorUnit = std::make_shared<VectorUnit>(VectorUnit::neon())};
}

/// The least limits of Vulkan 1.2, with every optional type. A module says which of them it needs.
Expected<Target> lookupVulkan(StringRef cpu) {
  if (!cpu.empty())
    return createStringError("the target vulkan takes no CPU name, but got '" + cpu + "'");
  constexpr FloatControls kUsual{.keepsSpecials = true, .roundsToEven = true};
  Device device{.hasFloat16 = true,
                .hasFloat64 = true,
                .hasInt8 = true,
                .hasInt16 = true,
                .hasInt64 = true,
                .hasStorage8 = true,
                .hasStorage16 = true,
                .float16 = kUsual,
                .float32 = kUsual,
                .float64 = kUsual};
  // Four lanes of any width. There is no FMA to count on, as Vulkan's may round twice.
  return Target{.triple = "spirv-unknown-vulkan1.2",
                .vectorBits = 256,
                .vectorRegisters = 64,
                .hasRounding = true,
                .vectorUnit = std::make_shared<VectorUnit>(VectorUnit::spirv()),
                .device = std::make_shared<Device>(device)};
}

Expected<Target> lookupHost() {
  Target target{.triple = sys::getProcessTriple(), .cpu = sys::getHostCPUName().str()};
  if (Triple(target.triple).getArch() != Triple::x86_64)
    return createStringError("this machine (" + target.triple + ") is not a supported target");
  SmallVector<std::string> flags;
  for (const auto &feature : sys::getHostCPUFeatures())
    flags.push_back((feature.second ? "+" : "-") + feature.first().str());
  sort(flags);
  target.features = join(flags, ",");
  describeX86(target);
  if (int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0)
    target.l1Bytes = bytes;
  if (int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
    target.l2Bytes = bytes;
  return target;
}

} // namespace

Expected<Target> Target::lookup(StringRef name, StringRef cpu) {
  if (name == "native" && cpu.empty())
    return lookupHost();
  if (name == "native" || name == "x86-64")
    return lookupX86(cpu.empty() ? "x86-64" : cpu);
  if (name == "aarch64-neon")
    return lookupNeon(cpu.empty() ? "generic" : cpu);
  if (name == "vulkan")
    return lookupVulkan(cpu);
  return createStringError("unknown target '" + name +
                           "'; the targets are native, x86-64, aarch64-neon and vulkan");
}

} // namespace pleat

#include "pleat/Target/Target.h"

#include "Target/Core.h"
#include "Target/Device.h"
#include "Target/Host.h"
#include "Target/VectorUnit.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/RISCVTargetParser.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <mutex>
#include <sys/auxv.h>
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
};

constexpr X86Level kX86Levels[] = {
    {"+avx512bw", 512, 32, 8, true, 1 << 20},
    {"+avx2", 256, 16, 32, true, 256 << 10},
    {"+avx", 256, 16, 32, false, 256 << 10},
    {"+sse2", 128, 16, 0, false, 256 << 10},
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
  auto has = [&](StringRef feature) { return cpu->checkFeatures(feature); };
  target.vectorUnit = std::make_shared<VectorUnit>(VectorUnit::x86(has));
  target.core = std::make_shared<Core>(Core::x86(has));
}

Expected<Target> lookupX86(StringRef cpu) {
  if (X86::parseArchX86(cpu, /*Only64Bit=*/true) == X86::CK_None)
    return createStringError("unknown x86-64 CPU '" + cpu +
                             "'; try x86-64-v2, x86-64-v3, x86-64-v4, znver3 or skylake-avx512");
  Target target{.triple = "x86_64-unknown-linux-gnu", .cpu = cpu.str()};
  describeX86(target);
  return target;
}

/// Each kind of Arm vectors includes those before it.
enum class ArmVectors : uint8_t { Neon, Sve, Sme };

Expected<Target> lookupArm(ArmVectors vectors, StringRef cpu) {
  constexpr const char *kFeatures[] = {"+neon,-sve,-sme", "+neon,+sve,-sme", "+neon,+sve2,+sme"};
  if (cpu.empty())
    cpu = "generic";
  if (!AArch64::parseCpu(cpu))
    return createStringError("unknown AArch64 CPU '" + cpu +
                             "'; try generic, cortex-a72, neoverse-n1 or neoverse-v2");
  bool isScalable = vectors != ArmVectors::Neon;
  Target target{.triple = "aarch64-unknown-linux-gnu",
                .cpu = cpu.str(),
                .features = kFeatures[static_cast<int>(vectors)],
                .vectorRegisters = 32,
                .maskedElementBits = isScalable ? 8 : 0,
                .hasFMA = true,
                .hasRounding = true,
                .scalableBits = isScalable ? 128 : 0,
                .maxVscale = isScalable ? 16 : 1,
                .hasMatrixTiles = vectors == ArmVectors::Sme};
  target.vectorUnit =
      std::make_shared<VectorUnit>(isScalable ? VectorUnit::sve() : VectorUnit::neon());
  std::unique_ptr<MCSubtargetInfo> features = subtargetOf(target);
  target.core = std::make_shared<Core>(
      Core::arm([&](StringRef feature) { return features->checkFeatures(feature); }));
  return target;
}

Expected<Target> lookupVulkan(StringRef cpu) {
  if (!cpu.empty())
    return createStringError("the target vulkan takes no CPU name, but got '" + cpu + "'");
  // Four lanes of any width. There is no FMA to count on, as Vulkan's may round twice.
  return Target{.triple = "spirv-unknown-vulkan1.2",
                .vectorBits = 256,
                .vectorRegisters = 64,
                .hasRounding = true,
                .vectorUnit = std::make_shared<VectorUnit>(VectorUnit::spirv()),
                .core = std::make_shared<Core>(),
                .device = std::make_shared<Device>(Device::usual())};
}

/// RV64GCV, with the conversions of f16 that the RVA23 profile requires.
Expected<Target> lookupRiscV(StringRef cpu) {
  if (cpu.empty())
    cpu = "generic-rv64";
  if (!RISCV::parseCPU(cpu, /*IsRV64=*/true))
    return createStringError("unknown RISC-V CPU '" + cpu +
                             "'; try generic-rv64, spacemit-x60 or sifive-p670");
  return Target{.triple = "riscv64-unknown-linux-gnu",
                .cpu = cpu.str(),
                .features = "+m,+a,+f,+d,+c,+v,+zfhmin,+zvfhmin",
                .vectorRegisters = 32,
                .maskedElementBits = 8,
                .hasFMA = true,
                .hasRounding = true,
                .vectorUnit = std::make_shared<VectorUnit>(VectorUnit::riscv()),
                .core = std::make_shared<Core>(Core::riscv()),
                .scalableBits = 64,
                .maxVscale = 1024};
}

Expected<Target> lookupHost(StringRef cpu) {
  // LLVM does not ask Linux for Arm's `HWCAP2_SME`.
  constexpr uint64_t kSmeCapability = 1 << 23;
  StringMap<bool> features = sys::getHostCPUFeatures();
  if (Triple(sys::getProcessTriple()).isAArch64())
    features["sme"] = getauxval(AT_HWCAP2) & kSmeCapability;
  Target target;
  if (Error error =
          describeHost(sys::getProcessTriple(), cpu.empty() ? sys::getHostCPUName() : cpu, features)
              .moveInto(target))
    return error;
  if (int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0)
    target.l1Bytes = bytes;
  if (int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
    target.l2Bytes = bytes;
  return target;
}

} // namespace

Expected<Target> describeHost(StringRef triple, StringRef cpu, const StringMap<bool> &features) {
  Triple::ArchType machine = Triple(triple).getArch();
  if (machine == Triple::aarch64) {
    // The code around the tiles is SVE, which some CPUs with SME lack.
    bool hasTiles = features.lookup("sme") && features.lookup("sve2");
    return lookupArm(hasTiles                 ? ArmVectors::Sme
                     : features.lookup("sve") ? ArmVectors::Sve
                                              : ArmVectors::Neon,
                     cpu);
  }
  if (machine == Triple::riscv64 && features.lookup("v"))
    return lookupRiscV(cpu == "generic" ? "" : cpu);
  if (machine != Triple::x86_64)
    return createStringError("this machine (" + triple + ") is not a supported target" +
                             (machine == Triple::riscv64 ? ": it lacks the V extension" : ""));
  SmallVector<std::string> flags;
  // SSE4a gains next to nothing, and code with it is refused by Intel's CPUs and under Valgrind.
  for (const auto &[name, isThere] : features)
    flags.push_back((isThere && name != "sse4a" ? "+" : "-") + name.str());
  sort(flags);
  Target target{.triple = triple.str(), .cpu = cpu.str(), .features = join(flags, ",")};
  describeX86(target);
  return target;
}

bool hasFeature(const Target &target, StringRef feature) {
  return subtargetOf(target)->checkFeatures(feature);
}

void tuneForHost(Target &target) {
  std::optional<Target> host = expectedToOptional(lookupHost(""));
  if (!host || Triple(host->triple).getArch() != Triple(target.triple).getArch() ||
      host->vectorBits != target.vectorBits)
    return;
  Core core = *host->core;
  core.multiplies = target.core->multiplies;
  target.core = std::make_shared<Core>(core);
  target.l1Bytes = host->l1Bytes;
  target.l2Bytes = host->l2Bytes;
}

Expected<Target> Target::lookup(StringRef name, StringRef cpu) {
  if (name == "native" && (cpu.empty() || !Triple(sys::getProcessTriple()).isX86()))
    return lookupHost(cpu);
  if (name == "native" || name == "x86-64")
    return lookupX86(cpu.empty() ? "x86-64" : cpu);
  if (name == "aarch64-neon")
    return lookupArm(ArmVectors::Neon, cpu);
  if (name == "aarch64-sve")
    return lookupArm(ArmVectors::Sve, cpu);
  if (name == "aarch64-sme")
    return lookupArm(ArmVectors::Sme, cpu);
  if (name == "riscv64-v")
    return lookupRiscV(cpu);
  if (name == "vulkan")
    return lookupVulkan(cpu);
  return createStringError("unknown target '" + name +
                           "'; the targets are native, x86-64, aarch64-neon, aarch64-sve, "
                           "aarch64-sme, riscv64-v and vulkan");
}

} // namespace pleat

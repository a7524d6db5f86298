#include "Target/Core.h"

using namespace llvm;

namespace pleat {
namespace {

using enum MultiplyShape;

constexpr NumberKind kS8{NumberKind::Signed, 8}, kU8{NumberKind::Unsigned, 8};
constexpr NumberKind kS16{NumberKind::Signed, 16}, kF16{NumberKind::Float, 16};
constexpr NumberKind kF32{NumberKind::Float, 32}, kF64{NumberKind::Float, 64};

constexpr int kAny = kAnyRegister, kScalable = kScalableRegister;

// Name, feature, factors, sum, register, shape, accumulates, saturates at, cost, intrinsic.
// clang-format off
constexpr MultiplyInstruction kX86Multiplies[] = {
    {"vfmadd",     "+fma",      kF32, kF32, 32, kAny, Lanes, true,  0,  1,   ""},
    {"vfmadd",     "+fma",      kF64, kF64, 64, kAny, Lanes, true,  0,  1,   ""},
    {"pmaddwd",    "+sse2",     kS16, kS16, 32, 128,  Lanes, false, 0,  1,   "llvm.x86.sse2.pmadd.wd"},
    {"vpmaddwd",   "+avx2",     kS16, kS16, 32, 256,  Lanes, false, 0,  1,   "llvm.x86.avx2.pmadd.wd"},
    {"vpmaddwd",   "+avx512bw", kS16, kS16, 32, 512,  Lanes, false, 0,  1.5, "llvm.x86.avx512.pmaddw.d.512"},
    {"pmaddubsw",  "+ssse3",    kU8,  kS8,  32, 128,  Lanes, false, 16, 1.9, "llvm.x86.ssse3.pmadd.ub.sw.128"},
    {"vpmaddubsw", "+avx2",     kU8,  kS8,  32, 256,  Lanes, false, 16, 1.9, "llvm.x86.avx2.pmadd.ub.sw"},
    {"vpdpwssd",   "+avxvnni",    kS16, kS16, 32, 256, Lanes, true, 0, 1, "llvm.x86.avx512.vpdpwssd.256"},
    {"vpdpwssd",   "+avx512vnni", kS16, kS16, 32, 512, Lanes, true, 0, 1, "llvm.x86.avx512.vpdpwssd.512"},
    {"vpdpbusd",   "+avxvnni",    kU8,  kS8,  32, 256, Lanes, true, 0, 1, "llvm.x86.avx512.vpdpbusd.256"},
    {"vpdpbusd",   "+avx512vnni", kU8,  kS8,  32, 512, Lanes, true, 0, 1, "llvm.x86.avx512.vpdpbusd.512"},
};

constexpr MultiplyInstruction kArmMultiplies[] = {
    {"fmla",  "+neon",    kF32, kF32, 32, 128,       ByLane, true, 0, 1,    ""},
    {"fmla",  "+neon",    kF64, kF64, 64, 128,       ByLane, true, 0, 1,    ""},
    {"sdot",  "+dotprod", kS8,  kS8,  32, 128,       Lanes,  true, 0, 1,    "llvm.aarch64.neon.sdot"},
    {"udot",  "+dotprod", kU8,  kU8,  32, 128,       Lanes,  true, 0, 1,    "llvm.aarch64.neon.udot"},
    {"usdot", "+i8mm",    kU8,  kS8,  32, 128,       Lanes,  true, 0, 1,    "llvm.aarch64.neon.usdot"},
    {"smmla", "+i8mm",    kS8,  kS8,  32, 128,       Blocks, true, 0, 0.5,  "llvm.aarch64.neon.smmla"},
    {"ummla", "+i8mm",    kU8,  kU8,  32, 128,       Blocks, true, 0, 0.5,  "llvm.aarch64.neon.ummla"},
    {"usmmla", "+i8mm",   kU8,  kS8,  32, 128,       Blocks, true, 0, 0.5,  "llvm.aarch64.neon.usmmla"},
    {"fmla",  "+sve",     kF16, kF16, 16, kScalable, ByLane, true, 0, 1,    "llvm.aarch64.sve.fmla.lane"},
    {"fmla",  "+sve",     kF32, kF32, 32, kScalable, ByLane, true, 0, 1,    "llvm.aarch64.sve.fmla.lane"},
    {"fmla",  "+sve",     kF64, kF64, 64, kScalable, ByLane, true, 0, 1,    "llvm.aarch64.sve.fmla.lane"},
    {"sdot",  "+sve",     kS8,  kS8,  32, kScalable, Lanes,  true, 0, 1,    "llvm.aarch64.sve.sdot"},
    {"udot",  "+sve",     kU8,  kU8,  32, kScalable, Lanes,  true, 0, 1,    "llvm.aarch64.sve.udot"},
    {"fmopa", "+sme",     kF32, kF32, 32, kScalable, Outer,  true, 0, 0.06, ""},
};

constexpr MultiplyInstruction kRiscVMultiplies[] = {
    {"vfmacc", "+v", kF32, kF32, 32, kAny, Lanes, true, 0, 1, ""},
    {"vfmacc", "+v", kF64, kF64, 64, kAny, Lanes, true, 0, 1, ""},
};
// clang-format on

Core withMultiplies(ArrayRef<MultiplyInstruction> table, function_ref<bool(StringRef)> has) {
  Core core;
  for (const MultiplyInstruction &row : table)
    if (has(row.feature))
      core.multiplies.push_back(row);
  return core;
}

} // namespace

Core Core::x86(function_ref<bool(StringRef)> has) {
  Core core = withMultiplies(kX86Multiplies, has);
  core.prefetchesStores = has("+avx512bw");
  core.prefetchesLoads = core.prefetchesStores || has("+clzero");
  // Only AMD's cores have this feature.
  if (has("+clzero")) {
    core.instructions = 6;
    core.vectorOps = 4;
    core.maskedStore = has("+avx512bw") ? 2 : 12;
    core.l3Bytes = 24 << 20;
    core.l3Rate = 22;
    core.memoryRate = 8;
  }
  return core;
}

Core Core::arm(function_ref<bool(StringRef)> has) {
  Core core = withMultiplies(kArmMultiplies, has);
  // Those of Neoverse V2. A tile that feeds four multipliers also feeds the two of a smaller core.
  core.instructions = 6;
  core.vectorOps = core.multipliers = 4;
  core.loads = 3;
  core.stores = 2;
  return core;
}

Core Core::riscv() {
  return {.multiplies = {std::begin(kRiscVMultiplies), std::end(kRiscVMultiplies)}};
}

} // namespace pleat

// The features of a CPU that compiled code may use, and where a machine reports each. The others
// serve the system, or are reached only through intrinsics that Pleat does not emit.

#include "Backend/Backend.h"
#include "Backend/Rows.h"
#include "Backend/Steps.h"
#include "Support/Sorting.h"
#include "Target/Host.h"

#include "llvm/MC/MCSubtargetInfo.h"

using namespace llvm;

namespace pleat {
namespace {

struct Feature {
  StringLiteral name;
  int bit;
};

/// One word of bits; see `support::FeatureRow`.
struct FeatureWord {
  Triple::ArchType machine;
  int32_t source;
  int16_t subleaf;
  int16_t word;
  std::vector<Feature> features;
};

std::vector<FeatureWord> featureWords() {
  using namespace support;
  enum Register : uint8_t { Eax, Ebx, Ecx, Edx };
  constexpr auto kExtendedLeaf = static_cast<int32_t>(0x8000'0001);
  constexpr Triple::ArchType x86 = Triple::x86_64, arm = Triple::aarch64, riscV = Triple::riscv64;
  // clang-format off
  return {
      {x86, 1, 0, Ecx, {{"sse3", 0}, {"pclmul", 1}, {"ssse3", 9}, {"cx16", 13}, {"sse4.1", 19},
                        {"sse4.2", 20}, {"movbe", 22}, {"popcnt", 23}, {"avx", 28}, {"fma", 12},
                        {"f16c", 29}}},
      {x86, 7, 0, Ebx, {{"avx2", 5}, {"bmi", 3}, {"bmi2", 8}, {"avx512f", 16}, {"avx512dq", 17},
                        {"avx512ifma", 21}, {"avx512cd", 28}, {"avx512bw", 30}, {"avx512vl", 31}}},
      {x86, 7, 0, Ecx, {{"avx512vbmi", 1}, {"avx512vbmi2", 6}, {"gfni", 8}, {"avx512vnni", 11},
                        {"avx512bitalg", 12}, {"avx512vpopcntdq", 14}}},
      {x86, 7, 0, Edx, {{"avx512fp16", 23}}},
      {x86, 7, 1, Eax, {{"avxvnni", 4}, {"avx512bf16", 5}, {"avxifma", 23}}},
      {x86, 7, 1, Edx, {{"avxvnniint8", 4}, {"avxneconvert", 5}, {"avxvnniint16", 10},
                        {"avx10.1", 19}, {"egpr", 21}}},
      // The version of AVX10 is a number, which so far is 1 or 2.
      {x86, 0x24, 0, Ebx, {{"avx10.2", 1}}},
      {x86, kExtendedLeaf, 0, Ecx, {{"sahf", 0}, {"lzcnt", 5}, {"sse4a", 6}, {"xop", 11},
                                    {"fma4", 16}, {"tbm", 21}}},
      {x86, kSavedRegisters, 0, 0, {{"avx", 2}, {"avx512f", 7}, {"egpr", 19}}},
      {arm, kHwcap, 0, 0, {{"lse", 8}, {"fullfp16", 9}, {"rdm", 12}, {"complxnum", 14},
                           {"rcpc", 15}, {"sha3", 17}, {"dotprod", 20}, {"sve", 22},
                           {"fp16fml", 23}, {"rcpc-immo", 26}}},
      {arm, kHwcap2, 0, 0, {{"sve2", 1}, {"fptoint", 8}, {"i8mm", 13}, {"bf16", 14}, {"sme", 23},
                            {"sme-i16i64", 24}, {"sme-f64f64", 25}, {"cssc", 34}, {"sve2p1", 36},
                            {"sme2", 37}, {"mops", 43}}},
      {riscV, kHwcap, 0, 0, {{"v", 'v' - 'a'}}},
      {riscV, kHwprobe, 0, 0, {{"zba", 3}, {"zbb", 4}, {"zbs", 5}, {"zvbb", 17}, {"zfh", 27},
                               {"zvfh", 30}, {"zfa", 32}, {"zicond", 35}}},
  };
  // clang-format on
}

} // namespace

void sortByFeatures(MutableArrayRef<Target> targets) {
  StringMap<std::pair<int64_t, int64_t>> ranks;
  for (const Target &target : targets) {
    int64_t count = 0;
    for (const FeatureWord &word : featureWords())
      if (word.machine == Triple(target.triple).getArch())
        count += count_if(word.features, [&](const Feature &feature) {
          return hasFeature(target, ("+" + feature.name).str());
        });
    ranks[target.cpu] = {-target.vectorBits, -count};
  }
  sortBy(targets, [&](const Target &target) { return ranks.at(target.cpu); });
}

void requireFeatures(Module &module, const MCSubtargetInfo *cpu) {
  RowBuilder b(module);
  SmallVector<Constant *> rows;
  for (const FeatureWord &word : featureWords())
    for (const Feature &feature : word.features)
      if (cpu && word.machine == module.getTargetTriple().getArch() &&
          cpu->checkFeatures(("+" + feature.name).str()))
        rows.push_back(b.row({b.string(feature.name), b.getInt64(uint64_t(1) << feature.bit),
                              ConstantInt::getSigned(b.getInt32Ty(), word.source),
                              b.getInt16(word.subleaf), b.getInt16(word.word)}));
  b.defineList<support::FeatureRow>("__pleat_features", rows);
}

} // namespace pleat

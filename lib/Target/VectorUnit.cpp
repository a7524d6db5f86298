#include "Target/VectorUnit.h"

#include "llvm/ADT/STLExtras.h"

namespace pleat {
namespace {

using enum ShufflePattern;

constexpr int kAll = 512;

// clang-format off
constexpr ShuffleInstruction kX86Shuffles[] = {
  // name         feature        pattern         lane bits    register bits block repeats cost mask
  {"blendps",     "+sse4.1",     Blend,          {32, kAll},  {128, 256},   kAll, false,   8,  0},
  {"pblendw",     "+sse4.1",     Blend,          {16, 16},    {128, 256},   128,  true,    9,  0},
  {"pblendvb",    "+sse4.1",     Blend,          {8, 16},     {128, 256},   kAll, false,  11, 10},
  {"vpblendm",    "+avx512bw",   Blend,          {8, kAll},   {128, 512},   kAll, false,   9, 20},
  {"and/andn/or", "+sse2",       Blend,          {8, kAll},   {128, 128},   kAll, false,  30, 10},
  {"punpck",      "+sse2",       Zip,            {8, 16},     {128, 512},   128,  true,   10,  0},
  {"unpck",       "+sse2",       Zip,            {32, 64},    {128, 512},   128,  true,   10,  0},
  {"pshufd",      "+sse2",       Permute,        {32, 64},    {128, 512},   128,  true,   10,  0},
  {"shufps",      "+sse2",       Halves,         {32, 32},    {128, 512},   128,  true,   10,  0},
  {"shufpd",      "+sse2",       Halves,         {64, 64},    {128, 512},   128,  false,  10,  0},
  {"palignr",     "+ssse3",      Align,          {8, 64},     {128, 512},   128,  true,   10,  0},
  {"insertps",    "+sse4.1",     Insert,         {32, 32},    {128, 128},   128,  false,  10,  0},
  {"vpermilps",   "+avx",        Permute,        {32, 32},    {128, 512},   128,  false,  11,  4},
  {"pshufb",      "+ssse3",      Permute,        {8, 16},     {128, 512},   128,  false,  11,  4},
  {"vpbroadcast", "+avx2",       BroadcastFirst, {8, 64},     {128, 512},   kAll, false,  13,  0},
  {"vperm2f128",  "+avx",        Permute2,       {128, 128},  {256, 256},   256,  false,  13,  0},
  {"vshuf64x2",   "+avx512bw",   Halves,         {128, 256},  {512, 512},   512,  false,  13,  0},
  {"valign",      "+avx512vl",   Align,          {32, 256},   {256, 512},   kAll, false,  13,  0},
  {"vpermq",      "+avx2",       Permute,        {64, 64},    {256, 512},   256,  true,   14,  0},
  {"vpermd",      "+avx2",       Permute,        {32, 256},   {256, 512},   kAll, false,  15, 10},
  {"vpermw",      "+avx512bw",   Permute,        {16, 16},    {256, 512},   kAll, false,  16, 10},
  {"vpermb",      "+avx512vbmi", Permute,        {8, 8},      {256, 512},   kAll, false,  15, 10},
  {"vpermt2d",    "+avx512vl",   Permute2,       {32, 256},   {128, 512},   kAll, false,  16, 10},
  {"vpermt2w",    "+avx512bw",   Permute2,       {16, 16},    {128, 512},   kAll, false,  20, 10},
  {"vpermt2b",    "+avx512vbmi", Permute2,       {8, 8},      {128, 512},   kAll, false,  20, 10},
  {"vbroadcast",  "+avx",        LoadBroadcast,  {32, 256},   {128, 512},   kAll, false,  10,  0},
  {"vpbroadcast", "+avx2",       LoadBroadcast,  {8, 16},     {128, 512},   kAll, false,  12,  0},
  {"pinsrb",      "+sse4.1",     LoadInsert,     {8, 32},     {128, 128},   kAll, false,  13,  0},
  {"pinsrw",      "+sse2",       LoadInsert,     {16, 16},    {128, 128},   kAll, false,  13,  0},
  {"movhps",      "+sse2",       LoadInsert,     {64, 64},    {128, 128},   kAll, false,  12,  0},
  {"vinsertf128", "+avx",        LoadInsert,     {128, 256},  {256, 512},   kAll, false,  11,  0},
};

constexpr ShuffleInstruction kNeonShuffles[] = {
  // name         feature        pattern         lane bits    register bits block repeats cost mask
  {"zip",         "+neon",       Zip,            {8, 64},     {64, 128},    kAll, false,  10,  0},
  {"uzp",         "+neon",       Unzip,          {8, 32},     {64, 128},    kAll, false,  10,  0},
  {"trn",         "+neon",       Transpose,      {8, 32},     {64, 128},    kAll, false,  10,  0},
  {"ext",         "+neon",       Align,          {8, 64},     {64, 128},    kAll, false,  10,  0},
  {"rev16",       "+neon",       Reverse,        {8, 8},      {64, 128},    16,   false,  10,  0},
  {"rev32",       "+neon",       Reverse,        {8, 16},     {64, 128},    32,   false,  10,  0},
  {"rev64",       "+neon",       Reverse,        {8, 32},     {64, 128},    64,   false,  10,  0},
  {"dup",         "+neon",       Broadcast,      {8, 64},     {64, 128},    kAll, false,  10,  0},
  {"ins",         "+neon",       Insert,         {8, 64},     {64, 128},    kAll, false,  11,  0},
  {"tbl",         "+neon",       Permute,        {8, 64},     {64, 128},    kAll, false,  11, 20},
  {"tbl",         "+neon",       Permute2,       {8, 64},     {64, 128},    kAll, false,  20, 20},
  {"ld1r",        "+neon",       LoadBroadcast,  {8, 64},     {64, 128},    kAll, false,  17,  0},
  {"ld1",         "+neon",       LoadInsert,     {8, 64},     {64, 128},    kAll, false,  20,  0},
};

constexpr ShuffleInstruction kRiscVShuffles[] = {
  // name         feature        pattern         lane bits    register bits block repeats cost mask
  {"vmerge",      "+v",          Blend,          {8, 64},     {64, 128},    kAll, false,  10, 10},
  {"vrgather.vi", "+v",          Broadcast,      {8, 64},     {64, 128},    kAll, false,  10,  0},
  {"vrgather",    "+v",          Permute,        {8, 64},     {64, 128},    kAll, false,  12, 20},
  {"vslide",      "+v",          Align,          {8, 64},     {64, 128},    kAll, false,  20,  0},
  {"vslideup",    "+v",          Zip,            {64, 64},    {128, 128},   kAll, false,  15,  0},
  {"vwmaccu",     "+v",          Zip,            {8, 32},     {64, 128},    kAll, false,  25,  0},
  {"vnsrl",       "+v",          Unzip,          {8, 32},     {64, 128},    kAll, false,  25,  0},
  {"vslide",      "+v",          Transpose,      {8, 32},     {64, 128},    kAll, false,  12, 10},
  {"vrgather",    "+v",          Permute2,       {8, 64},     {64, 128},    kAll, false,  26, 40},
  {"vlse",        "+v",          LoadBroadcast,  {8, 64},     {64, 128},    kAll, false,  17,  0},
  {"vslide1down", "+v",          LoadInsert,     {8, 64},     {64, 128},    kAll, false,  25,  0},
};
// clang-format on

} // namespace

VectorUnit VectorUnit::x86(llvm::function_ref<bool(llvm::StringRef)> has) {
  // AMD's cores do two shuffles within blocks in the time of one across them, or of one store.
  bool isAmd = has("+sse4a");
  VectorUnit unit{.storeCost = isAmd ? 24 : 14, .narrowestLoadBits = 32, .foldsLoads = has("+avx")};
  for (ShuffleInstruction instruction : kX86Shuffles) {
    if (!has(instruction.feature))
      continue;
    // The first AVX widened only the instructions for floats.
    if (!has("+avx2") && instruction.laneBits.least < 32)
      instruction.registerBits.most = 128;
    if (isAmd && instruction.pattern == Permute && instruction.blockBits > unit.blockBits) {
      instruction.cost += 3;
      instruction.foldCost = 14;
    }
    if (isAmd && instruction.pattern == LoadInsert)
      instruction.cost += instruction.laneBits.most < 64 ? 14 : 2;
    unit.shuffles.push_back(instruction);
  }
  if (has("+ssse3"))
    unit.blockLookups[128] = unit.byteLookup = "llvm.x86.ssse3.pshuf.b.128";
  if (has("+avx2"))
    unit.blockLookups[256] = "llvm.x86.avx2.pshuf.b";
  if (has("+avx512bw")) {
    unit.blockLookups[512] = "llvm.x86.avx512.pshuf.b.512";
    unit.floatLookup = "llvm.x86.avx512.permvar.sf.512";
  }
  return unit;
}

VectorUnit VectorUnit::neon() {
  // Loads and stores often go in pairs, as one instruction.
  return {.shuffles = {std::begin(kNeonShuffles), std::end(kNeonShuffles)},
          .narrowestBits = 64,
          .loadCost = 7,
          .storeCost = 8,
          .oddOffsetCost = 4,
          .maxFields = 4,
          .blockLookups = {{128, "llvm.aarch64.neon.tbl1"}}};
}

VectorUnit VectorUnit::sve() {
  VectorUnit unit = neon();
  unit.repeatBlock = "llvm.aarch64.sve.dupq.lane";
  return unit;
}

VectorUnit VectorUnit::riscv() {
  return {.shuffles = {std::begin(kRiscVShuffles), std::end(kRiscVShuffles)},
          .narrowestBits = 64,
          .maxFields = 4};
}

VectorUnit VectorUnit::spirv() {
  // A GPU holds each lane in a register of its own, so a shuffle only renames them. An access at an
  // odd offset falls apart into one for each lane.
  return {.shuffles = {{"OpVectorShuffle", "", Permute2, {8, 64}, {16, 256}, kAll, false, 1, 0}},
          .narrowestBits = 16,
          .blockBits = 256,
          .maxLanes = 4,
          .oddOffsetCost = 3 * kInstructionCost,
          .mergesShuffles = false};
}

} // namespace pleat

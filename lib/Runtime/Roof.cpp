#include "Runtime/Roof.h"

#include "Runtime/Bench.h"
#include "Support/Elements.h"
#include "Support/Steps.h"
#include "Target/Core.h"

#include "llvm/Support/FormatVariadic.h"

#include <unistd.h>

using namespace llvm;

namespace pleat {
namespace {

constexpr double kSecondsForEach = 0.015;
/// Each thread's work in a call takes about a millisecond, and hides the cost of starting it.
constexpr int64_t kChainSteps = 100'000, kStreamedBytes = 16 << 20;
constexpr int64_t kLeastBytes = 16 << 10, kMostBytes = 1 << 30;
/// The registers that chains of arithmetic take. A longer vector would lie in memory.
constexpr int64_t kChains = 12, kMostLanes = 512;
constexpr int64_t kRows = 192, kColumns = 192, kDepth = 512;

// The first size of each argument is the count of threads, and `!v` is a vector of `!e`.

/// Two operations for each element of each step.
constexpr const char *kChainProgram = R"(
func.func @f(%m: memref<?x?x!e>) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %threads = memref.dim %m, %c0 : memref<?x?x!e>
  scf.parallel (%t) = (%c0) to (%threads) step (%c1) {{
    %first = vector.load %m[%t, %c0] : memref<?x?x!e>, !v
    %x = memref.load %m[%t, %c0] : memref<?x?x!e>
    %y = memref.load %m[%t, %c1] : memref<?x?x!e>
    %a = vector.broadcast %x : !e to !v
    %b = vector.broadcast %y : !e to !v
    %steps = arith.constant {2} : index
    %last = scf.for %i = %c0 to %steps step %c1 iter_args(%sum = %first) -> !v {{
      %product = arith.{0} %sum, %a : !v
      %next = arith.{1} %product, %b : !v
      scf.yield %next : !v
    }
    vector.store %last, %m[%t, %c0] : memref<?x?x!e>, !v
  }
  return
})";

/// The scheduler knows the target's dot products and matrix tiles.
constexpr const char *kProducts = R"(
!a = memref<?x{0}x{2}x!e>
!b = memref<?x{2}x{1}x!e>
!c = memref<?x{0}x{1}x{3}>
func.func @f(%a: !a, %b: !b, %c: !c) {{
  linalg.batch_matmul ins(%a, %b : !a, !b) outs(%c : !c)
  return
})";

/// Reads three streams, and reads or writes a fourth.
constexpr const char *kStreams = R"(
!m = memref<?x4x?x!e>
func.func @f(%m: !m, %rounds: index) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %lanes = arith.constant {0} : index
  %zero = arith.constant dense<0> : !v
  %threads = memref.dim %m, %c0 : !m
  %length = memref.dim %m, %c2 : !m
  scf.parallel (%t) = (%c0) to (%threads) step (%c1) {{
    scf.for %round = %c0 to %rounds step %c1 {{
      %all = scf.for %i = %c0 to %length step %lanes iter_args(%sofar = %zero) -> !v {{
        %a = vector.load %m[%t, %c0, %i] : !m, !v
        %b = vector.load %m[%t, %c1, %i] : !m, !v
        %c = vector.load %m[%t, %c2, %i] : !m, !v
        %ab = arith.xori %a, %b : !v
        %abc = arith.xori %ab, %c : !v
        {1}
      }
      vector.store %all, %m[%t, %c3, %c0] : !m, !v
    }
  }
  return
})";
constexpr const char *kFourthStreams[] = {R"(
        %d = vector.load %m[%t, %c3, %i] : !m, !v
        %abcd = arith.xori %abc, %d : !v
        %next = arith.ori %sofar, %abcd : !v
        scf.yield %next : !v)",
                                          R"(
        vector.store %abc, %m[%t, %c3, %i] : !m, !v
        scf.yield %sofar : !v)"};

/// The type whose roof stands for that of `type`, or null.
mlir::Type typeToMeasure(mlir::Type type) {
  if (!type || !type.isIntOrFloat() || type.getIntOrFloatBitWidth() > 64)
    return {};
  mlir::Builder b(type.getContext());
  if (type.isInteger())
    return b.getIntegerType(8 * bytesOf(type));
  return type.isF64() || type.isF16() ? type : b.getF32Type();
}

class RoofMeter {
public:
  RoofMeter(const Target &target, int64_t threads) : target(target), threads(threads) {}

  /// Of multiply-adds, or of cheap operations on integers.
  Expected<Roof> ofArithmetic(mlir::Type type);
  Expected<Roof> ofIntegerProducts(mlir::Type factor);
  Expected<Roof> ofBytes(double workingSet);

private:
  Expected<Artifact> compile(StringRef element, int64_t lanes, const std::string &program) const;
  Error race(const Artifact &artifact, int64_t length, int64_t rounds, double work,
             Roof &roof) const;
  Error raceProducts(mlir::Type factor, StringRef sum, Roof &roof) const;
  StringRef nameLevel(int64_t bytes) const;

  const Target &target;
  int64_t threads;
  DenseMap<mlir::Type, Roof> byType, byFactor;
  DenseMap<int64_t, Roof> bySize;
  std::vector<Artifact> streams;
};

Expected<Artifact> RoofMeter::compile(StringRef element, int64_t lanes,
                                      const std::string &program) const {
  Compiler compiler(
      {.codegen = {.target = target, .threads = static_cast<int>(threads), .checkBounds = false}},
      errs());
  std::string text = formatv("!e = {0}\n!v = vector<{1}x!e>{2}", element, lanes, program);
  if (Error error = compiler.load(MemoryBuffer::getMemBufferCopy(text, "roof")))
    return error;
  return compiler.compile(Format::Jit);
}

/// Raises `roof` to the best rate of a function in which each thread does `work`. Its arguments
/// take `length` for a dynamic last size, and `rounds` for a scalar.
Error RoofMeter::race(const Artifact &artifact, int64_t length, int64_t rounds, double work,
                      Roof &roof) const {
  std::vector<Array> arguments;
  for (Operand operand : artifact.functions.front().arguments) {
    if (!operand.shape.empty())
      operand.shape.front() = threads;
    replace(operand.shape, Operand::kDynamic, length);
    Expected<Array> array = Array::allocate(operand.element, operand.shape);
    if (!array)
      return array.takeError();
    MutableArrayRef<char> bytes = arguments.emplace_back(std::move(*array)).bytes();
    // Until they are written, all pages are the same one.
    fill(bytes, 0);
    if (operand.shape.empty())
      std::memcpy(bytes.data(), &rounds, sizeof(rounds));
  }
  Expected<std::unique_ptr<Kernel>> kernel = Kernel::load(artifact, std::move(arguments));
  if (!kernel)
    return kernel.takeError();
  return sampleCalls([&](int64_t calls) { return (*kernel)->time(calls); }, kSecondsForEach,
                     [&](int64_t calls, double seconds) {
                       roof.rate = std::max(roof.rate,
                                            static_cast<double>(threads * calls) * work / seconds);
                     });
}

Expected<Roof> RoofMeter::ofArithmetic(mlir::Type type) {
  auto [known, isNew] = byType.try_emplace(type, Roof{spell(type)});
  Roof &roof = known->second;
  if (!isNew)
    return roof;
  bool isInteger = type.isInteger();
  // Most CPUs compute f16 as f32. Where one does better, the product shows it.
  std::string element = type.isF16() ? "f32" : roof.name;
  int64_t lanes =
      std::min(kChains * target.vectorBits / (type.isF16() ? 32 : 8 * bytesOf(type)), kMostLanes);
  Expected<Artifact> chains = compile(element, lanes,
                                      formatv(kChainProgram, isInteger ? "xori" : "mulf",
                                              isInteger ? "addi" : "addf", kChainSteps));
  if (!chains)
    return chains.takeError();
  // The threads' rows are far apart.
  if (Error error = race(*chains, 4 * lanes, 1, static_cast<double>(2 * lanes * kChainSteps), roof))
    return error;
  if (type.isF16() || (!isInteger && target.scalableBits))
    if (Error error = raceProducts(type, roof.name, roof))
      return error;
  return roof;
}

Error RoofMeter::raceProducts(mlir::Type factor, StringRef sum, Roof &roof) const {
  Expected<Artifact> products =
      compile(spell(factor), 1, formatv(kProducts, kRows, kColumns, kDepth, sum));
  return products ? race(*products, 0, 0, 2.0 * kRows * kColumns * kDepth, roof)
                  : products.takeError();
}

Expected<Roof> RoofMeter::ofIntegerProducts(mlir::Type factor) {
  auto [known, isNew] = byFactor.try_emplace(factor, Roof{spell(factor) + " products"});
  Roof &roof = known->second;
  if (!isNew)
    return roof;
  // A dot product takes its turns at the multipliers that floats use.
  Expected<Roof> floats = ofArithmetic(mlir::Float32Type::get(factor.getContext()));
  if (!floats)
    return floats.takeError();
  for (const MultiplyInstruction &row : target.core->multiplies)
    if (row.first.kind != NumberKind::Float && row.first.bits >= 8 * bytesOf(factor) &&
        (row.registerBits <= 0 || row.registerBits == target.vectorBits))
      roof.rate = std::max(roof.rate, floats->rate * row.countFields() / row.cost);
  if (Error error = raceProducts(factor, bytesOf(factor) < 8 ? "i32" : "i64", roof))
    return error;
  return roof;
}

StringRef RoofMeter::nameLevel(int64_t bytes) const {
  if (bytes <= threads * target.l2Bytes)
    return bytes <= threads * target.l1Bytes ? "L1" : "L2";
  return bytes < sysconf(_SC_LEVEL3_CACHE_SIZE) ? "L3" : "memory";
}

Expected<Roof> RoofMeter::ofBytes(double workingSet) {
  // Fewer bytes are never slower, so the power of two below is a bound.
  auto share = static_cast<int64_t>(
      bit_floor(static_cast<uint64_t>(std::min<double>(workingSet, kMostBytes)) / threads));
  share = std::max(share, kLeastBytes);
  auto [known, isNew] = bySize.try_emplace(share, Roof{nameLevel(share * threads).str(), true});
  Roof &roof = known->second;
  if (!isNew)
    return roof;
  int64_t lanes = 4 * target.vectorBits / 32, rounds = std::max<int64_t>(kStreamedBytes / share, 1);
  for (auto [number, fourth] : enumerate(kFourthStreams)) {
    if (streams.size() == number)
      if (Error error = compile("i32", lanes, formatv(kStreams, lanes, fourth))
                            .moveInto(streams.emplace_back()))
        return error;
    if (Error error =
            race(streams[number], share / 16, rounds, static_cast<double>(share * rounds), roof))
      return error;
  }
  return roof;
}

} // namespace

Error measureRoofs(Profile &profile, const Target &target, Callee &callee) {
  std::map<int, double> copyRates;
  RoofMeter meter(target, profile.threads);
  for (GroupProfile &group : profile.groups) {
    if (group.isRough || group.bytes == 0)
      continue;
    if (target.device) {
      auto [known, isNew] = copyRates.try_emplace(std::ilogb(group.bytes / group.calls));
      if (isNew)
        if (Error error = callee.measureCopyRate(std::exp2(known->first)).moveInto(known->second))
          return error;
      group.roof = {known->second > 0 ? "copy" : "", true, known->second};
      continue;
    }
    if (Error error = meter.ofBytes(group.bytes / group.calls).moveInto(group.roof))
      return error;
    mlir::Type type = typeToMeasure(group.report.arithmetic);
    if (!type || group.operations == 0)
      continue;
    Expected<Roof> peak =
        group.report.sumsIntegerProducts ? meter.ofIntegerProducts(type) : meter.ofArithmetic(type);
    if (!peak)
      return peak.takeError();
    if (group.operations / peak->rate > group.bytes / group.roof.rate)
      group.roof = *peak;
  }
  return Error::success();
}

} // namespace pleat

#include "ABI/Json.h"
#include "Dialect/Device/Ops.h"
#include "Dispatch/Aliases.h"
#include "Dispatch/Buffers.h"
#include "Dispatch/Steps.h"
#include "Support/DeadOps.h"
#include "Support/Kernels.h"
#include "Support/Sorting.h"
#include "Support/Steps.h"

#include <set>

using namespace mlir;
namespace json = llvm::json;

namespace pleat::dispatch {
namespace {

using Triple = std::array<int32_t, 3>;

/// The part of a function's name that its kernels' names repeat.
constexpr size_t kLongestPrefix = 32;

std::array<Value, 3> listOf(gpu::KernelDim3 values) { return {values.x, values.y, values.z}; }

int64_t sharedBytesOf(ArrayRef<BlockArgument> attributions) {
  int64_t bytes = 0;
  for (Value memory : attributions)
    bytes += cast<MemRefType>(memory.getType()).getNumElements() * elementBytesOf(memory);
  return bytes;
}

LogicalResult checkLimits(gpu::LaunchOp launch, const Triple &size, const Device &device) {
  auto exceeds = [&](int64_t needed, int64_t limit, StringRef name) {
    if (needed > limit)
      emitError(launch.getLoc()) << "this kernel needs a " << name << " of " << needed
                                 << ", but the device's is " << limit;
    return needed > limit;
  };
  for (auto [needed, limit] : llvm::zip_equal(size, device.maxWorkgroupSize))
    if (exceeds(needed, limit, "maxComputeWorkGroupSize"))
      return failure();
  return failure(
      exceeds(llvm::product_of(size), device.maxInvocations, "maxComputeWorkGroupInvocations") ||
      exceeds(sharedBytesOf(launch.getWorkgroupAttributions()), device.sharedMemoryBytes,
              "maxComputeSharedMemorySize"));
}

gpu::GPUFuncOp makeKernel(ImplicitLocOpBuilder &b, TypeRange arguments, TypeRange shared,
                          const Triple &size) {
  auto kernel = gpu::GPUFuncOp::create(b, "kernel", b.getFunctionType(arguments, {}), shared);
  kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
  kernel.setKnownBlockSize(size);
  b.setInsertionPointToEnd(&kernel.front());
  b.setInsertionPoint(gpu::ReturnOp::create(b));
  return kernel;
}

bool usesSubgroups(Operation *code) {
  return anyOp(code, [](Operation *op) {
    return isa<gpu::SubgroupReduceOp, gpu::ShuffleOp, pleat::device::MatrixMultiplyOp>(op);
  });
}

/// Maps the launch's ids and sizes to ops that give them in a kernel.
void mapIds(ImplicitLocOpBuilder &b, gpu::LaunchOp launch, const Triple &size, int subgroupSize,
            IRMapping &mapping) {
  for (unsigned axis = 0; axis < 3; ++axis) {
    auto dimension = static_cast<gpu::Dimension>(axis);
    mapping.map(listOf(launch.getBlockIds())[axis], gpu::BlockIdOp::create(b, dimension));
    mapping.map(listOf(launch.getThreadIds())[axis], gpu::ThreadIdOp::create(b, dimension));
    mapping.map(listOf(launch.getGridSize())[axis], gpu::GridDimOp::create(b, dimension));
    mapping.map(listOf(launch.getBlockSize())[axis], arith::ConstantIndexOp::create(b, size[axis]));
  }
  // Vulkan does not say which invocations form a subgroup, so they are numbered by that.
  if (usesSubgroups(launch)) {
    Value first = arith::MulIOp::create(b, gpu::SubgroupIdOp::create(b, IntegerAttr()),
                                        arith::ConstantIndexOp::create(b, subgroupSize));
    mapping.map(launch.getThreadIds().x,
                arith::AddIOp::create(b, first, gpu::LaneIdOp::create(b, IntegerAttr())));
  }
}

std::string makeName(StringRef function, size_t number) {
  std::string name = function.take_front(kLongestPrefix).str();
  std::ranges::replace_if(name, std::not_fn(llvm::isAlnum), '_');
  return name + "_" + std::to_string(number);
}

} // namespace

KernelOutliner::KernelOutliner(ModuleOp module, const Device &device) : device(device) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  kernels = gpu::GPUModuleOp::create(b, "pleat.kernels");
}

LogicalResult KernelOutliner::outline(gpu::LaunchOp launch, StringRef function) {
  Triple size{};
  for (auto [known, value] : llvm::zip_equal(size, listOf(launch.getBlockSizeOperandValues())))
    known = static_cast<int32_t>(getConstantIntValue(value).value());
  if (failed(checkLimits(launch, size, device)))
    return failure();

  SetVector<Value> captured = findCaptured(launch.getBody());
  SmallVector<Value> operands = llvm::filter_to_vector(captured, std::not_fn(isConstant));
  sortBy(operands, std::not_fn(isMemRef));

  auto b = ImplicitLocOpBuilder::atBlockEnd(launch.getLoc(), kernels.getBody());
  gpu::GPUFuncOp kernel =
      makeKernel(b, ValueRange(operands).getTypes(),
                 ValueRange(launch.getWorkgroupAttributions()).getTypes(), size);
  if (llvm::all_of(listOf(launch.getGridSizeOperandValues()),
                   [](Value count) { return isOneInteger(count); }))
    kernel.setKnownGridSize(ArrayRef<int32_t>{1, 1, 1});
  SmallVector<Value> buffers = llvm::filter_to_vector(operands, isMemRef);
  if (llvm::any_of(buffers, [&](Value buffer) { return mayAlias(launch, buffer, buffers); }))
    kernel->setAttr(kMayAliasTag, b.getUnitAttr());
  IRMapping mapping;
  mapping.map(operands, kernel.getArguments());
  mapping.map(launch.getWorkgroupAttributions(), kernel.getWorkgroupAttributions());
  mapIds(b, launch, size, device.subgroupSize, mapping);
  for (Value constant : llvm::make_filter_range(captured, isConstant))
    b.clone(*constant.getDefiningOp(), mapping);
  for (Operation &op : launch.getBody().front().without_terminator())
    b.clone(op, mapping);
  eraseDeadOps(kernel);

  std::string code;
  llvm::raw_string_ostream os(code);
  kernel->print(os, OpPrintingFlags().useLocalScope().assumeVerified());
  auto [place, isNew] = byCode.try_emplace(code, kernel);
  if (isNew)
    kernel.setName(makeName(function, byCode.size() - 1));
  else
    kernel.erase();

  b.setInsertionPoint(launch);
  gpu::LaunchFuncOp::create(b, place->second, launch.getGridSizeOperandValues(),
                            launch.getBlockSizeOperandValues(), Value(), operands);
  launch.erase();
  return success();
}

void KernelOutliner::describe(json::Object &description) {
  // A module without an entry point is not valid.
  if (byCode.empty()) {
    auto b = ImplicitLocOpBuilder::atBlockEnd(kernels.getLoc(), kernels.getBody());
    makeKernel(b, {}, {}, {1, 1, 1}).setName("nothing");
  }
  json::Array described;
  Triple largest{};
  int64_t invocations = 0, sharedBytes = 0, mostBindings = 0, mostWords = 0;
  for (auto kernel : kernels.getOps<gpu::GPUFuncOp>()) {
    json::Array bindings;
    for (Value argument : kernel.getArguments().take_front(kernel.getNumArguments())) {
      if (!isMemRef(argument))
        continue;
      Usage access = findUsage(argument, kernel);
      bindings.push_back(!access.writes ? "read" : access.reads ? "read_write" : "write");
    }
    ArrayRef<int32_t> size = *kernel.getKnownBlockSize();
    int64_t words = kernel.getNumArguments() - std::ssize(bindings);
    for (auto [most, one] : llvm::zip_equal(largest, size))
      most = std::max(most, one);
    invocations = std::max<int64_t>(invocations, llvm::product_of(size));
    sharedBytes = std::max(sharedBytes, sharedBytesOf(kernel.getWorkgroupAttributions()));
    mostBindings = std::max(mostBindings, std::ssize(bindings));
    mostWords = std::max(mostWords, words);
    described.push_back(json::Object{{"name", kernel.getName().str()},
                                     {"place", asUnicode(describePlace(kernel.getLoc()))},
                                     {"workgroupSize", json::Array(size)},
                                     {"bindings", std::move(bindings)},
                                     {"usesSubgroups", usesSubgroups(kernel)},
                                     {"pushConstantBytes", 4 * words}});
  }
  description["kernels"] = std::move(described);
  description["limits"] = json::Object{{"maxComputeWorkGroupSize", json::Array(largest)},
                                       {"maxComputeWorkGroupInvocations", invocations},
                                       {"maxComputeSharedMemorySize", sharedBytes},
                                       {"maxPerStageDescriptorStorageBuffers", mostBindings},
                                       {"maxPushConstantsSize", 4 * mostWords}};
  if (device.subgroupSize > 0)
    description["subgroupSize"] = device.subgroupSize;
  std::set<std::string> matrices;
  kernels.walk([&](pleat::device::MatrixMultiplyOp op) { matrices.emplace(op.getInstruction()); });
  description["matrices"] = json::Array(matrices);
  bool mustPin = !matrices.empty() || (device.hasOtherSubgroups && usesSubgroups(kernels));
  description["features"] =
      mustPin ? json::Array{"computeFullSubgroups", "subgroupSizeControl"} : json::Array();
}

} // namespace pleat::dispatch

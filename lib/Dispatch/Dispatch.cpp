#include "Dispatch/Dispatch.h"

#include "ABI/Json.h"
#include "Dispatch/Buffers.h"
#include "Dispatch/Steps.h"
#include "Support/DeadOps.h"
#include "Support/Kernels.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
namespace json = llvm::json;

namespace pleat {
namespace dispatch {

#define GEN_PASS_DEF_DISPATCHPASS
#include "pleat/Passes.h.inc"

namespace {

constexpr StringLiteral kDescriptionTag = "pleat.description";
constexpr StringLiteral kDataTag = "pleat.data";
/// A module that has weights or needs one of these is of version 2, which older hosts refuse.
constexpr StringLiteral kLaterFeatures[] = {"shaderIntegerDotProduct", "subgroupSizeControl"};

std::optional<Parameters> parametersOf(ModuleOp module) {
  return weights::hasWeights(module) ? std::optional(weights::Layout(module).listParameters())
                                     : std::nullopt;
}

LogicalResult split(ModuleOp module, const Device &device) {
  FailureOr<std::vector<HostFunction>> functions = makeHostFunctions(module);
  if (failed(functions))
    return failure();
  SymbolTable symbols(module);
  SmallVector<Operation *> before(llvm::make_pointer_range(module.getOps()));
  KernelOutliner outliner(module, device);
  weights::Layout layout(module);
  Globals globals(symbols, device, layout);
  Failures failures;
  json::Array described, preparations;
  DenseMap<int64_t, int64_t> places;
  std::vector<Signature> signatures;
  for (HostFunction &function : *functions) {
    if (failed(lowerViews(function, symbols)))
      return failure();
    simplifyHost(function.op);
    if (failed(partition(function.op)))
      return failure();
    checkIndexArguments(function);
    for (gpu::LaunchOp launch : collect<gpu::LaunchOp>(function.op)) {
      failures.lower(launch, function, device);
      if (failed(fitOperands(launch, function, device)) ||
          failed(outliner.outline(launch, function.signature.name)))
        return failure();
    }
    eraseDeadOps(function.op);
    FailureOr<json::Object> steps = describe(function, globals, device);
    if (failed(steps))
      return failure();
    if (function.step)
      places[*function.step] = std::ssize(preparations);
    else
      signatures.push_back(function.signature);
    (function.step ? preparations : described).push_back(std::move(*steps));
  }
  for (Operation *op : before)
    op->erase();

  json::Object description{{"format", "pleat-dispatch"},
                           {"signatures", describeSignatures(signatures, parametersOf(module))},
                           {"weights", globals.describeWeights(places)},
                           {"preparations", std::move(preparations)},
                           {"functions", std::move(described)},
                           {"globals", std::move(globals.described)},
                           {"failures", failures.messages}};
  outliner.describe(description);
  Builder builder(module);
  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(), builder.getUnitAttr());
  module->setAttr(
      kDescriptionTag,
      builder.getStringAttr(llvm::formatv("{0}", json::Value(std::move(description))).str()));
  module->setAttr(kDataTag, builder.getStringAttr(globals.data));
  return success();
}

/// Calls `visit` on each object in `value`.
void forEachObject(json::Value &value, function_ref<void(json::Object &)> visit) {
  if (json::Array *array = value.getAsArray()) {
    for (json::Value &each : *array)
      forEachObject(each, visit);
  } else if (json::Object *object = value.getAsObject()) {
    visit(*object);
    for (auto &field : *object)
      forEachObject(field.second, visit);
  }
}

/// To a host, the workspace of a kernel is a global that each of its dispatches binds last.
void addWorkspaces(DictionaryAttr workspaces, json::Object &description, std::string &data) {
  auto bufferOf = [](StringRef kernel) { return (kernel + "_workspace").str(); };
  for (json::Value &value : *description.getArray("kernels")) {
    json::Object &kernel = *value.getAsObject();
    auto workspace = workspaces.getAs<ArrayAttr>(*kernel.getString("name"));
    if (!workspace)
      continue;
    int64_t bytes = cast<IntegerAttr>(workspace[0]).getInt();
    StringRef constants = cast<StringAttr>(workspace[1]);
    bool isWritten = std::ssize(constants) < bytes;
    description.getArray("globals")->push_back(
        json::Object{{"buffer", bufferOf(*kernel.getString("name"))},
                     {"bytes", bytes},
                     {"dataOffset", data.size()},
                     {"dataBytes", constants.size()},
                     {"workspace", true},
                     {"writable", isWritten}});
    data += constants;
    json::Array &bindings = *kernel.getArray("bindings");
    bindings.push_back(isWritten ? "read_write" : "read");
    json::Value &most = (*description.getObject("limits"))["maxPerStageDescriptorStorageBuffers"];
    most = std::max(*most.getAsInteger(), std::ssize(bindings));
  }
  for (StringRef key : {"functions", "preparations"})
    forEachObject(description[key], [&](json::Object &step) {
      if (std::optional<StringRef> kernel = step.getString("kernel");
          kernel && workspaces.contains(*kernel))
        step.getArray("buffers")->push_back(bufferOf(*kernel));
    });
}

class DispatchPass : public impl::DispatchPassBase<DispatchPass> {
public:
  explicit DispatchPass(Device device) : device(std::move(device)) {}

  void runOnOperation() override {
    if (failed(split(getOperation(), device)))
      signalPassFailure();
  }

private:
  Device device;
};

} // namespace
} // namespace dispatch

void buildDispatchPipeline(OpPassManager &pm, const CodegenOptions &options) {
  pm.addPass(std::make_unique<dispatch::DispatchPass>(*options.target.device));
}

Dispatches takeDispatches(ModuleOp module, ArrayRef<std::string> features,
                          const llvm::StringMap<std::string> &kernels) {
  using namespace dispatch;
  json::Value description =
      llvm::cantFail(json::parse(module->getAttrOfType<StringAttr>(kDescriptionTag)));
  json::Object &fields = *description.getAsObject();
  json::Array &needed = *fields.getArray("features");
  needed.insert(needed.end(), features.begin(), features.end());
  // The harmless index that a failed test gives is outside a table that is empty.
  if (!fields.getArray("failures")->empty())
    needed.push_back("robustBufferAccess");
  bool isLater =
      !fields.getArray("weights")->empty() || llvm::any_of(kLaterFeatures, [&](StringRef name) {
        return llvm::is_contained(needed, json::Value(name));
      });
  fields["version"] = isLater ? 2 : 1;
  std::string data = module->getAttrOfType<StringAttr>(kDataTag).str();
  addWorkspaces(module->getAttrOfType<DictionaryAttr>(kWorkspacesTag), fields, data);
  for (json::Value &value : *fields.getArray("kernels")) {
    json::Object &kernel = *value.getAsObject();
    const std::string &code = kernels.at(*kernel.getString("name"));
    data.resize(llvm::alignTo(data.size(), 4));
    kernel["codeOffset"] = data.size();
    kernel["codeBytes"] = code.size();
    data += code;
  }
  fields["checksum"] = llvm::utohexstr(llvm::xxh3_64bits(data), /*LowerCase=*/true);
  uint64_t fingerprint = llvm::xxh3_64bits(llvm::formatv("{0}", description).str());
  fields["fingerprint"] = llvm::utohexstr(fingerprint, /*LowerCase=*/true, /*Width=*/16);
  Dispatches made{llvm::formatv("{0:2}\n", description), std::move(data), parametersOf(module)};
  if (made.parameters)
    made.parameters->fingerprint = fingerprint;
  return made;
}

} // namespace pleat

#include "Dispatch/Dispatch.h"

#include "Dispatch/Buffers.h"
#include "Dispatch/Steps.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
namespace json = llvm::json;

namespace pleat {
namespace {

using namespace dispatch;

constexpr StringLiteral kDescriptionTag = "pleat.description";
constexpr StringLiteral kDataTag = "pleat.data";
/// A host that knows this version can run the description.
constexpr int kFormatVersion = 1;

LogicalResult split(ModuleOp module, const Device &device) {
  FailureOr<std::vector<HostFunction>> functions = makeHostFunctions(module);
  if (failed(functions))
    return failure();
  SymbolTable symbols(module);
  SmallVector<Operation *> before(llvm::make_pointer_range(module.getOps()));
  Outliner outliner(module, device);
  Globals globals(symbols, device);
  Failures failures;
  json::Array described;
  for (HostFunction &function : *functions) {
    if (failed(lowerViews(function, symbols)) || failed(partition(function.op)))
      return failure();
    for (gpu::LaunchOp launch : collect<gpu::LaunchOp>(function.op)) {
      failures.lower(launch, function, device);
      if (failed(fitOperands(launch, device)) ||
          failed(outliner.outline(launch, function.signature.name)))
        return failure();
    }
    eraseDeadOps(function.op);
    FailureOr<json::Object> steps = describe(function, globals, device);
    if (failed(steps))
      return failure();
    described.push_back(std::move(*steps));
  }
  for (Operation *op : before)
    op->erase();

  json::Object description{{"format", "pleat-dispatch"},
                           {"version", kFormatVersion},
                           {"functions", std::move(described)},
                           {"globals", std::move(globals.described)},
                           {"failures", failures.messages}};
  outliner.describe(description);
  Builder builder(module);
  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(), builder.getUnitAttr());
  module->setAttr(kDescriptionTag,
                  builder.getStringAttr(spell(json::Value(std::move(description)))));
  module->setAttr(kDataTag, builder.getStringAttr(globals.data));
  return success();
}

class DispatchPass : public PassWrapper<DispatchPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(DispatchPass)

  explicit DispatchPass(const Device &device) : device(device) {}

  StringRef getName() const override { return "Dispatch"; }

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<affine::AffineDialect, arith::ArithDialect, cf::ControlFlowDialect,
                    complex::ComplexDialect, func::FuncDialect, gpu::GPUDialect,
                    memref::MemRefDialect, scf::SCFDialect, ub::UBDialect, vector::VectorDialect>();
  }

  void runOnOperation() override {
    if (failed(split(getOperation(), device)))
      signalPassFailure();
  }

private:
  Device device;
};

} // namespace

void buildDispatchPipeline(OpPassManager &pm, const CodegenOptions &options) {
  pm.addPass(std::make_unique<DispatchPass>(*options.target.device));
}

Dispatches takeDispatches(ModuleOp module, ArrayRef<std::string> features) {
  json::Value description =
      llvm::cantFail(json::parse(module->getAttrOfType<StringAttr>(kDescriptionTag)));
  json::Object &fields = *description.getAsObject();
  json::Array needed(features);
  // A kernel goes on after it has failed, perhaps outside its buffers.
  if (!fields.getArray("failures")->empty())
    needed.push_back("robustBufferAccess");
  fields["features"] = std::move(needed);
  return {llvm::formatv("{0:2}\n", description), module->getAttrOfType<StringAttr>(kDataTag).str()};
}

} // namespace pleat

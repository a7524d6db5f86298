#include "Spirv/Spirv.h"

#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Target/SPIRV/Serialization.h"

#include <set>

using namespace mlir;
using spirv::Capability;

namespace pleat {
namespace {

constexpr std::pair<Capability, StringLiteral> kFeatures[] = {
    {Capability::Float16, "shaderFloat16"},
    {Capability::Float64, "shaderFloat64"},
    {Capability::Int8, "shaderInt8"},
    {Capability::Int16, "shaderInt16"},
    {Capability::Int64, "shaderInt64"},
    {Capability::StorageBuffer8BitAccess, "storageBuffer8BitAccess"},
    {Capability::StorageBuffer16BitAccess, "storageBuffer16BitAccess"},
    {Capability::GroupNonUniformArithmetic, "VK_SUBGROUP_FEATURE_ARITHMETIC_BIT"},
    {Capability::GroupNonUniformShuffle, "VK_SUBGROUP_FEATURE_SHUFFLE_BIT"},
    {Capability::DotProduct, "shaderIntegerDotProduct"},
    {Capability::CooperativeMatrixKHR, "cooperativeMatrix"},
    {Capability::VulkanMemoryModel, "vulkanMemoryModel"},
    {Capability::BFloat16TypeKHR, "shaderBFloat16Type"},
    {Capability::BFloat16CooperativeMatrixKHR, "shaderBFloat16CooperativeMatrix"},
};

std::vector<std::string> findFeatures(spirv::ModuleOp module) {
  std::set<std::string> features;
  for (auto [capability, name] : kFeatures)
    if (llvm::is_contained(module.getVceTriple()->getCapabilities(), capability))
      features.emplace(name);
  // Vulkan names a float control after its mode and its width.
  for (auto mode : module.getOps<spirv::ExecutionModeOp>())
    if (mode.getExecutionMode() != spirv::ExecutionMode::LocalSize)
      features.insert(("shader" + stringifyEnum(mode.getExecutionMode()) + "Float" +
                       Twine(cast<IntegerAttr>(mode.getValues()[0]).getInt()))
                          .str());
  module.walk([&](Operation *op) {
    if (op->getName().stripDialect().starts_with("GroupNonUniform") &&
        getElementTypeOrSelf(op->getResult(0)).isInteger(64))
      features.emplace("shaderSubgroupExtendedTypes");
  });
  return {features.begin(), features.end()};
}

llvm::Error serialize(spirv::ModuleOp module, std::string &bytes) {
  SmallVector<uint32_t, 0> words;
  if (failed(spirv::serialize(module, words)))
    return llvm::createStringError("cannot serialize the SPIR-V module");
  bytes.assign(reinterpret_cast<const char *>(words.data()), words.size_in_bytes());
  return llvm::Error::success();
}

/// Moves one entry point to a module of its own. Its modes are the ops that follow it.
OwningOpRef<spirv::ModuleOp> takeOut(spirv::EntryPointOp entry, const SymbolTable &symbols) {
  OwningOpRef<spirv::ModuleOp> part(cast<spirv::ModuleOp>(symbols.getOp()->cloneWithoutRegions()));
  Block &body = part->getRegion().emplaceBlock();
  for (auto variable : entry.getInterface().getAsRange<FlatSymbolRefAttr>())
    body.push_back(symbols.lookup(variable.getAttr())->clone());
  symbols.lookup(entry.getFn())->moveBefore(&body, body.end());
  SmallVector<Operation *> ops{entry};
  while (isa_and_present<spirv::ExecutionModeOp>(ops.back()->getNextNode()))
    ops.push_back(ops.back()->getNextNode());
  for (Operation *op : ops)
    op->moveBefore(&body, body.end());
  return part;
}

} // namespace

llvm::Expected<SpirvBinary> serializeSpirv(ModuleOp module, bool keepsWhole) {
  spirv::ModuleOp whole = *module.getOps<spirv::ModuleOp>().begin();
  SpirvBinary binary{.features = findFeatures(whole)};
  if (llvm::Error error = keepsWhole ? serialize(whole, binary.bytes) : llvm::Error::success())
    return error;
  SymbolTable symbols(whole);
  for (spirv::EntryPointOp entry : llvm::to_vector(whole.getOps<spirv::EntryPointOp>())) {
    std::string &bytes = binary.kernels[entry.getFn()];
    if (llvm::Error error = serialize(*takeOut(entry, symbols), bytes))
      return error;
  }
  return binary;
}

} // namespace pleat

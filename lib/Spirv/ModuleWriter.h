#ifndef PLEAT_SPIRV_MODULEWRITER_H
#define PLEAT_SPIRV_MODULEWRITER_H

#include "Spirv/Steps.h"

#include "mlir/Dialect/SPIRV/IR/SPIRVAttributes.h"
#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringSet.h"

#include <set>

namespace pleat::vulkan {

/// Builds the ops of the SPIR-V dialect by name, as their header would triple the time to compile
/// each file. It keeps the declarations of one entry point at a time, and notes what they all need.
class ModuleWriter : public mlir::ImplicitLocOpBuilder {
public:
  using Attributes = llvm::ArrayRef<mlir::NamedAttribute>;

  ModuleWriter(mlir::Operation *before, llvm::ArrayRef<Kernel> kernels, const Device &device);

  void beginFunction(const Kernel &kernel);
  void endFunction(const Kernel &kernel);
  mlir::Operation *finish();

  /// Gives the result, if `type` is not null.
  mlir::Value emit(const llvm::Twine &name, mlir::Type type, mlir::ValueRange operands,
                   Attributes attributes = {});

  /// The type that carries `type`, or else an error that names what the device lacks.
  mlir::FailureOr<mlir::Type> findCarrier(mlir::Type type);
  void require(mlir::spirv::Capability capability) { capabilities.insert(capability); }
  void require(mlir::spirv::Extension extension) { extensions.insert(extension); }

  mlir::Value constant(mlir::Type type, mlir::Attribute value);
  /// A scalar or vector with the same bits in each lane.
  mlir::Value integer(mlir::Type type, int64_t value);

  mlir::Value variable(mlir::Type type, mlir::Value start = {});
  mlir::Value declare(const Window &window);
  /// Loads each from the block of push constants.
  mlir::FailureOr<llvm::SmallVector<mlir::Value>> pushConstants(mlir::TypeRange types);
  mlir::Value builtIn(llvm::StringRef name, mlir::Type type);

  mlir::Value pointTo(mlir::Value base, mlir::ValueRange indices, mlir::Type type);
  mlir::Value load(mlir::Value pointer);
  void store(mlir::Value pointer, mlir::Value value);

  void choose(mlir::Value condition, llvm::function_ref<void()> then,
              llvm::function_ref<void()> otherwise);
  /// Runs `test`, and then `body`, for as long as `test` gives true.
  void loop(llvm::function_ref<mlir::Value()> test, llvm::function_ref<void()> body);

  /// What an access of `pointer` must say of itself, as the attribute `name`.
  llvm::SmallVector<mlir::NamedAttribute> describeAccess(mlir::Value pointer, llvm::StringRef name);

  const Device &device;
  /// Matrices need it. What invocations share must then say so.
  const bool hasVulkanMemoryModel;

private:
  mlir::Type findMatrixCarrier(mlir::Type type);
  mlir::Operation *build(const llvm::Twine &name, mlir::TypeRange types, mlir::ValueRange operands,
                         Attributes attributes, mlir::BlockRange successors = {}, int blocks = 0);
  void jump(mlir::Block *to);
  void fork(mlir::Value condition, mlir::Block *then, mlir::Block *otherwise);
  mlir::Value global(mlir::Type type, mlir::spirv::StorageClass storage, llvm::StringRef role,
                     Attributes attributes = {});
  mlir::Value addressOf(mlir::Attribute name, mlir::Type pointer);
  mlir::Value share(mlir::Type array);
  void setMode(const Kernel &kernel, mlir::spirv::ExecutionMode mode,
               llvm::ArrayRef<int32_t> values);

  mlir::Operation *module = nullptr;
  mlir::Operation *function = nullptr;
  /// Ends the function's first block, which holds its constants and variables.
  mlir::Operation *prologueEnd = nullptr;
  llvm::StringSet<> names;
  std::set<mlir::spirv::Capability> capabilities{mlir::spirv::Capability::Shader};
  std::set<mlir::spirv::Extension> extensions;
  /// The names of the arrays in shared memory, by their types.
  llvm::DenseMap<mlir::Type, llvm::SmallVector<mlir::Attribute>> shared;
  llvm::SmallVector<mlir::Attribute> interface;
  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
  llvm::StringMap<mlir::Value> builtIns;
  std::set<int32_t> floatWidths;
};

} // namespace pleat::vulkan

#endif // PLEAT_SPIRV_MODULEWRITER_H

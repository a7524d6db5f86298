#include "Spirv/ModuleWriter.h"

#include "Dialect/Device/Ops.h"
#include "Spirv/KernelAccess.h"
#include "Spirv/KernelBuilder.h"
#include "Support/Ops.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using spirv::Capability;
using spirv::StorageClass;

namespace pleat::vulkan {

ModuleWriter::ModuleWriter(Operation *before, ArrayRef<Kernel> kernels, const Device &device)
    : ImplicitLocOpBuilder(before->getLoc(), before), device(device),
      hasVulkanMemoryModel(anyOp(before, [](pleat::device::MatrixMultiplyOp) { return true; })) {
  if (hasVulkanMemoryModel)
    require(Capability::VulkanMemoryModel);
  module = build(
      "module", {}, {},
      {{"addressing_model", getAttr<spirv::AddressingModelAttr>(spirv::AddressingModel::Logical)},
       {"memory_model",
        getAttr<spirv::MemoryModelAttr>(hasVulkanMemoryModel ? spirv::MemoryModel::Vulkan
                                                             : spirv::MemoryModel::GLSL450)}},
      {}, /*blocks=*/1);
  for (const Kernel &kernel : kernels)
    names.insert(SymbolTable::getSymbolName(kernel.function));
}

Operation *ModuleWriter::build(const Twine &name, TypeRange types, ValueRange operands,
                               Attributes attributes, BlockRange successors, int blocks) {
  OperationState state(getLoc(), ("spirv." + name).str(), operands, types, attributes, successors);
  if (Region *region = blocks > 0 ? state.addRegion() : nullptr)
    for (; blocks > 0; --blocks)
      region->emplaceBlock();
  return OpBuilder::create(state);
}

Value ModuleWriter::emit(const Twine &name, Type type, ValueRange operands, Attributes attributes) {
  Operation *op = build(name, type ? TypeRange(ArrayRef(type)) : TypeRange(), operands, attributes);
  return type ? op->getResult(0) : Value();
}

void ModuleWriter::beginFunction(const Kernel &kernel) {
  setLoc(kernel.function->getLoc());
  setInsertionPointToEnd(&module->getRegion(0).front());
  function = build(
      "func", {}, {},
      {{"sym_name", SymbolTable::getSymbolName(kernel.function)},
       {"function_type", TypeAttr::get(getFunctionType({}, {}))},
       {"function_control", getAttr<spirv::FunctionControlAttr>(spirv::FunctionControl::None)}},
      {}, /*blocks=*/2);
  Region &body = function->getRegion(0);
  setInsertionPointToEnd(&body.front());
  jump(&body.back());
  prologueEnd = &body.front().back();
  setInsertionPointToEnd(&body.back());
  interface.clear();
  constants.clear();
  builtIns.clear();
  floatWidths.clear();
}

void ModuleWriter::setMode(const Kernel &kernel, spirv::ExecutionMode mode,
                           ArrayRef<int32_t> values) {
  emit("ExecutionMode", {}, {},
       {{"fn", SymbolRefAttr::get(kernel.function)},
        {"execution_mode", getAttr<spirv::ExecutionModeAttr>(mode)},
        {"values", getI32ArrayAttr(values)}});
}

void ModuleWriter::endFunction(const Kernel &kernel) {
  using Mode = spirv::ExecutionMode;
  emit("Return", {}, {});
  setInsertionPointAfter(function);
  emit("EntryPoint", {}, {},
       {{"execution_model", getAttr<spirv::ExecutionModelAttr>(spirv::ExecutionModel::GLCompute)},
        {"fn", SymbolRefAttr::get(kernel.function)},
        {"interface", getArrayAttr(interface)}});
  setMode(kernel, Mode::LocalSize, kernel.blockSize);
  for (int32_t width : floatWidths) {
    FloatControls has = width == 16   ? device.float16
                        : width == 32 ? device.float32
                                      : device.float64;
    for (auto [isThere, mode, capability] :
         {std::tuple(has.keepsSpecials, Mode::SignedZeroInfNanPreserve,
                     Capability::SignedZeroInfNanPreserve),
          std::tuple(has.keepsDenormals, Mode::DenormPreserve, Capability::DenormPreserve),
          std::tuple(has.roundsToEven, Mode::RoundingModeRTE, Capability::RoundingModeRTE)}) {
      if (!isThere)
        continue;
      require(capability);
      setMode(kernel, mode, width);
    }
  }
}

Operation *ModuleWriter::finish() {
  module->setAttr("vce_triple",
                  spirv::VerCapExtAttr::get(spirv::Version::V_1_5, llvm::to_vector(capabilities),
                                            llvm::to_vector(extensions), getContext()));
  return module;
}

Type ModuleWriter::findMatrixCarrier(Type type) {
  auto matrix = cast<pleat::device::MatrixType>(type);
  require(Capability::CooperativeMatrixKHR);
  require(spirv::Extension::SPV_KHR_cooperative_matrix);
  Type element = matrix.getElement();
  if (element.isBF16()) {
    require(Capability::BFloat16TypeKHR);
    require(Capability::BFloat16CooperativeMatrixKHR);
    require(spirv::Extension::SPV_KHR_bfloat16);
  } else if (element.isF16()) {
    require(Capability::Float16);
  } else if (element.isInteger(8)) {
    // Each multiplication tells the signs.
    require(Capability::Int8);
    element = getI8Type();
  }
  return spirv::CooperativeMatrixType::get(
      element, matrix.getRows(), matrix.getColumns(), spirv::Scope::Subgroup,
      static_cast<spirv::CooperativeMatrixUseKHR>(matrix.getRole()));
}

FailureOr<Type> ModuleWriter::findCarrier(Type type) {
  if (isa<pleat::device::MatrixType>(type))
    return findMatrixCarrier(type);
  auto lack = [&] { return mlir::emitError(getLoc()) << "cannot compile " << type << " for "; };
  auto complex = dyn_cast<ComplexType>(type);
  Type element = complex ? complex.getElementType() : getElementTypeOrSelf(type);
  int64_t lanes = complex ? 2 : countLanes(type);
  if (!element.isIntOrIndexOrFloat() || !isa<VectorType, ComplexType>(type) != (type == element) ||
      widthOf(element) > 64 || element.isTF32() || lanes > 4)
    return lack() << "Vulkan, which has no such type";
  unsigned width = widthOf(element);
  if (!isa<FloatType>(element) || (!isNative(device, element) && width < 32))
    element = getIntegerType(isNative(device, getIntegerType(width)) ? width
                             : width < 32                            ? 32
                                                                     : 64);
  if (!isNative(device, element))
    return lack() << "this device, which lacks the feature "
                  << (element.isF64() ? "shaderFloat64" : "shaderInt64");
  width = widthOf(element);
  if (isa<FloatType>(element))
    floatWidths.insert(static_cast<int32_t>(width));
  if (width == 8)
    require(Capability::Int8);
  if (width == 16)
    require(element.isF16() ? Capability::Float16 : Capability::Int16);
  if (width == 64)
    require(element.isF64() ? Capability::Float64 : Capability::Int64);
  return withLanes(element, lanes);
}

Value ModuleWriter::constant(Type type, Attribute value) {
  Value &made = constants[value];
  if (!made) {
    InsertionGuard guard(*this);
    setInsertionPoint(prologueEnd);
    made = emit("Constant", type, {}, {{"value", value}});
  }
  return made;
}

Value ModuleWriter::integer(Type type, int64_t value) {
  Attribute lane = getIntegerAttr(getElementTypeOrSelf(type),
                                  APInt(64, value, /*isSigned=*/true).trunc(widthOf(type)));
  auto vector = dyn_cast<VectorType>(type);
  return constant(type, vector ? DenseElementsAttr::get(vector, lane) : lane);
}

Value ModuleWriter::variable(Type type, Value start) {
  InsertionGuard guard(*this);
  setInsertionPoint(prologueEnd);
  return emit("Variable", spirv::PointerType::get(type, StorageClass::Function),
              start ? Values{start} : Values(),
              {{"storage_class", getAttr<spirv::StorageClassAttr>(StorageClass::Function)}});
}

Value ModuleWriter::global(Type type, StorageClass storage, StringRef role, Attributes attributes) {
  std::string name;
  for (size_t number = names.size(); name.empty() || !names.insert(name).second; ++number)
    name = (role + "_" + Twine(number)).str();
  Type pointer = spirv::PointerType::get(type, storage);
  SmallVector<NamedAttribute> all(attributes);
  all.append({{"sym_name", getStringAttr(name)}, {"type", TypeAttr::get(pointer)}});
  InsertionGuard guard(*this);
  setInsertionPoint(function);
  emit("GlobalVariable", {}, {}, all);
  return addressOf(SymbolRefAttr::get(getContext(), name), pointer);
}

Value ModuleWriter::addressOf(Attribute name, Type pointer) {
  interface.push_back(name);
  InsertionGuard guard(*this);
  setInsertionPoint(prologueEnd);
  return emit("mlir.addressof", pointer, {}, {{"variable", name}});
}

/// Kernels use the same variables where they can, as Vulkan's validation layers hold the sum of all
/// in the module against the device's limit.
Value ModuleWriter::share(Type array) {
  for (Attribute name : shared[array])
    if (!llvm::is_contained(interface, name))
      return addressOf(name, spirv::PointerType::get(array, StorageClass::Workgroup));
  Value made = global(array, StorageClass::Workgroup, "shared");
  shared[array].push_back(interface.back());
  return made;
}

Value ModuleWriter::declare(const Window &window) {
  if (window.space != Space::Buffer) {
    Type array = spirv::ArrayType::get(window.cell, window.cells);
    if (window.space == Space::Workgroup)
      return share(array);
    return variable(array, window.contents ? constant(array, window.contents) : Value());
  }
  if (unsigned width = widthOf(window.cell); width < 32)
    require(width == 8 ? Capability::StorageBuffer8BitAccess
                       : Capability::StorageBuffer16BitAccess);
  SmallVector<NamedAttribute> attributes{{"descriptor_set", getI32IntegerAttr(0)},
                                         {"binding", getI32IntegerAttr(window.binding)}};
  if (!window.isWritten && !window.isAliased)
    attributes.emplace_back("non_writable", getUnitAttr());
  if (window.isAliased)
    attributes.emplace_back("aliased", getUnitAttr());
  Type array = spirv::RuntimeArrayType::get(window.cell, bytesOf(window.cell));
  return global(spirv::StructType::get(array, 0U), StorageClass::StorageBuffer, "buffer",
                attributes);
}

FailureOr<Values> ModuleWriter::pushConstants(TypeRange types) {
  if (types.empty())
    return Values();
  SmallVector<uint32_t> offsets;
  uint64_t end = 0;
  for (Type type : types) {
    offsets.push_back(llvm::alignTo(end, bytesOf(type)));
    end = offsets.back() + bytesOf(type);
  }
  if (std::cmp_greater(end, device.maxPushConstantBytes))
    return mlir::emitError(getLoc())
           << "the scalars of this kernel take " << end
           << " bytes, and the device's maxPushConstantsSize is " << device.maxPushConstantBytes;
  Value block = global(spirv::StructType::get(llvm::to_vector(types), offsets),
                       StorageClass::PushConstant, "scalars");
  return llvm::map_to_vector(llvm::seq(types.size()), [&](size_t number) {
    return load(pointTo(block, integer(getI32Type(), static_cast<int64_t>(number)), types[number]));
  });
}

Value ModuleWriter::builtIn(StringRef name, Type type) {
  Value &pointer = builtIns[name];
  if (!pointer)
    pointer = global(type, StorageClass::Input, name, {{"built_in", getStringAttr(name)}});
  return load(pointer);
}

Value ModuleWriter::pointTo(Value base, ValueRange indices, Type type) {
  Values operands{base};
  llvm::append_range(operands, indices);
  StorageClass storage = cast<spirv::PointerType>(base.getType()).getStorageClass();
  return emit("AccessChain", spirv::PointerType::get(type, storage), operands);
}

SmallVector<NamedAttribute> ModuleWriter::describeAccess(Value pointer, StringRef name) {
  StorageClass storage = cast<spirv::PointerType>(pointer.getType()).getStorageClass();
  if (!hasVulkanMemoryModel ||
      (storage != StorageClass::Workgroup && storage != StorageClass::StorageBuffer))
    return {};
  return {{name, getAttr<spirv::MemoryAccessAttr>(spirv::MemoryAccess::NonPrivatePointer)}};
}

Value ModuleWriter::load(Value pointer) {
  return emit("Load", cast<spirv::PointerType>(pointer.getType()).getPointeeType(), pointer,
              describeAccess(pointer, "memory_access"));
}

void ModuleWriter::store(Value pointer, Value value) {
  emit("Store", {}, {pointer, value}, describeAccess(pointer, "memory_access"));
}

void ModuleWriter::jump(Block *to) { build("Branch", {}, {}, {}, to); }

void ModuleWriter::fork(Value condition, Block *then, Block *otherwise) {
  build("BranchConditional", {}, condition,
        {{"operandSegmentSizes", getDenseI32ArrayAttr({1, 0, 0})}}, {then, otherwise});
}

static SmallVector<Block *> blocksOf(Operation *op) {
  return llvm::to_vector(llvm::make_pointer_range(op->getRegion(0)));
}

void ModuleWriter::choose(Value condition, function_ref<void()> then,
                          function_ref<void()> otherwise) {
  SmallVector<Block *> blocks = blocksOf(build(
      "mlir.selection", {}, {},
      {{"selection_control", getAttr<spirv::SelectionControlAttr>(spirv::SelectionControl::None)}},
      {}, /*blocks=*/4));
  InsertionGuard guard(*this);
  setInsertionPointToEnd(blocks[0]);
  fork(condition, blocks[1], blocks[2]);
  for (auto [block, fill] : {std::pair(blocks[1], then), std::pair(blocks[2], otherwise)}) {
    setInsertionPointToEnd(block);
    fill();
    jump(blocks[3]);
  }
  setInsertionPointToEnd(blocks[3]);
  emit("mlir.merge", {}, {});
}

void ModuleWriter::loop(function_ref<Value()> test, function_ref<void()> body) {
  enum : uint8_t { Entry, Header, Test, Body, Continue, Merge, Count };
  SmallVector<Block *> blocks = blocksOf(build(
      "mlir.loop", {}, {},
      {{"loop_control", getAttr<spirv::LoopControlAttr>(spirv::LoopControl::None)}}, {}, Count));
  InsertionGuard guard(*this);
  for (auto [from, to] : {std::pair(Entry, Header), {Header, Test}, {Continue, Header}}) {
    setInsertionPointToEnd(blocks[from]);
    jump(blocks[to]);
  }
  setInsertionPointToEnd(blocks[Test]);
  fork(test(), blocks[Body], blocks[Merge]);
  setInsertionPointToEnd(blocks[Body]);
  body();
  jump(blocks[Continue]);
  setInsertionPointToEnd(blocks[Merge]);
  emit("mlir.merge", {}, {});
}

} // namespace pleat::vulkan

// Control flow, memory and the GPU's own ops. What a loop or branch passes on goes through
// variables, which every driver turns back into values.

#include "Dialect/Device/Ops.h"
#include "Spirv/Instructions.h"
#include "Spirv/KernelAccess.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using spirv::Capability;
using spirv::MemorySemantics;

namespace pleat::vulkan {
namespace {

StringRef nameAtomic(arith::AtomicRMWKind kind) {
  return llvm::StringSwitch<StringRef>(stringifyEnum(kind))
      .Case("addi", "IAdd")
      .Case("andi", "And")
      .Case("ori", "Or")
      .Case("xori", "Xor")
      .Case("maxs", "SMax")
      .Case("maxu", "UMax")
      .Case("mins", "SMin")
      .Case("minu", "UMin")
      .Case("assign", "Exchange");
}

StringRef nameReduction(gpu::SubgroupReduceOp op) {
  bool isReal = isa<FloatType>(getElementTypeOrSelf(op.getType()));
  return llvm::StringSwitch<StringRef>(stringifyEnum(op.getOp()))
      .Case("add", isReal ? "FAdd" : "IAdd")
      .Case("mul", isReal ? "FMul" : "IMul")
      .Case("and", "BitwiseAnd")
      .Case("or", "BitwiseOr")
      .Case("xor", "BitwiseXor")
      .Case("maxsi", "SMax")
      .Case("maxui", "UMax")
      .Case("minsi", "SMin")
      .Case("minui", "UMin");
}

class Translator {
public:
  Translator(ModuleWriter &b, const Kernel &kernel) : b(b), kernel(kernel), word(b.getI32Type()) {}

  LogicalResult translate() {
    b.beginFunction(kernel);
    Block &body = kernel.function->getRegion(0).front();
    Values scalars;
    for (Value argument : body.getArguments())
      if (!isa<MemRefType>(argument.getType()))
        scalars.push_back(argument);
    SmallVector<Type> types = findCarriers(scalars);
    FailureOr<Values> pushed = b.pushConstants(types);
    if (hasFailed || failed(pushed))
      return failure();
    translateBlock(body, scalars, *pushed);
    b.endFunction(kernel);
    return failure(hasFailed);
  }

private:
  SmallVector<Type> findCarriers(ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) {
      if (hasFailed)
        return word;
      FailureOr<Type> type = b.findCarrier(value.getType());
      hasFailed = failed(type);
      return type.value_or(word);
    });
  }

  Values lookUp(ValueRange sources) {
    return llvm::map_to_vector(sources, [&](Value source) { return values.lookup(source); });
  }

  /// Gives what the terminator passes on. After a failure, nothing that is built is used.
  Values translateBlock(Block &block, ValueRange parameters, ValueRange arguments) {
    for (auto [parameter, argument] : llvm::zip(parameters, arguments))
      values[parameter] = argument;
    for (Operation &op : block.without_terminator()) {
      b.setLoc(op.getLoc());
      SmallVector<Type> types = findCarriers(op.getResults());
      Values results = hasFailed ? Values() : translateOp(&op, types);
      if (hasFailed)
        return {};
      for (auto [source, result] : llvm::zip_equal(op.getResults(), results))
        values[source] = result;
    }
    return hasFailed ? Values() : lookUp(block.getTerminator()->getOperands());
  }

  Values translateBlock(Block &block, ValueRange arguments = {}) {
    return translateBlock(block, block.getArguments(), arguments);
  }

  Values fail(Operation *op, const Twine &reason = "") {
    hasFailed = failed(refuse(op, reason));
    return {};
  }

  //===--- Control flow ---===//

  Values makeVariables(TypeRange types) {
    return llvm::map_to_vector(types, [&](Type type) { return b.variable(type); });
  }

  Values loadAll(ValueRange variables) {
    return llvm::map_to_vector(variables, [&](Value variable) { return b.load(variable); });
  }

  void storeAll(ValueRange variables, ValueRange stored) {
    for (auto [variable, value] : llvm::zip(variables, stored))
      b.store(variable, value);
  }

  Values startVariables(const Values &starts) {
    Values variables = makeVariables(ValueRange(starts).getTypes());
    storeAll(variables, starts);
    return variables;
  }

  Values translateIf(scf::IfOp op, TypeRange types) {
    Values results = makeVariables(types);
    b.choose(
        values.at(op.getCondition()), [&] { storeAll(results, translateBlock(*op.thenBlock())); },
        [&] { storeAll(results, op.elseBlock() ? translateBlock(*op.elseBlock()) : Values()); });
    return loadAll(results);
  }

  Values translateFor(scf::ForOp op) {
    Value counter = startVariables({values.at(op.getLowerBound())}).front();
    Values carried = startVariables(lookUp(op.getInitArgs()));
    Value now;
    b.loop(
        [&] {
          now = b.load(counter);
          return b.emit(op.getUnsignedCmp() ? "ULessThan" : "SLessThan", b.getI1Type(),
                        {now, values.at(op.getUpperBound())});
        },
        [&] {
          Values arguments = loadAll(carried);
          arguments.insert(arguments.begin(), now);
          storeAll(carried, translateBlock(*op.getBody(), arguments));
          b.store(counter, b.emit("IAdd", now.getType(), {now, values.at(op.getStep())}));
        });
    return loadAll(carried);
  }

  Values translateWhile(scf::WhileOp op, TypeRange types) {
    Values carried = startVariables(lookUp(op.getInits()));
    Values results = makeVariables(types);
    b.loop(
        [&] {
          Values passed = translateBlock(*op.getBeforeBody(), loadAll(carried));
          if (hasFailed)
            return b.integer(b.getI1Type(), 0);
          storeAll(results, ArrayRef(passed).drop_front());
          return passed.front();
        },
        [&] { storeAll(carried, translateBlock(*op.getAfterBody(), loadAll(results))); });
    return loadAll(results);
  }

  //===--- Memory ---===//

  Value pointTo(const KernelAccess &access, const Window &window) {
    Value &base = values[access.memory->get()];
    if (!base) {
      hasFailed = failed(b.findCarrier(window.cell));
      base = b.declare(window);
    }
    Values indices = lookUp(OperandRange(access.indices));
    if (isa<VectorType>(access.type))
      indices.pop_back();
    if (window.space == Space::Buffer)
      indices.insert(indices.begin(), b.integer(word, 0));
    return b.pointTo(base, indices,
                     isa<device::MatrixType>(access.type) ? window.cell : access.type);
  }

  Values accessMatrix(const KernelAccess &access, Value pointer) {
    using Layout = spirv::CooperativeMatrixLayoutKHR;
    Value pitch = b.integer(word, access.op->getAttrOfType<IntegerAttr>("pitch").getInt());
    SmallVector<NamedAttribute> attributes = b.describeAccess(pointer, "memory_operand");
    attributes.emplace_back(
        "matrix_layout",
        b.getAttr<spirv::CooperativeMatrixLayoutKHRAttr>(
            access.op->hasAttr("by_columns") ? Layout::ColumnMajor : Layout::RowMajor));
    if (!access.stored)
      return {b.emit("KHR.CooperativeMatrixLoad", *b.findCarrier(access.type), {pointer, pitch},
                     attributes)};
    b.emit("KHR.CooperativeMatrixStore", {}, {pointer, values.at(access.stored), pitch},
           attributes);
    return {};
  }

  Values translateAccess(const KernelAccess &access) {
    const Window &window = kernel.windows.find(access.memory->get())->second;
    Value pointer = pointTo(access, window);
    if (isa<device::MatrixType>(access.type))
      return accessMatrix(access, pointer);
    if (access.stored) {
      b.store(pointer, values.at(access.stored));
      return {};
    }
    if (!access.isAtomic)
      return {b.load(pointer)};
    NamedAttribute scope("memory_scope", b.getAttr<spirv::ScopeAttr>(
                                             window.space != Space::Buffer ? spirv::Scope::Workgroup
                                             : b.hasVulkanMemoryModel ? spirv::Scope::QueueFamily
                                                                      : spirv::Scope::Device));
    Attribute relaxed = b.getAttr<spirv::MemorySemanticsAttr>(MemorySemantics::None);
    auto update = [&](const Twine &name, Value operand) {
      return b.emit("Atomic" + name, word, {pointer, operand}, {scope, {"semantics", relaxed}});
    };
    if (auto simple = dyn_cast<memref::AtomicRMWOp>(access.op))
      return {update(nameAtomic(simple.getKind()), values.at(simple.getValue()))};
    Values seen = startVariables({update("Or", b.integer(word, 0))});
    b.loop(
        [&] {
          Value old = b.load(seen[0]);
          Values next = translateBlock(access.op->getRegion(0).front(), old);
          Value found =
              b.emit("AtomicCompareExchange", word, {pointer, hasFailed ? old : next[0], old},
                     {scope, {"equal_semantics", relaxed}, {"unequal_semantics", relaxed}});
          b.store(seen[0], found);
          return b.emit("INotEqual", b.getI1Type(), {found, old});
        },
        [] {});
    return loadAll(seen);
  }

  //===--- Invocations ---===//

  Values translateBarrier() {
    MemorySemantics semantics = MemorySemantics::AcquireRelease | MemorySemantics::WorkgroupMemory;
    for (const Window &window : llvm::make_second_range(kernel.windows))
      if (window.space == Space::Buffer && window.isRead && window.isWritten)
        semantics = semantics | MemorySemantics::UniformMemory;
    if (b.hasVulkanMemoryModel)
      semantics = semantics | MemorySemantics::MakeAvailable | MemorySemantics::MakeVisible;
    auto scope = b.getAttr<spirv::ScopeAttr>(spirv::Scope::Workgroup);
    b.emit("ControlBarrier", {}, {},
           {{"execution_scope", scope},
            {"memory_scope", scope},
            {"memory_semantics", b.getAttr<spirv::MemorySemanticsAttr>(semantics)}});
    return {};
  }

  Values reduceSubgroup(gpu::SubgroupReduceOp op, Type type) {
    if (!b.device.hasSubgroupArithmetic)
      return fail(op, "the device lacks VK_SUBGROUP_FEATURE_ARITHMETIC_BIT");
    if (op.getClusterSize())
      return fail(op, "it must reduce the whole subgroup");
    b.require(Capability::GroupNonUniformArithmetic);
    return {b.emit("GroupNonUniform" + nameReduction(op), type, values.at(op.getValue()),
                   {{"execution_scope", b.getAttr<spirv::ScopeAttr>(spirv::Scope::Subgroup)},
                    {"group_operation",
                     b.getAttr<spirv::GroupOperationAttr>(spirv::GroupOperation::Reduce)}})};
  }

  Values shuffle(gpu::ShuffleOp op, Type type) {
    b.require(Capability::GroupNonUniformShuffle);
    return {b.emit("GroupNonUniformShuffle", type, lookUp({op.getValue(), op.getOffset()}),
                   {{"execution_scope", b.getAttr<spirv::ScopeAttr>(spirv::Scope::Subgroup)}}),
            b.integer(b.getI1Type(), 1)};
  }

  Values multiplyMatrices(device::MatrixMultiplyOp op, Type type) {
    using enum spirv::CooperativeMatrixOperandsKHR;
    auto signOf = [](Value matrix, spirv::CooperativeMatrixOperandsKHR flags) {
      return cast<device::MatrixType>(matrix.getType()).getElement().isSignlessInteger() ? flags
                                                                                         : None;
    };
    spirv::CooperativeMatrixOperandsKHR signs = signOf(op.getLeft(), ASigned) |
                                                signOf(op.getRight(), BSigned) |
                                                signOf(op, CSigned | ResultSigned);
    SmallVector<NamedAttribute> attributes;
    if (signs != None)
      attributes.emplace_back("matrix_operands",
                              b.getAttr<spirv::CooperativeMatrixOperandsKHRAttr>(signs));
    return {b.emit("KHR.CooperativeMatrixMulAdd", type, lookUp(op->getOperands()), attributes)};
  }

  Values takeDot(Operation *op, StringRef name) {
    b.require(Capability::DotProduct);
    b.require(Capability::DotProductInput4x8BitPacked);
    b.require(spirv::Extension::SPV_KHR_integer_dot_product);
    return {b.emit(name, word, lookUp(op->getOperands()),
                   {{"format", b.getAttr<spirv::PackedVectorFormatAttr>(
                                   spirv::PackedVectorFormat::PackedVectorFormat4x8Bit)}})};
  }

  Values along(StringRef name, gpu::Dimension dimension) {
    return {b.emit("CompositeExtract", word, b.builtIn(name, VectorType::get(3, word)),
                   {{"indices", b.getI32ArrayAttr(static_cast<int32_t>(dimension))}})};
  }

  Values ofSubgroup(StringRef name) {
    b.require(Capability::GroupNonUniform);
    return {b.builtIn(name, word)};
  }

  Values compute(Operation *op, TypeRange types) {
    if (isa<memref::DimOp>(op))
      return fail(op, "a kernel does not know the size of a buffer");
    Values operands = lookUp(op->getOperands());
    Values results = types.empty() || llvm::is_contained(operands, Value())
                         ? Values()
                         : translateComputation(b, op, operands, types.front());
    if (!results.empty())
      return results;
    return isa<arith::ConstantOp>(op) ? fail(op, "an index has 32 bits") : fail(op);
  }

  Values translateOp(Operation *each, TypeRange types) {
    if (std::optional<KernelAccess> access = KernelAccess::of(each))
      return translateAccess(*access);
    return TypeSwitch<Operation *, Values>(each)
        .Case([&](scf::IfOp op) { return translateIf(op, types); })
        .Case([&](scf::ForOp op) { return translateFor(op); })
        .Case([&](scf::WhileOp op) { return translateWhile(op, types); })
        .Case([&](gpu::BarrierOp) { return translateBarrier(); })
        .Case([&](gpu::SubgroupReduceOp op) { return reduceSubgroup(op, types.front()); })
        .Case([&](gpu::ShuffleOp op) { return shuffle(op, types.front()); })
        .Case([&](device::MatrixMultiplyOp op) { return multiplyMatrices(op, types.front()); })
        .Case([&](device::MatrixSplatOp op) {
          return Values{b.emit("CompositeConstruct", types.front(), values.at(op.getValue()))};
        })
        .Case([&](device::SDotOp op) { return takeDot(op, "SDot"); })
        .Case([&](device::UDotOp op) { return takeDot(op, "UDot"); })
        .Case([&](device::SUDotOp op) { return takeDot(op, "SUDot"); })
        .Case([&](gpu::ThreadIdOp op) { return along("LocalInvocationId", op.getDimension()); })
        .Case([&](gpu::BlockIdOp op) { return along("WorkgroupId", op.getDimension()); })
        .Case([&](gpu::GlobalIdOp op) { return along("GlobalInvocationId", op.getDimension()); })
        .Case([&](gpu::GridDimOp op) { return along("NumWorkgroups", op.getDimension()); })
        .Case([&](gpu::BlockDimOp op) {
          return Values{b.integer(word, kernel.blockSize[llvm::to_underlying(op.getDimension())])};
        })
        .Case([&](gpu::LaneIdOp) { return ofSubgroup("SubgroupLocalInvocationId"); })
        .Case([&](gpu::SubgroupIdOp) { return ofSubgroup("SubgroupId"); })
        .Case([&](gpu::SubgroupSizeOp) { return ofSubgroup("SubgroupSize"); })
        .Case([&](gpu::NumSubgroupsOp) { return ofSubgroup("NumSubgroups"); })
        .Default([&](Operation *op) { return compute(op, types); });
  }

  ModuleWriter &b;
  const Kernel &kernel;
  Type word;
  DenseMap<Value, Value> values;
  bool hasFailed = false;
};

} // namespace

LogicalResult translateKernels(Operation *module, ArrayRef<Kernel> kernels, const Device &device) {
  ModuleWriter writer(module, kernels, device);
  bool isDone = llvm::all_of(kernels, [&](const Kernel &kernel) {
    return succeeded(Translator(writer, kernel).translate());
  });
  Operation *result = writer.finish();
  if (!isDone)
    result->erase();
  return success(isDone);
}

} // namespace pleat::vulkan

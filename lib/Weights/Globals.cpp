// The globals of `ml_program`.

#include "ABI/Parameters.h"
#include "Support/Ops.h"
#include "Support/Snapshots.h"
#include "Support/Steps.h"
#include "Weights/Passes.h"
#include "Weights/Table.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::weights {
namespace {

using ml_program::GlobalLoadConstOp;
using ml_program::GlobalLoadOp;
using ml_program::GlobalStoreOp;

/// Null for an op that neither loads nor stores a global.
StringAttr globalAccessedBy(Operation *op) {
  return isa<GlobalLoadConstOp, GlobalLoadOp, GlobalStoreOp>(op)
             ? op->getAttrOfType<SymbolRefAttr>("global").getLeafReference()
             : nullptr;
}

bool isStaticTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() && !tensor.getEncoding();
}

/// Null for a type without one.
TypedAttr zeroOf(Type type) {
  auto complex = dyn_cast<ComplexType>(getElementTypeOrSelf(type));
  if (complex && isStaticTensor(type) && isa<FloatType>(complex.getElementType())) {
    APFloat zero = APFloat::getZero(cast<FloatType>(complex.getElementType()).getFloatSemantics());
    return DenseElementsAttr::get(cast<ShapedType>(type), std::complex<APFloat>(zero, zero));
  }
  if (!getElementTypeOrSelf(type).isIntOrIndexOrFloat() ||
      (isa<ShapedType>(type) && !isStaticTensor(type)))
    return nullptr;
  return Builder(type.getContext()).getZeroAttr(type);
}

FailureOr<TypedAttr> findInitialValue(ml_program::GlobalOp global, bool isStored, Table &table) {
  auto refuse = [&] {
    return emitError(global.getLoc())
           << "cannot compile the global " << global.getSymNameAttr() << ": ";
  };
  Type type = global.getType();
  if ((isStored || !global.getValue()) && !isStaticTensor(type) && !type.isIntOrIndexOrFloat())
    return refuse() << "what changes must be a number or a tensor of a static shape";
  auto value = global.getValue() ? dyn_cast<TypedAttr>(global.getValueAttr()) : zeroOf(type);
  // The parser skips the type in `#ml_program.extern<T>`.
  if (isa_and_present<ml_program::ExternAttr>(value) && isa<NoneType>(value.getType()))
    value = ml_program::ExternAttr::get(type.getContext(), type);
  if (!value || !isa<IntegerAttr, FloatAttr, ElementsAttr, ml_program::ExternAttr>(value) ||
      (value.getType() != type && !tensor::CastOp::areCastCompatible(value.getType(), type)))
    return refuse() << "it has no value of the type " << type;
  if (Type element = getElementTypeOrSelf(type);
      element.isInteger() && !element.isSignlessInteger())
    return refuse() << "its integers must be signless";
  if (!isa<ml_program::ExternAttr>(value))
    return value;
  if (llvm::Error error = Parameter::describe("", value.getType()).takeError())
    return refuse() << llvm::toString(std::move(error));
  return table.addParameter(global.getSymNameAttr(), cast<RankedTensorType>(value.getType()));
}

/// Whether the global is stored to before anything can read it again. The tensor that `load` gives
/// may then be updated where it lies.
bool isReplacedNext(GlobalLoadOp load) {
  StringAttr name = globalAccessedBy(load);
  for (Operation *op = load->getNextNode(); op; op = op->getNextNode())
    if (anyOp(op, [&](Operation *inner) {
          return isa<CallOpInterface>(inner) || globalAccessedBy(inner) == name;
        }))
      return isa<GlobalStoreOp>(op);
  return false;
}

void accessMemory(Operation *op, Value memory) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (auto store = dyn_cast<GlobalStoreOp>(op)) {
    if (isa<TensorType>(store.getValue().getType()))
      bufferization::MaterializeInDestinationOp::create(b, TypeRange(), store.getValue(), memory,
                                                        /*restrict=*/false, /*writable=*/true);
    else
      memref::StoreOp::create(b, store.getValue(), memory, ValueRange());
    op->erase();
    return;
  }
  auto load = cast<GlobalLoadOp>(op);
  if (!isa<TensorType>(load.getType()))
    return replaceOp(op, memref::LoadOp::create(b, memory, ValueRange()).getOperation());
  bool isSpare = isReplacedNext(load);
  Operation *tensor = bufferization::ToTensorOp::create(b, load.getType(), memory,
                                                        /*restrict=*/isSpare, /*writable=*/isSpare);
  tensor->setAttr(kSnapshotTag, b.getUnitAttr());
  replaceOp(op, tensor);
}

} // namespace

LogicalResult lowerConstantGlobals(ModuleOp module) {
  DenseMap<StringAttr, SmallVector<Operation *, 1>> accesses;
  for (Operation *op : collect<Operation *>(module)) {
    if (StringAttr name = globalAccessedBy(op))
      accesses[name].push_back(op);
    else if (isa_and_present<ml_program::MLProgramDialect>(op->getDialect()) &&
             (!isa<ml_program::GlobalOp>(op) || op->getParentOp() != module))
      return emitError(op->getLoc()) << "cannot compile '" << op->getName()
                                     << "': of its dialect, Pleat has the module's globals, "
                                        "'global_load', 'global_load_const' and 'global_store'";
  }
  Table table(module);
  for (auto global : llvm::make_early_inc_range(module.getOps<ml_program::GlobalOp>())) {
    ArrayRef<Operation *> users = accesses[global.getSymNameAttr()];
    bool isStored = llvm::any_of(users, llvm::IsaPred<GlobalStoreOp>);
    FailureOr<TypedAttr> value = findInitialValue(global, isStored, table);
    if (failed(value))
      return failure();
    if (isStored) {
      global.setValueAttr(*value);
      continue;
    }
    for (Operation *load : users) {
      ImplicitLocOpBuilder b(load->getLoc(), load);
      Value constant = arith::ConstantOp::create(b, *value);
      if (constant.getType() != global.getType())
        constant = tensor::CastOp::create(b, global.getType(), constant);
      replaceOp(load, constant);
    }
    global.erase();
  }
  table.commit();
  return success();
}

void lowerMutableGlobals(ModuleOp module) {
  auto globals = llvm::to_vector(module.getOps<ml_program::GlobalOp>());
  if (globals.empty())
    return;
  SymbolTable symbols(module);
  DenseMap<StringAttr, memref::GlobalOp> memories;
  OpBuilder b(module.getContext());
  for (ml_program::GlobalOp global : globals) {
    auto value = cast<TypedAttr>(global.getValueAttr());
    if (!isa<TensorType>(value.getType()))
      value = DenseElementsAttr::get(RankedTensorType::get({}, value.getType()), Attribute(value));
    auto type = cast<ShapedType>(value.getType());
    auto memory = memref::GlobalOp::create(
        b, global.getLoc(), "pleat.state." + std::to_string(memories.size()),
        b.getStringAttr("private"), MemRefType::get(type.getShape(), type.getElementType()), value,
        /*constant=*/false, /*alignment=*/nullptr);
    symbols.insert(memories[global.getSymNameAttr()] = memory);
    symbols.erase(global);
  }
  for (auto function : module.getOps<FunctionOpInterface>()) {
    // One value for each global shows which tensors share its memory.
    DenseMap<StringAttr, Value> views;
    for (Operation *op : llvm::filter_to_vector(collect<Operation *>(function), globalAccessedBy)) {
      memref::GlobalOp memory = memories.at(globalAccessedBy(op));
      Value &view = views[globalAccessedBy(op)];
      b.setInsertionPointToStart(&function.front());
      if (!view)
        view = memref::GetGlobalOp::create(b, op->getLoc(), memory.getType(), memory.getName());
      accessMemory(op, view);
    }
  }
}

} // namespace pleat::weights

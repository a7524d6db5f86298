// The symbols of docs/calling-convention.md. The checks themselves are in Support.c, driven by a
// table of the operands, so that a function of many arguments does not take long to compile.

#include "Backend/Steps.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/FormatVariadic.h"

#include <dlpack/dlpack.h>

using namespace llvm;

namespace pleat {
namespace {

// These mirror Support.c.
enum OperandFlag : uint8_t { kSignless = 1, kWritten = 2, kMayAlias = 4, kGivesShapes = 8 };
constexpr uint64_t kMessageWords = 64;

/// Where an operand's elements are, and how to find a dynamic size or stride.
struct View {
  Value *data;
  std::function<Value *(size_t)> size;
  std::function<Value *(size_t)> stride;
};

class WrapperBuilder {
public:
  WrapperBuilder(const Signature &signature, Module &module, const FallibleVariants &variants)
      : signature(signature), module(module), variants(variants), b(module.getContext()) {
    operands.append(signature.arguments.begin(), signature.arguments.end());
    operands.append(signature.results.begin(), signature.results.end());
    table = buildTable();
    auto *type = ArrayType::get(b.getPtrTy(), kMessageWords);
    message = new GlobalVariable(module, type, /*isConstant=*/false, GlobalValue::InternalLinkage,
                                 Constant::getNullValue(type), signature.symbol(".message"),
                                 nullptr, GlobalValue::LocalDynamicTLSModel);
  }

  /// Tells LLVM what the checks establish: no operand but a memref argument overlaps a written one.
  void markDisjoint(Function *entry) const {
    unsigned first = 0;
    for (auto [index, operand] : enumerate(operands)) {
      if (!mayAlias(index))
        callable(entry)->addParamAttr(first + 1, Attribute::NoAlias);
      first += 3 + 2 * operand.shape.size();
    }
  }

  Function *defineBare(Function *entry) {
    Function *bare = define(signature.name, b.getVoidTy(), operands.size());
    SmallVector<Value *> arguments;
    for (auto [index, operand] : enumerate(operands)) {
      if (!mayAlias(index))
        bare->addParamAttr(index, Attribute::NoAlias);
      pass(operand, {bare->getArg(index)}, arguments);
    }
    b.CreateCall(entry, arguments);
    b.CreateRetVoid();
    bare->addFnAttr(Attribute::NoInline);
    // The program that links the object has a `main` of its own.
    if (signature.name == "main")
      bare->setLinkage(GlobalValue::WeakAnyLinkage);
    bare->setDSOLocal(!bare->isWeakForLinker());
    return bare;
  }

  /// Calls `bare` where that spares a second copy of the code.
  void defineChecked(Function *entry, Function *bare) {
    Function *checked = define(signature.symbol(), b.getInt32Ty(), 2);
    check(checked, operands.size(), /*onlyShapes=*/false);
    SmallVector<Value *> pointers;
    SmallVector<Value *> arguments;
    for (auto [index, operand] : enumerate(operands)) {
      View view = isArgument(index) ? unpack(checked->getArg(0), index)
                                    : unpack(checked->getArg(1), index - argumentCount());
      pointers.push_back(view.data);
      pass(operand, view, arguments);
    }
    if (bare && bare->isDSOLocal() && !variants.contains(entry))
      b.CreateCall(bare, pointers);
    else
      call(entry, arguments);
    b.CreateRet(b.getInt32(0));
  }

  void defineShapes(Function *shapes) {
    Function *function = define(signature.symbol("_shapes"), b.getInt32Ty(), 2);
    int64_t dynamicSizes = 0;
    for (const Operand &result : signature.results)
      dynamicSizes += count(result.shape, Operand::kDynamic);
    Value *sizes = b.CreateAlloca(b.getInt64Ty(), b.getInt64(dynamicSizes));
    check(function, argumentCount(), /*onlyShapes=*/true);
    if (shapes) {
      SmallVector<Value *> arguments;
      for (auto [index, operand] : enumerate(signature.arguments))
        pass(operand, unpack(function->getArg(0), index), arguments);
      pass(Operand{.shape = {dynamicSizes}}, {sizes}, arguments);
      call(shapes, arguments);
    }
    Value *results = b.CreateConstGEP2_64(table->getValueType(), table, 0, argumentCount());
    b.CreateRet(support("__pleat_describe", b.getInt32Ty(),
                        {results, b.getInt64(signature.results.size()), function->getArg(1), sizes,
                         b.CreateThreadLocalAddress(message)}));
  }

  void defineError() {
    define(signature.symbol("_error"), b.getPtrTy(), 0);
    Value *text = b.CreateLoad(b.getPtrTy(), b.CreateThreadLocalAddress(message));
    b.CreateRet(b.CreateSelect(b.CreateIsNull(text), string(""), text));
  }

private:
  size_t argumentCount() const { return signature.arguments.size(); }
  bool isArgument(size_t index) const { return index < argumentCount(); }

  bool mayAlias(size_t index) const {
    return isArgument(index) && operands[index].kind == Operand::Kind::MemRef;
  }

  Function *callable(Function *function) const { return variants.lookup_or(function, function); }

  Constant *string(StringRef text) { return b.CreateGlobalString(text, "", 0, &module); }

  GlobalVariable *global(Constant *value) {
    auto *variable = new GlobalVariable(module, value->getType(), /*isConstant=*/true,
                                        GlobalValue::PrivateLinkage, value);
    variable->setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
    return variable;
  }

  Constant *numbers(ArrayRef<int64_t> values) {
    if (values.empty())
      return Constant::getNullValue(b.getPtrTy());
    return global(ConstantDataArray::get(b.getContext(), values));
  }

  GlobalVariable *buildTable() {
    Type *pointer = b.getPtrTy();
    Type *word = b.getInt32Ty();
    auto *type = StructType::get(pointer, pointer, pointer, pointer, word, word, word, word);
    SmallVector<Constant *> rows;
    for (auto [index, operand] : enumerate(operands)) {
      std::string role =
          formatv("{0} {1} of @{2}", isArgument(index) ? "argument" : "result",
                  isArgument(index) ? index : index - argumentCount(), signature.name);
      int flags = (operand.signless ? kSignless : 0) | (operand.givesShapes ? kGivesShapes : 0) |
                  (mayAlias(index) ? kWritten | kMayAlias : 0) | (isArgument(index) ? 0 : kWritten);
      rows.push_back(
          ConstantStruct::get(type, {string(role), string(operand.type), numbers(operand.shape),
                                     numbers(operand.strides), b.getInt32(operand.shape.size()),
                                     b.getInt32(static_cast<uint32_t>(operand.element.code)),
                                     b.getInt32(operand.element.bytes), b.getInt32(flags)}));
    }
    return global(ConstantArray::get(ArrayType::get(type, rows.size()), rows));
  }

  /// Starts an exported function of `pointers` pointer parameters.
  Function *define(StringRef name, Type *result, size_t pointers) {
    auto *type = FunctionType::get(result, SmallVector<Type *>(pointers, b.getPtrTy()), false);
    Function *function = Function::Create(type, GlobalValue::ExternalLinkage, name, module);
    b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", function));
    return function;
  }

  Value *support(StringRef name, Type *result, ArrayRef<Value *> arguments) {
    auto *type = FunctionType::get(
        result, map_to_vector(arguments, [](Value *value) { return value->getType(); }), false);
    return b.CreateCall(module.getOrInsertFunction(name, type), arguments);
  }

  /// Returns what `status` builds if `value` is not zero.
  void returnUnlessZero(Value *value, function_ref<Value *()> status) {
    Function *function = b.GetInsertBlock()->getParent();
    BasicBlock *failed = BasicBlock::Create(b.getContext(), "", function);
    BasicBlock *rest = BasicBlock::Create(b.getContext(), "", function);
    b.CreateCondBr(b.CreateIsNotNull(value), failed, rest);
    b.SetInsertPoint(failed);
    b.CreateRet(status());
    b.SetInsertPoint(rest);
  }

  void check(Function *function, size_t count, bool onlyShapes) {
    Value *status = support("__pleat_check", b.getInt32Ty(),
                            {table, b.getInt64(argumentCount()), b.getInt64(count),
                             function->getArg(0), function->getArg(1),
                             b.getInt64(onlyShapes ? 1 : 0), b.CreateThreadLocalAddress(message)});
    returnUnlessZero(status, [&] { return status; });
  }

  void call(Function *function, SmallVectorImpl<Value *> &arguments) {
    if (!variants.contains(function)) {
      b.CreateCall(function, arguments);
      return;
    }
    BasicBlock &start = b.GetInsertBlock()->getParent()->getEntryBlock();
    Value *slot = IRBuilder<>(&start, start.begin()).CreateAlloca(b.getPtrTy());
    b.CreateStore(Constant::getNullValue(b.getPtrTy()), slot);
    arguments.push_back(slot);
    b.CreateCall(callable(function), arguments);
    Value *failure = b.CreateLoad(b.getPtrTy(), slot);
    returnUnlessZero(failure, [&] {
      return support("__pleat_report", b.getInt32Ty(),
                     {failure, b.CreateThreadLocalAddress(message)});
    });
  }

  Value *load(Type *type, Value *base, size_t offset) {
    return b.CreateLoad(type, b.CreateConstGEP1_64(b.getInt8Ty(), base, offset));
  }

  View unpack(Value *tensors, size_t index) {
    Value *tensor = b.CreateConstGEP1_64(b.getInt8Ty(), tensors, index * sizeof(DLTensor));
    return {b.CreatePtrAdd(load(b.getPtrTy(), tensor, offsetof(DLTensor, data)),
                           load(b.getInt64Ty(), tensor, offsetof(DLTensor, byte_offset))),
            [this, tensor](size_t dim) {
              return load(b.getInt64Ty(), load(b.getPtrTy(), tensor, offsetof(DLTensor, shape)),
                          dim * sizeof(int64_t));
            },
            [this, tensor](size_t dim) {
              return support("__pleat_stride", b.getInt64Ty(), {tensor, b.getInt64(dim)});
            }};
  }

  /// Appends the fields of the operand's memref descriptor.
  void pass(const Operand &operand, const View &view, SmallVectorImpl<Value *> &arguments) {
    Value *base = b.CreatePtrAdd(
        view.data, ConstantInt::getSigned(b.getInt64Ty(), -operand.offset * operand.element.bytes));
    arguments.append({base, base, b.getInt64(operand.offset)});
    size_t rank = operand.shape.size();
    SmallVector<Value *> sizes(rank);
    SmallVector<Value *> strides(rank);
    for (size_t dim = rank; dim-- > 0;) {
      int64_t size = operand.shape[dim];
      sizes[dim] = size == Operand::kDynamic ? view.size(dim) : b.getInt64(size);
      if (operand.strides.empty())
        strides[dim] =
            dim + 1 == rank ? b.getInt64(1) : b.CreateMul(strides[dim + 1], sizes[dim + 1]);
      else if (operand.strides[dim] == Operand::kDynamic)
        strides[dim] = view.stride(dim);
      else
        strides[dim] = b.getInt64(operand.strides[dim]);
    }
    arguments.append(sizes);
    arguments.append(strides);
  }

  const Signature &signature;
  Module &module;
  const FallibleVariants &variants;
  IRBuilder<> b;
  SmallVector<Operand, 4> operands;
  GlobalVariable *table;
  GlobalVariable *message;
};

} // namespace

Error addWrappers(const Signature &signature, Function *entry, Function *shapes,
                  const FallibleVariants &variants, bool withBareSymbol) {
  Module &module = *entry->getParent();
  withBareSymbol &= signature.hasBareSymbol();
  SmallVector<std::string> symbols{signature.symbol(), signature.symbol("_shapes"),
                                   signature.symbol("_error")};
  if (withBareSymbol)
    symbols.push_back(signature.name);
  for (const std::string &symbol : symbols)
    if (module.getNamedValue(symbol))
      return createStringError(signature.place + "cannot export @" + signature.name +
                               ": the symbol " + symbol + " is taken; rename the function");

  WrapperBuilder builder(signature, module, variants);
  builder.markDisjoint(entry);
  builder.defineChecked(entry, withBareSymbol ? builder.defineBare(entry) : nullptr);
  builder.defineShapes(shapes);
  builder.defineError();
  // `dlsym` also finds each by the function's own name.
  for (StringRef suffix : {"", "_shapes", "_error"}) {
    std::string spelled = "pleat_" + signature.name + suffix.str();
    if (!isLinkable(spelled) || module.getNamedValue(spelled))
      continue;
    // The alias gets the identifier, as GNU's assembler takes no other name for one.
    Function *function = module.getFunction(signature.symbol(suffix));
    function->setName(spelled);
    GlobalAlias::create(signature.symbol(suffix), function);
  }
  return Error::success();
}

} // namespace pleat

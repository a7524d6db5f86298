#include "Backend/Wrappers.h"

#include "Backend/Frames.h"
#include "Backend/Rows.h"
#include "Support/Places.h"

using namespace llvm;

namespace pleat {
namespace {

/// LLVM's work on each access grows with the number of `noalias` parameters.
constexpr size_t kMaxDisjointOperands = 32;
/// Any thread has this much stack to spare.
constexpr int64_t kUnaskedStackBytes = 8 << 10;

SmallVector<const Operand *> operandsOf(const Signature &signature) {
  return to_vector(
      make_pointer_range(concat<const Operand>(signature.arguments, signature.results)));
}

/// The same as the entry takes them: a slot, of rank 0, stands for a result that it allocates.
SmallVector<const Operand *> passedOperandsOf(const Signature &signature) {
  static const Operand kSlot;
  SmallVector<const Operand *> operands = operandsOf(signature);
  for (const Operand *&result : drop_begin(operands, signature.arguments.size()))
    if (signature.allocates(*result))
      result = &kSlot;
  return operands;
}

/// Memref arguments may overlap each other. No other operand overlaps a written one.
bool mayAlias(const Signature &signature, size_t index) {
  return index < signature.arguments.size() &&
         signature.arguments[index].kind == Operand::Kind::MemRef;
}

int64_t countDynamicSizes(const Signature &signature) {
  int64_t sizes = 0;
  for (const Operand &result : signature.results)
    sizes += count(result.shape, Operand::kDynamic);
  return sizes;
}

/// Frees `symbol` for an export of `signature`.
Error reserveSymbol(Module &module, const Signature &signature, const std::string &symbol) {
  GlobalValue *holder = module.getNamedValue(symbol);
  if (holder && !holder->hasLocalLinkage())
    return createStringError(signature.place + "cannot export @" + signature.name +
                             ": the symbol " + symbol + " is taken; rename the function");
  if (holder)
    holder->setName(symbol + ".local");
  return Error::success();
}

/// Starts an external function of `pointers` pointer parameters.
Function *startFunction(RowBuilder &b, const Twine &name, Type *result, size_t pointers) {
  auto *type = FunctionType::get(result, SmallVector<Type *>(pointers, b.getPtrTy()), false);
  Function *function = Function::Create(type, GlobalValue::ExternalLinkage, name, b.module);
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", function));
  return function;
}

class AdapterBuilder {
public:
  AdapterBuilder(const Signature &signature, Module &module, const FallibleVariants &variants)
      : signature(signature), variants(variants), operands(passedOperandsOf(signature)), b(module) {
  }

  /// Tells LLVM what the checks of the operands establish.
  void markDisjoint(Function *entry) const {
    Function *code = variants.lookup_or(entry, entry);
    unsigned first = 0;
    for (auto [index, operand] : enumerate(operands)) {
      if (isDisjoint(index))
        code->addParamAttr(first + 1, Attribute::NoAlias);
      first += 3 + 2 * operand->shape.size();
    }
    // Otherwise LLVM first tries to do away with each of the parameters in turn.
    if (operands.size() > kMaxDisjointOperands && !code->hasFnAttribute(Attribute::NoInline))
      code->addFnAttr(Attribute::AlwaysInline);
  }

  Function *defineBare(Function *entry) {
    Function *bare = startFunction(b, signature.name, b.getVoidTy(), operands.size());
    SmallVector<Value *> arguments;
    for (auto [index, operand] : enumerate(operands)) {
      if (isDisjoint(index))
        bare->addParamAttr(index, Attribute::NoAlias);
      pass(*operand, bare->getArg(index), arguments);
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
  Function *defineRun(Function *entry, Function *bare) {
    startAdapter(".run");
    SmallVector<Value *> pointers;
    SmallVector<Value *> arguments;
    for (const Operand *operand : operands)
      pass(*operand, pointers.emplace_back(nextField(b.getPtrTy())), arguments);
    if (bare && bare->isDSOLocal() && !variants.contains(entry))
      return finishAdapter(bare, pointers);
    return finishAdapter(entry, arguments);
  }

  Function *defineFindShapes(Function *shapes) {
    startAdapter(".find_shapes");
    SmallVector<Value *> arguments;
    for (const Operand &operand : signature.arguments)
      pass(operand, nextField(b.getPtrTy()), arguments);
    pass(Operand{.shape = {countDynamicSizes(signature)}}, nextField(b.getPtrTy()), arguments);
    return finishAdapter(shapes, arguments);
  }

private:
  /// Of many operands, the results are the ones worth telling about.
  bool isDisjoint(size_t index) const {
    return !mayAlias(signature, index) && index + kMaxDisjointOperands >= operands.size();
  }

  /// It stays external, and so alive, until a table names it.
  void startAdapter(StringRef suffix) {
    adapter = startFunction(b, signature.symbol(suffix), b.getVoidTy(), 2);
    fieldCount = 0;
  }

  Function *finishAdapter(Function *callee, SmallVectorImpl<Value *> &arguments) {
    if (variants.contains(callee))
      arguments.push_back(adapter->getArg(1));
    b.CreateCall(variants.lookup_or(callee, callee), arguments);
    b.CreateRetVoid();
    return adapter;
  }

  Value *nextField(Type *type) {
    return b.CreateLoad(type, b.CreateConstGEP1_64(type, adapter->getArg(0), fieldCount++));
  }

  /// Appends the operand's memref descriptor. What is dynamic comes from the next fields.
  void pass(const Operand &operand, Value *data, SmallVectorImpl<Value *> &arguments) {
    Value *base = b.CreatePtrAdd(
        data, ConstantInt::getSigned(b.getInt64Ty(), -operand.offset * operand.element.bytes));
    arguments.append({base, base, b.getInt64(operand.offset)});
    auto valueOf = [&](int64_t number) -> Value * {
      return number == Operand::kDynamic ? nextField(b.getInt64Ty()) : b.getInt64(number);
    };
    SmallVector<Value *> sizes;
    SmallVector<Value *> strides;
    transform(operand.shape, std::back_inserter(sizes), valueOf);
    transform(operand.strides, std::back_inserter(strides), valueOf);
    if (strides.empty()) {
      strides.assign(sizes.size(), b.getInt64(1));
      for (size_t dim = sizes.size(); dim-- > 1;)
        strides[dim - 1] = b.CreateMul(strides[dim], sizes[dim]);
    }
    arguments.append(sizes);
    arguments.append(strides);
  }

  const Signature &signature;
  const FallibleVariants &variants;
  SmallVector<const Operand *> operands;
  RowBuilder b;
  Function *adapter = nullptr;
  uint64_t fieldCount = 0;
};

Constant *describeOperand(RowBuilder &b, const Signature &signature, const Operand &operand,
                          size_t index) {
  using namespace support;
  auto numbers = [&](ArrayRef<int64_t> values) {
    return values.empty() ? b.null() : b.addressOf(ConstantDataArray::get(b.getContext(), values));
  };
  bool isResult = index >= signature.arguments.size();
  int flags = (operand.signless ? kSignless : 0) | (operand.givesShapes ? kGivesShapes : 0) |
              (mayAlias(signature, index) ? kMayAlias : 0) |
              (isResult || operand.isWritten() ? kWritten : 0) |
              (isResult && signature.allocates(operand) ? kAllocated : 0);
  return b.row({b.string(operand.type),
                operand.name.empty() ? b.null() : b.string(asPlainText(operand.name)),
                numbers(operand.shape), numbers(operand.strides), b.getInt32(operand.shape.size()),
                b.getInt32(static_cast<uint32_t>(operand.element.code)),
                b.getInt32(operand.element.bytes), b.getInt32(flags)});
}

Constant *describeFunction(RowBuilder &b, const Signature &signature, Adapters adapters,
                           size_t number, Frames &frames) {
  SmallVector<Constant *> operands;
  int64_t fields = 0;
  for (auto [index, operand] : enumerate(operandsOf(signature))) {
    operands.push_back(describeOperand(b, signature, *operand, index));
    fields +=
        1 + count(operand->shape, Operand::kDynamic) + count(operand->strides, Operand::kDynamic);
  }
  Frames::Need need;
  for (Function *adapter : {adapters.run, adapters.findShapes}) {
    if (!adapter)
      continue;
    adapter->setLinkage(GlobalValue::InternalLinkage);
    need.include(frames.needOf(*adapter));
  }
  Constant *hasStack = b.null();
  if (need.asksForMore || need.bytes > kUnaskedStackBytes)
    hasStack = cast<Constant>(
        b.module.getOrInsertFunction("__pleat_has_stack_for_call", b.getInt1Ty(), b.getInt64Ty())
            .getCallee());
  return b.addressOf(
      b.row({b.string(signature.name), b.addressOf(b.row(operands)), adapters.run,
             b.orNull(adapters.findShapes), hasStack, b.getInt64(need.bytes),
             b.getInt32(signature.arguments.size()), b.getInt32(operands.size()),
             b.getInt32(fields), b.getInt32(countDynamicSizes(signature)), b.getInt64(number),
             b.getInt64(static_cast<uint64_t>(signature.sizing))}));
}

/// Passes its parameters and `row` on to a support routine. That takes no instruction which a CPU
/// could lack.
void defineJump(RowBuilder &b, const Signature &signature, StringRef suffix, Constant *row) {
  bool givesMessage = suffix == "_error";
  Type *result = givesMessage ? cast<Type>(b.getPtrTy()) : b.getInt32Ty();
  size_t count = givesMessage ? 0 : suffix == "_load" ? 1 : suffix == "_save" ? 3 : 2;
  Function *function = startFunction(b, signature.symbol(suffix), result, count);
  SmallVector<Value *> arguments(make_pointer_range(function->args()));
  arguments.push_back(row);
  auto *type =
      FunctionType::get(result, SmallVector<Type *>(arguments.size(), b.getPtrTy()), false);
  CallInst *call =
      b.CreateCall(b.module.getOrInsertFunction(("__pleat_call" + suffix).str(), type), arguments);
  call->setTailCall();
  b.CreateRet(call);
}

} // namespace

Expected<Adapters> addAdapters(const Signature &signature, Function *entry, Function *shapes,
                               const FallibleVariants &variants, bool withBareSymbol) {
  AdapterBuilder builder(signature, *entry->getParent(), variants);
  builder.markDisjoint(entry);
  Function *bare = nullptr;
  if (withBareSymbol && signature.hasBareSymbol()) {
    if (Error error = reserveSymbol(*entry->getParent(), signature, signature.name))
      return error;
    bare = builder.defineBare(entry);
  }
  return Adapters{builder.defineRun(entry, bare),
                  shapes ? builder.defineFindShapes(shapes) : nullptr};
}

Error addWrappers(Module &module, ArrayRef<Signature> signatures, ArrayRef<Adapters> adapters,
                  bool hasWeights) {
  SmallVector<StringRef> suffixes{"", "_shapes", "_allocating", "_error"};
  if (hasWeights)
    suffixes.append({"_load", "_prepare", "_save"});
  RowBuilder b(module);
  Frames frames;
  frames.describeAll(module);
  for (auto [number, signature, own] : enumerate(signatures, adapters)) {
    Constant *row = describeFunction(b, signature, own, number, frames);
    for (StringRef suffix : suffixes) {
      if (Error error = reserveSymbol(module, signature, signature.symbol(suffix)))
        return error;
      defineJump(b, signature, suffix, row);
    }
    // `dlsym` also finds each by the function's own name.
    for (StringRef suffix : suffixes) {
      std::string spelled = "pleat_" + signature.name + suffix.str();
      if (!isLinkable(spelled) || module.getNamedValue(spelled))
        continue;
      // The alias gets the identifier, as GNU's assembler takes no other name for one.
      Function *function = module.getFunction(signature.symbol(suffix));
      function->setName(spelled);
      GlobalAlias::create(signature.symbol(suffix), function);
    }
  }
  return Error::success();
}

} // namespace pleat

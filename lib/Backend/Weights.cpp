#include "Backend/Weights.h"

#include "Backend/Frames.h"
#include "Backend/Rows.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Support/xxhash.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

using namespace llvm;

namespace pleat {
namespace {

/// An adapter needs only the shapes.
Signature describeStep(mlir::Operation *step) {
  auto tag = step->getAttrOfType<mlir::DictionaryAttr>(weights::kStepTag);
  auto type = cast<mlir::FunctionType>(tag.getAs<mlir::TypeAttr>("type").getValue());
  Signature signature{.name = "step." + std::to_string(weights::numberOfStep(step))};
  for (mlir::Type operand : concat<const mlir::Type>(type.getInputs(), type.getResults()))
    signature.arguments.push_back(
        {.kind = Operand::Kind::Tensor, .shape = cast<mlir::ShapedType>(operand).getShape().vec()});
  return signature;
}

void guardAdapter(Function *adapter) {
  RowBuilder b(*adapter->getParent());
  FunctionCallee leave = b.module.getOrInsertFunction("__pleat_leave_weights", b.getVoidTy());
  for (BasicBlock &block : *adapter) {
    if (isa<ReturnInst>(block.getTerminator())) {
      b.SetInsertPoint(block.getTerminator());
      b.CreateCall(leave);
    }
  }
  BasicBlock *body = &adapter->getEntryBlock();
  BasicBlock *refusal = BasicBlock::Create(b.getContext(), "", adapter);
  ReturnInst::Create(b.getContext(), refusal);
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", adapter, body));
  FunctionCallee enter =
      b.module.getOrInsertFunction("__pleat_enter_weights", b.getInt1Ty(), b.getPtrTy());
  b.CreateCondBr(b.CreateCall(enter, adapter->getArg(1)), body, refusal);
}

} // namespace

WeightLinker::WeightLinker(mlir::ModuleOp source, Module &module, const Version &version)
    : module(module), version(version),
      layout(source, version.parameters.value_or(Parameters()).list) {
  parameters = layout.listParameters();
  for (auto op : source.getOps<mlir::LLVM::LLVMFuncOp>())
    if (op->hasAttr(weights::kStepTag))
      steps[weights::numberOfStep(op)] = {describeStep(op), module.getFunction(op.getName())};

  RowBuilder b(module);
  Constant *block = module.getOrInsertGlobal("__pleat_weights", b.getPtrTy());
  DenseMap<Function *, Value *> starts;
  auto startIn = [&](Function *function) {
    Value *&start = starts[function];
    b.SetInsertPointPastAllocas(function);
    return start ? start : start = b.CreateLoad(b.getPtrTy(), block);
  };
  for (const weights::Placed &placed : layout.order) {
    for (mlir::Attribute name : placed.weight.symbols) {
      GlobalVariable *symbol = module.getNamedGlobal(cast<mlir::StringAttr>(name).getValue());
      if (!symbol)
        continue;
      convertUsersOfConstantsToInstructions(symbol);
      symbol->removeDeadConstantUsers();
      for (Use &use : make_early_inc_range(symbol->uses())) {
        auto *user = cast<Instruction>(use.getUser());
        Value *start = startIn(user->getFunction());
        auto *merge = dyn_cast<PHINode>(user);
        b.SetInsertPoint(merge ? merge->getIncomingBlock(use)->getTerminator() : user);
        use.set(b.CreateInBoundsPtrAdd(start, b.getInt64(placed.offset)));
      }
      symbol->eraseFromParent();
    }
  }
}

Error WeightLinker::addAdapters(ArrayRef<Adapters> exported, const FallibleVariants &variants) {
  for (const Adapters &own : exported)
    for (Function *adapter : {own.run, own.findShapes})
      if (adapter)
        guardAdapter(adapter);
  for (auto &[signature, function] : make_second_range(steps)) {
    Expected<Adapters> made = pleat::addAdapters(signature, function, nullptr, variants, false);
    if (!made)
      return made.takeError();
    function = made->run;
  }
  return Error::success();
}

void WeightLinker::addTable() {
  RowBuilder b(module);
  Frames frames;
  Frames::Need need;
  for (auto &[signature, adapter] : make_second_range(steps)) {
    adapter->setLinkage(GlobalValue::InternalLinkage);
    need.include(frames.needOf(*adapter));
  }
  SmallVector<Constant *> rows;
  int64_t parameterBytes = 0;
  bool isWritten = false;
  for (const auto &[weight, bytes, offset, lastReader] : layout.order) {
    isWritten |= weight.isWritten;
    if (weight.parameter)
      parameterBytes += static_cast<int64_t>(alignTo(bytes, weights::kWeightAlignment));
    rows.push_back(
        b.row({weight.parameter ? b.string(weight.parameter.getValue()) : b.null(),
               weight.parameter ? b.null() : steps.at(weight.step).second,
               b.addressOf(ConstantDataArray::get(b.getContext(), ArrayRef(weight.inputs))),
               b.getInt64(bytes), ConstantInt::getSigned(b.getInt64Ty(), offset),
               b.getInt32(weight.inputs.size()), b.getInt32(lastReader)}));
  }
  Constant *list = b.addressOf(b.row(rows));

  SmallString<0> code;
  raw_svector_ostream os(code);
  WriteBitcodeToFile(module, os);
  uint64_t fingerprint = xxh3_64bits(code);
  parameters.fingerprint = version.parameters ? version.parameters->fingerprint : fingerprint;
  b.define("__pleat_weight_table",
           b.row({list, b.getInt64(rows.size()), b.getInt64(layout.blockBytes),
                  b.getInt64(parameterBytes), b.getInt64(fingerprint),
                  b.getInt64(parameters.fingerprint), b.getInt64(need.bytes), b.getInt64(isWritten),
                  b.getInt64(!version.targets.empty())}));
}

} // namespace pleat

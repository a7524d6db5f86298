#include "Backend/Steps.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace pleat {
namespace {

bool isArithmetic(const Instruction &instruction) {
  if (const auto *call = dyn_cast<IntrinsicInst>(&instruction))
    return call->getIntrinsicID() == Intrinsic::fma;
  return is_contained({Instruction::FAdd, Instruction::FSub, Instruction::FMul},
                      instruction.getOpcode());
}

/// The number in every lane of `value`, if that is a vector of whole registers of f32 or f64.
ConstantFP *repeatedNumber(Value *value, const Target &target) {
  auto *constant = dyn_cast<Constant>(value);
  auto *type = dyn_cast<FixedVectorType>(value->getType());
  if (!constant || !type || constant->isZeroValue() || type->getScalarSizeInBits() < 32 ||
      type->getPrimitiveSizeInBits().getFixedValue() % target.vectorBits != 0)
    return nullptr;
  return dyn_cast_if_present<ConstantFP>(constant->getSplatValue());
}

} // namespace

void storeConstantsAtFullWidth(Module &module, const Target &target) {
  Align alignment(target.vectorBits / 8);
  DenseMap<ConstantFP *, GlobalVariable *> stored;
  auto load = [&](ConstantFP *number, Use &use) -> Value * {
    int lanes = target.vectorBits / static_cast<int>(number->getType()->getScalarSizeInBits());
    GlobalVariable *&global = stored[number];
    if (!global) {
      Constant *full = ConstantVector::getSplat(ElementCount::getFixed(lanes), number);
      global = new GlobalVariable(module, full->getType(), /*isConstant=*/true,
                                  GlobalValue::PrivateLinkage, full, "pleat.constant");
      global->setAlignment(alignment);
      global->setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
    }
    IRBuilder<> builder(cast<Instruction>(use.getUser()));
    SmallVector<int> repeated(cast<FixedVectorType>(use->getType())->getNumElements());
    for (auto [index, lane] : enumerate(repeated))
      lane = static_cast<int>(index) % lanes;
    return builder.CreateShuffleVector(
        builder.CreateAlignedLoad(global->getValueType(), global, alignment), repeated);
  };
  for (Function &function : module) {
    SmallVector<std::pair<ConstantFP *, Use *>> uses;
    DenseSet<ConstantFP *> distinct;
    for (Instruction &instruction : make_filter_range(instructions(function), isArithmetic))
      for (Use &use : instruction.operands())
        if (ConstantFP *number = repeatedNumber(use, target)) {
          uses.emplace_back(number, &use);
          distinct.insert(number);
        }
    // Fewer stay in registers, where LLVM does better with constants that it can see.
    if (static_cast<int>(distinct.size()) >= target.vectorRegisters * 3 / 4)
      for (auto [number, use] : uses)
        use->set(load(number, *use));
  }
}

} // namespace pleat

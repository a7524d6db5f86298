#include "Weights/Table.h"

#include "Support/Elements.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace pleat::weights {
namespace {

constexpr StringLiteral kTableTag = "pleat.weights";

const void *resourceOf(Attribute weight) {
  return cast<DenseResourceElementsAttr>(weight).getRawHandle().getResource();
}

/// A kernel that a step shares with the program's own functions counts as theirs.
void markPreparations(ModuleOp module) {
  DenseSet<StringRef> called, shared;
  module.walk([&](func::CallOp call) {
    (call->getParentOfType<FunctionOpInterface>()->hasAttr(kStepTag) ? called : shared)
        .insert(call.getCallee());
  });
  Attribute mark = StringAttr::get(module.getContext(), kStepTag);
  for (auto function : module.getOps<func::FuncOp>())
    if (function->hasAttr(kStepTag) ||
        (called.contains(function.getName()) && !shared.contains(function.getName())))
      function.walk(
          [&](Operation *op) { op->setLoc(FusedLoc::get(op->getLoc(), mark, op->getContext())); });
}

} // namespace

bool isInPreparation(Location place) {
  auto fused = place->findInstanceOf<FusedLoc>();
  return fused && fused.getMetadata() == StringAttr::get(place.getContext(), kStepTag);
}

bool isWeight(Attribute value) {
  auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(value);
  return resource && !resource.getRawHandle().getBlob();
}

bool hasWeights(ModuleOp module) { return module->hasAttr(kTableTag); }

int64_t numberOfStep(Operation *step) {
  return step->getAttrOfType<DictionaryAttr>(kStepTag).getAs<IntegerAttr>("number").getInt();
}

int64_t bytesOfStatic(ShapedType type) {
  return type.getNumElements() * bytesOf(type.getElementType());
}

Table::Table(ModuleOp module) : module(module) {
  if (!hasWeights(module))
    return;
  for (auto row : module->getAttrOfType<ArrayAttr>(kTableTag).getAsRange<DictionaryAttr>()) {
    numbers[resourceOf(row.get("value"))] = static_cast<int32_t>(weights.size());
    weights.push_back({row.getAs<DenseResourceElementsAttr>("value"),
                       row.getAs<StringAttr>("parameter"), row.getAs<IntegerAttr>("step").getInt(),
                       llvm::to_vector(row.getAs<DenseI32ArrayAttr>("inputs").asArrayRef()),
                       llvm::to_vector<1>(row.getAs<ArrayAttr>("symbols")),
                       row.getAs<BoolAttr>("written").getValue()});
    stepCount = std::max(stepCount, weights.back().parameter ? 0 : weights.back().step + 1);
  }
}

void Table::commit() const {
  Builder b(module->getContext());
  SmallVector<Attribute> rows;
  for (const Weight &weight : weights) {
    NamedAttrList row;
    row.append("value", weight.value);
    if (weight.parameter)
      row.append("parameter", weight.parameter);
    row.append("step", b.getI64IntegerAttr(weight.step));
    row.append("inputs", b.getDenseI32ArrayAttr(weight.inputs));
    row.append("symbols", b.getArrayAttr(weight.symbols));
    row.append("written", b.getBoolAttr(weight.isWritten));
    rows.push_back(row.getDictionary(b.getContext()));
  }
  if (!rows.empty())
    module->setAttr(kTableTag, b.getArrayAttr(rows));
}

TypedAttr Table::add(Weight weight, RankedTensorType type) {
  weight.value = DenseResourceElementsAttr::get(
      type, DenseResourceElementsHandle::getManagerInterface(type.getContext())
                .insert("weight." + std::to_string(weights.size())));
  numbers[resourceOf(weight.value)] = static_cast<int32_t>(weights.size());
  return cast<TypedAttr>(weights.emplace_back(std::move(weight)).value);
}

TypedAttr Table::addParameter(StringAttr name, RankedTensorType type) {
  return add({.parameter = name}, type);
}

int64_t Table::intern(func::FuncOp step, SymbolTable &symbols) {
  SmallVector<func::FuncOp> &alike = stepsByType[step.getFunctionTypeAttr()];
  for (func::FuncOp earlier : alike) {
    if (OperationEquivalence::isRegionEquivalentTo(&earlier.getBody(), &step.getBody(),
                                                   OperationEquivalence::IgnoreLocations)) {
      step.erase();
      return numberOfStep(earlier);
    }
  }
  Builder b(step);
  step.setName("pleat.step." + std::to_string(stepCount));
  step->setAttr(kStepTag,
                b.getDictionaryAttr({b.getNamedAttr("number", b.getI64IntegerAttr(stepCount)),
                                     b.getNamedAttr("type", step.getFunctionTypeAttr())}));
  symbols.insert(alike.emplace_back(step));
  return stepCount++;
}

TypedAttr Table::derive(func::FuncOp step, ArrayRef<Attribute> inputs, RankedTensorType type,
                        SymbolTable &symbols) {
  Weight weight{.step = intern(step, symbols)};
  for (Attribute input : inputs)
    weight.inputs.push_back(numberOf(input));
  TypedAttr &result = derived[{weight.step, weight.inputs}];
  if (!result)
    result = add(std::move(weight), type);
  return result;
}

int32_t Table::numberOf(Attribute weight) const { return numbers.at(resourceOf(weight)); }

std::vector<bool> Table::findNeeded() const {
  std::vector<bool> needed(weights.size());
  for (size_t number : llvm::reverse(llvm::seq(weights.size()))) {
    if (weights[number].symbols.empty() && !needed[number])
      continue;
    needed[number] = true;
    for (int32_t input : weights[number].inputs)
      needed[input] = true;
  }
  return needed;
}

void detachWeights(ModuleOp module) {
  if (!hasWeights(module))
    return;
  Table table(module);
  for (auto global : module.getOps<memref::GlobalOp>()) {
    if (!isWeight(global.getInitialValueAttr()))
      continue;
    Weight &weight = table.weights[table.numberOf(global.getInitialValueAttr())];
    weight.symbols.push_back(global.getSymNameAttr());
    weight.isWritten |= !global.getConstant();
    global.removeInitialValueAttr();
    global.setPublic();
  }
  DenseSet<int64_t> steps;
  for (auto [weight, isNeeded] : llvm::zip_equal(table.weights, table.findNeeded()))
    if (isNeeded && !weight.parameter)
      steps.insert(weight.step);
  for (auto function : llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
    if (function->hasAttr(kStepTag) && !steps.contains(numberOfStep(function)))
      function.erase();
  markPreparations(module);
  table.commit();
}

} // namespace pleat::weights

// Lines across control flow and calls, and into the ops that keep their types.

#include "Registers/Scalable/Lowering.h"
#include "Registers/Signatures.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::registers::scalable {

bool Lowering::passesLines(Operation *op) {
  return carriesValues(op) ||
         isa<func::FuncOp, func::CallOp, func::CallIndirectOp, func::ReturnOp>(op);
}

SmallVector<Type> Lowering::getHolders(TypeRange types) {
  SmallVector<Type> holders;
  for (Type type : types) {
    if (!hasLines(type)) {
      holders.push_back(type);
      continue;
    }
    Cut cut = Cut::of(type);
    holders.append(
        cut.countLines(),
        LineBuilder(machine, anchor).holderOf(lineType(cut.size, getElementTypeOrSelf(type))));
  }
  return holders;
}

ValueRange Lowering::receive(Value value, ValueRange values) {
  Cut cut = Cut::of(value.getType());
  Lines lines;
  for (Value line : values.take_front(cut.countLines()))
    lines.push_back({line, lineType(cut.size, getElementTypeOrSelf(value))});
  hold(value, cut, lines);
  return values.drop_front(lines.size());
}

void Lowering::enter(Region &region) {
  Operation *op = region.getParentOp();
  for (Block &block : region) {
    if (llvm::none_of(block.getArgumentTypes(), hasLines))
      continue;
    Operation *first = anchor = &block.front();
    for (BlockArgument argument : SmallVector<BlockArgument>(block.getArguments())) {
      if (!hasLines(argument.getType()))
        continue;
      if (block.isEntryBlock() && !passesLines(op)) {
        adopt(argument, first);
        continue;
      }
      SmallVector<Value> lines;
      for (Type type : getHolders(argument.getType()))
        lines.push_back(block.insertArgument(argument.getArgNumber(), type, argument.getLoc()));
      receive(argument, lines);
      spentArguments.push_back(argument);
    }
  }
}

Operation *Lowering::passLines(Operation *op) {
  replacePassedOperands(op, [&](MutableArrayRef<OpOperand> operands) {
    SmallVector<Value> values;
    for (OpOperand &operand : operands) {
      if (!hasLines(operand.get().getType()))
        values.push_back(operand.get());
      else
        for (Line line : getLines(operand.get()))
          values.push_back(line.value);
    }
    return values;
  });
  if (llvm::none_of(op->getResultTypes(), hasLines))
    return op;
  anchor = op->getNextNode();
  Operation *copy = moveToCopy(op, getHolders(op->getResultTypes()));
  ValueRange rest = copy->getResults();
  for (Value result : op->getResults()) {
    if (hasLines(result.getType())) {
      rest = receive(result, rest);
    } else {
      result.replaceAllUsesWith(rest.front());
      rest = rest.drop_front();
    }
  }
  spent.push_back(op);
  return copy;
}

constexpr StringLiteral kKeptTypes =
    "an op that keeps its types takes only 1-D scalable vectors whose sizes are powers of two";

static bool canKeep(Type type) {
  return shapeOf(type).size() == 1 && llvm::isPowerOf2_64(countElements(type));
}

void Lowering::adopt(Value value, Operation *next) {
  anchor = next;
  LineBuilder b(machine, next);
  if (canKeep(value.getType()))
    return hold(value, {b.adopt(value)});
  holdUniform(value, b.poison(getElementTypeOrSelf(value)));
  emitError(value.getLoc(), "cannot compile ") << value.getType() << " here: " << kKeptTypes;
  hasFailed = true;
}

/// An op of another dialect, such as an intrinsic, keeps its types.
void Lowering::keep(Operation *op) {
  for (OpOperand &operand : op->getOpOperands()) {
    Type type = operand.get().getType();
    if (!hasLines(type))
      continue;
    if (canKeep(type)) {
      operand.set(LineBuilder(machine, op).release(getLines(operand.get())[0]));
      continue;
    }
    emitError(op->getLoc()) << "cannot compile '" << op->getName() << "' on " << type << ": "
                            << kKeptTypes;
    hasFailed = true;
  }
  Operation *next = op->getNextNode();
  for (Value result : op->getResults())
    if (hasLines(result.getType()))
      adopt(result, next);
}

/// The attributes of `types`, once each has become its lines.
static SmallVector<DictionaryAttr>
spreadAttributes(TypeRange types, function_ref<DictionaryAttr(unsigned)> attributesOf) {
  SmallVector<DictionaryAttr> all;
  for (auto [number, type] : llvm::enumerate(types)) {
    if (hasLines(type))
      all.append(Cut::of(type).countLines(), nullptr);
    else
      all.push_back(attributesOf(number));
  }
  return all;
}

void Lowering::retypeFunctions(ModuleOp module) {
  // Every function passes lines, so one whose address is taken needs nothing special.
  anchor = &module.getBody()->front();
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FunctionType type) {
    return type.clone(getHolders(type.getInputs()), getHolders(type.getResults()));
  });
  module.walk([&](Operation *op) {
    auto function = dyn_cast<func::FuncOp>(op);
    FunctionType before = function ? function.getFunctionType() : nullptr;
    replacer.replaceElementsIn(op, /*replaceAttrs=*/function != nullptr, /*replaceLocs=*/false,
                               /*replaceTypes=*/true);
    if (!function || function.getFunctionType() == before)
      return;
    function.setAllArgAttrs(spreadAttributes(
        before.getInputs(), [&](unsigned number) { return function.getArgAttrDict(number); }));
    function.setAllResultAttrs(spreadAttributes(
        before.getResults(), [&](unsigned number) { return function.getResultAttrDict(number); }));
  });
}

} // namespace pleat::registers::scalable

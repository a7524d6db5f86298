#include "ABI/Parameters.h"

#include "Support/Steps.h"

using namespace mlir;

namespace pleat {

llvm::Expected<Parameter> Parameter::describe(StringRef name, Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !tensor.hasStaticShape() || tensor.getEncoding())
    return llvm::createStringError("'" + spell(type) + "' is no tensor of a static shape");
  llvm::Expected<Signature> holder =
      Signature::describe(name, FunctionType::get(type.getContext(), type, {}));
  if (!holder)
    return holder.takeError();
  const Operand &operand = holder->arguments.front();
  return Parameter{name.str(), operand, tensor.getNumElements() * operand.element.bytes};
}

} // namespace pleat

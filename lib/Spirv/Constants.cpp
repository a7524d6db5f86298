// Whatever it is told, lavapipe takes x * 0 and 0 / x for 0, x + 0 for x, and x / 0 for anything.
// It does so for every zero that it can work out, even by unrolling a loop. So it is given floats
// through a choice that it cannot make before the kernel runs.

#include "Spirv/KernelBuilder.h"
#include "Spirv/Steps.h"
#include "Support/Steps.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;

namespace pleat::vulkan {
namespace {

bool isReal(Type type) { return isa<FloatType>(getElementTypeOrSelf(type)); }

bool hasZero(Value value) {
  DenseFPElementsAttr lanes;
  if (!matchPattern(value, m_Constant(&lanes)))
    return matchPattern(value, m_PosZeroFloat());
  return llvm::any_of(lanes, [](const APFloat &lane) { return lane.isPosZero(); });
}

/// Whether `op` makes a float of something else, which the driver may know.
bool isOrigin(Operation *op, const Kernel &kernel) {
  return op->getNumRegions() == 0 && llvm::none_of(op->getOperands(), [&](Value operand) {
           const auto *window = kernel.windows.find(operand);
           return window == kernel.windows.end() ? isReal(operand.getType())
                                                 : window->second.space != Space::Private;
         });
}

} // namespace

void hideConstants(Kernel &kernel, const Device &device) {
  Value always;
  for (Operation *op : collect<Operation *>(kernel.function)) {
    Value value = op->getNumResults() == 1 ? op->getResult(0) : Value();
    // A plain zero costs next to nothing to hide, so it is hidden from every driver.
    if (!value || !isReal(value.getType()) || !isNative(device, getElementTypeOrSelf(value)) ||
        !(device.misfoldsZeros ? isOrigin(op, kernel) : hasZero(value)))
      continue;
    KernelBuilder b(&kernel.function.front().front());
    if (!always)
      always = b.is(gpu::GridDimOp::create(b, gpu::Dimension::z), IntTest::ne, 0);
    b.setInsertionPointAfter(op);
    auto hidden = arith::SelectOp::create(b, always, value, b.real(value.getType(), NAN));
    value.replaceAllUsesExcept(hidden, hidden);
  }
}

} // namespace pleat::vulkan

// A kernel gets its integers as push constants and its buffers as bindings, and a device has few of
// each. Further integers go through a buffer, and further buffers are copied into one.

#include "Dispatch/Aliases.h"
#include "Dispatch/Buffers.h"
#include "Dispatch/Steps.h"
#include "Support/Assertions.h"
#include "Support/Sorting.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pleat::dispatch {
namespace {

/// In elements. It keeps every vector access as aligned as it was.
constexpr int64_t kPackingStep = 16;

constexpr StringLiteral kTooWide = " does not fit the 32 bits that it has on a device";

/// An `index` or an `i32` of the host as an `i32`. The call fails if it does not fit.
Value asWord(FoldingBuilder &host, Value value, const Twine &name) {
  if (!value.getType().isIndex())
    return value;
  Value word = arith::IndexCastOp::create(host, host.getI32Type(), value);
  Value back = arith::IndexCastOp::create(host, value.getType(), word);
  cf::AssertOp::create(host, host.is(back, IntTest::eq, value), (name + kTooWide).str());
  return word;
}

bool reachesKernel(Value buffer) {
  return llvm::any_of(buffer.getUsers(), [](Operation *user) {
    return isInLaunch(user) || passesOn(user) || isa<memref::CopyOp>(user) ||
           (isAlias(user) && reachesKernel(user->getResult(0)));
  });
}

/// Launches a test that the high word of each index in `buffer` only extends the low one.
void checkHighWords(FoldingBuilder b, Value buffer, const Twine &name) {
  // The least that Vulkan guarantees.
  constexpr int64_t kInvocations = 128, kWorkgroups = 65535;
  Type word = b.getI32Type();
  Value count = memref::DimOp::create(b, buffer, b.index(0)), one = b.index(1);
  Value words = b.relabel(bufferOf(word), buffer);
  Value width = b.index(kInvocations);
  Value needed = arith::DivUIOp::create(b, b.plus(count, width), width);
  Value groups = arith::MinUIOp::create(b, needed, b.index(kWorkgroups));
  auto launch = gpu::LaunchOp::create(b, groups, one, one, width, one, one);
  b.setInsertionPointToEnd(&launch.getBody().front());
  Value start = b.times(launch.getBlockIds().x, width);
  start = b.plus(start, launch.getThreadIds().x);
  auto loop = scf::ForOp::create(b, start, count, b.times(launch.getGridSize().x, width));
  gpu::TerminatorOp::create(b);
  b.setInsertionPointToStart(loop.getBody());
  Value position = b.plus(loop.getInductionVar(), loop.getInductionVar());
  Value low = loadElement(b, word, words, position);
  Value high = loadElement(b, word, words, b.plus(position, one));
  Value sign = arith::ShRSIOp::create(b, low, arith::ConstantIntOp::create(b, 31, 32));
  cf::AssertOp::create(b, b.is(high, IntTest::eq, sign), (name + kTooWide).str())
      ->setAttr(kProtectedTag, b.getUnitAttr());
}

class Fitter {
public:
  Fitter(gpu::LaunchOp launch, Value status, const Device &device)
      : launch(launch), status(status), device(device), host(launch),
        kernel(launch.getLoc(), launch.getContext()) {}

  LogicalResult run() {
    for (Value integer : captured(/*buffers=*/false))
      splitIntoWords(integer);
    int64_t maxWords = device.maxPushConstantBytes / 4;
    int64_t buffers = std::ssize(captured(/*buffers=*/true));
    // A packed buffer has a position and a size.
    int64_t mostWords =
        std::ssize(captured(/*buffers=*/false)) + (buffers > device.maxBindings ? 2 * buffers : 0);
    if (failed(packBuffers(device.maxBindings - (mostWords > maxWords ? 1 : 0))))
      return failure();
    Values words = captured(/*buffers=*/false);
    if (std::ssize(words) > maxWords)
      passInBuffer(ArrayRef(words).drop_front(maxWords));
    return success();
  }

private:
  /// Constants are copied into the kernel, and so are not among these.
  Values captured(bool buffers) {
    return llvm::filter_to_vector(findCaptured(launch.getBody()), [&](Value value) {
      return isMemRef(value) == buffers && !isConstant(value);
    });
  }

  /// Lets the kernel use what `make` builds at its start in place of `value`.
  void replace(Value value, function_ref<Value()> make) {
    SmallVector<OpOperand *> uses = usesOf(value);
    kernel.setInsertionPointToStart(&launch.getBody().front());
    Value replacement = make();
    for (OpOperand *use : uses)
      use->set(replacement);
  }

  SmallVector<OpOperand *> usesOf(Value value) {
    SmallVector<OpOperand *> uses;
    for (OpOperand &use : value.getUses())
      if (launch->isProperAncestor(use.getOwner()))
        uses.push_back(&use);
    return uses;
  }

  void splitIntoWords(Value integer) {
    Type type = integer.getType(), word = host.getI32Type();
    if (type.isIndex() || type == word)
      return;
    replace(integer, [&]() -> Value {
      if (type.getIntOrFloatBitWidth() < 32)
        return arith::TruncIOp::create(kernel, type, arith::ExtUIOp::create(host, word, integer));
      Value shift = host.integer(type, 32);
      Value low = arith::TruncIOp::create(host, word, integer);
      Value high =
          arith::TruncIOp::create(host, word, arith::ShRUIOp::create(host, integer, shift));
      low = arith::ExtUIOp::create(kernel, type, low);
      high = arith::ShLIOp::create(kernel, arith::ExtUIOp::create(kernel, type, high), shift);
      return arith::OrIOp::create(kernel, low, high);
    });
  }

  void passInBuffer(ArrayRef<Value> words) {
    Type type = host.getI32Type();
    Value buffer = memref::AllocOp::create(host, bufferOf(type), host.index(std::ssize(words)));
    for (auto [number, word] : llvm::enumerate(words)) {
      Value position = host.index(static_cast<int64_t>(number));
      storeElement(host, asWord(host, word, "an index"), buffer, position);
      replace(word, [&] {
        return kernel.castInteger(loadElement(kernel, type, buffer, position), word.getType());
      });
    }
  }

  /// Redirects the kernel's accesses of `buffer` to the `count` elements at `position` in `pack`.
  void redirect(Value buffer, Value pack, Value position, Value count) {
    for (OpOperand *use : usesOf(buffer)) {
      kernel.setInsertionPointToStart(&launch.getBody().front());
      auto view = dyn_cast<memref::ReinterpretCastOp>(use->getOwner());
      if (!view) {
        use->set(takeRange(kernel, pack, position, count));
        continue;
      }
      kernel.setInsertionPoint(view);
      Value offset = kernel.plus(position, kernel.valueOf(view.getMixedOffsets()[0]));
      MemRefType type = view.getType();
      type = MemRefType::get(type.getShape(), type.getElementType(),
                             StridedLayoutAttr::get(type.getContext(), ShapedType::kDynamic,
                                                    type.getStridesAndOffset().first));
      replaceOp(view, Value(memref::ReinterpretCastOp::create(
                          kernel, type, pack, OpFoldResult(offset), view.getMixedSizes(),
                          view.getMixedStrides())));
    }
  }

  void packTogether(ArrayRef<Value> buffers) {
    Values counts, positions{host.index(0)};
    for (Value buffer : buffers) {
      counts.push_back(folded<memref::DimOp>(host, buffer, host.index(0)));
      Value end = host.plus(positions.back(), counts.back());
      end = host.plus(end, host.index(kPackingStep - 1));
      positions.push_back(folded<arith::AndIOp>(host, end, host.index(-kPackingStep)));
    }
    Value pack =
        memref::AllocOp::create(host, cast<MemRefType>(buffers[0].getType()), positions.back());
    for (auto [buffer, position, count] : llvm::zip(buffers, positions, counts)) {
      Value own = takeRange(host, buffer, positions.front(), count);
      Value packed = takeRange(host, pack, position, count);
      memref::CopyOp::create(host, own, packed);
      FoldingBuilder afterwards(launch.getLoc(), launch->getNextNode());
      if (findUsage(buffer, launch).writes)
        memref::CopyOp::create(afterwards, packed, own);
      redirect(buffer, pack, position, count);
    }
  }

  /// The status stays apart, where the host looks for it and a failed kernel cannot run into it.
  /// Where the kernel chooses among buffers, it needs each of them whole.
  bool canPack(Value buffer, ArrayRef<Value> buffers) {
    return buffer != status && !mayAlias(launch, buffer, buffers) &&
           llvm::none_of(usesOf(buffer), [](OpOperand *use) { return passesOn(use->getOwner()); });
  }

  LogicalResult packBuffers(int64_t bindings) {
    Values buffers = captured(/*buffers=*/true);
    int64_t excess = std::ssize(buffers) - bindings;
    if (excess <= 0)
      return success();
    // What is only read needs no copy back.
    sortBy(buffers, [&](Value buffer) { return findUsage(buffer, launch).writes; });
    llvm::MapVector<Type, Values> byType;
    for (Value buffer : buffers)
      if (canPack(buffer, buffers))
        byType[buffer.getType()].push_back(buffer);
    for (auto &[type, alike] : byType) {
      int64_t count = std::min(std::ssize(alike), excess + 1);
      if (count > 1)
        packTogether(ArrayRef(alike).take_front(count));
      excess -= count - 1;
    }
    if (excess == 0)
      return success();
    return emitError(launch.getLoc())
           << "this kernel needs " << device.maxBindings + excess
           << " buffers, but the device's maxPerStageDescriptorStorageBuffers is "
           << device.maxBindings;
  }

  gpu::LaunchOp launch;
  Value status;
  const Device &device;
  FoldingBuilder host;
  FoldingBuilder kernel;
};

} // namespace

void checkIndexArguments(const HostFunction &function) {
  func::FuncOp op = function.op;
  auto host = FoldingBuilder::atBlockBegin(op.getLoc(), &op.front());
  for (auto [number, operand, buffer] : llvm::enumerate(
           function.signature.arguments, llvm::filter_to_vector(op.getArguments(), isMemRef))) {
    if (buffer.getType() != bufferOf(host.getIndexType()) || !reachesKernel(buffer))
      continue;
    if (operand.kind != Operand::Kind::Scalar) {
      checkHighWords(host, buffer, "an index in argument " + Twine(number));
      continue;
    }
    Value zero = host.index(0);
    asWord(host, loadElement(host, zero.getType(), buffer, zero),
           "the index in argument " + Twine(number));
  }
}

LogicalResult fitOperands(gpu::LaunchOp launch, const HostFunction &function,
                          const Device &device) {
  return Fitter(launch, function.status, device).run();
}

} // namespace pleat::dispatch

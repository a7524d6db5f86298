#include "Emit/Gpu/Launch.h"

#include "Dialect/Device/Ops.h"
#include "Emit/Gpu/Grid.h"
#include "Plan/Gpu/Planner.h"
#include "Target/Device.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;

namespace pleat::schedule::grid {

void insertDependencies(DialectRegistry &registry) {
  registry.insert<device::DeviceDialect, gpu::GPUDialect>();
}

Buffer *Workgroup::share(Type element, int64_t count) const {
  auto space = gpu::AddressSpaceAttr::get(element.getContext(), gpu::AddressSpace::Workgroup);
  Buffer *buffer = emitter.program.makeBuffer(element, Index(count));
  // Like a storage buffer, it holds the whole of each vector that one of its elements is in.
  auto padded = static_cast<int64_t>(llvm::alignTo(count, 4));
  buffer->memory = cast<gpu::LaunchOp>(launch).addWorkgroupAttribution(
      MemRefType::get({padded}, element, MemRefLayoutAttrInterface(), space), launch->getLoc());
  return buffer;
}

void Workgroup::barrier() const { gpu::BarrierOp::create(emitter.builder); }

Index assumeWithin(Emitter &emitter, const Index &index, int64_t high) {
  Range range = index.getRange();
  if (range.low >= 0 && range.high <= high)
    return index;
  return emitter.program.makeSymbol(emitter.valueOf(index), {0, std::min(range.high, high)});
}

Index divide(Emitter &emitter, const Index &dividend, const Index &divisor) {
  return emitter.floorDiv(assumeWithin(emitter, dividend, Range::kUnbounded), divisor);
}

Index clampBelow(Emitter &emitter, const Index &number, const Index &count) {
  if ((count - 1 - number).getRange().low >= 0)
    return number;
  Values operands{emitter.valueOf(number), emitter.valueOf(count - 1)};
  return emitter.program.makeSymbol(
      arith::MinSIOp::create(emitter.builder, operands),
      {0, std::min(number.getRange().high, (count - 1).getRange().high)});
}

void choose(Emitter &emitter, ArrayRef<Index> guards, function_ref<void()> then,
            function_ref<void()> otherwise) {
  auto yieldingNothing = [](function_ref<void()> body) {
    return [body] {
      body();
      return Values();
    };
  };
  emitter.branch(emitter.allHold(guards), {}, yieldingNothing(then), yieldingNothing(otherwise));
}

void launch(Emitter &emitter, const Index &workgroups, int64_t size,
            function_ref<void(const Workgroup &)> body) {
  if (workgroups.getRange().high <= 0)
    return;
  Program &program = emitter.program;
  ImplicitLocOpBuilder &builder = emitter.builder;
  // Workgroups past the limit of one axis wrap into the next.
  int64_t longest = emitter.options.target.device->maxWorkgroups[0];
  Index rows = emitter.max(program.ceilDiv(workgroups, longest), 1);
  Index width = divide(emitter, workgroups + rows - 1, rows);
  auto sizes = llvm::map_to_vector(Indices{width, rows, 1, size},
                                   [&](const Index &each) { return emitter.valueOf(each); });
  auto op =
      gpu::LaunchOp::create(builder, sizes[0], sizes[1], sizes[2], sizes[3], sizes[2], sizes[2]);

  // Indices are computed afresh inside, so that only the sizes they come from are passed in.
  emitter.withOwnValues(op.getBody(), [&] {
    auto below = [&](Value id, const Index &count) {
      return count == 1 ? Index(0) : program.makeSymbol(id, {0, (count - 1).getRange().high});
    };
    Index number =
        below(op.getBlockIds().x, width) + program.multiply(below(op.getBlockIds().y, rows), width);
    // Lavapipe also runs the loops of the unused lanes of a subgroup, which must therefore end.
    Index invocation =
        size > 1 && size % Limits(emitter.options.target).subgroup != 0
            ? clampBelow(emitter, program.makeSymbol(op.getThreadIds().x, {0, Range::kUnbounded}),
                         size)
            : below(op.getThreadIds().x, size);
    emitter.when(rows == 1 ? Value() : emitter.allHold(workgroups - 1 - number), [&] {
      body({emitter, op, size, clampBelow(emitter, number, rows == 1 ? number + 1 : workgroups),
            invocation});
    });
  });
  Block &entry = op.getBody().front(), &built = op.getBody().back();
  built.back().erase();
  entry.getOperations().splice(entry.end(), built.getOperations());
  built.erase();
  OpBuilder atEnd = OpBuilder::atBlockEnd(&entry);
  gpu::TerminatorOp::create(atEnd, op.getLoc());
}

void launchEach(Emitter &emitter, const Index &count, int64_t size,
                function_ref<void(const Index &)> body) {
  launch(emitter, emitter.program.ceilDiv(count, size), size, [&](const Workgroup &group) {
    Index number = group.number * size + group.invocation;
    emitter.when(emitter.allHold(count - 1 - number),
                 [&] { body(clampBelow(emitter, number, count)); });
  });
}

} // namespace pleat::schedule::grid

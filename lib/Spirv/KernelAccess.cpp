#include "Spirv/KernelAccess.h"

#include "Dialect/Device/Ops.h"
#include "Spirv/KernelBuilder.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat::vulkan {

std::optional<KernelAccess> KernelAccess::of(Operation *each) {
  using Found = std::optional<KernelAccess>;
  auto load = [](auto op, OpOperand &memory) {
    return KernelAccess{op, &memory, op.getIndicesMutable(), op.getType()};
  };
  auto store = [](auto op, OpOperand &memory, Value stored) {
    return KernelAccess{op, &memory, op.getIndicesMutable(), stored.getType(), stored};
  };
  Found access =
      TypeSwitch<Operation *, Found>(each)
          .Case<memref::LoadOp, memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(
              [&](auto op) { return load(op, op.getMemrefMutable()); })
          .Case([&](vector::LoadOp op) { return load(op, op.getBaseMutable()); })
          .Case([&](memref::StoreOp op) { return store(op, op.getMemrefMutable(), op.getValue()); })
          .Case([&](vector::StoreOp op) {
            return store(op, op.getBaseMutable(), op.getValueToStore());
          })
          .Case([&](device::MatrixLoadOp op) { return load(op, op.getMemoryMutable()); })
          .Case([&](device::MatrixStoreOp op) {
            return store(op, op.getMemoryMutable(), op.getValue());
          })
          .Default(std::nullopt);
  if (!access)
    return access;
  access->isAtomic = isa<memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(each);
  if (auto alignment = each->getAttrOfType<IntegerAttr>("alignment"))
    access->alignment = alignment.getInt();
  return access;
}

constexpr int64_t kMost = 1 << 16;
constexpr int kMaxDepth = 64;

int64_t Multiples::of(Value value, int depth) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return static_cast<int64_t>(llvm::MinAlign(*constant, kMost));
  if (auto found = known.find(value); found != known.end())
    return found->second;
  int64_t multiple = depth < kMaxDepth ? std::min(derive(value, depth + 1), kMost) : 1;
  return known[value] = multiple;
}

int64_t Multiples::derive(Value value, int depth) {
  if (scf::ForOp loop = scf::getForInductionVarOwner(value))
    return std::min(of(loop.getLowerBound(), depth), of(loop.getStep(), depth));
  Operation *op = value.getDefiningOp();
  if (!op || !value.getType().isIntOrIndex())
    return 1;
  auto operand = [&](unsigned number) { return of(op->getOperand(number), depth); };
  auto constant = [&](int64_t otherwise) {
    return getConstantIntValue(op->getOperand(1)).value_or(otherwise);
  };
  if (isa<arith::AddIOp, arith::SubIOp, arith::OrIOp, arith::XOrIOp, arith::RemUIOp, arith::RemSIOp,
          arith::MinSIOp, arith::MinUIOp, arith::MaxSIOp, arith::MaxUIOp>(op))
    return std::min(operand(0), operand(1));
  if (isa<arith::SelectOp>(op))
    return std::min(operand(1), operand(2));
  if (isa<arith::MulIOp>(op))
    return operand(0) * operand(1);
  if (isa<arith::AndIOp>(op))
    return std::max(operand(0), operand(1));
  if (isa<arith::ShLIOp>(op))
    return operand(0) << std::clamp<int64_t>(constant(0), 0, 16);
  if (isa<arith::ShRUIOp, arith::ShRSIOp>(op))
    return std::max<int64_t>(operand(0) >> std::clamp<int64_t>(constant(32), 0, 32), 1);
  if (isa<arith::DivUIOp, arith::DivSIOp>(op) && constant(0) > 0 &&
      llvm::isPowerOf2_64(constant(0)))
    return std::max<int64_t>(operand(0) / constant(0), 1);
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp, arith::ExtSIOp, arith::ExtUIOp,
          arith::TruncIOp>(op))
    return operand(0);
  return 1;
}

} // namespace pleat::vulkan

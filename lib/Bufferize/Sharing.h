// Decides which tensors share memory, where they are copied, and where their buffers are freed.
//
// One walk through each function, in the order of execution, gives every tensor a site: a place in
// a buffer. A slice or a reshape lies inside its source, and an update lies where the updated
// tensor does. The walk knows the uses of each tensor that are yet to come.
//
// It is sound because it keeps one invariant: *wherever a use to come may read an element of a
// tensor, the tensor's site holds that element.* Only these could break it, and none may:
//
// - An update. It gets a copy unless no use to come, of any tensor in its buffer, reads what it
//   writes. The other operands of the same op count as uses to come. Slices that are in its way
//   may be copies from their start instead, unless an earlier decision rests on where they lie.
// - A later trip of a loop. What a repeating region takes from outside is needed whole until the
//   op ends, and a buffer that was made outside is never written or handed over inside.
// - A join. What a loop carries or a function takes is analysed in a buffer of its own, and the op
//   that supplies it then counts as an update or a hand-over. If every path leaves a tensor at the
//   same site, it stays there. A branch may also choose among sites outside it, and the choice
//   occupies them all and is never written. Any other tensor is handed over: its buffer moves if
//   nothing else in it is needed, and otherwise a copy does. So no two buffers are ever one.
// - A free. Each buffer has one owner at a time, who on each path either hands it over or frees it
//   after the last use of anything in it.
// - The program's own stores. If one may hit a memref while a tensor lies in it, that tensor is a
//   copy from the start.
//
// A write looks at a bounded number of tensors and uses, and nothing is visited twice, so the time
// is the number of uses times the depth of their nesting.

#ifndef PLEAT_BUFFERIZE_SHARING_H
#define PLEAT_BUFFERIZE_SHARING_H

#include "mlir/IR/BuiltinOps.h"

namespace pleat::bufferize {

/// On a `tensor.insert_slice` into the part of a shared tensor that is its thread's own.
constexpr llvm::StringLiteral kOwnPartTag = "pleat.own_part";
/// On a `bufferization.materialize_in_destination` into a result, which overlaps nothing.
constexpr llvm::StringLiteral kResultTag = "pleat.result";

/// What the ops do not show once `decideSharing` has run.
struct Sharing {
  /// The results and the arguments of regions that lie where an earlier tensor does.
  llvm::DenseMap<mlir::Value, mlir::Value> sameAs;
  /// The operands that already lie where their op would pass or put them.
  llvm::DenseSet<mlir::OpOperand *> settled;
  /// The slices, choices and tensors of memrefs that are copies from their start.
  llvm::DenseSet<mlir::Value> snapshots;
};

/// Adds copies (`bufferization.alloc_tensor`) and frees (`bufferization.dealloc_tensor`), after
/// which every op can work in place.
mlir::FailureOr<Sharing> decideSharing(mlir::ModuleOp module);

/// The result that lies where `use` does and is an update of it, or null.
mlir::OpResult updateOf(mlir::OpOperand &use);

} // namespace pleat::bufferize

#endif // PLEAT_BUFFERIZE_SHARING_H

// Which tensors lie in each buffer at one point of a walk through a function, and what they are
// still needed for. See Sharing.h.

#ifndef PLEAT_BUFFERIZE_OCCUPANCY_H
#define PLEAT_BUFFERIZE_OCCUPANCY_H

#include "Bufferize/Places.h"

#include <deque>

namespace pleat::bufferize {

struct Tensor;

struct Buffer {
  /// The tensor that fills it when it is made.
  mlir::Value origin;
  /// Buffers and sites are numbered in the order of the walk.
  int birth;
  /// The program's own memref, if this is one. Otherwise, the buffer is ours to free or hand over.
  mlir::Value memref;
  bool isWritable = true;
  bool isWritten = false;
  /// The tensors that may lie here and are still needed.
  llvm::SmallPtrSet<Tensor *, 2> occupants;
  llvm::SmallVector<mlir::Operation *, 4> users;
  /// The users that it is handed over to. At most one of them runs.
  llvm::SmallVector<mlir::Operation *, 1> heirs;
};

/// A place, with the buffers that it may be in. A constant or an exported function's argument,
/// which is never written or freed, has none.
struct Site : Place {
  Buffer *soleBuffer() const { return buffers.size() == 1 && !isChoice ? buffers[0] : nullptr; }

  /// The site that this is a slice or a reshape of, or null.
  Site *outer() const { return static_cast<Site *>(const_cast<Place *>(parent)); }
  Site &unshapedSite() { return parent && !window ? *outer() : *this; }
  void pin();

  llvm::SmallVector<Buffer *, 1> buffers;
  /// Whether a branch picks it from among several places.
  bool isChoice = false;
  /// Whether a decision rests on this place, or one inside it, being where it is.
  bool isPinned = false;
  int birth = 0;
  llvm::SmallVector<Site *, 0> children;
  llvm::SmallVector<Tensor *, 1> tensors;
  llvm::SmallVector<mlir::Operation *, 2> users;
};

struct Tensor {
  bool isNeeded() const { return holds > 0 || !uses.empty(); }

  mlir::Value value;
  size_t number;
  /// Null until the walk reaches its definition.
  Site *site = nullptr;
  /// The uses that are yet to come in the blocks that the walk is in.
  llvm::SmallPtrSet<mlir::OpOperand *, 2> uses;
  /// How many times it is needed whole, by the regions of ops that are yet to come or repeat.
  int holds = 0;
};

class Occupancy {
public:
  /// The number that the next buffer or site gets.
  int now() const { return clock; }

  /// Puts `tensor` in a new buffer, in the program's `memref`, or in memory that never changes.
  Buffer &allocate(mlir::Value tensor, bool isContiguous = true, bool isDense = true);
  Buffer &borrow(mlir::Value tensor, mlir::Value memref);
  void defineImmutable(mlir::Value tensor);
  /// Puts `tensor` at a known site, at a new place inside one, or at one of several sites.
  void define(mlir::Value tensor, Site &site);
  void defineInside(Site &outer, Place place);
  void defineChoice(mlir::Value tensor, llvm::ArrayRef<Site *> choices);

  Site &siteOf(mlir::Value tensor) { return *stateOf(tensor).site; }

  void expect(mlir::OpOperand &use);
  /// Notes that `user`, which is mostly the owner of `use`, has made it.
  void retire(mlir::OpOperand &use, mlir::Operation *user);
  void hold(mlir::Value tensor, int times);

  /// Whether `use` is all that anything in its tensor's one buffer is needed for.
  bool isLastUse(mlir::OpOperand &use);

  /// The tensors that would be damaged if the owner of `use` wrote to `target`, in a fixed
  /// order. Nothing if they are too many to look at.
  std::optional<llvm::SmallVector<Tensor *>> findVictims(mlir::OpOperand &use, const Place &target);

  /// The program's own buffers that have occupants.
  const llvm::SmallPtrSetImpl<Buffer *> &occupiedMemrefs() const { return memrefs; }
  /// Makes such a buffer a copy of the memref, which is ours.
  void detach(Buffer &buffer);
  /// Makes a slice or a choice a copy from its start, and gives the buffer that it then fills.
  Buffer &detach(Site &site);

private:
  Tensor &stateOf(mlir::Value tensor);
  Site &add(Site site);
  void update(Tensor &tensor, bool isThere = true);

  std::deque<Buffer> buffers;
  std::deque<Site> sites;
  std::deque<Tensor> tensors;
  llvm::DenseMap<mlir::Value, Tensor *> states;
  llvm::SmallPtrSet<Buffer *, 4> memrefs;
  int clock = 0;
};

} // namespace pleat::bufferize

#endif // PLEAT_BUFFERIZE_OCCUPANCY_H

// Vectors whose lanes are consecutive points of one loop: their indices, masks and memory accesses.

#ifndef PLEAT_LIB_EMIT_LANEACCESS_H
#define PLEAT_LIB_EMIT_LANEACCESS_H

#include "Emit/Emitter.h"

namespace pleat::schedule {

/// One vector of an access.
struct Place {
  Buffer *buffer;
  Index address;
  Guards guards;
};

class LaneAccess {
public:
  /// `lane`'s extent is the number of lanes: a constant, or a multiple of `vscale`. It is null in
  /// scalar code.
  LaneAccess(Emitter &emitter, Var lane);

  mlir::VectorType vectorOf(mlir::Type element, int64_t fields = 1) const;
  mlir::Value broadcast(mlir::Value value);
  /// A vector where `index` depends on the lane, else a scalar.
  mlir::Value valueOf(const Index &index);
  /// Likewise. Null when there are no guards.
  mlir::Value maskOf(llvm::ArrayRef<Index> guards);

  /// Loads all of `places`, sharing the work between those that interleave in memory.
  Values load(llvm::ArrayRef<Place> places);
  /// Loads one place, moved by `offsets`: an index for each lane.
  mlir::Value gather(const Place &place, mlir::Value offsets);
  void store(llvm::ArrayRef<Place> places, mlir::ValueRange values);

private:
  /// Places that differ only by a constant in their addresses, in order of it.
  struct Cluster {
    Index stride;
    llvm::SmallVector<size_t> members;
  };

  llvm::SmallVector<Cluster> cluster(llvm::ArrayRef<Place> places);
  std::pair<Guards, Guards> splitUniform(llvm::ArrayRef<Index> guards) const;
  Index atLane(const Index &index, int64_t number);
  mlir::Value constantVector(mlir::Type element, llvm::ArrayRef<int64_t> values);
  mlir::Value indexVector(const Index &index, llvm::ArrayRef<int64_t> laneNumbers);
  mlir::Value maskVector(llvm::ArrayRef<Index> guards, llvm::ArrayRef<int64_t> laneNumbers);
  mlir::Value allLanesOn();
  mlir::Value zeros(mlir::Type type);
  mlir::Value loadRun(Buffer &buffer, const Index &address, int64_t length, mlir::Value mask = {});
  mlir::Value loadIf(mlir::Value condition, mlir::Type type,
                     llvm::function_ref<mlir::Value()> load);
  mlir::Value loadOne(const Place &place);
  mlir::Value loadVector(const Place &place, llvm::ArrayRef<Index> laneGuards);
  Values loadStrided(const Place &first, int64_t stride, llvm::ArrayRef<int64_t> offsets,
                     llvm::ArrayRef<Index> laneGuards);
  Values transpose(mlir::ValueRange rows);
  mlir::Value reverse(mlir::Value vector);
  void storeOne(const Place &place, mlir::Value value);
  void storeInterleaved(const Place &first, mlir::ValueRange values);

  // ScalableAccess.cpp has these.
  mlir::Value firstLanes(const Index &count, int64_t fields = 1);
  mlir::Value scalableMask(llvm::ArrayRef<Index> guards);
  std::pair<mlir::Value, mlir::Value> baseAndOffsets(const Index &address);
  Values loadFields(llvm::ArrayRef<Place> places, llvm::ArrayRef<size_t> members,
                    const Index &stride);
  void storeFields(const Place &first, mlir::ValueRange values);

  Emitter &emitter;
  mlir::ImplicitLocOpBuilder &builder;
  Program &program;
  Var lane;
  bool isScalable;
  /// Times `vscale`, if they are scalable.
  int64_t lanes;
  llvm::SmallVector<int64_t> allLanes;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_LANEACCESS_H

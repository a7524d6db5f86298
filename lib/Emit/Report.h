// Tells `CodegenOptions::onSchedule` of each decision as it is made, for `pleat explain`.
// Each function here does nothing if nobody listens.

#ifndef PLEAT_LIB_EMIT_REPORT_H
#define PLEAT_LIB_EMIT_REPORT_H

#include "pleat/Target/Target.h"

#include "mlir/IR/Location.h"

namespace pleat {

/// The events of one run of tensor ops come in the order `Run Fusion* (Kernel Stage*)*`. A decision
/// belongs to the latest kernel or stage.
struct ScheduleReport {
  enum class Event : uint8_t {
    Run,      ///< A run of ops begins. The identities of earlier stages mean nothing from here on.
    Fusion,   ///< The ops at `places`, last first, became `stage`; `text` has its loops.
    Kernel,   ///< The stages that follow are computed together.
    Stage,    ///< The loops of `stage` begin.
    Decision, ///< `text` tells of a tile, a block or threads.
    Scalar,   ///< `text` says why no vectors are used: at `places`, or else in the latest stage.
  };

  Event event;
  /// Stands for a stage through all rewrites of its loops.
  const void *stage = nullptr;
  llvm::SmallVector<mlir::Location> places;
  std::string text;
  /// Of `Stage`: the listener may say which op the code of the stage is to be located at.
  mlir::Location *codePlace = nullptr;
};

namespace schedule {

class Emitter;
struct Blocking;
struct Level;
struct Product;
struct Stage;
struct TilePlan;
enum class Packing : uint8_t;

void reportRun(const Emitter &emitter);
void reportFusion(const Emitter &emitter, const Stage &stage, llvm::ArrayRef<mlir::Location> ops);
void reportKernel(const Emitter &emitter, llvm::ArrayRef<Level> levels, size_t shrunkBuffers);
void reportStage(Emitter &emitter, const Stage &stage);
void reportDecision(const Emitter &emitter, const llvm::Twine &text);
void reportNest(const Emitter &emitter, const Stage &stage, const TilePlan &plan);
void reportProduct(const Emitter &emitter, const Product &product, const Blocking &blocks,
                   Packing packing);
/// `op` is a linalg op that becomes loops in the source's order.
void reportUnscheduled(const Emitter &emitter, mlir::Operation *op);

} // namespace schedule
} // namespace pleat

#endif // PLEAT_LIB_EMIT_REPORT_H

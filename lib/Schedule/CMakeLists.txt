pleat_tablegen(PleatKernelOpsGen KernelOps.td
  KernelDialect.h.inc "-gen-dialect-decls"
  KernelDialect.cpp.inc "-gen-dialect-defs"
  KernelOps.h.inc "-gen-op-decls"
  KernelOps.cpp.inc "-gen-op-defs")

pleat_library(PleatSchedule
  Bands.cpp Composites.cpp Contraction.cpp ContractionPlan.cpp Cost.cpp EmitKernels.cpp Emitter.cpp
  Evaluator.cpp Formula.cpp Fusion.cpp Group.cpp Index.cpp KernelOps.cpp LaneAccess.cpp Loops.cpp
  Nest.cpp Normalize.cpp Passes.cpp PlanScratch.cpp Stage.cpp TensorOps.cpp ThreadedLoops.cpp
  Tile.cpp TilePlan.cpp
  LINK PleatTarget
  DEPENDS PleatKernelOpsGen)

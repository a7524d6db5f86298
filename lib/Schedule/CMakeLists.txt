pleat_tablegen(PleatKernelOpsGen KernelOps.td
  KernelDialect.h.inc "-gen-dialect-decls"
  KernelDialect.cpp.inc "-gen-dialect-defs"
  KernelOps.h.inc "-gen-op-decls"
  KernelOps.cpp.inc "-gen-op-defs")

pleat_library(PleatSchedule
  Assertions.cpp Bands.cpp Composites.cpp Constants.cpp Contraction.cpp ContractionPlan.cpp Cost.cpp
  DotProducts.cpp EmitKernels.cpp Emitter.cpp Evaluator.cpp Extremes.cpp Formula.cpp Fusion.cpp Group.cpp Index.cpp
  Invariants.cpp KernelOps.cpp Kernels.cpp LaneAccess.cpp Layouts.cpp Lookups.cpp Loops.cpp
  MatrixTile.cpp Narrowing.cpp Nest.cpp Normalize.cpp Outline.cpp Passes.cpp PlanScratch.cpp
  Prefetch.cpp Product.cpp RaiseScan.cpp Reductions.cpp RegisterTile.cpp Report.cpp ScalableAccess.cpp Scans.cpp
  SharedProducts.cpp Sharing.cpp Stage.cpp TensorOps.cpp ThreadedLoops.cpp Tile.cpp TilePlan.cpp Widening.cpp Windows.cpp
  Grid/Exchange.cpp Grid/Fold.cpp Grid/Grid.cpp Grid/Invocation.cpp Grid/Launch.cpp Grid/Maps.cpp
  Grid/ParallelLoops.cpp Grid/Products.cpp Grid/Rows.cpp Grid/Stretches.cpp Grid/TeamPlan.cpp
  Grid/Teams.cpp Grid/Tiling.cpp
  LINK PleatShaped PleatSupport PleatTarget
  DEPENDS PleatKernelOpsGen)

pleat_library(PleatSchedule
  EmitKernels.cpp
  Passes.cpp
  PlanScratch.cpp
  ThreadedLoops.cpp
  LINK PleatEmitCpu PleatEmitGpu PleatFusion)

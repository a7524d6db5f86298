pleat_library(PleatEmit
  ConstantPool.cpp
  Emitter.cpp
  Evaluator.cpp
  Group.cpp
  LaneAccess.cpp
  Lookups.cpp
  Outline.cpp
  ScalableAccess.cpp
  LINK PleatAlgorithms PleatPlan)

pleat_library(PleatPlan
  Choices.cpp
  Plan.cpp
  PlanFile.cpp
  LINK PleatSupport PleatTarget)

pleat_library(PleatPlan
  Choices.cpp
  Plan.cpp
  LINK PleatSupport PleatTarget)

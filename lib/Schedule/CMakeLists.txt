pleat_library(PleatSchedule Passes.cpp LINK PleatTarget)

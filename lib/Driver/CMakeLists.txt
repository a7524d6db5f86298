pleat_library(PleatDriver Registration.cpp LINK PleatSchedule)

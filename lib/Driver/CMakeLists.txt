pleat_library(PleatDriver Registration.cpp LINK PleatLanes PleatSchedule PleatMath)

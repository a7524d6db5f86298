pleat_library(PleatLanes Passes.cpp)

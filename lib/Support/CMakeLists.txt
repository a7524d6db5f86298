pleat_library(PleatSupport Steps.cpp)

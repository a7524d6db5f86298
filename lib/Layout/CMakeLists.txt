pleat_library(PleatLayout Axes.cpp Count.cpp IndexMap.cpp RegisterLayout.cpp ThreadLayout.cpp)

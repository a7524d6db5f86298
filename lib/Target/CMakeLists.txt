pleat_library(PleatTarget Target.cpp)

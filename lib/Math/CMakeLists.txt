pleat_library(PleatMath Passes.cpp LINK PleatTarget)

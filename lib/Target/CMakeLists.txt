pleat_library(PleatTarget Target.cpp VectorUnit.cpp)

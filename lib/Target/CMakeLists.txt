pleat_library(PleatTarget Core.cpp ScalableUnit.cpp Target.cpp VectorUnit.cpp)

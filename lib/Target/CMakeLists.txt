pleat_library(PleatTarget ScalableUnit.cpp Target.cpp VectorUnit.cpp)

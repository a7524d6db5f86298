pleat_library(PleatTosa Lower.cpp LINK PleatArray PleatSupport)

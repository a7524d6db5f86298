pleat_library(PleatWeights Globals.cpp Hoisting.cpp Layout.cpp Table.cpp LINK PleatABI)

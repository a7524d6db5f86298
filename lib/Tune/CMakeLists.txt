pleat_library(PleatTune Command.cpp Descent.cpp Race.cpp Results.cpp Tuner.cpp LINK PleatRuntime)

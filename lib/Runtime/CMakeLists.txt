pleat_library(PleatRuntime Array.cpp Bench.cpp Commands.cpp Kernel.cpp Npy.cpp OutputFiles.cpp
              Supervisor.cpp LINK PleatDriver)

pleat_library(PleatRuntime Arguments.cpp Array.cpp Bench.cpp Commands.cpp DeviceKernel.cpp
              Emulator.cpp Inspect.cpp
              Kernel.cpp Models.cpp Npy.cpp OutputFiles.cpp Probes.cpp Profile.cpp Progress.cpp Roof.cpp
              Safetensors.cpp Session.cpp Supervisor.cpp TargetFacts.cpp WeightSource.cpp Work.cpp
              Check/Blame.cpp Check/Command.cpp Check/Stages.cpp Check/Trial.cpp
              LINK PleatDriver PleatExplain PleatReference PleatVulkan)

# The launcher's source lies inside the compiler, and is built for a target when it is needed.
set(launcher ${CMAKE_CURRENT_SOURCE_DIR}/Launcher.c)
file(CONFIGURE OUTPUT Paths.h CONTENT "#define PLEAT_LAUNCHER_SOURCE \"@launcher@\"\n" @ONLY)
set_source_files_properties(Emulator.cpp PROPERTIES OBJECT_DEPENDS ${launcher})

# This sees the `Shape` of lib/Layout, and the others the public one.
set_source_files_properties(Movements.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
pleat_library(PleatReference
  Affine.cpp Array.cpp Bufferization.cpp Buffers.cpp Cell.cpp Composites.cpp Compute.cpp Control.cpp
  Differences.cpp Floats.cpp Integers.cpp Interpreter.cpp Intrinsics.cpp Library.cpp Machine.cpp
  MathFunctions.cpp Memory.cpp Movements.cpp Plans.cpp Reductions.cpp Structured.cpp Tensors.cpp
  Transfers.cpp Values.cpp
  LINK PleatArray PleatCompute PleatLanes)

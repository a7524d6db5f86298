pleat_library(PleatRegisters
  VectorAccess.cpp Assign.cpp Buffers.cpp Classify.cpp Emit.cpp HeldValues.cpp Large.cpp Narrow.cpp
  Order.cpp Parallel.cpp Passes.cpp Reductions.cpp RegisterBuilder.cpp Report.cpp Routes.cpp
  Signatures.cpp Simplify.cpp Split.cpp Tiles.cpp Transfers.cpp VectorBuilder.cpp Webs.cpp
  Matrix/Elements.cpp Matrix/Loops.cpp Matrix/Matrix.cpp Matrix/MatrixBuilder.cpp
  Matrix/Residents.cpp Matrix/Slices.cpp Matrix/Tiles.cpp
  Scalable/Accesses.cpp Scalable/Arithmetic.cpp Scalable/Lines.cpp Scalable/Lowering.cpp
  Scalable/Memory.cpp Scalable/Movements.cpp Scalable/Passing.cpp Scalable/Permute.cpp
  Shuffles/Gather.cpp Shuffles/Network.cpp Shuffles/Plan.cpp Shuffles/Planner.cpp
  Shuffles/Selector.cpp
  LINK PleatABI PleatRegistersDialect PleatSupport PleatTarget PleatWeights)

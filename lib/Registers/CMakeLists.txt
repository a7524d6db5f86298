pleat_library(PleatRegisters
  Access.cpp Assign.cpp Buffers.cpp Classify.cpp Emit.cpp Large.cpp Narrow.cpp Order.cpp Passes.cpp
  Passthrough.cpp Reductions.cpp RegisterBuilder.cpp Report.cpp Routes.cpp Signatures.cpp Simplify.cpp Split.cpp
  Tiles.cpp Transfers.cpp VectorBuilder.cpp Webs.cpp
  Shuffles/Gather.cpp Shuffles/Network.cpp Shuffles/Planner.cpp Shuffles/Selector.cpp
  HeldValues.cpp
  LINK PleatABI PleatRegistersDialect PleatSupport PleatTarget)

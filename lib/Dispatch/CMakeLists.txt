pleat_library(PleatDispatch Aliases.cpp Branches.cpp Buffers.cpp Describe.cpp Dispatch.cpp
              Entries.cpp Expressions.cpp Failures.cpp Globals.cpp Operands.cpp Outline.cpp
              Partition.cpp Simplify.cpp ViewBuilder.cpp Views.cpp
              LINK PleatABI PleatDevice PleatSupport PleatWeights)

pleat_library(PleatDispatch Buffers.cpp Describe.cpp Dispatch.cpp Entries.cpp Expressions.cpp
              Failures.cpp Globals.cpp Operands.cpp Outline.cpp Partition.cpp Views.cpp
              LINK PleatABI PleatSupport)

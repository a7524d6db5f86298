pleat_library(PleatDriver Compiler.cpp Parse.cpp Pipeline.cpp Registration.cpp
              LINK PleatArrayLowering PleatBackend PleatBufferize PleatDispatch PleatEmulate
                   PleatLanes PleatLoad PleatMath PleatRegisters PleatSchedule PleatSpirv PleatTosa)

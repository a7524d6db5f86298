pleat_library(PleatUpstream Borrowed.cpp Buffers.cpp Combine.cpp ControlFlow.cpp Driver.cpp
              Fold.cpp List.cpp Log.cpp Sizes.cpp Tosa.cpp Values.cpp)

pleat_executable(example-shapes shapes.cpp LINK PleatAbstract)

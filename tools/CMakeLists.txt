pleat_executable(pleat-opt pleat-opt.cpp LINK PleatDriver)

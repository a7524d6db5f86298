pleat_library(PleatChecks Accesses.cpp Arithmetic.cpp Checker.cpp Checks.cpp Facts.cpp Knowledge.cpp
              Lifetimes.cpp Narrowing.cpp Polynomial.cpp Prepare.cpp Shapes.cpp Structured.cpp
              Tests.cpp Views.cpp
              LINK PleatAbstract PleatSupport)

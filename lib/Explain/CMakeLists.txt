# The page's style and script lie inside the compiler.
foreach(part Page.css Page.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${part})
  file(READ ${part} text)
  file(CONFIGURE OUTPUT ${part}.inc CONTENT "R\"part(@text@)part\"\n" @ONLY)
endforeach()

pleat_library(PleatExplain Findings.cpp Json.cpp Page.cpp Pictures.cpp Ranking.cpp Source.cpp
              Text.cpp LINK PleatABI PleatPlan PleatRegisters)

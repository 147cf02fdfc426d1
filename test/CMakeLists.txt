add_subdirectory(unit)
if(DS4_BUILD_COMPILER)
  add_subdirectory(lit)
endif()

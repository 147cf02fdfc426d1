# For files that only parse flags or print JSON, where optimizing costs build time for nothing.
function(ds4_skip_optimizer)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O0)
endfunction()

add_subdirectory(common)
add_subdirectory(ds4-bench)
add_subdirectory(ds4-inspect)
add_subdirectory(ds4-run)
if(DS4_BUILD_COMPILER)
  add_subdirectory(ds4-compile)
  add_subdirectory(ds4-hiprtc)
  add_subdirectory(ds4-opt)
endif()

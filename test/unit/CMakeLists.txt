find_package(GTest REQUIRED)

# scripts/sanitize builds this target. Code that links MLIR takes too long to build with sanitizers.
add_custom_target(unit-tests-without-mlir)

# ds4_add_unit_test(NAME SOURCES ... LIBRARIES ...) builds build/test/bin/NAME-tests.
function(ds4_add_unit_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name}-tests ${ARG_SOURCES})
  target_link_libraries(${name}-tests PRIVATE ${ARG_LIBRARIES} GTest::gmock GTest::gtest_main)
  # Tests gain nothing from the optimizer, and it doubles their build time.
  target_compile_options(${name}-tests PRIVATE -O0)
  target_compile_definitions(${name}-tests PRIVATE DS4_TEST_DATA="${PROJECT_SOURCE_DIR}/test/data")
  set_target_properties(${name}-tests PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
  add_test(NAME ${name} COMMAND ${name}-tests)
  if(NOT ARG_LIBRARIES MATCHES "ds4-(codegen|compiler|dialects|mlir|passes)")
    add_dependencies(unit-tests-without-mlir ${name}-tests)
    set_tests_properties(${name} PROPERTIES LABELS without-mlir)
  endif()
endfunction()

add_subdirectory(support)
add_subdirectory(format)
add_subdirectory(core)
add_subdirectory(selftest)
add_subdirectory(tuner)
add_subdirectory(text)
add_subdirectory(generate)
add_subdirectory(hosts)
add_subdirectory(gateway)
if(DS4_BUILD_COMPILER)
  add_subdirectory(import)
  add_subdirectory(planner)
endif()

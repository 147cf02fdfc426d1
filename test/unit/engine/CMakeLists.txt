add_library(toy-kernels MODULE ToyKernels.cpp)
set_target_properties(toy-kernels PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/lib)

add_library(ds4-exact-sampler STATIC ExactSampler.cpp)
target_link_libraries(ds4-exact-sampler PUBLIC ds4-engine GTest::gmock)

ds4_add_unit_test(engine SOURCES EngineTest.cpp ExactSamplerTest.cpp RowErrorTest.cpp
                  SeededStepTest.cpp ThreadPoolTest.cpp
                  LIBRARIES ds4-engine ds4-exact-sampler ds4-toy-model)
target_compile_definitions(engine-tests PRIVATE DS4_TOY_KERNELS="$<TARGET_FILE:toy-kernels>")
add_dependencies(engine-tests toy-kernels)

# It needs a compiled model, so test/e2e/test_sampler.py runs it.
add_executable(sampler-check SamplerCheck.cpp)
target_link_libraries(sampler-check PRIVATE ds4-exact-sampler)
target_compile_options(sampler-check PRIVATE -O0)
set_target_properties(sampler-check PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)

add_library(ds4-toy-model STATIC ToyModel.cpp)
target_link_libraries(ds4-toy-model PUBLIC ds4-format GTest::gmock)
target_compile_options(ds4-toy-model PRIVATE -O0)

ds4_add_unit_test(format SOURCES AmdCodeTest.cpp OccupancyTest.cpp ArtifactTest.cpp RepackTest.cpp
                  LIBRARIES ds4-toy-model nlohmann_json::nlohmann_json)

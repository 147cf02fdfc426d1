add_executable(ds4-bench Benchmark.cpp Main.cpp Report.cpp)
target_link_libraries(ds4-bench PRIVATE ds4-draft ds4-tool-support)
ds4_skip_optimizer(Main.cpp Report.cpp)

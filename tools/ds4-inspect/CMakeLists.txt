add_executable(ds4-inspect Inspect.cpp Lifetimes.cpp Main.cpp PlanPage.cpp)
target_link_libraries(ds4-inspect PRIVATE ds4-tool-support)
ds4_skip_optimizer(Main.cpp)

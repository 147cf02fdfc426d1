add_executable(ds4-server LlamaFlags.cpp Main.cpp Serve.cpp)
target_link_libraries(ds4-server PRIVATE ds4-api ds4-tool-support)
ds4_skip_optimizer(LlamaFlags.cpp Main.cpp Serve.cpp)

add_executable(ds4-server FormFlags.cpp Keys.cpp Main.cpp Serve.cpp)
target_link_libraries(ds4-server PRIVATE ds4-api ds4-tool-support)
ds4_skip_optimizer(Keys.cpp Main.cpp Serve.cpp)

add_executable(ds4-opt Main.cpp)
target_link_libraries(ds4-opt PRIVATE ds4-passes)

add_executable(ds4-hiprtc Main.cpp)
target_link_libraries(ds4-hiprtc PRIVATE ds4-device)

add_executable(ds4-compile Compile.cpp Devices.cpp Download.cpp Main.cpp QuantizationReport.cpp
               RecordedFlags.cpp Reuse.cpp Tune.cpp)
target_link_libraries(ds4-compile PRIVATE ds4-compiler ds4-tool-support)
add_dependencies(ds4-compile ds4-hiprtc)
ds4_skip_optimizer(Main.cpp QuantizationReport.cpp RecordedFlags.cpp)

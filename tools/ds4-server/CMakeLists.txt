set(sources Catalog.cpp Flags.cpp FormFlags.cpp Keys.cpp Main.cpp ModelFolder.cpp PresetFile.cpp
    RunGateway.cpp Serve.cpp ServeForGateway.cpp)
add_executable(ds4-server ${sources})
target_link_libraries(ds4-server PRIVATE ds4-gateway ds4-tool-support Boost::headers)
ds4_skip_optimizer(${sources})

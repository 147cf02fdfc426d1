add_library(ds4-support STATIC
  BackgroundTasks.cpp HubName.cpp Log.cpp MemoryBudget.cpp ProgressBar.cpp Size.cpp
  os/CacheFolder.cpp
  os/ChildProcess.cpp os/Console.cpp os/ControlGroup.cpp os/File.cpp os/Ipv4.cpp os/LoadedImage.cpp
  os/Machine.cpp os/Process.cpp os/ResumableFile.cpp os/Socket.cpp os/SocketPassing.cpp
  os/Spawn.cpp os/System.cpp os/TemporaryFolder.cpp os/UserSocket.cpp)
target_link_libraries(ds4-support PUBLIC fmt::fmt tl::expected PkgConfig::xxhash Threads::Threads
                      ${CMAKE_DL_LIBS})
target_compile_definitions(ds4-support PUBLIC DS4_VERSION="${PROJECT_VERSION}")

add_subdirectory(json)

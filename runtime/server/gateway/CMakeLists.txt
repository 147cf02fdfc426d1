add_library(ds4-gateway STATIC ControlChannel.cpp Gateway.cpp MemoryLedger.cpp ModelChoice.cpp
            ModelList.cpp ModelPool.cpp ModelPoolLoading.cpp ModelProcess.cpp ParkedSnapshots.cpp)
ds4_add_schema(ds4-gateway Control)
target_link_libraries(ds4-gateway PUBLIC ds4-api)
target_compile_options(ds4-gateway PRIVATE -O1)

add_library(ds4-cache STATIC DiskStore.cpp MemoryStore.cpp PrefixCache.cpp SnapshotFile.cpp)
target_link_libraries(ds4-cache PUBLIC ds4-engine)

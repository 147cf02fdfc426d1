# The file format is a library of its own, so that its fuzzer needs no engine.
add_library(ds4-snapshot-file STATIC SnapshotFile.cpp)
target_link_libraries(ds4-snapshot-file PUBLIC ds4-format)

add_library(ds4-cache STATIC
  CacheScope.cpp Capture.cpp DiskStore.cpp MemoryStore.cpp PrefixCache.cpp PrefixCacheResume.cpp
  SnapshotCopier.cpp SnapshotFolder.cpp TextSnapshots.cpp)
target_link_libraries(ds4-cache PUBLIC ds4-engine ds4-snapshot-file PRIVATE PkgConfig::sodium)

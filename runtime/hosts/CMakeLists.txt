add_library(ds4-hosts STATIC Channel.cpp Cluster.cpp ClusterStart.cpp HostReport.cpp Launcher.cpp LoadEngine.cpp
            Messages.cpp Roster.cpp WorkerJob.cpp)
ds4_add_schema(ds4-hosts Messages)
target_link_libraries(ds4-hosts PUBLIC ds4-engine ds4-json)

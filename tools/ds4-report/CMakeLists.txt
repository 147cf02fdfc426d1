add_executable(ds4-report Main.cpp PartRunner.cpp Probes.cpp RandomGguf.cpp Report.cpp Speed.cpp
               SyntheticModels.cpp)
target_link_libraries(ds4-report PRIVATE ds4-tool-support)
ds4_skip_optimizer(Main.cpp PartRunner.cpp Probes.cpp Report.cpp Speed.cpp SyntheticModels.cpp)

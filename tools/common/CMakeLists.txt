add_library(ds4-tool-support STATIC CompileCache.cpp CompileFlags.cpp Holdings.cpp MachineCode.cpp
            OpenModel.cpp PlanReport.cpp RunFlags.cpp Table.cpp Tool.cpp)
target_link_libraries(ds4-tool-support PUBLIC ds4-device ds4-json CLI11::CLI11)
ds4_skip_optimizer(CompileFlags.cpp PlanReport.cpp RunFlags.cpp Tool.cpp)

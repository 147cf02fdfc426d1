add_library(ds4-tool-support STATIC CompileCache.cpp CompileFlags.cpp Holdings.cpp MachineCode.cpp
            OpenModel.cpp PlanReport.cpp RunFlags.cpp Table.cpp Tool.cpp)
target_link_libraries(ds4-tool-support PUBLIC ds4-device CLI11::CLI11 nlohmann_json::nlohmann_json)
ds4_skip_optimizer(CompileFlags.cpp PlanReport.cpp RunFlags.cpp Tool.cpp)

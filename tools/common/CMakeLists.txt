set(flag_sources
  flags/BenchLists.cpp flags/ChatFlags.cpp flags/CompileFlags.cpp flags/Completion.cpp
  flags/FlagCatalog.cpp flags/FlagTranslator.cpp flags/HostFlags.cpp flags/HubFlags.cpp
  flags/LlamaFlags.cpp flags/RunFlags.cpp)
add_library(ds4-tool-support STATIC
  ${flag_sources} Tool.cpp open/CompileCache.cpp open/DetectedBudgets.cpp open/OpenModel.cpp
  report/Holdings.cpp report/MachineCode.cpp report/PlanReport.cpp report/Table.cpp)
target_link_libraries(ds4-tool-support PUBLIC ds4-hosts CLI11::CLI11)
ds4_skip_optimizer(${flag_sources} Tool.cpp report/PlanReport.cpp)

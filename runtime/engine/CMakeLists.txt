add_library(ds4-engine STATIC ChoosePlan.cpp Engine.cpp Executor.cpp WeightLoader.cpp)
target_link_libraries(ds4-engine PUBLIC ds4-device)

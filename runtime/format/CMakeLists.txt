add_library(ds4-format STATIC Gguf.cpp Metadata.cpp WeightType.cpp)
ds4_add_schema(ds4-format Program)
target_link_libraries(ds4-format PUBLIC ds4-support)

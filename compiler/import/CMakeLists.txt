add_library(ds4-import STATIC
  Checks.cpp
)
target_link_libraries(ds4-import PUBLIC ds4-format
                      PRIVATE CURL::libcurl nlohmann_json::nlohmann_json)

add_library(ds4-chat STATIC
  ChatTemplate.cpp
  jinja/Arguments.cpp
  jinja/CollectionFilters.cpp
  jinja/Evaluator.cpp
  jinja/ExpressionParser.cpp
  jinja/Filters.cpp
  jinja/Formatting.cpp
  jinja/Globals.cpp
  jinja/Lexer.cpp
  jinja/Limits.cpp
  jinja/Loop.cpp
  jinja/Methods.cpp
  jinja/Operators.cpp
  jinja/Parser.cpp
  jinja/Printing.cpp
  jinja/Strings.cpp
  jinja/Tests.cpp
  jinja/Text.cpp
  jinja/Unicode.cpp
  jinja/Value.cpp)
target_link_libraries(ds4-chat PUBLIC ds4-support nlohmann_json::nlohmann_json
                      PRIVATE PkgConfig::utf8proc)

ds4_add_unit_test(chat
                  SOURCES CallStreamTest.cpp ChatTemplateTest.cpp CorpusTest.cpp ReplyParserTest.cpp
                  LIBRARIES ds4-chat)

# For test/e2e/server/test_chat_templates.py.
add_executable(render-template RenderTemplate.cpp)
target_link_libraries(render-template PRIVATE ds4-chat)
target_compile_options(render-template PRIVATE -O0)
set_target_properties(render-template PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)

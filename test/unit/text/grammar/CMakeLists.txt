ds4_add_unit_test(grammar
                  SOURCES AutomataTest.cpp CharacterSetTest.cpp GbnfTest.cpp GrammarTest.cpp
                          SchemaGrammarTest.cpp SchemaValidatorTest.cpp TokenMaskTest.cpp
                  LIBRARIES ds4-grammar)

# For test/e2e/server/test_random_schemas.py.
add_executable(try-schema TrySchema.cpp)
target_link_libraries(try-schema PRIVATE ds4-grammar)
target_compile_options(try-schema PRIVATE -O0)
set_target_properties(try-schema PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)

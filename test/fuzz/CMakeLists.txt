# scripts/fuzz builds these, in a folder of its own.
add_custom_target(fuzzers)

function(ds4_add_fuzzer name source)
  add_executable(fuzz-${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(fuzz-${name} PRIVATE ${ARGN})
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz-${name})
endfunction()

ds4_add_fuzzer(artifact Artifact.cpp ds4-format)
ds4_add_fuzzer(cache CacheFile.cpp ds4-snapshot-file)
ds4_add_fuzzer(calls ToolCalls.cpp ds4-chat)
ds4_add_fuzzer(gbnf Gbnf.cpp ds4-grammar)
ds4_add_fuzzer(gguf Gguf.cpp ds4-import)
ds4_add_fuzzer(jinja Jinja.cpp ds4-chat)
ds4_add_fuzzer(safetensors Safetensors.cpp ds4-import)
ds4_add_fuzzer(schema Schema.cpp ds4-grammar)
ds4_add_fuzzer(tokenizer Tokenizer.cpp ds4-import ds4-text)

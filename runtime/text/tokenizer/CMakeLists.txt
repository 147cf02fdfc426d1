add_library(ds4-text STATIC AddedTokens.cpp Detokenizer.cpp Merger.cpp RunCache.cpp Spelling.cpp
            Splitter.cpp StopStrings.cpp Tokenizer.cpp Unicode.cpp)
target_link_libraries(ds4-text PUBLIC ds4-format PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc)

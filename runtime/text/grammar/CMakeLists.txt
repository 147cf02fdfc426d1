add_library(ds4-grammar STATIC
  CharacterSet.cpp ChoiceConstraint.cpp Gbnf.cpp Grammar.cpp GrammarConstraint.cpp
  LeftRecursion.cpp Matcher.cpp SchemaGrammar.cpp SchemaValidator.cpp TokenTrie.cpp
  regex/Pattern.cpp regex/Pcre.cpp regex/Regex.cpp regex/RegexExplorer.cpp regex/RegexProgram.cpp
  regex/TextAutomaton.cpp regex/UnicodeProperties.cpp
  schema/Decimal.cpp schema/Evaluator.cpp schema/Negation.cpp schema/SchemaDocument.cpp
  schema/SchemaIndex.cpp schema/Shape.cpp schema/ShapeFinder.cpp schema/Value.cpp
  rules/ArrayRules.cpp rules/MemberList.cpp rules/NumberAutomaton.cpp rules/ObjectRules.cpp
  rules/StringRules.cpp rules/ValueRules.cpp)
target_link_libraries(ds4-grammar PUBLIC ds4-json ds4-format
                      PRIVATE Boost::headers PkgConfig::pcre2 PkgConfig::utf8proc)

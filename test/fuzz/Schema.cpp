// A JSON Schema, and perhaps after a NUL a text to hold to it.
#include "runtime/grammar/Matcher.h"
#include "runtime/grammar/SchemaRules.h"
#include "test/fuzz/Fuzzer.h"

void ds4::fuzz(std::string_view input) {
  auto [source, text] = halvesOf(input);
  Result<Json> schema = parseJson(source);
  if (!schema)
    return;
  for (std::string_view rawQuote : {"", "<|\"|>"}) {
    Grammar grammar;
    SchemaRules rules(grammar, *schema, rawQuote);
    Rule root = rules.value(*schema);
    if (!rules.finish())
      continue;
    Matcher matcher(std::move(grammar), root);
    Matcher::State state = matcher.start();
    for (char byte : text)
      state = matcher.next(state, byte);
    if (rawQuote.empty() && matcher.isComplete(state))
      require(Json::accept(text) || text.find_first_of("eE") != text.npos || text.size() > 300);
  }
}

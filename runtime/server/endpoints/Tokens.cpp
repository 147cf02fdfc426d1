// /tokenize and /detokenize, as llama-server has them.
#include "runtime/server/Fields.h"
#include "runtime/server/Service.h"
#include "runtime/server/endpoints/Endpoints.h"
#include "runtime/text/Detokenizer.h"
#include "runtime/text/Unicode.h"

namespace ds4 {

static Json pieceOf(std::string_view bytes) {
  if (validPrefixSize(bytes) == bytes.size())
    return bytes;
  return std::vector<uint8_t>(bytes.begin(), bytes.end());
}

void serveTokenize(Exchange &exchange, Service &service) {
  Json body = readRequest(exchange);
  const Tokenizer &tokenizer = service.tokenizer;
  std::string text = stringField(body, body.contains("content") ? "content" : "prompt");
  auto special = flagField(body, "parse_special").value_or(true) ? SpecialTokens::Parse
                                                                 : SpecialTokens::AsText;
  std::vector<int> ids = orRefuse(flagField(body, "add_special").value_or(false)
                                      ? tokenizer.encodePrompt(text, special)
                                      : tokenizer.encode(text, special));
  Json tokens = ids;
  if (flagField(body, "with_pieces").value_or(false))
    for (Json &token : tokens)
      token = {{"id", token}, {"piece", pieceOf(tokenizer.tokenBytes(token.get<int>()))}};
  respondWithJson(exchange, {{"tokens", std::move(tokens)}});
}

void serveDetokenize(Exchange &exchange, Service &service) {
  Json body = readRequest(exchange);
  Detokenizer detokenizer(service.tokenizer, {.showControl = true});
  std::string text;
  for (int token : readTokenIds(arrayField(body, "tokens"), "tokens", service.options.tokenCount)) {
    text += detokenizer.push(token);
    if (text.size() > Exchange::kMaxBodyBytes)
      refuse("the text is over the limit of {} MiB; send fewer tokens",
             Exchange::kMaxBodyBytes >> 20);
  }
  respondWithJson(exchange, {{"content", replaceInvalid(text + detokenizer.finish())}});
}

} // namespace ds4

#include "runtime/server/Service.h"

#include "runtime/server/Errors.h"

namespace ds4 {

Service::Service(ServiceOptions options, Tokenizer tokenizer, std::optional<ChatFormat> format)
    : options(std::move(options)), tokenizer(std::move(tokenizer)), format(std::move(format)),
      trie(spellings()) {}

Result<std::unique_ptr<Service>> Service::create(ServiceOptions options, Vocabulary vocabulary) {
  DS4_ASSIGN(Tokenizer tokenizer, Tokenizer::create(std::move(vocabulary), options.chatTemplate));
  std::optional<ChatFormat> format;
  if (!options.chatTemplate.empty()) {
    Result<ChatFormat> parsed = ChatFormat::create(options.chatTemplate, tokenizer);
    if (!parsed)
      return fail("{}; name a template that works with --chat-template-file",
                  parsed.error().message);
    format = std::move(*parsed);
  }
  return std::unique_ptr<Service>(
      new Service(std::move(options), std::move(tokenizer), std::move(format)));
}

bool Service::spellsOut(int token) const {
  return !tokenizer.isControl(token) || (format && format->isReplyTag(token));
}

std::vector<std::string_view> Service::spellings() const {
  std::vector<std::string_view> all(options.tokenCount);
  for (int token = 0; token < std::ssize(all); ++token)
    if (spellsOut(token) && !tokenizer.isStop(token))
      all[token] = tokenizer.tokenBytes(token);
  return all;
}

ChatPrompt Service::promptFor(const ChatRequest &request) const {
  if (!format)
    refuse("the model has no chat template; use /v1/completions, or start the server with "
           "--chat-template-file");
  return orRefuse(format->promptFor(request));
}

} // namespace ds4

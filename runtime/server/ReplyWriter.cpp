#include "runtime/server/ReplyWriter.h"

#include "runtime/support/MemoryCharge.h"

#include <random>

namespace ds4 {

void ReplyWriter::chargeForLogProbabilities(const SampledToken &token, int copies) {
  chargeMemory((1 + token.likeliest.size()) * kBytesPerLogProbability * copies);
}

void ReplyWriter::sendLines(std::string_view lines) {
  if (streams)
    events.append(lines).append("\n\n");
}

/// Escapes all non-ASCII characters, since some clients end a line at U+0085, U+2028 and U+2029.
static std::string onOneLine(const Json &data) {
  return data.dump(-1, ' ', true, Json::error_handler_t::replace);
}

void ReplyWriter::sendData(const Json &data) {
  if (streams)
    sendLines("data: " + onOneLine(data));
}

void ReplyWriter::sendEvent(std::string_view type, const Json &members) {
  if (!streams)
    return;
  Json data = {{"type", type}};
  data.update(members);
  sendLines(fmt::format("event: {}\ndata: {}", type, onOneLine(data)));
}

std::string newIdentifier(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

Json describeLogProbabilities(const SampledToken &token, const Tokenizer &tokenizer) {
  auto describe = [&](const ScoredToken &scored) -> Json {
    std::string_view bytes = tokenizer.tokenBytes(scored.token);
    return {{"id", scored.token},
            {"token", bytes},
            {"logprob", scored.logProbability},
            {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
  };
  Json entry = describe(token.chosen);
  Json &likeliest = entry["top_logprobs"] = Json::array();
  for (const ScoredToken &other : token.likeliest)
    likeliest.push_back(describe(other));
  return entry;
}

Json timingsOf(const JobReport &report) {
  auto rate = [](int tokens, double seconds) { return seconds > 0 ? tokens / seconds : 0; };
  auto each = [](int tokens, double seconds) { return tokens > 0 ? seconds * 1000 / tokens : 0; };
  // The first token is produced by the prefill, so it does not count in the speed of decoding.
  int decoded = std::max(report.generatedTokens - 1, 0);
  return {{"cache_n", report.cachedTokens},
          {"prompt_n", report.prefilledTokens},
          {"prompt_ms", report.prefillSeconds * 1000},
          {"prompt_per_token_ms", each(report.prefilledTokens, report.prefillSeconds)},
          {"prompt_per_second", rate(report.prefilledTokens, report.prefillSeconds)},
          {"predicted_n", report.generatedTokens},
          {"predicted_ms", report.decodeSeconds * 1000},
          {"predicted_per_token_ms", each(decoded, report.decodeSeconds)},
          {"predicted_per_second", rate(decoded, report.decodeSeconds)},
          {"draft_n", report.drafts.drafted},
          {"draft_n_accepted", report.drafts.accepted}};
}

} // namespace ds4

#include "tools/ds4-run/Generator.h"

#include "runtime/support/Console.h"
#include "runtime/support/Log.h"
#include "runtime/support/Stopwatch.h"

#include <algorithm>

namespace ds4 {

static std::string rate(size_t tokens, double seconds) {
  return tokens > 0 ? fmt::format(" at {:.1f} tokens/s", static_cast<double>(tokens) / seconds)
                    : "";
}

void ReplyReport::log() const {
  if (filledContext)
    note("the reply stopped at the end of the context; a larger --ctx makes room for more");
  logLine("stats", fmt::format("{} prompt tokens{}{}; {} generated{}", fedTokens,
                               rate(fedTokens, promptSeconds),
                               reusedTokens ? fmt::format(", after {} reused", reusedTokens) : "",
                               generatedTokens,
                               rate(std::max<size_t>(generatedTokens, 1) - 1, decodeSeconds)));
}

Status checkPromptLength(size_t tokens, int context) {
  if (tokens == 0)
    return fail("the prompt is empty; give at least one token");
  if (std::cmp_greater(tokens, context))
    return fail("the prompt has {} tokens, but the context holds {}; shorten it, or compile with a "
                "larger --ctx",
                tokens, context);
  return {};
}

Result<Generator> Generator::load(const OpenedModel &model, const Sampling &sampling,
                                  ReplyLimits limits) {
  Stopwatch stopwatch;
  DS4_ASSIGN(Engine engine, Engine::load(model.artifact, model.load));
  DS4_TRY(engine.setSampling(0, sampling));
  note("loaded in {:.1f} s on {}{}", stopwatch.seconds(), engine.executor().deviceDescription(),
       sampling.temperature > 0 ? fmt::format("; seed {}", sampling.seed) : "");
  return Generator(std::move(engine), std::move(limits));
}

Result<ReplyReport> Generator::reply(std::span<const int> prompt,
                                     const std::function<Status(int)> &onToken) {
  DS4_TRY(checkPromptLength(prompt.size(), limits.context));
  InterruptScope scope;
  std::function<bool()> interrupted = [&] { return scope.interrupted(); };
  ReplyReport report;

  // The last token is always fed, for its logits.
  report.reusedTokens =
      std::ranges::mismatch(held, prompt.first(prompt.size() - 1)).in1 - held.begin();
  if (!engine.canResume(0, static_cast<int>(report.reusedTokens)))
    report.reusedTokens = 0;
  Stopwatch prefill;
  DS4_ASSIGN(std::optional<int> token,
             engine.feed(0, static_cast<int>(report.reusedTokens),
                         prompt.subspan(report.reusedTokens), interrupted));
  report.promptSeconds = prefill.seconds();
  held.assign(prompt.begin(), prompt.begin() + engine.length(0));
  report.fedTokens = held.size() - report.reusedTokens;

  Stopwatch decode;
  while (token && limits.maxTokens != 0) {
    ++report.generatedTokens;
    DS4_TRY(onToken(*token));
    if (std::cmp_equal(report.generatedTokens, limits.maxTokens) ||
        std::ranges::count(limits.stopTokens, *token) > 0)
      break;
    report.filledContext = std::cmp_equal(held.size(), limits.context);
    if (report.filledContext || scope.interrupted())
      break;
    held.push_back(*token);
    DS4_ASSIGN(token, engine.feed(0, static_cast<int>(held.size()) - 1, {&held.back(), 1}));
  }
  report.decodeSeconds = decode.seconds();
  return report;
}

} // namespace ds4

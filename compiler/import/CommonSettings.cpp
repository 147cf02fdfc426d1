#include "compiler/import/CommonSettings.h"

#include "compiler/import/TokenRows.h"

#include <algorithm>

namespace ds4 {

template <class T>
static Status readSampling(const Metadata &metadata, std::string_view name, double lowest,
                           double highest, T &setting) {
  DS4_ASSIGN(double value, metadata.real(fmt::format("general.sampling.{}", name), setting));
  if (!(value >= lowest && value <= highest))
    return fail("the model recommends {} for the sampler's {}, which should be from {} to {}; "
                "correct its metadata",
                value, name, lowest, highest);
  setting = static_cast<T>(value);
  return {};
}

static Result<fb::SamplingDefaultsT> samplingDefaults(const Metadata &metadata) {
  fb::SamplingDefaultsT sampling;
  DS4_TRY(readSampling(metadata, "temp", 0, 100, sampling.temperature));
  DS4_TRY(readSampling(metadata, "top_k", -1, INT32_MAX, sampling.top_k));
  DS4_TRY(readSampling(metadata, "top_p", 0, 1, sampling.top_p));
  DS4_TRY(readSampling(metadata, "min_p", 0, 1, sampling.min_p));
  DS4_TRY(readSampling(metadata, "penalty_repeat", 0.01, 100, sampling.repeat_penalty));
  // Models write either -1 or 0 to turn top-k off. The artifact always has 0.
  sampling.top_k = std::max(sampling.top_k, 0);
  return sampling;
}

/// Prepares a chat template for use inside an `if` block, so that it renders there as it does
/// alone.
static std::string asBranch(std::string_view source) {
  // Jinja drops the newline that ends a template, so that one is removed here. It also drops the
  // newline after a block tag, so a spare one is added in front. The empty expression at the end
  // keeps Jinja from dropping the spaces before the next tag.
  for (char end : {'\n', '\r'})
    if (source.ends_with(end))
      source.remove_suffix(1);
  return fmt::format("\n{}{{{{ '' }}}}", source);
}

/// Some models, such as Hermes, have a second template for chats with tools. The artifact holds one
/// template, which then chooses between the two.
static Result<std::string> chatTemplateOf(const Metadata &metadata) {
  DS4_ASSIGN(std::string plain, metadata.text("tokenizer.chat_template", ""));
  DS4_ASSIGN(std::string withTools, metadata.text("tokenizer.chat_template.tool_use", ""));
  if (withTools.empty() || withTools == plain)
    return plain;
  // If the plain template is absent, or is only the name of a format, the one for tools serves for
  // all chats.
  if (plain.find('{') == std::string::npos)
    return withTools;
  return "{% if tools %}" + asBranch(withTools) + "{% else %}" + asBranch(plain) + "{% endif %}";
}

Result<ModelSource> withCommonSettings(ModelSource source) {
  DS4_ASSIGN(source.name, source.metadata.text("general.name", source.path.stem().string()));
  DS4_ASSIGN(source.chatTemplate, chatTemplateOf(source.metadata));
  DS4_TRY(fitTokensToRows(source));
  DS4_ASSIGN(source.sampling, samplingDefaults(source.metadata));
  return source;
}

} // namespace ds4

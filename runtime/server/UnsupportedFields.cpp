#include "runtime/server/UnsupportedFields.h"

#include "runtime/server/Errors.h"

#include <algorithm>

namespace ds4 {

bool isNeverNeutral(const Json &, const Json &) { return false; }

bool isOff(const Json &value, const Json &) {
  return value == false || value == 0 || value.empty() ||
         (value.is_string() && value.get_ref<const std::string &>().empty());
}

namespace {

bool isTrue(const Json &value, const Json &) { return value == true; }

bool isNegative(const Json &value, const Json &) {
  return value.is_number() && value.get<double>() < 0;
}

template <int Limit>
bool isAtMost(const Json &value, const Json &) {
  return value.is_number() && value.get<double>() <= Limit;
}

bool isAtLeastOne(const Json &value, const Json &) {
  return value.is_number() && value.get<double>() >= 1;
}

/// The XTC sampler acts only if two tokens pass its threshold, which is impossible above one half.
bool isXtcOff(const Json &value, const Json &body) {
  const Json &threshold = memberOf(body, "xtc_threshold");
  return isAtMost<0>(value, body) || (threshold.is_number() && threshold.get<double>() > 0.5);
}

/// Benchmarks send `min_tokens` beside `ignore_eos`, which already keeps the reply from ending.
bool isMinimumMet(const Json &value, const Json &body) {
  return isAtMost<0>(value, body) || memberOf(body, "ignore_eos") == true;
}

bool scalesNoAdapter(const Json &value, const Json &) {
  return value.is_array() && std::ranges::all_of(value, [](const Json &adapter) {
           return memberOf(adapter, "scale") == 0;
         });
}

bool isOnlyText(const Json &value, const Json &) {
  return std::ranges::all_of(value, [](const Json &modality) { return modality == "text"; });
}

bool forcesNoCall(const Json &value, const Json &) { return value == "none" || value == "auto"; }

constexpr std::string_view kLeaveOut = "leave it out";
constexpr std::string_view kUseSamplers =
    "leave it out, and use temperature, top_k, top_p, min_p or the penalties";
constexpr std::string_view kUseSchema =
    "describe the reply with a JSON schema, 'grammar' or 'guided_regex'";
constexpr std::string_view kUseBias = "ban single tokens with 'logit_bias'";
constexpr std::string_view kUseTokenize = "leave it out, and use /tokenize or 'logprobs'";

constexpr UnsupportedField kControls[] = {
    // This field is OpenAI's.
    {"moderation", isNeverNeutral, kLeaveOut},
    // These are llama-server's, including some that it once had or that its clients send.
    {"typical_p", isAtLeastOne, kUseSamplers},
    {"tfs_z", isAtLeastOne, kUseSamplers},
    {"top_a", isAtMost<0>, kUseSamplers},
    {"top_n_sigma", isAtMost<0>, kUseSamplers},
    {"xtc_probability", isXtcOff, kUseSamplers},
    {"dry_multiplier", isOff, kUseSamplers},
    {"dynatemp_range", isAtMost<0>, kUseSamplers},
    {"mirostat", isOff, kUseSamplers},
    {"mirostat_mode", isOff, kUseSamplers},
    {"adaptive_target", isNegative, kUseSamplers},
    {"min_keep", isAtMost<1>, kUseSamplers},
    {"post_sampling_probs", isOff, "use 'logprobs', which come before the samplers"},
    {"lora", scalesNoAdapter, "merge the adapter into the model"},
    {"grammar_lazy", isOff, "write a grammar for the whole reply, or send 'tools'"},
    // These are vLLM's.
    {"use_beam_search", isOff, kUseSamplers},
    {"logits_processors", isOff, kUseSamplers},
    {"repetition_detection", isOff, kUseSamplers},
    {"watermarking", isOff, kLeaveOut},
    {"min_tokens", isMinimumMet, "use 'ignore_eos' with 'max_tokens'"},
    {"bad_words", isOff, kUseBias},
    {"allowed_token_ids", isOff, "use 'logit_bias' or 'guided_choice'"},
    {"include_stop_str_in_output", isOff, kLeaveOut},
    {"skip_special_tokens", isTrue, kUseTokenize},
    {"truncate_prompt_tokens", isNeverNeutral, "shorten the prompt"},
    {"prompt_embeds", isOff, "send text or token ids"},
    {"prompt_logprobs", isNeverNeutral, "use 'echo' with 'logprobs' in /v1/completions"},
    {"logprob_token_ids", isOff, "use 'top_logprobs'"},
    {"return_token_ids", isOff, kUseTokenize},
    {"return_tokens_as_token_ids", isOff, kUseTokenize},
    {"return_prompt_text", isOff, "use /apply-template"},
    {"guided_whitespace_pattern", isNeverNeutral, kLeaveOut},
    {"structural_tag", isOff, kUseSchema},
    {"structured_outputs.structural_tag", isOff, kUseSchema},
    {"structured_outputs.whitespace_pattern", isNeverNeutral, kLeaveOut},
    {"structured_outputs.disable_any_whitespace", isOff, kLeaveOut},
    {"structured_outputs.disable_additional_properties", isOff,
     "put 'additionalProperties': false into the schema"},
};

constexpr UnsupportedField kChatFields[] = {
    {"echo", isOff, "use /v1/completions"},
    {"suffix", isOff, "use /v1/completions"},
    {"response_fields", isOff, "use /completion"},
    {"functions", isOff, "send them as 'tools'"},
    {"function_call", forcesNoCall, "use 'tools' and 'tool_choice'"},
    {"modalities", isOnlyText, "ask for text only"},
    {"audio", isNeverNeutral, "ask for text only"},
    {"web_search_options", isNeverNeutral, "offer a search as a tool that the client runs"},
    {"documents", isOff, "put them into a message"},
    {"chat_template", isOff, "start the server with --chat-template-file"},
    {"add_special_tokens", isOff, "leave it out, as the prompt has the BOS that the model needs"},
    {"reasoning_budget_message", isOff, kLeaveOut},
};

const Json &valueAt(const Json &object, std::string_view path) {
  size_t dot = path.find('.');
  const Json &member = memberOf(object, path.substr(0, dot));
  return dot == path.npos ? member : valueAt(member, path.substr(dot + 1));
}

} // namespace

void refuseUnsupported(const Json &body, std::span<const UnsupportedField> fields) {
  for (const UnsupportedField &field : fields)
    if (const Json &value = valueAt(body, field.path);
        !value.is_null() && !field.isNeutral(value, body))
      refuse("'{}' is not supported; {}", field.path, field.remedy);
}

std::span<const UnsupportedField> unsupportedControls() { return kControls; }
std::span<const UnsupportedField> unsupportedChatFields() { return kChatFields; }

} // namespace ds4

#include "runtime/server/gateway/ModelChoice.h"

#include "runtime/server/Errors.h"
#include "runtime/support/Hash.h"
#include "runtime/text/tokenizer/Unicode.h"

#include <algorithm>
#include <cctype>

namespace ds4 {

static constexpr size_t kMostNameBytes = 1024;
static constexpr size_t kMostClients = 1024;

std::string modelFieldOf(std::string_view body) {
  std::string_view key, value;
  bool isValue = false;
  int64_t depth = 0;
  for (size_t at = 0; at < body.size(); ++at) {
    char c = body[at];
    if (c == '"') {
      size_t opening = at;
      for (++at; at < body.size() && body[at] != '"';)
        at += body[at] == '\\' ? 2 : 1;
      std::string_view text = body.substr(opening, at + 1 - opening);
      if (depth == 1 && !isValue)
        key = text;
      else if (depth == 1 && key == R"("model")")
        value = text;
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if (c == '}' || c == ']') {
      --depth;
    } else if (depth == 1 && (c == ':' || c == ',')) {
      isValue = c == ':';
    }
  }
  if (value.size() > kMostNameBytes)
    return std::string(value.substr(1, kMostNameBytes));
  Json name = parseJson(value).value_or(Json());
  return name.is_string() ? name.get<std::string>() : "";
}

/// Also composes accents, which some file systems and editors keep apart from their letters.
static std::string lowerCase(std::string_view text) {
  std::string lower = toNfc(text);
  std::ranges::transform(lower, lower.begin(), [](uint8_t c) { return std::tolower(c); });
  return lower;
}

/// Rates how well a name or an alias matches. 0 means not at all.
static size_t rateMatch(std::string_view known, std::string_view name) {
  if (known == name)
    return SIZE_MAX;
  if (lowerCase(known) == lowerCase(name))
    return SIZE_MAX - 1;
  bool startsAlike = known.ends_with('*') &&
                     lowerCase(name).starts_with(lowerCase(known.substr(0, known.size() - 1)));
  return startsAlike ? known.size() : 0;
}

const ModelStatus *findModel(const std::vector<ModelStatus> &models, std::string_view name) {
  const ModelStatus *best = nullptr;
  size_t bestRating = 0;
  for (const ModelStatus &model : models) {
    size_t rating = rateMatch(model.spec.name, name);
    for (const std::string &alias : model.spec.aliases)
      rating = std::max(rating, rateMatch(alias, name));
    if (rating > bestRating) {
      best = &model;
      bestRating = rating;
    }
  }
  return best;
}

std::string listNames(const std::vector<ModelStatus> &models) {
  constexpr size_t kMostListed = 20;
  std::string names;
  for (const ModelStatus &model : std::span(models).first(std::min(models.size(), kMostListed)))
    names += (names.empty() ? "" : ", ") + model.spec.name;
  if (models.size() > kMostListed)
    names += fmt::format(" and {} more", models.size() - kMostListed);
  return names;
}

/// Returns whether the name is that of a model that only Anthropic or OpenAI can serve.
static bool isHostedName(std::string_view given) {
  std::string name = lowerCase(given);
  bool isReasoner = name.size() > 1 && name[0] == 'o' && name[1] >= '1' && name[1] <= '9' &&
                    (name.size() == 2 || name[2] == '-');
  return isReasoner || name.starts_with("claude-") || name.starts_with("codex-") ||
         (name.starts_with("gpt-") && !name.starts_with("gpt-oss"));
}

const ModelStatus &ModelChooser::choose(const std::vector<ModelStatus> &models,
                                        std::string_view name,
                                        std::optional<std::string_view> client) {
  if (models.size() == 1)
    return models.front();
  const ModelStatus *chosen = findModel(models, name);
  if (!chosen && !name.empty() && !isHostedName(name))
    throw HttpError{
        400,
        fmt::format("the model '{:.200}' is not found; use one of {}", name, listNames(models)),
        "model_not_found"};

  std::scoped_lock lock(mutex);
  uint64_t hash = hashText(client.value_or(""));
  auto own = std::ranges::find(recent, hash, [](const auto &entry) { return entry.first; });
  if (!chosen && own != recent.end())
    chosen = findModel(models, own->second);
  for (auto model = models.begin(); !chosen && model != models.end(); ++model)
    chosen = model->spec.loadsOnStartup ? &*model : nullptr;
  if (!chosen && !recent.empty())
    chosen = findModel(models, recent.front().second);
  for (auto model = models.begin(); !chosen && model != models.end(); ++model)
    chosen = model->state != ModelStatus::State::Unloaded ? &*model : nullptr;
  if (!chosen)
    throw HttpError{
        400,
        fmt::format("{}, and the server has no default; set 'model' to one of {}, or mark one with "
                    "load-on-startup in a preset",
                    name.empty() ? "the model's name is missing"
                                 : fmt::format("the model '{:.200}' is not found", name),
                    listNames(models)),
        "model_not_found"};

  if (!client)
    return *chosen;
  if (own != recent.end())
    recent.erase(own);
  recent.emplace_front(hash, chosen->spec.name);
  recent.resize(std::min(recent.size(), kMostClients));
  return *chosen;
}

} // namespace ds4

// Finds the model that a request means.
#pragma once

#include "runtime/server/gateway/ModelPool.h"

namespace ds4 {

/// Returns the member `model` of a request's body, or an empty string. It checks nothing else, and
/// takes no memory that grows with the body, which the model's process will parse anyway.
std::string modelFieldOf(std::string_view body);

/// Returns the model that has this name or alias, or null. An exact match goes before one that
/// differs in case, and that before the longest alias that ends in `*`.
const ModelStatus *findModel(const std::vector<ModelStatus> &models, std::string_view name);

/// Returns the models' names for a message, cut short if there are many.
std::string listNames(const std::vector<ModelStatus> &models);

/// Agents send their makers' model names unless they are told otherwise, and for some side tasks
/// even then. Such a request, like one without a name, goes to the client's usual model. Any other
/// unknown name is more likely a mistake, and is refused.
class ModelChooser {
public:
  /// `client` tells clients apart. Without one, the choice is not remembered. Throws an
  /// `HttpError`. Any thread may call this.
  const ModelStatus &choose(const std::vector<ModelStatus> &models, std::string_view name,
                            std::optional<std::string_view> client);

private:
  std::mutex mutex;
  /// The hash of each recent client with its last model, the latest first.
  std::list<std::pair<uint64_t, std::string>> recent;
};

} // namespace ds4

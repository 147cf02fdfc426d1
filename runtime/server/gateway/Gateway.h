// Serves several models on one port, or one that may sleep. It answers the routes that concern the
// list of models, and passes every other request to the process of the model that it names.
#pragma once

#include "runtime/server/Router.h"
#include "runtime/server/gateway/ModelChoice.h"

namespace ds4 {

struct GatewayOptions {
  /// Whether the server has one model and no list, and should answer as if it ran that itself.
  bool isSingle = false;
  /// Whether a request loads its model, if that is neither loaded nor asleep.
  bool autoloads = true;
  size_t mostModels = 0;
  /// Reads the list of models again.
  std::function<Result<std::vector<ModelSpec>>()> readModels;
};

class Gateway final : public Dispatcher {
public:
  /// The pool must outlive the gateway.
  Gateway(ModelPool &pool, GatewayOptions options) : pool(pool), options(std::move(options)) {}

  bool serveItself(Exchange &exchange, std::string_view path) override;
  void dispatch(Exchange &exchange, std::string_view path) override;

private:
  void serveHealth(Exchange &exchange);
  void serveList(Exchange &exchange);
  void serveModel(Exchange &exchange, std::string_view name);
  void serveMetrics(Exchange &exchange);
  bool serveProperties(Exchange &exchange);
  std::string requireModel(std::string_view name);
  void forward(Exchange &exchange, std::string_view path, const std::string &model,
               std::string &body);

  ModelPool &pool;
  GatewayOptions options;
  ModelChooser chooser;
  std::mutex reloading;
};

} // namespace ds4

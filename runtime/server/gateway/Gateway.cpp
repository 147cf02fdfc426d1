#include "runtime/server/gateway/Gateway.h"

#include "runtime/server/Fields.h"
#include "runtime/server/endpoints/ModelEntries.h"
#include "runtime/server/gateway/ModelList.h"
#include "runtime/server/http/Relay.h"

namespace ds4 {

/// How long a request whose connection was cut waits to learn why the model's process ended.
static constexpr std::chrono::seconds kCauseTime(5);
/// How often a request is offered to a new process, after one that stopped without accepting it.
static constexpr int kMostAttempts = 3;

std::string Gateway::requireModel(std::string_view name) {
  std::vector<ModelStatus> models = pool.list();
  if (const ModelStatus *found = options.isSingle ? &models.front() : findModel(models, name))
    return found->spec.name;
  throw HttpError{
      404, fmt::format("the model '{:.200}' is not found; use one of {}", name, listNames(models)),
      "model_not_found"};
}

/// A server of several models is healthy whatever happens to one of them.
void Gateway::serveHealth(Exchange &exchange) {
  if (options.isSingle) {
    // The metrics show a fault without waking the model, and outlast its process.
    std::string metrics = pool.pageOf(requireModel(""), kMetricsPage);
    ModelStatus model = pool.list().front();
    if (model.failure || metrics.find("\nds4_healthy 0") != std::string::npos)
      throw HttpError{503,
                      model.failure ? model.failure->cause
                                    : "the model's last request failed by a fault; see the log",
                      "device_fault"};
  }
  respondWithJson(exchange, {{"status", "ok"}});
}

void Gateway::serveList(Exchange &exchange) {
  if (!exchange.query("reload").empty()) {
    std::scoped_lock lock(reloading);
    Result<std::vector<ModelSpec>> specs = options.readModels();
    if (!specs)
      throw HttpError{500, "the list of models stays as it was: " + specs.error().message};
    pool.setModels(*specs);
  }
  Json entries = Json::array();
  for (const ModelStatus &model : pool.list())
    entries.push_back(describeStatus(model));
  respondWithJson(exchange, listModels(std::move(entries)));
}

void Gateway::serveModel(Exchange &exchange, std::string_view name) {
  std::vector<ModelStatus> models = pool.list();
  // Clients ask for the model under the name that they will send, so the same rules apply.
  try {
    respondWithJson(exchange, describeStatus(chooser.choose(models, name, std::nullopt)));
  } catch (HttpError &error) {
    error.status = 404;
    throw;
  }
}

void Gateway::serveMetrics(Exchange &exchange) {
  std::string text;
  if (std::string name = exchange.query("model"); options.isSingle || !name.empty()) {
    text = pool.pageOf(requireModel(name), kMetricsPage);
  } else {
    std::vector<std::pair<std::string, std::string>> pages;
    for (const ModelStatus &model : pool.list())
      pages.emplace_back(model.spec.name, pool.pageOf(model.spec.name, kMetricsPage));
    text = joinMetrics(pages);
  }
  exchange.respond(200, "text/plain; version=0.0.4; charset=utf-8", text);
}

/// Returns false for a model that has never been loaded, since only its process can answer.
bool Gateway::serveProperties(Exchange &exchange) {
  std::string name = exchange.query("model");
  if (!options.isSingle && name.empty()) {
    respondWithJson(exchange,
                    {{"role", "router"},
                     {"max_instances", options.mostModels},
                     {"models_autoload", options.autoloads},
                     {"default_generation_settings", {{"params", Json::object()}, {"n_ctx", 0}}},
                     {"build_info", "ds4-" DS4_VERSION}});
    return true;
  }
  std::vector<ModelStatus> models = pool.list();
  const ModelStatus &model = chooser.choose(models, name, std::nullopt);
  Result<Json> properties = parseJson(pool.pageOf(model.spec.name, kPropertiesPage));
  if (!properties)
    return false;
  (*properties)["is_sleeping"] = model.state != ModelStatus::State::Loaded;
  respondWithJson(exchange, *properties);
  return true;
}

bool Gateway::serveItself(Exchange &exchange, std::string_view path) {
  constexpr std::string_view kOfModel = "/models/";
  if (exchange.method() == "POST" && (path == "/models/load" || path == "/models/unload")) {
    std::string model = requireModel(stringField(readRequest(exchange), "model"));
    if (path == "/models/load")
      pool.load(model);
    else
      pool.unload(model);
    respondWithJson(exchange, {{"success", true}});
    return true;
  }
  if (exchange.method() != "GET")
    return false;
  if (path == "/health")
    serveHealth(exchange);
  else if (path == kListPage)
    serveList(exchange);
  else if (path.starts_with(kOfModel))
    serveModel(exchange, decodePercents(path.substr(kOfModel.size())));
  else if (path == "/codex/models")
    respondWithJson(exchange, describeForCodex(pool.list()));
  else if (path == kMetricsPage)
    serveMetrics(exchange);
  else
    return path == kPropertiesPage && serveProperties(exchange);
  return true;
}

/// Returns the event with which a stream of the path's API reports an error.
static std::string errorEvent(std::string_view path, const HttpError &error) {
  if (path.starts_with("/messages"))
    return fmt::format("event: error\ndata: {}\n\n", dumpJson(anthropicError(error)));
  if (!path.starts_with("/responses"))
    return fmt::format("data: {}\n\n", dumpJson(openAiError(error)));
  Json response = {{"object", "response"},
                   {"status", "failed"},
                   {"output", Json::array()},
                   {"error", {{"code", "server_error"}, {"message", error.message}}}};
  return fmt::format("event: response.failed\ndata: {}\n\n",
                     dumpJson({{"type", "response.failed"}, {"response", response}}));
}

void Gateway::forward(Exchange &exchange, std::string_view path, const std::string &model,
                      std::string &body) {
  for (int attempt = 1;; ++attempt) {
    std::unique_ptr<ModelPool::Lease> lease =
        pool.acquire(model, [&] { return exchange.clientHasLeft(); });
    if (!lease)
      return;
    Result<Socket> connection = lease->process->connect();
    if (!connection)
      throw HttpError{503, connection.error().message + "; raise ulimit -n"};
    Relayed outcome = relay(exchange, body, *connection);
    if (outcome == Relayed::Done)
      return;
    if (outcome == Relayed::NotAccepted) {
      lease->reportStopped();
      if (attempt < kMostAttempts)
        continue;
    }
    std::optional<ModelProcess::Ending> ending = lease->process->waitForEnd(kCauseTime);
    HttpError error = {500,
                       fmt::format("the model '{}' has failed: {}; try again", model,
                                   ending ? ending->cause : "it broke off its response"),
                       "model_failed"};
    if (outcome != Relayed::CutOffInStream)
      throw HttpError(error);
    return exchange.sendEvents(errorEvent(path, error));
  }
}

void Gateway::dispatch(Exchange &exchange, std::string_view path) {
  std::string body = exchange.readBody();
  std::string name = modelFieldOf(body);
  if (name.empty())
    name = exchange.query("model");
  std::string model;
  {
    std::vector<ModelStatus> models = pool.list();
    const ModelStatus &chosen = chooser.choose(
        models, name, fmt::format("{}\n{}", exchange.cacheScope, exchange.header("User-Agent")));
    std::string autoload = exchange.query("autoload");
    bool needsLoad = chosen.state == ModelStatus::State::Unloaded || chosen.isUnloading;
    if (needsLoad && !options.isSingle &&
        !(autoload.empty() ? options.autoloads : autoload == "true" || autoload == "1"))
      refuse("the model '{}' is not loaded; load it with POST /models/load", chosen.spec.name);
    model = chosen.spec.name;
  }
  forward(exchange, path, model, body);
}

} // namespace ds4

#include "tools/ds4-server/Serve.h"

#include "runtime/http/HttpServer.h"
#include "runtime/serve/Scheduler.h"
#include "runtime/server/Router.h"
#include "runtime/server/Service.h"
#include "runtime/support/Console.h"
#include "runtime/support/Log.h"
#include "runtime/support/Machine.h"
#include "runtime/support/Size.h"
#include "runtime/text/Unicode.h"
#include "tools/common/OpenModel.h"

#include <sstream>

namespace ds4 {

static constexpr uint64_t kUsualCacheBytes = uint64_t{8} << 30;
/// For requests, and for the rest of the machine.
static constexpr uint64_t kReservedBytes = uint64_t{1} << 30;

static Status readKeys(const Path &path, std::vector<std::string> &keys) {
  DS4_ASSIGN(std::string text, readTextFile(path));
  size_t before = keys.size();
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);)
    if (std::string_view key = trimLeadingSpace(trimTrailingSpace(line)); !key.empty())
      keys.emplace_back(key);
  if (keys.size() == before)
    return fail("'{}' holds no API key; write one on each line", path.string());
  return {};
}

static Result<std::unique_ptr<Service>> createService(const ServeOptions &options,
                                                      const OpenedModel &model,
                                                      std::optional<std::string> chatTemplate) {
  const fb::ProgramT &program = model.artifact.program;
  Path path = (Path(options.model.model) / "").parent_path().filename();
  if (path.extension() == ".gguf" || path.extension() == ".ds4bin")
    path = path.stem();
  ServiceOptions service = {
      .name = options.alias.empty() ? path.string() : options.alias,
      .context = model.context,
      .tokenCount = program.vocabulary,
      .chatTemplate = std::move(chatTemplate).value_or(model.artifact.chatTemplate),
      .sampling = resolveSampling(options.sampling, program),
      .repeatsSeed = options.sampling.seed >= 0,
      .maxTokens = options.maxTokens < 0 ? std::nullopt : std::optional(options.maxTokens),
      .reasons = options.reasons};
  DS4_ASSIGN(service.templateVariables, parseJson(options.templateVariables));
  if (service.chatTemplate.empty())
    warn("the model has no chat template, so only /v1/completions works; name one with "
         "--chat-template-file");
  return Service::create(std::move(service), model.artifact.vocabulary);
}

/// Asked once the model is loaded.
static CacheOptions cacheOptions(const ServeOptions &options) {
  uint64_t free = std::max(availableMemory(), kReservedBytes) - kReservedBytes;
  uint64_t bytes = !options.cacheMebibytes ? std::min(free, kUsualCacheBytes)
                   : *options.cacheMebibytes < 0
                       ? free
                       : static_cast<uint64_t>(*options.cacheMebibytes) << 20;
  if (bytes > free) {
    warn("--cache-ram asks for {}, but {} are free beside the model; using those",
         formatSize(bytes), formatSize(free));
    bytes = free;
  }
  return {bytes, options.diskFolder, static_cast<uint64_t>(options.diskMebibytes) << 20};
}

Status serve(ServeOptions options) {
  surviveFailedWrites();
  if (options.keyFile)
    DS4_TRY(readKeys(*options.keyFile, options.access.keys));
  std::optional<std::string> chatTemplate;
  if (options.templateFile) {
    DS4_ASSIGN(chatTemplate, readTextFile(*options.templateFile));
  }
  options.access.listensOnLoopback = isLoopbackHost(options.host);
  if (!options.access.listensOnLoopback && options.access.keys.empty())
    warn("anyone who reaches {} can use this server; set --api-key, or --host 127.0.0.1",
         options.host);

  // Before the model, so that a port in use shows at once and /health tells of the loading.
  DS4_ASSIGN(Listener listener, Listener::open(options.host, options.port));
  bool isV6 = options.host.find(':') != std::string::npos;
  std::string address = fmt::format("http://{}{}{}:{}", isV6 ? "[" : "", options.host,
                                    isV6 ? "]" : "", listener.port());
  note("loading the model for {}", address);
  std::unique_ptr<Service> service;
  Router router(options.access);
  HttpServer server(std::move(listener), [&](Exchange &exchange) { router.handle(exchange); });

  DS4_ASSIGN(OpenedModel model, openModel(options.model));
  DS4_ASSIGN(service, createService(options, model, std::move(chatTemplate)));
  model.hosts.outlastsLosses = true;
  DS4_ASSIGN(Engine engine, model.loadEngine());
  DS4_TRY(engine.setSampling(0, service->options.sampling));
  DS4_ASSIGN(StateCopier copier, StateCopier::create(engine.runner()));
  SchedulerOptions scheduling = {
      static_cast<int>(options.model.compile.parallel.value_or(engine.program().sequences)),
      model.drafting, cacheOptions(options)};
  Scheduler scheduler(engine, copier, service->queue, scheduling);

  InterruptScope interrupt(SIGINT), terminate(SIGTERM);
  router.open(*service);
  note("serving {} on {}: {} x {} tokens, and {} for snapshots", service->options.name, address,
       scheduling.sequences, model.context, formatSize(scheduling.cache.memoryBytes));
  scheduler.runUntil([&] { return interrupt.interrupted(); });
  note("stopped");
  return {};
}

} // namespace ds4

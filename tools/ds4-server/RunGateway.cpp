#include "tools/ds4-server/RunGateway.h"

#include "runtime/core/device/Discovery.h"
#include "runtime/server/gateway/Gateway.h"
#include "runtime/server/http/HttpServer.h"
#include "runtime/support/Log.h"
#include "runtime/support/Size.h"
#include "runtime/support/os/Console.h"
#include "tools/ds4-server/Catalog.h"

namespace ds4 {

static constexpr std::chrono::milliseconds kPollTime(50);
/// The gateway parses no request, so it needs memory only for the bodies that wait for a model.
static constexpr uint64_t kBodyBytes = uint64_t{512} << 20;

/// The sizes that the command line gives its devices hold for all models together.
static MemoryLedger::Limits limitsOf(const ServeOptions &options, uint64_t ownBytes) {
  const CompileFlags &flags = options.model.compile;
  MemoryLedger::Limits limits = {
      .models = static_cast<size_t>(options.mostModels),
      .gpuReserveBytes =
          std::max(kGpuReserveBytes, uint64_t{flags.freeMebibytes.value_or(0)} << 20),
      .hostReserveBytes = kHostReserveBytes + ownBytes};
  for (const std::string &device : flags.devices)
    if (size_t colon = device.find(':'); colon != device.npos)
      if (Result<uint64_t> bytes = parseSize(device.substr(colon + 1)))
        limits.devices.push_back({device.substr(0, colon), *bytes});
  return limits;
}

/// Waits for the first load of a server's only model, without which there is nothing to serve.
static Status awaitOnlyModel(ModelPool &pool, const InterruptScope &interrupt) {
  for (; !interrupt.interrupted(); std::this_thread::sleep_for(kPollTime)) {
    ModelStatus model = pool.list().front();
    if (model.failure)
      return alreadyReported();
    if (model.state != ModelStatus::State::Loading)
      break;
  }
  return {};
}

Status runGateway(const ServeOptions &options, Listener listener, const std::string &address) {
  DS4_ASSIGN(std::vector<ModelSpec> specs, readCatalog(options));
  int sequences = std::ranges::max(specs, {}, &ModelSpec::sequences).sequences;
  uint64_t bodyBytes = options.requestMebibytes
                           ? static_cast<uint64_t>(*options.requestMebibytes) << 20
                           : kBodyBytes;
  ModelPool pool(limitsOf(options, bodyBytes + HttpServer::connectionBytes(sequences)),
                 {options.access.keys.begin(), options.access.keys.end()});
  pool.setModels(specs);
  bool isSingle = !options.listsModels();
  Gateway gateway(pool, {.isSingle = isSingle,
                         .autoloads = options.autoloads,
                         .mostModels = static_cast<size_t>(options.mostModels),
                         .readModels = [&] { return readCatalog(options); }});
  Router router(options.access);
  MemoryBudget budget(bodyBytes, HttpServer::connectionLimit(sequences) / 2);
  InterruptScope interrupt(SIGINT), terminate(SIGTERM);
  if (isSingle)
    note("loading the model for {}", address);
  else
    router.open(gateway);
  HttpServer server(std::move(listener), budget,
                    [&](Exchange &exchange) { router.handle(exchange); });
  server.setSequences(sequences);

  for (const ModelSpec &spec : specs)
    if (spec.loadsOnStartup)
      pool.load(spec.name);
  if (isSingle) {
    DS4_TRY(awaitOnlyModel(pool, interrupt));
    router.open(gateway);
    if (!interrupt.interrupted())
      note("serving {} on {}: it sleeps after {} s without a request", specs.front().name, address,
           options.sleepSeconds);
  } else {
    note("serving {} model{} on {}: {}", specs.size(), specs.size() == 1 ? "" : "s", address,
         listNames(pool.list()));
  }
  while (!interrupt.interrupted())
    std::this_thread::sleep_for(kPollTime);
  // The requests end with their models, and the server then waits for them.
  pool.close();
  note("stopped");
  return {};
}

} // namespace ds4

// Implements the requests' side of the pool. ModelPoolLoading.cpp has the models' threads.
#include "runtime/server/gateway/ModelPool.h"

#include "runtime/generate/scheduler/JobQueue.h"
#include "runtime/server/http/Relay.h"

#include <algorithm>

namespace ds4 {

using namespace std::chrono_literals;

static constexpr auto kPollTime = 100ms;
static constexpr auto kPageTime = 30s;
/// Each waiting request keeps a connection, which must not all go to a model that loads slowly.
static constexpr size_t kMostWaiters = 2 * JobQueue::kMaxWaiting;

ModelPool::Lease::~Lease() {
  std::scoped_lock lock(pool.mutex);
  model.lastUse = Clock::now();
  if (--model.users == 0)
    pool.changed.notify_all();
}

void ModelPool::Lease::reportStopped() {
  std::scoped_lock lock(pool.mutex);
  model.mustUnload |= model.process == process;
  pool.changed.notify_all();
}

ModelPool::ModelPool(MemoryLedger::Limits limits, std::vector<std::string> keys)
    : program(executablePath()), keys(std::move(keys)), mostModels(limits.models),
      ledger(std::move(limits)) {}

ModelPool::Model &ModelPool::find(const std::string &name) {
  for (Model &model : models)
    if (model.isListed && model.status.spec.name == name)
      return model;
  throw HttpError{404, fmt::format("the model '{}' is no longer listed", name), "model_not_found"};
}

void ModelPool::setModels(const std::vector<ModelSpec> &specs) {
  std::scoped_lock lock(mutex);
  for (Model &model : models)
    model.isListed = false;
  for (const ModelSpec &spec : specs) {
    auto model = std::ranges::find(models, spec.name,
                                   [](const Model &known) { return known.status.spec.name; });
    if (model == models.end())
      model = models.emplace(models.end());
    models.splice(models.end(), models, model);
    model->isListed = true;
    if (model->status.spec != spec) {
      model->status = {.spec = spec, .context = spec.context};
      model->mustUnload = model->phase != Phase::Absent;
    }
  }
  for (Model &model : models) {
    if (model.isListed)
      continue;
    model.mustUnload = model.phase != Phase::Absent;
    refuseWaiters(model, {"it is no longer listed"});
  }
  changed.notify_all();
}

std::vector<ModelStatus> ModelPool::list() {
  std::scoped_lock lock(mutex);
  std::vector<ModelStatus> listed;
  for (const Model &model : models) {
    if (!model.isListed)
      continue;
    ModelStatus &status = listed.emplace_back(model.status);
    status.isUnloading = !model.isWanted() && status.state != ModelStatus::State::Sleeping &&
                         (model.phase == Phase::Stopping || model.isVictim || model.mustUnload);
    // A model counts as loaded for as long as it has its memory.
    if (model.phase == Phase::Serving || model.phase == Phase::Stopping)
      status.state = ModelStatus::State::Loaded;
    else if (model.phase != Phase::Absent || model.isWanted())
      status.state = ModelStatus::State::Loading;
  }
  return listed;
}

void ModelPool::startThread(Model &model) {
  if (isClosing)
    throw HttpError{503, JobQueue::shutdownReport().error};
  if (!model.thread.joinable())
    model.thread = std::thread([this, &model] { supervise(model); });
  changed.notify_all();
}

void ModelPool::admitWaiters(Model &model) {
  // A request that has waited for a load must not then find the model's queue full.
  size_t room = std::max<size_t>(JobQueue::kMaxWaiting, model.status.spec.sequences);
  for (; !model.waiters.empty() && model.users < room; model.waiters.pop_front()) {
    model.waiters.front()->outcome = model.process;
    ++model.users;
    changed.notify_all();
  }
  model.loadTicket.reset();
}

void ModelPool::refuseWaiters(Model &model, const Error &error) {
  for (Waiter *waiter : std::exchange(model.waiters, {}))
    waiter->outcome = tl::unexpected(error);
  model.loadTicket.reset();
  changed.notify_all();
}

std::unique_ptr<ModelPool::Lease> ModelPool::acquire(const std::string &name,
                                                     const std::function<bool()> &hasLeft) {
  std::unique_lock lock(mutex);
  Model &model = find(name);
  if (model.takesRequests() && model.waiters.empty()) {
    ++model.users;
    model.lastUse = Clock::now();
    return std::make_unique<Lease>(*this, model, model.process);
  }
  if (model.waiters.size() >= kMostWaiters + model.status.spec.sequences)
    throw HttpError{429, fmt::format("{} requests are waiting for the model '{}' to load, which is "
                                     "the limit; try again later",
                                     model.waiters.size(), name)};
  startThread(model);
  Waiter waiter = {nextTicket++};
  model.waiters.push_back(&waiter);
  while (!changed.wait_for(lock, kPollTime, [&] { return waiter.outcome.has_value(); })) {
    if (hasLeft()) {
      model.waiters.remove(&waiter);
      changed.notify_all();
      return nullptr;
    }
  }
  Result<std::shared_ptr<ModelProcess>> &outcome = waiter.outcome.value();
  if (outcome)
    return std::make_unique<Lease>(*this, model, std::move(*outcome));
  if (isClosing)
    throw HttpError{503, outcome.error().message};
  throw HttpError{500,
                  fmt::format("the model '{}' cannot be loaded: {}", name, outcome.error().message),
                  "model_failed"};
}

std::optional<std::string> ModelPool::fetchPage(ModelProcess &process,
                                                std::string_view path) const {
  Result<Socket> connection = process.connect();
  if (!connection)
    return std::nullopt;
  return fetch(*connection, path, keys.empty() ? "" : keys.front(), kPageTime);
}

std::string ModelPool::pageOf(const std::string &name, std::string_view path) {
  std::unique_lock lock(mutex);
  Model &model = find(name);
  if (std::shared_ptr<ModelProcess> process = model.process) {
    lock.unlock();
    if (std::optional<std::string> page = fetchPage(*process, path))
      return *page;
    lock.lock();
  }
  auto kept = model.status.pages.find(path);
  return kept == model.status.pages.end() ? "" : kept->second;
}

void ModelPool::load(const std::string &name) {
  std::scoped_lock lock(mutex);
  Model &model = find(name);
  startThread(model);
  if (!model.takesRequests() && !model.loadTicket)
    model.loadTicket = nextTicket++;
}

void ModelPool::unload(const std::string &name) {
  std::unique_lock lock(mutex);
  Model &model = find(name);
  model.loadTicket.reset();
  model.status.state = ModelStatus::State::Unloaded;
  model.mustUnload = model.phase != Phase::Absent;
  changed.notify_all();
  if (model.users == 0)
    changed.wait(lock, [&] { return !model.mustUnload || model.isWanted() || model.users > 0; });
}

void ModelPool::close() {
  std::vector<std::thread> threads;
  {
    std::scoped_lock lock(mutex);
    isClosing = true;
    for (Model &model : models) {
      refuseWaiters(model, {JobQueue::shutdownReport().error});
      if (model.thread.joinable())
        threads.push_back(std::move(model.thread));
    }
  }
  for (std::thread &thread : threads)
    thread.join();
}

} // namespace ds4

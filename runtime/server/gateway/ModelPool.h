// Loads and unloads models as requests need them.
//
// Each model that has been wanted has a thread, which leads its process from compiling to stopping.
// Before it compiles or loads, the thread claims memory. Claims are granted in the order of their
// requests, and the first in line picks the models that must go. Those take no new request, and
// stop when their replies have ended. A model serves those who waited for it before it can go
// again, so nobody starves.
#pragma once

#include "runtime/server/gateway/MemoryLedger.h"
#include "runtime/server/gateway/ModelProcess.h"
#include "runtime/server/gateway/ModelSpec.h"
#include "runtime/server/gateway/ParkedSnapshots.h"

#include <condition_variable>
#include <list>

namespace ds4 {

/// The pages that a model's process writes for the gateway, which keeps them while it is gone.
constexpr std::string_view kListPage = "/models", kPropertiesPage = "/props",
                           kMetricsPage = "/metrics";

struct ModelStatus {
  enum class State : uint8_t { Unloaded, Loading, Loaded, Sleeping };

  ModelSpec spec;
  State state = State::Unloaded;
  /// Whether a loaded model is on its way out, and neither to sleep nor to be loaded again.
  bool isUnloading = false;
  /// How the last process failed, if it did.
  std::optional<ModelProcess::Ending> failure;
  std::map<std::string_view, std::string> pages;
  /// The context, unless that will be known only once the model has been loaded.
  std::optional<int> context;
};

/// Any thread may call the methods. A `name` is a `ModelSpec::name`.
class ModelPool {
  struct Model;

public:
  /// Keeps a model loaded while a request uses it.
  class Lease {
  public:
    Lease(ModelPool &pool, Model &model, std::shared_ptr<ModelProcess> process)
        : process(std::move(process)), pool(pool), model(model) {}
    Lease(const Lease &) = delete;
    Lease &operator=(const Lease &) = delete;
    ~Lease();

    /// Says that the process takes no requests, so that the next lease waits for a new one.
    void reportStopped();

    const std::shared_ptr<ModelProcess> process;

  private:
    ModelPool &pool;
    Model &model;
  };

  /// `keys` are the server's API keys.
  ModelPool(MemoryLedger::Limits limits, std::vector<std::string> keys);
  ~ModelPool() { close(); }

  /// Replaces the list of models. A model that has gone or changed is unloaded.
  void setModels(const std::vector<ModelSpec> &specs);
  std::vector<ModelStatus> list();

  /// Waits until the model takes requests, and loads it if need be. Returns null if `hasLeft`
  /// returns true meanwhile. Throws an `HttpError` if the model cannot be loaded.
  std::unique_ptr<Lease> acquire(const std::string &name, const std::function<bool()> &hasLeft);
  /// Returns a page of the loaded model, or else the copy from when it was last loaded. This
  /// neither wakes the model nor keeps it awake.
  std::string pageOf(const std::string &name, std::string_view path);

  /// Starts to load the model.
  void load(const std::string &name);
  /// Unloads the model once its requests have ended. If it has none, this waits for that.
  void unload(const std::string &name);
  /// Refuses all waiting requests, and stops all models.
  void close();

private:
  using Clock = std::chrono::steady_clock;
  /// Orders requests by their arrival.
  using Ticket = uint64_t;
  enum class Phase : uint8_t { Absent, Preparing, Loading, Serving, Stopping };

  struct Waiter {
    Ticket ticket;
    /// The outcome. A process comes with a place in the model's `users`.
    std::optional<Result<std::shared_ptr<ModelProcess>>> outcome;
  };

  struct Model {
    ModelStatus status;
    bool isListed = true;
    Phase phase = Phase::Absent;
    /// The process, while it is serving.
    std::shared_ptr<ModelProcess> process;
    size_t users = 0;
    Clock::time_point lastUse;
    std::list<Waiter *> waiters;
    /// The ticket of a call of `load` that is still to be carried out.
    std::optional<Ticket> loadTicket;

    /// The model's place in line, while it waits for memory.
    std::optional<Ticket> claim;
    std::optional<Holding> holding;
    /// The part of the holding's host memory that the model cannot do without.
    uint64_t essentialBytes = 0;
    bool isVictim = false;
    bool mustUnload = false;
    std::thread thread;

    bool isWanted() const { return loadTicket || !waiters.empty(); }
    bool takesRequests() const { return phase == Phase::Serving && !isVictim && !mustUnload; }
  };

  /// One process of a model, as the model's thread sees it.
  struct Run {
    Model &model;
    /// The model's spec as it was when the run began.
    ModelSpec spec;
    std::shared_ptr<ModelProcess> process;
    bool hasServed = false;
    /// Whether the run ended because nobody wants the model any more.
    bool isCancelled = false;
  };

  enum class Claimed : uint8_t { Granted, TooLarge };

  // Methods that take no lock themselves need `mutex` to be held.
  Model &find(const std::string &name);
  void startThread(Model &model);
  void admitWaiters(Model &model);
  void refuseWaiters(Model &model, const Error &error);
  std::optional<std::string> fetchPage(ModelProcess &process, std::string_view path) const;

  // These are in ModelPoolLoading.cpp, and run on a model's thread.
  void supervise(Model &model);
  Status runProcess(Run &run);
  void conclude(Run &run, const Status &status);
  Result<Demand> plan(Run &run);
  Status prepare(Run &run);
  Status loadWeights(Run &run);
  void serve(Run &run);
  Status stop(Run &run);
  Result<Claimed> claim(Run &run, const Demand &demand);
  Status measure(Run &run, bool withGpus);
  std::optional<Claimed> decide(Run &run, const Demand &demand);
  control::LoadT shareHostMemory(Run &run);
  bool isFirstInLine(const Model &model) const;
  bool isAbandoned(const Model &model) const;
  void markVictims(const Run &claimant, const Holdings &victims);
  Holdings holdings() const;

  const Path program;
  const std::vector<std::string> keys;
  const size_t mostModels;
  ParkedSnapshots parked;

  std::mutex mutex;
  std::condition_variable changed;
  std::list<Model> models;
  MemoryLedger ledger;
  Ticket nextTicket = 0;
  /// When a process last gave up memory, and when one last took or gave up any.
  Clock::time_point lastRelease, lastChange;
  /// The largest prompt cache so far, which is the limit for all parked snapshots together.
  uint64_t largestCacheBytes = 0;
  bool isClosing = false;
};

} // namespace ds4

#include "runtime/core/device/HostCopyQueue.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

namespace ds4 {
namespace {

class HostEvent final : public Event {
public:
  explicit HostEvent(std::shared_future<Status> outcome) : outcome(std::move(outcome)) {}

  Result<bool> isReached() const override {
    if (outcome.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
      return false;
    return wait().map([] { return true; });
  }
  Status wait() const override { return outcome.get(); }

private:
  std::shared_future<Status> outcome;
};

class HostCopyQueue final : public CopyQueue {
public:
  Status copyIn(DeviceAddress to, std::span<const uint8_t> from) override {
    return push([=] { std::ranges::copy(from, hostPointer(to)); });
  }
  Status copyOut(std::span<uint8_t> to, DeviceAddress from) override {
    return push([=] { std::copy_n(hostPointer(from), to.size(), to.begin()); });
  }
  Status copyWithin(DeviceAddress to, DeviceAddress from, uint64_t bytes) override {
    return copyOut({hostPointer(to), bytes}, from);
  }

  Result<SharedEvent> mark() override {
    auto outcome = std::make_shared<std::promise<Status>>();
    auto event = std::make_shared<HostEvent>(outcome->get_future());
    DS4_TRY(push([this, outcome] { outcome->set_value(status); }));
    return event;
  }
  Status waitFor(const SharedEvent &event) override {
    return push([this, event] { status = status.and_then([&] { return event->wait(); }); });
  }
  Status synchronize() override {
    return mark().and_then([](const SharedEvent &event) { return event->wait(); });
  }

private:
  Status push(std::function<void()> task) {
    std::scoped_lock lock(mutex);
    tasks.push_back(std::move(task));
    wakeUp.notify_one();
    return {};
  }

  /// Runs the tasks until a stop has been requested and none is left.
  void work(const std::stop_token &stop) {
    std::unique_lock lock(mutex);
    while (wakeUp.wait(lock, stop, [&] { return !tasks.empty(); })) {
      std::deque taken = std::exchange(tasks, {});
      lock.unlock();
      for (; !taken.empty(); taken.pop_front())
        taken.front()();
      lock.lock();
    }
  }

  std::mutex mutex;
  std::condition_variable_any wakeUp;
  std::deque<std::function<void()>> tasks;
  /// The first failure of an event that the queue waited for. Only the thread uses it.
  Status status;
  std::jthread thread{[this](const std::stop_token &stop) { work(stop); }};
};

} // namespace

Result<std::unique_ptr<CopyQueue>> openHostCopyQueue() {
  try {
    return std::make_unique<HostCopyQueue>();
  } catch (const std::system_error &error) {
    return fail("cannot start a thread for copies: {}; raise `ulimit -u`", error.what());
  }
}

} // namespace ds4

#include "runtime/core/device/ThreadPool.h"

#include "runtime/support/Stopwatch.h"

#include <emmintrin.h>

#include <algorithm>
#include <system_error>

namespace ds4 {

/// Polls `condition` for about a millisecond, which spans the gap between launches even if a GPU
/// runs a few layers in it. The later polls yield, in case the thread that we wait for needs this
/// core.
template <class Condition>
static bool spinUntil(Condition condition) {
  constexpr int kPauses = 2000;
  constexpr double kYieldSeconds = 1e-3;
  for (int spin = 0; spin < kPauses; ++spin) {
    if (condition())
      return true;
    _mm_pause();
  }
  for (Stopwatch stopwatch; stopwatch.seconds() < kYieldSeconds; std::this_thread::yield())
    if (condition())
      return true;
  return condition();
}

Result<std::unique_ptr<ThreadPool>> ThreadPool::create(int threads) {
  std::unique_ptr<ThreadPool> pool(new ThreadPool(std::max(threads, 1)));
  try {
    for (int i = 1; i < threads; ++i)
      pool->workers.emplace_back([self = pool.get(), i] {
        for (uint64_t seen = 0; self->awaitLaunch(seen);)
          self->runBlocks(i);
      });
  } catch (const std::system_error &error) {
    return fail("cannot start {} threads: {}; ask for fewer with --threads", threads, error.what());
  }
  return pool;
}

ThreadPool::~ThreadPool() {
  {
    std::scoped_lock lock(mutex);
    closing = true;
  }
  wakeUp.notify_all();
  for (std::thread &worker : workers)
    worker.join();
}

void ThreadPool::run(const ParallelLoop &next) {
  if (next.blocks <= 1 || workers.empty()) {
    for (int block = 0; block < next.blocks; ++block)
      next.function(next.context, block);
    return;
  }
  loop = next;
  unfinished.store(next.blocks, std::memory_order_relaxed);
  for (size_t i = 0; i < shares.size(); ++i)
    shares[i].unclaimed.store(shareStart(i + 1) - shareStart(i), std::memory_order_release);
  // This increment and `awaitLaunch` are sequentially consistent, so either we see a sleeping
  // worker or that worker sees the launch.
  ++launches;
  if (sleepers > 0) {
    std::scoped_lock lock(mutex);
    wakeUp.notify_all();
  }
  runBlocks(0);
  while (!spinUntil([&] { return unfinished.load(std::memory_order_acquire) == 0; }))
    std::this_thread::yield();
}

int ThreadPool::shareStart(size_t share) const {
  return static_cast<int>(loop.blocks * share / shares.size());
}

void ThreadPool::runBlocks(size_t ownShare) {
  // Blocks are claimed one at a time because their costs differ. For example, a block for a row
  // that the step does not have returns at once.
  int finished = 0;
  for (size_t i = 0; i < shares.size(); ++i) {
    size_t share = (ownShare + i) % shares.size();
    std::atomic<int> &unclaimed = shares[share].unclaimed;
    // A finished share is only read, since a decrement would take its cache line from other
    // threads.
    if (unclaimed <= 0)
      continue;
    for (int ticket = unclaimed--; ticket > 0; ticket = unclaimed--, ++finished)
      loop.function(loop.context, shareStart(share + 1) - ticket);
  }
  if (finished > 0)
    unfinished.fetch_sub(finished, std::memory_order_release);
}

bool ThreadPool::awaitLaunch(uint64_t &seen) {
  auto isCalled = [&] { return launches != seen || closing; };
  // A worker that wakes too late for one launch spins again, to be in time for the next.
  while (!spinUntil(isCalled)) {
    std::unique_lock lock(mutex);
    ++sleepers;
    if (!isCalled())
      wakeUp.wait(lock);
    --sleepers;
  }
  seen = launches;
  return !closing;
}

} // namespace ds4

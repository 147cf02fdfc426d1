#include "runtime/support/MemoryBudget.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

namespace ds4 {
namespace {

/// An account is granted memory in multiples of this size, so that most charges fit in what it
/// already has, and take no lock.
constexpr size_t kGrantStep = size_t{256} << 10;
constexpr size_t kTrimInterval = size_t{8} << 20;
constexpr std::chrono::milliseconds kPollTime(250);

thread_local MemoryBudget::Account *currentAccount = nullptr;

size_t grantFor(size_t used) {
  size_t drawn = used - std::min(used, MemoryBudget::kUnbudgetedBytes);
  return (drawn + kGrantStep - 1) / kGrantStep * kGrantStep;
}

} // namespace

void chargeMemory(size_t bytes) {
  if (currentAccount)
    currentAccount->charge(bytes);
}

void refundMemory(size_t bytes) {
  if (currentAccount)
    currentAccount->refund(bytes);
}

MemoryBudget::Account::Account(MemoryBudget &budget, std::function<bool()> isAbandoned)
    : budget(budget), isAbandoned(std::move(isAbandoned)) {
  std::lock_guard lock(budget.mutex);
  budget.accounts.push_back(this);
  currentAccount = this;
}

MemoryBudget::Account::~Account() {
  currentAccount = nullptr;
  if (granted > 0)
    budget.lowerGrant(*this, 0);
  std::lock_guard lock(budget.mutex);
  budget.accounts.remove(this);
}

void MemoryBudget::Account::charge(size_t bytes) {
  // The cap keeps the sum from wrapping, and is still larger than any limit.
  size_t total = used + std::min(bytes, SIZE_MAX / 4);
  if (grantFor(total) > granted)
    budget.raiseGrant(*this, grantFor(total));
  used = total;
}

void MemoryBudget::Account::refund(size_t bytes) {
  used -= std::min(used, bytes);
  // A small surplus is kept, since the next charge is likely to need it again.
  if (granted - grantFor(used) > std::max(2 * kGrantStep, granted / 4))
    budget.lowerGrant(*this, grantFor(used));
}

void MemoryBudget::resize(size_t bytes) {
  std::lock_guard lock(mutex);
  totalBytes = bytes;
}

bool MemoryBudget::hasWaiting() {
  std::lock_guard lock(mutex);
  return std::ranges::any_of(accounts, &Account::wanted);
}

/// Returns whether, if `account` got the memory that it wants, the largest account could still grow
/// to `limitOfOne`.
bool MemoryBudget::canGrant(const Account &account) const {
  size_t sum = 0, largest = 0;
  for (const Account *other : accounts) {
    size_t held = other == &account ? other->wanted : other->granted;
    sum += held;
    largest = std::max(largest, held);
  }
  return sum - largest <= totalBytes - limitOfOne(totalBytes);
}

void MemoryBudget::serveWaiting() {
  std::list<Account *> queue;
  std::ranges::copy_if(accounts, std::back_inserter(queue), &Account::wanted);
  // The accounts that hold the most go first, since they free the most when they end. Ties go to
  // the smaller request, so that a flood of huge requests does not hold up ordinary ones.
  queue.sort([](const Account *a, const Account *b) {
    return a->granted != b->granted ? a->granted > b->granted : a->wanted < b->wanted;
  });
  size_t waiting = 0;
  for (Account *account : queue) {
    if (canGrant(*account))
      account->granted = std::exchange(account->wanted, 0);
    else if (++waiting > maxWaiting)
      account->wanted = 0;
  }
  if (waiting != queue.size() || waiting > maxWaiting)
    served.notify_all();
}

void MemoryBudget::raiseGrant(Account &account, size_t bytes) {
  std::unique_lock lock(mutex);
  if (bytes > limitOfOne(totalBytes))
    throw MemoryRefusal{MemoryRefusal::Cause::TooLarge, limitOfOne(totalBytes)};
  account.wanted = bytes;
  serveWaiting();
  while (!served.wait_for(lock, kPollTime, [&] { return account.wanted == 0; }))
    if (account.isAbandoned())
      account.wanted = 0;
  if (account.granted < bytes)
    throw MemoryRefusal{MemoryRefusal::Cause::TooBusy, limitOfOne(totalBytes)};
}

void MemoryBudget::lowerGrant(Account &account, size_t bytes) {
  std::unique_lock lock(mutex);
  returnedSinceTrim += account.granted - bytes;
  // Freed blocks stay resident in this thread's malloc arena, where other threads cannot reuse
  // them. So they are returned to the system before the memory is granted to another account.
  if (returnedSinceTrim >= kTrimInterval) {
    returnedSinceTrim = 0;
    lock.unlock();
    malloc_trim(0);
    lock.lock();
  }
  account.granted = bytes;
  serveWaiting();
}

// By default, glibc raises its mmap and trim thresholds after the first large block, and each of up
// to eight arenas per core then keeps up to 64 MiB. Fast bins would stop an arena from shrinking.
void keepAllocatorLean() {
  mallopt(M_ARENA_MAX, 8);
  mallopt(M_MMAP_THRESHOLD, 2 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 20);
  mallopt(M_MXFAST, 0);
}

} // namespace ds4

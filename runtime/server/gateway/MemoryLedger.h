// Knows how much memory each device has for models, and works out which models must go for another
// to fit. It measures nothing itself.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ds4 {

/// An amount of memory on a device of some target, which may be the CPU.
struct DeviceShare {
  std::string target;
  uint64_t bytes;
};

/// What a model, or a run of the compiler, needs.
struct Demand {
  std::vector<DeviceShare> devices;
  /// The ordinals of the GPUs that may be used, or empty for all.
  std::vector<int> allowedGpus;
  /// The host memory that is needed beside the plan's.
  uint64_t overheadBytes = 0;
  bool isModel = false;
  /// Whether no other model may be loaded at the same time.
  bool isExclusive = false;
};

/// What a demand has been granted.
struct Holding {
  /// The bytes of each pool, by a GPU's ordinal or one of the keys in `MemoryLedger`.
  std::map<int, uint64_t> bytes;
  bool isModel = false;
  bool isExclusive = false;
};

using Holdings = std::vector<const Holding *>;

/// A demand fits a pool if it fits both what the ledger has left and what was measured to be free.
/// The ledger alone would miss other programs and the drivers' own memory. A measurement alone
/// would miss memory that is promised but not yet touched.
class MemoryLedger {
public:
  /// The key of the host's memory, which is also the CPU's ordinal in `DeviceInfo`.
  static constexpr int kHost = -1;
  /// The key of the part of the host's memory that the CPU's plans take.
  static constexpr int kCpuPlans = -2;

  struct Limits {
    /// The most models, or 0 for any number.
    size_t models = 0;
    /// The most that all plans together may take of the first, second, ... device of each target.
    std::vector<DeviceShare> devices;
    /// What must stay free on a GPU, and on the host, that several models share.
    uint64_t gpuReserveBytes = 0, hostReserveBytes = 0;
  };

  struct Reading {
    int pool;
    std::string target;
    uint64_t freeBytes;
    /// Whether what a GPU allocates comes from the host's memory too.
    bool isHostMemory = false;
  };

  explicit MemoryLedger(Limits limits);

  /// Records a measurement. If none of the server's processes held any of that pool, it `isIdle`.
  void record(const Reading &reading, bool isIdle);
  /// Returns a ledger in which all memory that is not held is free. A driver may take a moment to
  /// free the memory of a process that has ended.
  MemoryLedger onceSettled(const Holdings &holdings) const;

  /// Returns the budgets that the compiler would detect if no model were loaded, by ordinal.
  std::map<int, uint64_t> idleBudgets() const;

  /// Grants the demand if it fits beside `staying`, once `leaving` have gone.
  std::optional<Holding> place(const Demand &demand, const Holdings &staying,
                               const Holdings &leaving = {}) const;
  /// Returns the `candidates` that must go, of which it prefers the earlier ones. The result is
  /// empty if the demand does not fit beside `staying` even without all of them.
  std::optional<Holdings> chooseVictims(const Demand &demand, const Holdings &staying,
                                        const Holdings &candidates) const;

  /// Returns the host memory that is left beside the holdings and the reserve.
  uint64_t hostBytesLeft(const Holdings &holdings) const { return leftOf(kHost, holdings, 0); }
  /// Returns the host memory that all models share.
  uint64_t hostBytes() const;

private:
  struct Pool {
    std::string target;
    bool isHostMemory = false;
    uint64_t freeBytes = 0;
    /// What is free while none of the server's models uses the pool.
    uint64_t idleBytes = 0;
  };

  std::optional<uint64_t> limitOf(int key) const;
  uint64_t leftOf(int key, const Holdings &staying, uint64_t released) const;
  uint64_t roomIn(int key, const Holdings &staying, const Holdings &leaving) const;
  std::optional<Holding> bind(std::span<const DeviceShare> devices, const Demand &demand,
                              const Holdings &staying, const Holdings &leaving) const;

  Limits limits;
  std::map<int, Pool> pools;
};

/// Returns the bytes that the holdings have of a pool.
uint64_t heldBytes(int pool, const Holdings &holdings);

} // namespace ds4

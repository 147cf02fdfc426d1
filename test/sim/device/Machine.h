// The simulated devices, and the objects behind HIP's handles.
#pragma once

#include "test/sim/device/Faults.h"
#include "test/sim/device/HipTypes.h"
#include "test/sim/device/Launch.h"
#include "test/sim/device/StreamOrder.h"

#include <chrono>
#include <functional>
#include <mutex>
#include <set>

namespace ds4::sim {

struct Device {
  std::string target;
  uint64_t capacity, used = 0;
  HipError error = HipError::Success; ///< Once set, it is never cleared, as in HIP.
  bool isHung = false;
  /// The devices from whose memory this device may copy directly.
  std::set<int> peers;
  StreamOrder order;

  bool isGfx9() const { return target.starts_with("gfx9"); }
  uint32_t ldsBytes() const { return (target == "gfx950" ? 160 : 64) << 10; }
  bool isIntegrated() const;
};

/// A range of pinned host memory.
struct Pinned {
  size_t size;
  /// The memory of `hipHostMalloc`. It is empty for the caller's memory that `hipHostRegister`
  /// pinned.
  std::vector<uint8_t> storage;
};

struct Graph {
  int device;
  std::vector<Launch> launches;
  bool isValid = true;
};

struct ExecutableGraph : Graph {};

struct Stream;

/// The point in a stream at which an event was recorded.
struct EventRecord {
  Stream *stream;
  Clock clock;
  /// When the stream reached the point, if it has.
  std::optional<std::chrono::steady_clock::time_point> time;
};

struct Event {
  std::shared_ptr<EventRecord> latest;
};

/// A piece of a stream's work.
struct Task {
  std::function<void()> run;
  std::vector<Touch> touches;
  /// The record that must be reached first, or null.
  std::shared_ptr<EventRecord> awaited;
  /// The work that is known to finish before this task, and the task itself.
  Clock clock;
};

struct Stream {
  int device;
  unsigned number; ///< The stream's index in a `Clock`.
  std::deque<Task> queue;
  Clock clock; ///< The clock of the latest task.
  std::optional<Graph> capture;
};

/// Owns the objects behind one type of handle, and can tell a live handle from any other pointer.
template <class T>
class Handles {
public:
  T *add(T object) {
    auto owned = std::make_shared<T>(std::move(object));
    return objects.emplace(owned.get(), owned).first->first;
  }
  bool contains(T *handle) const { return objects.contains(handle); }
  /// Returns a reference that keeps the object alive for queued work, which may outlive the handle.
  std::shared_ptr<T> share(T *handle) const { return objects.at(handle); }
  HipError remove(T *handle) {
    return objects.erase(handle) ? HipError::Success : HipError::InvalidHandle;
  }
  auto begin() const { return objects.begin(); }
  auto end() const { return objects.end(); }

private:
  std::map<T *, std::shared_ptr<T>> objects;
};

/// Prints `reason` on standard error, since HIP's error code alone would not explain the failure.
/// Returns `error`.
HipError refuse(HipError error, std::string_view reason);

/// All of the simulator's state: the devices, their memory and every live handle.
class Machine {
public:
  /// Configures the machine from DS4_SIM_DEVICES and DS4_SIM_FAULT.
  Machine();
  Machine(const Machine &) = delete;
  /// Writes the report to the file that DS4_SIM_REPORT names, if that is set.
  ~Machine();

  HipError allocate(int device, uint64_t bytes, uint64_t &address);
  HipError free(uint64_t address);

  Stream *addStream(int device);
  /// Queues `task`, which does not run until a call or another stream waits for it or queries it.
  HipError enqueue(Stream *stream, Task task);
  void execute(const Launch &launch);
  /// Runs the stream's queue until it is empty or has reached `record`, and lets the host know.
  /// Returns `NotReady` on a hung device.
  HipError drain(Stream &stream, const EventRecord *record = nullptr);
  /// Like `drain`, but never returns on a hung device.
  HipError wait(Stream &stream, const EventRecord *record = nullptr);
  HipError waitForDevice(int device);

  std::mutex mutex;
  HipError startError = HipError::Success;
  std::vector<Device> devices;
  Faults faults;
  AddressSpace memory;
  std::map<const uint8_t *, Pinned, std::greater<>> pinned;
  Handles<Stream> streams;
  Handles<Event> events;
  Handles<Module> modules;
  Handles<Graph> graphs;
  Handles<ExecutableGraph> executables;
  std::map<const Kernel *, Module *> functions;
  bool hasLaunched = false;
  uint64_t allocationsAfterFirstLaunch = 0, mostPinnedBytes = 0, bytesFromHost = 0,
           bytesFromPeers = 0, waitsBetweenStreams = 0;

private:
  Status configure();
  void runUntil(Stream &stream, const EventRecord *record);
  void runTask(Stream &stream, Task task);
  std::string report() const;

  Processor processor{memory};
  /// The work that the host has seen finish, which precedes all that it queues from now on.
  Clock hostClock;
  unsigned streamCount = 0;
  uint64_t allocations = 0, allocatedBytes = 0;
  std::map<std::string, Work> workByKernel;
};

} // namespace ds4::sim

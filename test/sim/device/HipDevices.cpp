// The HIP functions for devices, streams and events.
#include "test/sim/device/Entry.h"
#include "test/sim/device/SharedUse.h"

namespace ds4::sim {

using enum HipError;

template <class Body>
static HipError withDevice(int index, Body body) {
  return withMachine([&](Machine &machine) {
    if (index < 0 || std::cmp_greater_equal(index, machine.devices.size()))
      return InvalidDevice;
    body(machine.devices[index]);
    return Success;
  });
}

DS4_HIP_API HipError hipInit(unsigned flags) {
  return withMachine([&](Machine &) { return flags == 0 ? Success : InvalidValue; });
}

DS4_HIP_API HipError hipRuntimeGetVersion(int *version) {
  *version = kHipVersion;
  return Success;
}

DS4_HIP_API HipError hipDriverGetVersion(int *version) { return hipRuntimeGetVersion(version); }

DS4_HIP_API const char *hipGetErrorString(HipError error) {
  static const std::map<HipError, const char *> texts = {
      {Success, "no error"},
      {InvalidValue, "invalid argument"},
      {OutOfMemory, "out of memory"},
      {NotInitialized, "initialization error"},
      {InvalidConfiguration, "invalid configuration argument"},
      {NoDevice, "no ROCm-capable device is detected"},
      {InvalidDevice, "invalid device ordinal"},
      {InvalidImage, "device kernel image is invalid"},
      {NoBinaryForGpu, "no kernel image is available for execution on the device"},
      {InvalidHandle, "invalid resource handle"},
      {IllegalState, "the operation cannot be performed in the present state"},
      {NotFound, "named symbol not found"},
      {NotReady, "device not ready"},
      {LaunchFailure, "unspecified launch failure"},
      {StreamCaptureUnsupported, "operation not permitted when stream is capturing"},
      {StreamCaptureInvalidated, "operation failed due to a previous error during capture"},
  };
  return texts.contains(error) ? texts.at(error) : "unknown error";
}

DS4_HIP_API HipError hipGetDeviceCount(int *count) {
  *count = 0;
  return withMachine([&](Machine &machine) {
    *count = static_cast<int>(machine.devices.size());
    return Success;
  });
}

DS4_HIP_API HipError hipSetDevice(int index) {
  return withDevice(index, [&](Device &) { currentDevice = index; });
}

DS4_HIP_API HipError hipGetDevicePropertiesR0600(HipDeviceProperties *properties, int index) {
  return withDevice(index, [&](Device &device) {
    *properties = {.totalGlobalMem = device.capacity,
                   .sharedMemPerBlock = device.ldsBytes(),
                   .warpSize = device.isGfx9() ? 64 : 32,
                   .maxThreadsPerBlock = kHipMaxThreadsPerBlock,
                   .clockRate = 1'000'000,
                   .multiProcessorCount = 4,
                   .integrated = device.isIntegrated()};
    ("Simulated " + device.target).copy(properties->name, sizeof properties->name);
    std::string architecture = device.target + (device.isGfx9() ? ":sramecc+:xnack-" : "");
    architecture.copy(properties->gcnArchName, sizeof properties->gcnArchName);
  });
}

DS4_HIP_API HipError hipDeviceGetPCIBusId(char *text, int length, int index) {
  // The host has no such PCI domain, so nothing under /sys can be mistaken for this device.
  return withDevice(index, [&](Device &) { std::snprintf(text, length, "ffff:%02x:00.0", index); });
}

DS4_HIP_API HipError hipMemGetInfo(size_t *free, size_t *total) {
  return withDevice(currentDevice, [&](Device &device) {
    *free = device.capacity - std::min(device.capacity, device.used + usedByOthers(currentDevice));
    *total = device.capacity;
  });
}

/// Any two discrete GPUs can access each other. An integrated GPU has no peers.
DS4_HIP_API HipError hipDeviceCanAccessPeer(int *isPossible, int index, int peer) {
  *isPossible = index != peer;
  auto check = [&](Device &device) { *isPossible &= !device.isIntegrated(); };
  HipError error = withDevice(index, check);
  return error == Success ? withDevice(peer, check) : error;
}

DS4_HIP_API HipError hipDeviceEnablePeerAccess(int peer, unsigned flags) {
  int isPossible = 0;
  if (hipDeviceCanAccessPeer(&isPossible, currentDevice, peer) != Success || !isPossible ||
      flags != 0)
    return InvalidDevice;
  return withMachine([&](Machine &machine) {
    return machine.devices[currentDevice].peers.insert(peer).second ? Success
                                                                    : PeerAccessAlreadyEnabled;
  });
}

DS4_HIP_API HipError hipDeviceSynchronize() {
  return withMachine([](Machine &machine) { return machine.waitForDevice(currentDevice); });
}

DS4_HIP_API HipError hipStreamCreateWithFlags(Stream **stream, unsigned flags) {
  return withMachine([&](Machine &machine) {
    if (flags > 1)
      return InvalidValue;
    *stream = machine.addStream(currentDevice);
    return Success;
  });
}

DS4_HIP_API HipError hipStreamDestroy(Stream *stream) {
  return withMachine([&](Machine &machine) {
    if (machine.streams.contains(stream))
      machine.wait(*stream);
    return machine.streams.remove(stream);
  });
}

DS4_HIP_API HipError hipStreamSynchronize(Stream *stream) {
  return withMachine([&](Machine &machine) {
    return machine.streams.contains(stream) ? machine.wait(*stream) : InvalidHandle;
  });
}

/// Runs the queued work, because a caller may poll for ever without waiting.
DS4_HIP_API HipError hipStreamQuery(Stream *stream) {
  return withMachine([&](Machine &machine) {
    return machine.streams.contains(stream) ? machine.drain(*stream) : InvalidHandle;
  });
}

DS4_HIP_API HipError hipEventCreateWithFlags(Event **event, unsigned) {
  return withMachine([&](Machine &machine) {
    *event = machine.events.add({});
    return Success;
  });
}

DS4_HIP_API HipError hipEventDestroy(Event *event) {
  return withMachine([&](Machine &machine) { return machine.events.remove(event); });
}

DS4_HIP_API HipError hipEventRecord(Event *event, Stream *stream) {
  return withMachine([&](Machine &machine) {
    if (!machine.events.contains(event))
      return InvalidHandle;
    auto record = std::make_shared<EventRecord>(stream);
    HipError error =
        machine.enqueue(stream, {[record] { record->time = std::chrono::steady_clock::now(); }});
    if (error == Success) {
      record->clock = stream->clock;
      event->latest = record;
    }
    return error;
  });
}

/// The stream waits for the event's latest record, even if the event is recorded again later.
DS4_HIP_API HipError hipStreamWaitEvent(Stream *stream, Event *event, unsigned flags) {
  return withMachine([&](Machine &machine) {
    if (!machine.events.contains(event))
      return InvalidHandle;
    ++machine.waitsBetweenStreams;
    return flags == 0 ? machine.enqueue(stream, {.awaited = event->latest}) : InvalidValue;
  });
}

/// Runs the event's stream until the event has been recorded.
static HipError runUntilEvent(Event *event, bool blocking) {
  return withMachine([&](Machine &machine) {
    if (!machine.events.contains(event))
      return InvalidHandle;
    const EventRecord *record = event->latest.get();
    if (!record || !machine.streams.contains(record->stream))
      return Success;
    return blocking ? machine.wait(*record->stream, record)
                    : machine.drain(*record->stream, record);
  });
}

DS4_HIP_API HipError hipEventQuery(Event *event) { return runUntilEvent(event, false); }

DS4_HIP_API HipError hipEventSynchronize(Event *event) { return runUntilEvent(event, true); }

/// Gives the time that the simulation took on the host, which says nothing about a GPU's speed.
DS4_HIP_API HipError hipEventElapsedTime(float *milliseconds, Event *start, Event *end) {
  return withMachine([&](Machine &machine) {
    for (Event *event : {start, end}) {
      if (!machine.events.contains(event) || !event->latest)
        return InvalidHandle;
      if (!event->latest->time)
        return NotReady;
    }
    *milliseconds =
        std::chrono::duration<float, std::milli>(*end->latest->time - *start->latest->time).count();
    return Success;
  });
}

} // namespace ds4::sim

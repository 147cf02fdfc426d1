// Runs the packets of a queue for kernels, and completes their signals.
#include "test/kfd/gpu/Dispatch.h"

#include <algorithm>
#include <bit>

namespace ds4::kfd {

static bool isOpen(const BarrierPacket &barrier) {
  return std::ranges::all_of(barrier.awaited,
                             [](Signal *signal) { return !signal || shared(&signal->value) == 0; });
}

static bool isOpen(const BarrierValuePacket &barrier) {
  if (!barrier.awaited)
    return true;
  int64_t value = shared(&barrier.awaited->value) & barrier.mask;
  switch (barrier.condition) {
  case Condition::Equal:
    return value == barrier.value;
  case Condition::NotEqual:
    return value != barrier.value;
  case Condition::Less:
    return value < barrier.value;
  case Condition::GreaterOrEqual:
    return value >= barrier.value;
  }
  giveUp("a barrier has an unknown condition");
}

static Outcome run(Hardware &hardware, int gpu, const Packet &packet) {
  if (packet.type == PacketType::Dispatch)
    return dispatch(hardware, gpu, std::bit_cast<DispatchPacket>(packet));
  if (packet.type == PacketType::BarrierAnd)
    return isOpen(std::bit_cast<BarrierPacket>(packet)) ? Outcome::Done : Outcome::Waiting;
  if (packet.type == PacketType::Vendor && packet.format == VendorFormat::BarrierValue)
    return isOpen(std::bit_cast<BarrierValuePacket>(packet)) ? Outcome::Done : Outcome::Waiting;
  // ROCr sends PM4 commands only to invalidate caches, and there are none here.
  if (packet.type == PacketType::Vendor && packet.format == VendorFormat::Pm4)
    return Outcome::Done;
  giveUp("the AQL packet of type {} and format {} is not modelled", static_cast<int>(packet.type),
         static_cast<int>(packet.format));
}

static void complete(Events &events, Signal &signal, uint64_t startTicks) {
  // The signal may be destroyed as soon as its value changes, so that is the last access to it.
  bool interrupts = signal.mailbox != 0;
  uint32_t eventId = signal.eventId;
  signal.startTicks = startTicks;
  signal.endTicks = clockTicks();
  --shared(&signal.value);
  if (interrupts)
    events.set(eventId);
}

Outcome runAqlPacket(Hardware &hardware, const Queue &queue) {
  uint64_t index = *queue.readPointer;
  auto *slot = pointerTo<Packet>(queue.ring + index * sizeof(Packet) % queue.ringBytes);
  // A writer first claims a slot, and gives it a type once it has filled the rest.
  if (shared(&slot->type) == PacketType::Invalid)
    return Outcome::Waiting;
  Packet packet = *slot;
  uint64_t startTicks = clockTicks();
  if (Outcome outcome = run(hardware, queue.gpu, packet); outcome != Outcome::Done)
    return outcome;
  shared(&slot->type) = PacketType::Invalid;
  shared(queue.readPointer) = index + 1;
  if (packet.completion)
    complete(hardware.events, *packet.completion, startTicks);
  return Outcome::Done;
}

} // namespace ds4::kfd

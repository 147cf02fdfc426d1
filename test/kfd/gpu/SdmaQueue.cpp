// Runs the packets of a copy engine's queue. Their layouts are those of ROCr's sdma_registers.h.
#include "test/kfd/gpu/Queue.h"

namespace ds4::kfd {
namespace {

enum class Opcode : uint8_t {
  Nop = 0,
  Copy = 1,
  Fence = 5,
  Trap = 6,
  Poll = 8,
  Atomic = 10,
  Timestamp = 13,
  CacheControl = 17,
};

struct SdmaPacket {
  const uint32_t *words;

  Opcode opcode() const { return static_cast<Opcode>(field(0, 0, 8)); }
  uint32_t field(int word, int firstBit, int bits) const {
    return words[word] >> firstBit & ((1U << bits) - 1);
  }
  uint64_t pair(int word) const { return words[word] | uint64_t{words[word + 1]} << 32; }
  void require(bool isModelled) const {
    if (!isModelled)
      giveUp("the SDMA packet {:#010x} is not modelled", words[0]);
  }
};

struct Progress {
  uint64_t packetWords;
  Outcome outcome = Outcome::Done;
};

} // namespace

static bool isPollOver(SdmaPacket packet) {
  constexpr uint32_t kEqual = 3;
  // A poll of a register only flushes the host's writes.
  if (bool pollsMemory = packet.field(0, 31, 1); !pollsMemory)
    return true;
  packet.require(packet.field(0, 28, 3) == kEqual);
  return (shared(pointerTo<uint32_t>(packet.pair(1))) & packet.words[4]) == packet.words[3];
}

/// All addresses but those of a copy are in signals, which the host has mapped.
static Progress run(Hardware &hardware, int gpu, SdmaPacket packet) {
  constexpr uint32_t kLinearCopy = 0, kAdd64 = 47;
  switch (packet.opcode()) {
  case Opcode::Nop:
    return {1 + packet.field(0, 16, 14)};
  case Opcode::Copy:
    packet.require(packet.field(0, 8, 8) == kLinearCopy);
    return {7,
            hardware.memory.copy(gpu, packet.pair(5), packet.pair(3), packet.field(1, 0, 30) + 1)};
  case Opcode::Fence:
    shared(pointerTo<uint32_t>(packet.pair(1))) = packet.words[3];
    return {4};
  case Opcode::Trap:
    hardware.events.set(packet.field(1, 0, 28));
    return {2};
  case Opcode::Poll:
    return {6, isPollOver(packet) ? Outcome::Done : Outcome::Waiting};
  case Opcode::Atomic:
    packet.require(packet.field(0, 25, 7) == kAdd64);
    shared(pointerTo<uint64_t>(packet.pair(1))) += packet.pair(3);
    return {8};
  case Opcode::Timestamp:
    *pointerTo<uint64_t>(packet.pair(1)) = clockTicks();
    return {3};
  case Opcode::CacheControl:
    return {5};
  }
  packet.require(false);
  return {};
}

// The pointers count bytes. ROCr pads the end of the ring, so no packet wraps around.
Outcome runSdmaPacket(Hardware &hardware, const Queue &queue) {
  uint64_t position = *queue.readPointer;
  SdmaPacket packet = {pointerTo<uint32_t>(queue.ring + position % queue.ringBytes)};
  auto [packetWords, outcome] = run(hardware, queue.gpu, packet);
  if (outcome == Outcome::Done)
    shared(queue.readPointer) = position + packetWords * sizeof(uint32_t);
  return outcome;
}

} // namespace ds4::kfd

// The layouts of AQL packets and signals, as in ROCr's hsa.h, hsa_ext_amd.h and amd_hsa_signal.h.
// Debian's package of those headers would install an old ROCr, which could shadow a machine's own.
#pragma once

#include <array>
#include <cstdint>

namespace ds4::kfd {

struct Signal {
  int64_t kind;
  int64_t value;
  uint64_t mailbox; ///< This is 0 unless the signal raises an interrupt.
  uint32_t eventId, reserved;
  uint64_t startTicks, endTicks;
};

enum class PacketType : uint8_t { Vendor, Invalid, Dispatch, BarrierAnd };
enum class VendorFormat : uint8_t { Pm4 = 1, BarrierValue };
enum class Condition : uint32_t { Equal, NotEqual, Less, GreaterOrEqual };

/// What all packets have in common.
struct Packet {
  PacketType type;
  uint8_t fences;
  VendorFormat format; ///< Only a vendor's packet has this field.
  std::array<uint8_t, 53> body;
  Signal *completion;
};

struct DispatchPacket {
  uint16_t header, dimensions;
  std::array<uint16_t, 3> blockThreads;
  uint16_t reserved;
  std::array<uint32_t, 3> gridThreads;
  uint32_t scratchBytes, ldsBytes;
  uint64_t descriptor;
  const void *arguments;
  std::array<uint64_t, 2> rest;
};

struct BarrierPacket {
  uint64_t header;
  std::array<Signal *, 5> awaited;
  std::array<uint64_t, 2> rest;
};

struct BarrierValuePacket {
  uint64_t header;
  Signal *awaited;
  int64_t value, mask;
  Condition condition;
  std::array<uint64_t, 3> rest;
};

static_assert(sizeof(Packet) == 64);

} // namespace ds4::kfd

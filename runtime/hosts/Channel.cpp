#include "runtime/hosts/Channel.h"

namespace ds4 {
namespace {

struct Header {
  uint32_t rank;
  uint32_t size;
};

} // namespace

Status Channel::send(uint32_t rank, std::span<const uint8_t> message) {
  Header header = {rank, static_cast<uint32_t>(message.size())};
  // In one piece, so that the receiver wakes once.
  std::string frame(reinterpret_cast<const char *>(&header), sizeof header);
  frame.append(reinterpret_cast<const char *>(message.data()), message.size());
  std::scoped_lock lock(sending);
  return socket.send(frame, Socket::kForever);
}

Status Channel::fill(std::span<char> bytes, std::chrono::milliseconds timeout) const {
  while (!bytes.empty()) {
    DS4_ASSIGN(size_t count, socket.receive(bytes, timeout));
    if (count == 0)
      return fail("the connection is closed");
    bytes = bytes.subspan(count);
  }
  return {};
}

Result<Channel::Parcel> Channel::receive(std::chrono::milliseconds timeout) const {
  Header header = {};
  DS4_TRY(fill({reinterpret_cast<char *>(&header), sizeof header}, timeout));
  Parcel parcel = {header.rank, std::vector<uint8_t>(header.size)};
  DS4_TRY(fill({reinterpret_cast<char *>(parcel.message.data()), header.size}, timeout));
  return parcel;
}

} // namespace ds4

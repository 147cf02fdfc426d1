#include "runtime/server/gateway/ControlChannel.h"

#include "runtime/support/Stopwatch.h"
#include "runtime/support/os/System.h"

namespace ds4 {

static constexpr std::chrono::milliseconds kPollTime(100);
/// A piece of this size is sent whole once the socket has room for any.
static constexpr size_t kPieceBytes = 64 << 10;

tl::unexpected<Error> ControlChannel::unexpectedMessage() {
  return fail("a process of the server sent a message that the other does not expect; if "
              "ds4-server was updated, start it again");
}

Status ControlChannel::sendBytes(std::span<const uint8_t> bytes) {
  while (!bytes.empty()) {
    for (Stopwatch silence; !socket.canSend(kPollTime);)
      if (givesUp(silence.seconds()))
        return fail("its process does not answer");
    size_t size = std::min(bytes.size(), kPieceBytes);
    DS4_TRY(socket.send({reinterpret_cast<const char *>(bytes.data()), size}, Socket::kForever));
    bytes = bytes.subspan(size);
  }
  return {};
}

Status ControlChannel::fill(std::span<uint8_t> bytes) {
  while (!bytes.empty()) {
    for (Stopwatch silence; !socket.canReceive(kPollTime);)
      if (givesUp(silence.seconds()))
        return fail("its process does not answer");
    DS4_ASSIGN(size_t count, socket.receive({reinterpret_cast<char *>(bytes.data()), bytes.size()},
                                            Socket::kForever));
    if (count == 0)
      return fail("its process has ended");
    bytes = bytes.subspan(count);
  }
  return {};
}

bool ControlChannel::hasNews() { return socket.canReceive({}); }

Status ControlChannel::sendMessage(const control::MessageT &message) {
  flatbuffers::FlatBufferBuilder builder;
  builder.FinishSizePrefixed(control::Message::Pack(builder, &message));
  return sendBytes({builder.GetBufferPointer(), builder.GetSize()});
}

Result<control::BodyUnion> ControlChannel::receive() {
  constexpr size_t kPrefixBytes = sizeof(flatbuffers::uoffset_t);
  std::vector<uint8_t> bytes(kPrefixBytes);
  DS4_TRY(fill(bytes));
  bytes.resize(kPrefixBytes + flatbuffers::GetPrefixedSize(bytes.data()));
  DS4_TRY(fill(std::span(bytes).subspan(kPrefixBytes)));
  if (!flatbuffers::Verifier(bytes.data(), bytes.size())
           .VerifySizePrefixedBuffer<control::Message>(nullptr))
    return unexpectedMessage();
  control::MessageT message;
  flatbuffers::GetSizePrefixedRoot<control::Message>(bytes.data())->UnPackTo(&message);
  return std::move(message.body);
}

/// The sender frees each snapshot once it is sent. Unless that memory goes back to the system, both
/// processes would hold a whole cache.
void ControlChannel::countMoved(uint64_t bytes) {
  constexpr uint64_t kReleaseBytes = 64 << 20;
  if (movedSinceRelease > kReleaseBytes) {
    releaseFreedMemory();
    movedSinceRelease = 0;
  }
  movedSinceRelease += bytes;
}

Status ControlChannel::sendSnapshot(const Snapshot &snapshot, UseTime time) {
  countMoved(snapshot.state.size());
  DS4_TRY(send(control::SnapshotHeadT{.key = snapshot.key,
                                      .begin = snapshot.part.begin,
                                      .end = snapshot.part.end,
                                      .furthest = snapshot.part.furthest.value_or(-1),
                                      .time = time,
                                      .tokens = snapshot.tokens,
                                      .state_bytes = snapshot.state.size()}));
  return sendBytes(snapshot.state);
}

Status ControlChannel::receiveSnapshots(const std::function<void(DatedSnapshot)> &receiver) {
  while (true) {
    DS4_ASSIGN(control::BodyUnion body, receive());
    control::SnapshotHeadT *head = body.AsSnapshotHead();
    if (!head)
      return {};
    Snapshot snapshot = {head->key,
                         {head->begin, head->end},
                         std::move(head->tokens),
                         std::vector<uint8_t>(head->state_bytes)};
    if (head->furthest >= 0)
      snapshot.part.furthest = head->furthest;
    DS4_TRY(fill(snapshot.state));
    receiver({std::move(snapshot), head->time});
  }
}

} // namespace ds4

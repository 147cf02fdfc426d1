// All of a rank's use of MPI. Messages arrive, and signs of life leave, while the rank computes.
#pragma once

#include "runtime/hosts/Channel.h"
#include "runtime/hosts/Messages.h"
#include "runtime/support/File.h"

#include <mpi.h>

#include <condition_variable>
#include <deque>
#include <list>
#include <map>

namespace ds4 {

std::string mpiVersion();

/// Rank 0 also passes messages between the front process and the others. Any thread may call it.
class PostOffice {
public:
  static Result<std::unique_ptr<PostOffice>> open(const Path &front, double timeoutSeconds);

  /// Ends the process when the front hangs up, or rank 0 is lost.
  [[noreturn]] void runUntilTheJobEnds();

  uint32_t rank() const { return ownRank; }
  Message nextCommand();
  void report(Message report);
  void sendStageInput(uint32_t rank, Message bytes);
  Message receiveStageInput(uint32_t rank);
  /// From now on, the front is told if that rank falls silent. It must watch this one too.
  void watch(uint32_t rank);

private:
  using Clock = std::chrono::steady_clock;
  enum class Tag : uint8_t { Command, Report, StageInput, Beat, Quit };

  struct Transit {
    uint32_t rank;
    Tag tag;
    Message bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  explicit PostOffice(Clock::duration timeout) : timeout(timeout) {}
  void relayCommands();
  Message awaitFirst(std::deque<Message> &queue);

  // These need the mutex held.
  void send(uint32_t rank, Tag tag, Message bytes);
  void queueReport(Message report);
  void noteActivity();
  void poll();
  void deliver(Transit &arrival);
  void beat();
  [[noreturn]] void quit();

  Clock::duration timeout;
  uint32_t ownRank = 0;
  uint32_t rankCount = 0;
  std::unique_ptr<Channel> front;

  std::mutex mutex;
  std::condition_variable hasWork, hasMail;
  std::list<Transit> outgoing, incoming;
  std::deque<Message> commands;
  std::map<uint32_t, std::deque<Message>> stageInputs;
  std::vector<Channel::Parcel> forFront;
  std::map<uint32_t, Clock::time_point> lastHeard;
  Clock::time_point lastActivity, lastBeat;
  bool isEnding = false;
};

} // namespace ds4

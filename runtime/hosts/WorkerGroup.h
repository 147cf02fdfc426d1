// Manages an MPI job of workers from the front process (the tool that the user started). It sends
// commands, and receives their replies or the job's first failure.
#pragma once

#include "runtime/hosts/Channel.h"
#include "runtime/hosts/Launcher.h"
#include "runtime/hosts/Messages.h"

#include <atomic>
#include <condition_variable>
#include <thread>

namespace ds4 {

/// Several threads may send commands and await replies at once.
class WorkerGroup {
public:
  /// A number that pairs a command with its reply.
  using Ticket = uint64_t;

  /// Starts one worker on each host. The first host must be this machine.
  static Result<std::unique_ptr<WorkerGroup>> start(const std::vector<std::string> &hosts,
                                                    const HostOptions &options,
                                                    const std::function<bool()> &shouldStop);
  WorkerGroup(const WorkerGroup &) = delete;
  WorkerGroup &operator=(const WorkerGroup &) = delete;
  /// Ends the job, and returns once mpirun has ended.
  ~WorkerGroup();

  /// Sends a command that needs no reply.
  Status send(uint32_t rank, const wire::CommandT &command);
  /// Sends a command, and returns the ticket with which to await its reply.
  Result<Ticket> ask(uint32_t rank, wire::CommandT command);
  /// Waits for a reply, and calls `shouldStop` several times a second meanwhile.
  Result<wire::ReplyT> await(Ticket ticket, const std::function<bool()> &shouldStop = {});

  /// Returns the first failure of any worker. The group cannot be used after a failure.
  Status health() const;
  /// Returns whether the job failed by a worker's exit, its silence or a damaged message, as
  /// opposed to an error that a worker reported.
  bool lostAHost() const;
  double loadedFraction(uint32_t rank) const;

private:
  WorkerGroup(std::vector<std::string> hosts, const HostOptions &options, MpirunProcess mpirun,
              Socket socket);
  Error listen();
  Status handleReport(uint32_t rank, wire::EventUnion &event);
  Error silenceOf(uint32_t rank, uint32_t listener) const;
  Error awaitFailure();

  std::vector<std::string> hosts;
  std::chrono::milliseconds timeout;
  MpirunProcess mpirun;
  Channel channel;
  std::atomic<Ticket> lastTicket = 0;

  mutable std::mutex mutex;
  std::condition_variable changed;
  std::map<Ticket, wire::ReplyT> replies;
  std::vector<double> fractions;
  std::optional<Error> failure;
  bool failureWasReported = false;

  std::thread listener;
};

} // namespace ds4

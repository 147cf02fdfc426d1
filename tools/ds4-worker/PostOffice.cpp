#include "tools/ds4-worker/PostOffice.h"

#include "runtime/hosts/HostOptions.h"
#include "runtime/support/System.h"

#include <algorithm>
#include <set>
#include <thread>

namespace ds4 {

using namespace std::chrono;

// MPI can only wait by spinning, which would take power from an APU's GPU. So a rank naps between
// polls, for a share of the time since anything happened: a message is late by under 1% of the wait
// for it, or by the shortest nap.
static constexpr microseconds kShortestNap(30), kLongestNap(5000);
static constexpr int kWaitPerNap = 128;
static constexpr int kBeatsPerTimeout = 10;
static constexpr seconds kFinalizePatience(3);

std::string mpiVersion() {
  std::string text(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  return text.substr(0, std::min(text.find(','), text.find('\0')));
}

Result<std::unique_ptr<PostOffice>> PostOffice::open(const Path &front, double timeoutSeconds) {
  auto timeout = duration_cast<Clock::duration>(duration<double>(timeoutSeconds));
  // The front has given up by then, or is gone.
  endProcessAfter(ceil<seconds>(timeout * (HostOptions::kStartPatience + 1)));
  int provided = 0, rank = 0, count = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  endProcessAfter({});
  if (provided < MPI_THREAD_SERIALIZED)
    return fail("{} was built without support for threads; install another", mpiVersion());
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &count);

  std::unique_ptr<PostOffice> post(new PostOffice(timeout));
  post->ownRank = rank;
  post->rankCount = count;
  for (int other = 0; other < count; ++other)
    if ((other == 0) != (rank == 0))
      post->watch(other);
  if (rank == 0) {
    DS4_ASSIGN(Socket socket, Socket::connectLocal(front));
    post->front = std::make_unique<Channel>(std::move(socket));
    std::thread(&PostOffice::relayCommands, post.get()).detach();
  }
  return post;
}

void PostOffice::watch(uint32_t rank) {
  std::scoped_lock lock(mutex);
  lastHeard.try_emplace(rank, Clock::now());
}

void PostOffice::noteActivity() {
  lastActivity = Clock::now();
  hasWork.notify_one();
}

void PostOffice::send(uint32_t rank, Tag tag, Message bytes) {
  Transit &transit = outgoing.emplace_back(rank, tag, std::move(bytes));
  MPI_Isend(transit.bytes.data(), static_cast<int>(transit.bytes.size()), MPI_BYTE,
            static_cast<int>(rank), static_cast<int>(tag), MPI_COMM_WORLD, &transit.request);
  if (tag != Tag::Beat)
    noteActivity();
}

void PostOffice::relayCommands() {
  while (Result<Channel::Parcel> parcel = front->receive(Socket::kForever)) {
    std::scoped_lock lock(mutex);
    if (parcel->rank == 0) {
      commands.push_back(std::move(parcel->message));
      hasMail.notify_all();
    } else {
      send(parcel->rank, Tag::Command, std::move(parcel->message));
    }
  }
  std::scoped_lock lock(mutex);
  isEnding = true;
  noteActivity();
}

Message PostOffice::awaitFirst(std::deque<Message> &queue) {
  std::unique_lock lock(mutex);
  // A long step has passed since the last message, but the next may follow at once.
  if (queue.empty())
    noteActivity();
  hasMail.wait(lock, [&] { return !queue.empty(); });
  Message first = std::move(queue.front());
  queue.pop_front();
  return first;
}

Message PostOffice::nextCommand() { return awaitFirst(commands); }

Message PostOffice::receiveStageInput(uint32_t rank) {
  std::unique_lock lock(mutex);
  std::deque<Message> &queue = stageInputs[rank];
  lock.unlock();
  return awaitFirst(queue);
}

void PostOffice::sendStageInput(uint32_t rank, Message bytes) {
  std::scoped_lock lock(mutex);
  send(rank, Tag::StageInput, std::move(bytes));
}

void PostOffice::queueReport(Message report) {
  if (ownRank == 0)
    forFront.push_back({0, std::move(report)});
  else
    send(0, Tag::Report, std::move(report));
}

void PostOffice::report(Message report) {
  if (ownRank == 0) {
    // If the front is gone, the relay ends the job.
    std::ignore = front->send(0, report);
    return;
  }
  std::scoped_lock lock(mutex);
  queueReport(std::move(report));
}

void PostOffice::deliver(Transit &arrival) {
  if (arrival.tag == Tag::Command)
    commands.push_back(std::move(arrival.bytes));
  else if (arrival.tag == Tag::StageInput)
    stageInputs[arrival.rank].push_back(std::move(arrival.bytes));
  else if (arrival.tag == Tag::Report)
    forFront.push_back({arrival.rank, std::move(arrival.bytes)});
  isEnding |= arrival.tag == Tag::Quit;
  if (arrival.tag == Tag::Command || arrival.tag == Tag::StageInput)
    hasMail.notify_all();
}

static bool hasEnded(MPI_Request &request) {
  int ended = 0;
  MPI_Test(&request, &ended, MPI_STATUS_IGNORE);
  return ended;
}

void PostOffice::poll() {
  // A probe reads the network only after it has looked, so it takes two to be sure of nothing.
  for (int misses = 0; misses < 2;) {
    int found = 0, size = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &message, &status);
    misses = found ? 0 : misses + 1;
    if (!found)
      continue;
    MPI_Get_count(&status, MPI_BYTE, &size);
    Transit &transit =
        incoming.emplace_back(status.MPI_SOURCE, static_cast<Tag>(status.MPI_TAG), Message(size));
    MPI_Imrecv(transit.bytes.data(), size, MPI_BYTE, &message, &transit.request);
    if (auto heard = lastHeard.find(transit.rank); heard != lastHeard.end())
      heard->second = Clock::now();
  }

  // A long message moves only while both ends poll.
  auto keepPolling = [&](const Transit &transit) {
    if (transit.tag != Tag::Beat)
      lastActivity = Clock::now();
  };
  std::ranges::for_each(outgoing, keepPolling);
  std::ranges::for_each(incoming, keepPolling);
  outgoing.remove_if([](Transit &transit) { return hasEnded(transit.request); });
  // A short message may end before a long one that was sent earlier.
  std::set<uint32_t> unfinished;
  incoming.remove_if([&](Transit &transit) {
    if (unfinished.contains(transit.rank) || !hasEnded(transit.request)) {
      unfinished.insert(transit.rank);
      return false;
    }
    deliver(transit);
    return true;
  });
}

void PostOffice::beat() {
  lastBeat = Clock::now();
  if (ownRank == 0)
    queueReport(reportOf(wire::BeatT()));
  for (auto [rank, time] : lastHeard) {
    if (lastBeat - time < timeout)
      send(rank, Tag::Beat, {});
    else if (rank != 0)
      queueReport(reportOf(wire::SilenceT{.rank = rank}));
    else
      // mpirun may be out of reach too, and then nothing else would end its daemon on this host.
      endProcessAndItsParent();
  }
}

void PostOffice::quit() {
  endProcessAfter(kFinalizePatience);
  for (uint32_t rank = 1; ownRank == 0 && rank < rankCount; ++rank)
    send(rank, Tag::Quit, {});
  for (Transit &transit : outgoing)
    while (transit.tag == Tag::Quit && !hasEnded(transit.request))
      std::this_thread::sleep_for(kShortestNap);
  MPI_Finalize();
  // The worker's thread may be in a long step, or waiting for a hung GPU.
  std::_Exit(0);
}

void PostOffice::runUntilTheJobEnds() {
  sharpenTimers();
  std::unique_lock lock(mutex);
  while (!isEnding) {
    poll();
    if (Clock::now() - lastBeat >= timeout / kBeatsPerTimeout)
      beat();
    if (forFront.empty()) {
      Clock::duration nap = (Clock::now() - lastActivity) / kWaitPerNap;
      hasWork.wait_for(lock, std::clamp<Clock::duration>(nap, kShortestNap, kLongestNap));
      continue;
    }
    std::vector<Channel::Parcel> parcels = std::exchange(forFront, {});
    lock.unlock();
    for (const Channel::Parcel &parcel : parcels)
      std::ignore = front->send(parcel.rank, parcel.message);
    lock.lock();
  }
  quit();
}

} // namespace ds4

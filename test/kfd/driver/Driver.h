// Answers the ioctls of /dev/kfd, and runs the queues that they create on a thread of its own.
#pragma once

#include "test/kfd/gpu/Queue.h"

namespace ds4::kfd {

class Driver {
public:
  /// Returns the process's one driver. It is never destroyed, since ROCm calls it during `exit`.
  static Driver &get();

  /// Returns 0 or an `errno` value.
  int control(unsigned long request, void *arguments);
  void addKernel(uint64_t descriptor, Kernel kernel);

private:
  Driver() = default;

  int controlHardware(unsigned number, void *arguments);
  void listGpus(kfd_ioctl_get_process_apertures_new_args &args) const;
  void createQueue(kfd_ioctl_create_queue_args &args);
  /// Runs one packet of each queue that has one. Returns whether any ran.
  bool advanceQueues();
  void serveQueues();

  /// The mutex that guards everything below, except the events.
  std::mutex mutex;
  Hardware hardware;
  std::map<uint32_t, Queue> queues;
  uint32_t nextQueueId = 0;
  /// As in Linux, a fault on one GPU stops all queues of the process for good.
  bool isStopped = false;
};

} // namespace ds4::kfd

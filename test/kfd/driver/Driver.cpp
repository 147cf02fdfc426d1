#include "test/kfd/driver/Driver.h"

#include <algorithm>
#include <csignal>
#include <thread>

namespace ds4::kfd {

/// The version of Linux 6.5's interface, the first in which several threads can sleep on an event.
constexpr uint32_t kMinorVersion = 14;
/// The number of AMDKFD_IOC_RUNTIME_ENABLE, which Debian 12's header lacks.
constexpr unsigned kRuntimeEnable = 0x25;

template <class T>
static T &as(void *arguments) {
  return *static_cast<T *>(arguments);
}

Driver &Driver::get() {
  static Driver &driver = *new Driver;
  return driver;
}

void Driver::addKernel(uint64_t descriptor, Kernel kernel) {
  std::scoped_lock lock(mutex);
  hardware.kernels.insert_or_assign(descriptor, std::move(kernel));
}

// Requests are told apart by their number alone, since their structures grow with Linux's releases.
int Driver::control(unsigned long request, void *arguments) {
  Events &events = hardware.events;
  switch (_IOC_NR(request)) {
  case _IOC_NR(AMDKFD_IOC_CREATE_EVENT):
    return events.create(as<kfd_ioctl_create_event_args>(arguments));
  case _IOC_NR(AMDKFD_IOC_DESTROY_EVENT):
    events.destroy(as<kfd_ioctl_destroy_event_args>(arguments).event_id);
    return 0;
  case _IOC_NR(AMDKFD_IOC_SET_EVENT):
    events.set(as<kfd_ioctl_set_event_args>(arguments).event_id);
    return 0;
  case _IOC_NR(AMDKFD_IOC_RESET_EVENT):
    events.reset(as<kfd_ioctl_reset_event_args>(arguments).event_id);
    return 0;
  case _IOC_NR(AMDKFD_IOC_WAIT_EVENTS):
    return events.wait(as<kfd_ioctl_wait_events_args>(arguments));
  case _IOC_NR(AMDKFD_IOC_GET_VERSION):
    as<kfd_ioctl_get_version_args>(arguments) = {KFD_IOCTL_MAJOR_VERSION, kMinorVersion};
    return 0;
  case _IOC_NR(AMDKFD_IOC_GET_CLOCK_COUNTERS): {
    auto &clocks = as<kfd_ioctl_get_clock_counters_args>(arguments);
    clocks.gpu_clock_counter = clocks.cpu_clock_counter = clockTicks();
    clocks.system_clock_counter = clocks.gpu_clock_counter;
    clocks.system_clock_freq = kTicksPerSecond;
    return 0;
  }
  case _IOC_NR(AMDKFD_IOC_SET_XNACK_MODE):
    as<kfd_ioctl_set_xnack_mode_args>(arguments).xnack_enabled = 0;
    return 0;
  // Without shared virtual memory, ROCr maps all that a GPU touches, so that `Memory` can check it.
  case _IOC_NR(AMDKFD_IOC_SVM):
    return EINVAL;
  // These set up parts of the hardware that are not modelled.
  case _IOC_NR(AMDKFD_IOC_ACQUIRE_VM):
  case _IOC_NR(AMDKFD_IOC_GET_TILE_CONFIG):
  case _IOC_NR(AMDKFD_IOC_SET_CU_MASK):
  case _IOC_NR(AMDKFD_IOC_SET_MEMORY_POLICY):
  case _IOC_NR(AMDKFD_IOC_SET_SCRATCH_BACKING_VA):
  case _IOC_NR(AMDKFD_IOC_SET_TRAP_HANDLER):
  case _IOC_NR(AMDKFD_IOC_UPDATE_QUEUE):
  case kRuntimeEnable:
    return 0;
  default:
    return controlHardware(_IOC_NR(request), arguments);
  }
}

int Driver::controlHardware(unsigned number, void *arguments) {
  std::scoped_lock lock(mutex);
  auto setMapped = [&](auto &args, bool isMapped) {
    args.n_success = args.n_devices;
    std::span gpuIds(pointerTo<const uint32_t>(args.device_ids_array_ptr), args.n_devices);
    return hardware.memory.setMapped(args.handle, gpuIds, isMapped);
  };
  switch (number) {
  case _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW):
    listGpus(as<kfd_ioctl_get_process_apertures_new_args>(arguments));
    return 0;
  case _IOC_NR(AMDKFD_IOC_AVAILABLE_MEMORY): {
    auto &args = as<kfd_ioctl_get_available_memory_args>(arguments);
    args.available = hardware.simulator.freeBytes(static_cast<int>(args.gpu_id - kFirstGpuId));
    return 0;
  }
  case _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU):
    return hardware.memory.allocate(as<kfd_ioctl_alloc_memory_of_gpu_args>(arguments));
  case _IOC_NR(AMDKFD_IOC_FREE_MEMORY_OF_GPU):
    return hardware.memory.free(as<kfd_ioctl_free_memory_of_gpu_args>(arguments).handle);
  case _IOC_NR(AMDKFD_IOC_MAP_MEMORY_TO_GPU):
    return setMapped(as<kfd_ioctl_map_memory_to_gpu_args>(arguments), true);
  case _IOC_NR(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU):
    return setMapped(as<kfd_ioctl_unmap_memory_from_gpu_args>(arguments), false);
  case _IOC_NR(AMDKFD_IOC_CREATE_QUEUE):
    createQueue(as<kfd_ioctl_create_queue_args>(arguments));
    return 0;
  case _IOC_NR(AMDKFD_IOC_DESTROY_QUEUE):
    return queues.erase(as<kfd_ioctl_destroy_queue_args>(arguments).queue_id) ? 0 : EINVAL;
  default:
    giveUp("the ioctl {:#x} is not modelled", number);
  }
}

/// The apertures are those that Linux gives every GPU from gfx9 on.
void Driver::listGpus(kfd_ioctl_get_process_apertures_new_args &args) const {
  constexpr uint64_t kLds = uint64_t{1} << 48, kScratch = uint64_t{2} << 48;
  auto *gpus = pointerTo<kfd_process_device_apertures>(args.kfd_process_device_apertures_ptr);
  args.num_of_nodes = hardware.simulator.gpuCount();
  for (uint32_t index = 0; gpus && index < args.num_of_nodes; ++index)
    gpus[index] = {.lds_base = kLds,
                   .lds_limit = kLds + UINT32_MAX,
                   .scratch_base = kScratch,
                   .scratch_limit = kScratch + UINT32_MAX,
                   .gpuvm_base = 0x10000,
                   .gpuvm_limit = (uint64_t{1} << 47) - 1,
                   .gpu_id = kFirstGpuId + index};
}

void Driver::createQueue(kfd_ioctl_create_queue_args &args) {
  if (args.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE)
    giveUp("queues of PM4 commands are not modelled");
  args.queue_id = nextQueueId++;
  args.doorbell_offset = 0;
  queues[args.queue_id] = {.gpu = static_cast<int>(args.gpu_id - kFirstGpuId),
                           .isSdma = args.queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL,
                           .ring = args.ring_base_address,
                           .ringBytes = args.ring_size,
                           .readPointer = pointerTo<uint64_t>(args.read_pointer_address),
                           .writePointer = pointerTo<uint64_t>(args.write_pointer_address)};
  if (args.queue_id == 0)
    std::thread([this] { serveQueues(); }).detach();
}

bool Driver::advanceQueues() {
  std::scoped_lock lock(mutex);
  bool hasRun = false;
  for (const auto &[id, queue] : queues) {
    if (isStopped || *queue.readPointer >= shared(queue.writePointer))
      continue;
    Outcome outcome = queue.isSdma ? runSdmaPacket(hardware, queue) : runAqlPacket(hardware, queue);
    hasRun |= outcome == Outcome::Done;
    isStopped = outcome == Outcome::Faulted || outcome == Outcome::Hung;
    if (outcome == Outcome::Faulted)
      hardware.events.reportPageFault(kFirstGpuId + queue.gpu, hardware.memory.faultAddress);
    if (outcome == Outcome::Hung && environmentVariable("DS4_KFD_RESET"))
      hardware.events.reportReset(kFirstGpuId + queue.gpu);
  }
  return hasRun;
}

/// Nothing announces a new packet, so this looks for one less and less often while none comes.
void Driver::serveQueues() {
  constexpr std::chrono::microseconds kShortestNap(50), kLongestNap(5000);
  // The program's signals are for its own threads.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  for (auto nap = kShortestNap;;) {
    if (advanceQueues()) {
      nap = kShortestNap;
    } else {
      std::this_thread::sleep_for(nap);
      nap = std::min(nap + nap / 4, kLongestNap);
    }
  }
}

} // namespace ds4::kfd

// Tests the CPU's copy queues. Those of a GPU are tested in the simulator.

#include "runtime/core/device/CpuDevice.h"

#include <gmock/gmock.h>

#include <future>

namespace ds4 {
namespace {

/// An event that is reached when the test says so.
struct Gate final : Event {
  Result<bool> isReached() const override { return false; }
  Status wait() const override { return opened.get(); }

  std::promise<Status> opener;
  std::shared_future<Status> opened = opener.get_future();
};

class CopyQueueTest : public testing::Test {
protected:
  std::array<uint8_t, 2> sent = {3, 4}, received = {};
  std::unique_ptr<Device> device = openCpu(1, "avx2").value();
  CopyQueue &queue = *device->openCopyQueue().value();
  DeviceAddress memory = device->allocate(4).value();
  std::shared_ptr<Gate> gate = std::make_shared<Gate>();
};

TEST_F(CopyQueueTest, CopiesWaitForAnEventWhileTheMainQueueWorks) {
  EXPECT_TRUE(queue.waitFor(gate));
  EXPECT_TRUE(queue.copyWithin(memory + 2, memory, 2));
  EXPECT_TRUE(queue.copyOut(received, memory + 2));
  SharedEvent copied = queue.mark().value();

  EXPECT_TRUE(device->copyIn(memory, sent));
  EXPECT_TRUE(device->synchronize());
  EXPECT_EQ(copied->isReached(), false);
  gate->opener.set_value({});
  EXPECT_TRUE(std::async(std::launch::async, [&] { return copied->wait(); }).get());
  EXPECT_EQ(copied->isReached(), true);
  EXPECT_EQ(received, sent);
}

TEST_F(CopyQueueTest, TheMainQueueWaitsForACopy) {
  EXPECT_TRUE(queue.copyIn(memory, sent));
  EXPECT_TRUE(device->waitFor(queue.mark().value()));
  EXPECT_TRUE(device->copyOut(received, memory));
  EXPECT_EQ(received, sent);
}

TEST_F(CopyQueueTest, AnEventsFailureReachesLaterEvents) {
  gate->opener.set_value(fail("the GPU is lost"));
  EXPECT_TRUE(queue.waitFor(gate));
  EXPECT_EQ(queue.synchronize().error().message, "the GPU is lost");
}

} // namespace
} // namespace ds4

// Tests how a GPU's memory budget is read from the sysfs files of the amdgpu driver.

#include "runtime/core/device/AmdMemory.h"
#include "runtime/core/device/Discovery.h"
#include "test/unit/support/Fixtures.h"

namespace ds4 {
namespace {

constexpr uint64_t kMiB = 1 << 20, kGiB = 1 << 30;

class BudgetTest : public testing::Test {
protected:
  void describe(std::string_view pool, uint64_t total, uint64_t used) {
    Path gpu = "sys/bus/pci/devices/0000:c5:00.0";
    folder.write(gpu / fmt::format("mem_info_{}_total", pool), fmt::format("{}\n", total));
    folder.write(gpu / fmt::format("mem_info_{}_used", pool), fmt::format("{}\n", used));
  }

  /// Writes the topology of the compute driver (KFD), in which our GPU has a pool of `bytes`. The
  /// first node is the CPU, and the second is another GPU.
  void offerPool(uint64_t bytes) {
    for (auto [node, location, size] :
         {std::tuple(0, 0, 128 * kGiB), std::tuple(1, 0x300, kGiB), std::tuple(2, 0xc500, bytes)}) {
      Path path = fmt::format("sys/class/kfd/kfd/topology/nodes/{}", node);
      folder.write(path / "properties", fmt::format("location_id {}\ndomain 0\n", location));
      folder.write(path / "mem_banks/0/properties",
                   fmt::format("heap_type 1\nsize_in_bytes {}\nflags 0\n", size));
    }
  }

  std::optional<FreeMemory> read(bool isIntegrated) const {
    return readAmdMemory("0000:c5:00.0", isIntegrated, folder.path());
  }

  test::TemporaryFolder folder;
};

TEST_F(BudgetTest, ACarveOutIsNotTheHostsMemory) {
  describe("vram", 96 * kGiB, 150 * kMiB);
  describe("gtt", 15 * kGiB + 512 * kMiB, 14 * kMiB);
  FreeMemory free = read(/*isIntegrated=*/true).value();
  EXPECT_FALSE(free.isHostMemory);
  EXPECT_EQ(gpuBudget(free, 29 * kGiB), 96 * kGiB - 150 * kMiB - 512 * kMiB);
}

TEST_F(BudgetTest, ALargeGttIsBoundedByWhatTheHostHasFree) {
  describe("vram", 512 * kMiB, 150 * kMiB);
  describe("gtt", 120 * kGiB, 1 * kGiB);
  FreeMemory free = read(/*isIntegrated=*/true).value();
  EXPECT_TRUE(free.isHostMemory);
  EXPECT_EQ(gpuBudget(free, 124 * kGiB), 119 * kGiB - 512 * kMiB);
  EXPECT_EQ(gpuBudget(free, 60 * kGiB), 59 * kGiB - 512 * kMiB);
  EXPECT_EQ(gpuBudget(free, 1 * kGiB), 0);
}

TEST_F(BudgetTest, ACardsGttDoesNotCount) {
  describe("vram", 16 * kGiB, 1 * kGiB);
  describe("gtt", 64 * kGiB, 0);
  FreeMemory free = read(/*isIntegrated=*/false).value();
  EXPECT_FALSE(free.isHostMemory);
  EXPECT_EQ(gpuBudget(free, 4 * kGiB), 15 * kGiB - 512 * kMiB);
}

TEST_F(BudgetTest, APartitionOfACardIsLeftToHip) {
  describe("vram", 192 * kGiB, 1 * kGiB);
  offerPool(192 * kGiB - 16 * kMiB);
  EXPECT_EQ(read(/*isIntegrated=*/false).value().bytes, 191 * kGiB);
  offerPool(96 * kGiB);
  EXPECT_FALSE(read(/*isIntegrated=*/false));
}

TEST_F(BudgetTest, TheOldestKernelsServeOnlyTheCarveOut) {
  describe("vram", 4 * kGiB, 1 * kGiB);
  describe("gtt", 62 * kGiB, 0);
  offerPool(4 * kGiB);
  FreeMemory free = read(/*isIntegrated=*/true).value();
  EXPECT_FALSE(free.isHostMemory);
  EXPECT_EQ(free.bytes, 3 * kGiB);
  EXPECT_THAT(free.restriction, test::mentions("Linux", "4.00 GiB", "carve-out"));
}

TEST_F(BudgetTest, SomeKernelsServeTheGttBesideALargerCarveOut) {
  describe("vram", 96 * kGiB, 150 * kMiB);
  describe("gtt", 15 * kGiB + 512 * kMiB, 512 * kMiB);
  offerPool(15 * kGiB + 512 * kMiB);
  FreeMemory free = read(/*isIntegrated=*/true).value();
  EXPECT_TRUE(free.isHostMemory);
  EXPECT_EQ(free.bytes, 15 * kGiB);
  EXPECT_THAT(free.restriction, test::mentions("ttm.pages_limit"));
  offerPool(96 * kGiB);
  EXPECT_EQ(read(/*isIntegrated=*/true).value().bytes, 96 * kGiB - 150 * kMiB);
  EXPECT_EQ(read(/*isIntegrated=*/true).value().restriction, "");
}

TEST_F(BudgetTest, TheGttAndThePageLimitBothBoundThePool) {
  describe("vram", 512 * kMiB, 0);
  describe("gtt", 120 * kGiB, 0);
  offerPool(62 * kGiB);
  EXPECT_EQ(read(/*isIntegrated=*/true).value().bytes, 62 * kGiB);
  offerPool(125 * kGiB);
  EXPECT_EQ(read(/*isIntegrated=*/true).value().bytes, 120 * kGiB);
}

TEST_F(BudgetTest, OnlyAmdsDisplayControllersAndAcceleratorsAreItsGpus) {
  auto add = [&](const Path &address, std::string_view vendor, std::string_view kind) {
    folder.write("sys/bus/pci/devices" / address / "vendor", vendor);
    folder.write("sys/bus/pci/devices" / address / "class", kind);
  };
  add("0000:00:02.0", "0x8086\n", "0x030000\n");
  add("0000:00:14.0", "0x1002\n", "0x0c0500\n");
  EXPECT_FALSE(hasAmdGpu(folder.path()));
  add("0000:03:00.0", "0x1002\n", "0x038000\n");
  EXPECT_TRUE(hasAmdGpu(folder.path()));
}

TEST_F(BudgetTest, WithoutTheFilesItIsLeftToHip) { EXPECT_FALSE(read(/*isIntegrated=*/true)); }

} // namespace
} // namespace ds4

#include "runtime/server/gateway/MemoryLedger.h"

#include <gmock/gmock.h>

namespace ds4 {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Optional;
using testing::Pair;

constexpr uint64_t kGiB = uint64_t{1} << 30;
constexpr int kHost = MemoryLedger::kHost;

/// Returns the ledger of an idle machine with a reserve of 1 GiB in each pool. Sizes are in GiB.
MemoryLedger machine(uint64_t host, const std::vector<uint64_t> &cards,
                     MemoryLedger::Limits limits = {}) {
  limits.gpuReserveBytes = limits.hostReserveBytes = kGiB;
  MemoryLedger ledger(std::move(limits));
  ledger.record({kHost, "", host * kGiB}, true);
  for (int ordinal = 0; uint64_t size : cards)
    ledger.record({ordinal++, "gfx1201", size * kGiB}, true);
  return ledger;
}

Demand model(uint64_t size, const std::string &target = "gfx1201") {
  return {.devices = {{target, size * kGiB}}, .overheadBytes = kGiB, .isModel = true};
}

TEST(MemoryLedger, ModelsShareACardUpToItsReserve) {
  MemoryLedger ledger = machine(64, {16});
  Holding first = ledger.place(model(10), {}).value();
  EXPECT_TRUE(ledger.place(model(5), {&first}));
  EXPECT_FALSE(ledger.place(model(6), {&first}));
  EXPECT_TRUE(ledger.place(model(16), {}));
}

TEST(MemoryLedger, WhatAnotherProgramTookCountsToo) {
  MemoryLedger ledger = machine(64, {16});
  Holding first = ledger.place(model(4), {}).value();
  ledger.record({0, "gfx1201", 6 * kGiB}, false);
  EXPECT_FALSE(ledger.place(model(6), {&first}));
  EXPECT_TRUE(ledger.onceSettled({&first}).place(model(6), {&first}));
  // A plan is still made for the idle card, less the 512 MiB for its driver.
  EXPECT_EQ(ledger.idleBudgets().at(0), 16 * kGiB - kGiB / 2);
}

TEST(MemoryLedger, HostMemoryThatIsPromisedButUntouchedIsNotFree) {
  MemoryLedger ledger = machine(32, {});
  Holding first = ledger.place(model(20, "cpu"), {}).value();
  ledger.record({kHost, "", 30 * kGiB}, false);
  // The first model holds 21 and the reserve 1, which leaves 10 for a plan and its overhead of 1.
  EXPECT_TRUE(ledger.place(model(9, "cpu"), {&first}));
  EXPECT_FALSE(ledger.place(model(10, "cpu"), {&first}));
}

TEST(MemoryLedger, AnIntegratedGpuSharesTheHostsMemory) {
  MemoryLedger ledger = machine(32, {});
  ledger.record({0, "gfx1151", 30 * kGiB, /*isHostMemory=*/true}, true);
  Holding first = ledger.place(model(20, "cpu"), {}).value();
  EXPECT_TRUE(ledger.place(model(9, "gfx1151"), {&first}));
  EXPECT_FALSE(ledger.place(model(10, "gfx1151"), {&first}));
}

TEST(MemoryLedger, OnlyModelsThatAreInTheWayAreVictims) {
  MemoryLedger ledger = machine(64, {16});
  Holding onCpu = ledger.place(model(8, "cpu"), {}).value();
  Holding small = ledger.place(model(2), {}).value(), large = ledger.place(model(9), {}).value();
  ledger.record({0, "gfx1201", 5 * kGiB}, false);
  auto victimsFor = [&](uint64_t size) {
    return ledger.chooseVictims(model(size), {}, {&onCpu, &small, &large});
  };
  EXPECT_THAT(victimsFor(4), Optional(IsEmpty()));
  EXPECT_THAT(victimsFor(6), Optional(ElementsAre(&small)));
  EXPECT_THAT(victimsFor(13), Optional(ElementsAre(&large)));
  EXPECT_THAT(victimsFor(14), Optional(ElementsAre(&small, &large)));
  EXPECT_EQ(victimsFor(17), std::nullopt);
}

TEST(MemoryLedger, EachDeviceOfAPlanGetsACardThatHasRoom) {
  MemoryLedger ledger = machine(64, {24, 16});
  Demand split = model(8);
  split.devices.push_back({"gfx1201", 20 * kGiB});
  EXPECT_THAT(ledger.place(split, {}).value().bytes,
              ElementsAre(Pair(kHost, kGiB), Pair(0, 20 * kGiB), Pair(1, 8 * kGiB)));
  Holding first = ledger.place(model(20), {}).value();
  Demand second = model(12);
  EXPECT_TRUE(ledger.place(second, {&first}).value().bytes.contains(1));
  second.allowedGpus = {0};
  EXPECT_FALSE(ledger.place(second, {&first}));
}

TEST(MemoryLedger, GivenLimitsHoldForAllModelsTogether) {
  MemoryLedger ledger = machine(64, {16}, {.models = 2, .devices = {{"gfx1201", 8 * kGiB}}});
  Holding first = ledger.place(model(5), {}).value();
  EXPECT_FALSE(ledger.place(model(4), {&first}));
  Holding second = ledger.place(model(3), {&first}).value();
  EXPECT_FALSE(ledger.place(model(1, "cpu"), {&first, &second}));
  EXPECT_TRUE(ledger.place({.overheadBytes = kGiB}, {&first, &second}));
}

TEST(MemoryLedger, AModelOnSeveralHostsRunsAlone) {
  MemoryLedger ledger = machine(64, {16});
  Demand spread = model(1);
  spread.isExclusive = true;
  Holding local = ledger.place(model(1), {}).value(), alone = ledger.place(spread, {}).value();
  EXPECT_FALSE(ledger.place(spread, {&local}));
  EXPECT_FALSE(ledger.place(model(1), {&alone}));
}

} // namespace
} // namespace ds4

#include "runtime/server/gateway/ParkedSnapshots.h"

#include <gmock/gmock.h>

namespace ds4 {
namespace {

using testing::ElementsAre;

constexpr uint64_t kStateBytes = 10'000;

std::vector<UseTime> takeAll(ParkedSnapshots &parked, const std::string &model) {
  std::vector<UseTime> times;
  while (std::optional<DatedSnapshot> dated = parked.take(model))
    times.push_back(dated->time);
  return times;
}

TEST(ParkedSnapshots, TheOldestOfTheCountedModelsGoFirst) {
  ParkedSnapshots parked;
  for (auto [model, time] : {std::pair("a", 5), {"a", 2}, {"b", 3}, {"b", 4}, {"spared", 1}})
    parked.add(model, {{.state = std::vector<uint8_t>(kStateBytes)}, time});
  parked.trim(kStateBytes * 5 / 2, [](const std::string &model) { return model != "spared"; });
  EXPECT_THAT(takeAll(parked, "a"), ElementsAre(5));
  EXPECT_THAT(takeAll(parked, "b"), ElementsAre(4));
  EXPECT_THAT(takeAll(parked, "spared"), ElementsAre(1));
  EXPECT_EQ(parked.size(), 0U);
}

} // namespace
} // namespace ds4

#include "codegen/target/Rounds.h"

#include "runtime/support/Size.h"

namespace ds4::codegen {

/// With this many rounds, the last one is too small a part of the time to matter.
static constexpr int64_t kManyRounds = 8;

static int64_t threadsOfTwoWavesPerSimd(const Site &site) {
  return 2 * int64_t{GpuUnits::kSimds} * site.family().waveSize;
}

int64_t residentBlocks(const Site &site, BlockNeeds block) {
  auto waves = divideUp<uint64_t>(block.threads, site.family().waveSize);
  return occupancyOf(*site.target->units, {waves, static_cast<uint64_t>(block.registers),
                                           static_cast<uint64_t>(block.ldsBytes)})
      .blocks;
}

int64_t registersToHold(const Site &site, int64_t threads) {
  const GpuUnits &units = *site.target->units;
  int64_t waves = divideUp<int64_t>(threads, int64_t{GpuUnits::kSimds} * site.family().waveSize);
  return std::min(units.registers / waves / units.registerGranule * units.registerGranule,
                  kMostRegisters);
}

int64_t registersForTwoWaves(const Site &site) {
  return registersToHold(site, threadsOfTwoWavesPerSimd(site));
}

static int64_t blocksOfLastRound(int64_t blocks, int64_t places) {
  return (blocks - 1) % places + 1;
}

bool lastRoundIsThin(int64_t blocks, int64_t places) {
  return blocks > places && divideUp(blocks, places) < kManyRounds &&
         2 * blocksOfLastRound(blocks, places) < places;
}

double countRounds(const Site &site, int64_t blocks, int64_t resident) {
  constexpr double kThinRoundCost = 1.15, kNearlyEmptyRoundCost = 1.5;
  constexpr int64_t kFewRounds = 5;
  int64_t places = site.target->computeUnits * std::max<int64_t>(resident, 1);
  int64_t rounds = divideUp(blocks, places);
  if (!lastRoundIsThin(blocks, places))
    return static_cast<double>(rounds);
  bool isNearlyEmpty = rounds <= kFewRounds && 4 * blocksOfLastRound(blocks, places) < places;
  return static_cast<double>(rounds) * (isNearlyEmpty ? kNearlyEmptyRoundCost : kThinRoundCost);
}

/// Returns the blocks that a unit holds if each declares as much LDS as it may.
static int64_t leastByPadding(const Site &site) {
  return site.target->units->ldsBytes / site.family().ldsBytes;
}

int64_t fitResident(const Site &site, int64_t blocks, int64_t threads, int64_t most) {
  int64_t units = site.target->computeUnits;
  int64_t least =
      std::max({divideUp<int64_t>(most, 2), divideUp(threadsOfTwoWavesPerSimd(site), threads),
                leastByPadding(site)});
  int64_t best = most;
  for (int64_t resident = most; resident >= least; --resident) {
    if (!lastRoundIsThin(blocks, units * resident))
      return resident;
    if (blocksOfLastRound(blocks, units * resident) * best >
        blocksOfLastRound(blocks, units * best) * resident)
      best = resident;
  }
  return best;
}

int64_t ldsPadding(const Site &site, int64_t blocks, int64_t threads, int64_t ldsBytes,
                   int64_t resident) {
  const GpuUnits &units = *site.target->units;
  int64_t unpadded = residentBlocks(site, {threads, /*registers=*/1, ldsBytes});
  if (blocks <= units.count * resident || blocks >= kManyRounds * units.count * unpadded ||
      unpadded <= resident || resident < leastByPadding(site))
    return 0;
  int64_t share = units.ldsBytes / resident / units.ldsGranule * units.ldsGranule;
  // Rounding down leaves room for the alignment of the block's other arrays.
  constexpr int64_t kAlignment = 256;
  return std::max<int64_t>(std::min<int64_t>(share, site.family().ldsBytes) - ldsBytes, 0) /
         kAlignment * kAlignment;
}

} // namespace ds4::codegen

// How a grid fills a GPU. The device holds a number of thread blocks at once, so a larger grid runs
// in *rounds*. A last round with few blocks leaves most of the device idle.
#pragma once

#include "codegen/target/Site.h"

namespace ds4::codegen {

/// The vector registers that suffice for most kernels, and the most that a thread can have.
constexpr int64_t kUsualRegisters = 128, kMostRegisters = 256;

struct BlockNeeds {
  int64_t threads, registers, ldsBytes;
};

/// Returns the thread blocks that one unit holds at once.
int64_t residentBlocks(const Site &site, BlockNeeds block);

/// Returns the most registers with which a unit still holds `threads` threads.
int64_t registersToHold(const Site &site, int64_t threads);

/// Returns the most registers that leave two waves on each SIMD, so that one can compute while the
/// other waits for its loads.
int64_t registersForTwoWaves(const Site &site);

/// Whether `blocks` take a few rounds of `places`, and fill less than half of the last.
bool lastRoundIsThin(int64_t blocks, int64_t places);

/// Returns the rounds of a grid if each unit holds `resident` of its blocks. A thin last round
/// counts more than a full one, so that it loses a close comparison.
double countRounds(const Site &site, int64_t blocks, int64_t resident);

/// Returns how many of a grid's blocks each unit should hold: `most`, or up to half as many if that
/// avoids a thin last round.
int64_t fitResident(const Site &site, int64_t blocks, int64_t threads, int64_t most);

/// Returns the LDS to add to each block so that a unit holds no more than `resident` of them,
/// however few registers they turn out to need. It is 0 if the rounds do not depend on that.
int64_t ldsPadding(const Site &site, int64_t blocks, int64_t threads, int64_t ldsBytes,
                   int64_t resident);

} // namespace ds4::codegen

// Made-up but valid inputs for single kernels, the same on every machine.
#pragma once

#include "runtime/format/Program_generated.h"

#include <vector>

namespace ds4 {

/// Its caches are cut short, so that it needs little memory whatever the context is.
class SeededStep {
public:
  /// For an entry that holds `rowBound` rows.
  SeededStep(const fb::ProgramT &program, uint32_t rowBound);

  /// All of a decode step, and part of a prefill chunk.
  uint32_t rows() const { return rowCount; }
  /// Of each cache.
  uint32_t positions() const { return positionCount; }

  /// The contents of a port that the host writes, and nothing for another.
  std::vector<uint8_t> port(std::string_view name) const;

  uint64_t cacheBytes(const fb::ArgumentT &cache) const;
  /// Tokens if it holds integers, and else values around 0. Each `seed` gives others.
  std::vector<uint8_t> cache(const fb::ArgumentT &cache, uint32_t seed) const;

private:
  std::vector<uint8_t> rowTable() const;
  std::vector<uint8_t> samplings() const;
  int token(uint32_t random) const;

  uint32_t vocabulary;
  bool isPrefill;
  uint32_t sequences;
  uint32_t positionCount;
  uint32_t rowCount;
};

} // namespace ds4

// A launch of light ops alone. Each branch is a row program that takes its own range of blocks, and
// has `kItems` spans in a block, and one of `store(row, column, value)`, `packed()` and
// `scaledCache()`.
#pragma once

#include "codegen/kernels/Packed.h"

namespace ds4 {

template <class Branch>
DS4_INLINE void mapSpan(Branch &branch, u32 row, u32 begin) {
  computeSums(branch, row, begin);
  if constexpr (requires { branch.packed(); }) {
    branch.packed()[row * Branch::kParts + branch.part].pack(branch, row, begin);
  } else if constexpr (requires { branch.scaledCache(); }) {
    auto cache = branch.scaledCache();
    forEachRun<Branch, Branch::kSpan>(
        begin, [&](u32 column) { return branch.value(row, column); },
        [&](u32 column, const float *values, bool inside) {
          bool exists = inside && column < Branch::kWidth;
          cache.rowFor(branch.rows, row, exists ? column : 0)
              .template store<Branch::kRun>(column % cache.kHeadSize, values,
                                            exists && cache.stores(branch.rows, row));
        });
  } else {
    forEachRun<Branch, Branch::kSpan>(
        begin, [&](u32 column) { return branch.value(row, column); },
        [&](u32 column, const auto *values, bool inside) {
          if (!inside || column >= Branch::kWidth)
            return;
          DS4_ALONG_RUN
          for (u32 i = 0; i < Branch::kRun; ++i)
            if (Branch::kWidth % Branch::kRun == 0 || column + i < Branch::kWidth)
              branch.store(row, column + i, values[i]);
        });
  }
}

template <u32 Threads, class Branch>
DS4_INLINE void map(u32 block, Branch branch) {
  constexpr u32 kSpans = divideUp(Branch::kWidth, Branch::kSpan);
  constexpr u32 kTeams = Threads / Branch::Lanes::kSize;
  for (u32 i = threadIndex() / Branch::Lanes::kSize; i < Branch::kItems; i += kTeams) {
    u32 item = block * Branch::kItems + i, row = item / kSpans / Branch::kParts;
    branch.part = item / kSpans % Branch::kParts;
    if (row < branch.rows.count())
      mapSpan(branch, row, item % kSpans * Branch::kSpan);
  }
}

} // namespace ds4

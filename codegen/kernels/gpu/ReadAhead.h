// Overlaps reads of LDS with the arithmetic on earlier ones. To save registers, LLVM would put each
// read just before its use, where the wave would have to wait for it.
#pragma once

namespace ds4 {

/// Calls `use(i, read(i))` for each `i` below `Count`, but reads `Ahead` turns early. With 0, the
/// order is left to LLVM.
template <u32 Count, u32 Ahead, class Read, class Use>
DS4_INLINE void readAhead(Read read, Use use) {
  decltype(read(0)) operands[Count];
#pragma unroll
  for (u32 i = 0; i < Count + Ahead; ++i) {
    if (i < Count)
      operands[i] = read(i);
    if constexpr (Ahead > 0)
      keepOrder();
    if (i >= Ahead)
      use(i - Ahead, operands[i - Ahead]);
    if constexpr (Ahead > 0)
      keepOrder();
  }
}

} // namespace ds4

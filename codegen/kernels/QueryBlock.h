// How prefill attention is divided among thread blocks, and where their results go. The rows of a
// prefill chunk are consecutive positions of one sequence.
#pragma once

#include "codegen/kernels/Contexts.h"

namespace ds4 {

/// A thread block's share of prefill attention: `Size` *queries*, each one head of one row, that
/// share a cache head and a list of keys. A padding query repeats a real one, so it is safe to
/// load.
///
/// `Split` is `Unsplit`, or the `Splits` into which the keys of the whole chunk are divided. The
/// block then takes one split, and its results are partial. With a sliding window, a split must be
/// at least as long as the chunk, so that every row sees a key of the first.
template <u32 Size, class Split, class Rows, class Query, class Context>
struct QueryBlock {
  static constexpr bool kIsSplit = !kSame<Split, Unsplit>;
  /// The number of query heads that share a cache head.
  static constexpr u32 kGroup = Query::kWidth / Context::kHeadSize / Context::kHeads;
  /// The number of queries that a row takes up. If rows cannot share a list of keys, the number is
  /// padded so that no thread block has queries of two rows.
  static constexpr u32 kRowQueries = Context::kListPerRow ? roundUp(kGroup, Size) : kGroup;
  static constexpr u32 kBlocks = divideUp(Rows::kBound * kRowQueries, Size);

  u32 cacheHead, first, lastRow, split;
  /// The number of keys that are divided, and the length of a split.
  u32 keys = 0, length = 0;

  /// The last queries see the most keys, so they go to the blocks that start first.
  DS4_INLINE QueryBlock(Rows rows, Context context, u32 block)
      : cacheHead(block % Context::kHeads),
        first((kBlocks - 1 - block / Context::kHeads % kBlocks) * Size), lastRow(rows.count() - 1),
        split(kIsSplit ? block / Context::kHeads / kBlocks : 0) {
    if constexpr (kIsSplit) {
      keys = context.open(rows, Context::kListPerRow ? row(0) : 0, lastRow, cacheHead).count;
      length = Split::length(keys);
    }
  }

  DS4_INLINE bool exists(u32 q) const {
    return (first + q) / kRowQueries <= lastRow && (first + q) % kRowQueries < kGroup;
  }
  DS4_INLINE u32 row(u32 q) const { return smaller((first + q) / kRowQueries, lastRow); }
  DS4_INLINE u32 head(u32 q) const {
    return cacheHead * kGroup + smaller((first + q) % kRowQueries, kGroup - 1);
  }
  DS4_INLINE u32 column(u32 q) const { return head(q) * Context::kHeadSize; }

  DS4_INLINE bool isEmpty() const { return !exists(0) || !reachesSplit(Size - 1); }
  DS4_INLINE bool hasResult(u32 q) const { return exists(q) && reachesSplit(q); }

  /// Returns the keys that the block must go through.
  DS4_INLINE Slice<typename Context::List> open(Rows rows, Context context) const {
    auto list = context.open(rows, row(0), row(Size - 1), cacheHead);
    if constexpr (!kIsSplit)
      return {list, 0, list.count};
    u32 unseen = end(Size - 1) - list.count, begin = larger(split * length, unseen);
    return {list, begin - unseen, smaller((split + 1) * length, end(Size - 1)) - begin};
  }

  /// A sink must count once, so only the first split starts from it.
  template <class Sinks>
  DS4_INLINE SoftmaxStart start(Sinks sinks, u32 q) const {
    return split == 0 ? startSoftmax(sinks, head(q)) : SoftmaxStart();
  }

  /// A query's weighted values go to its `result`, multiplied by the `factor` of its total.
  template <class Out>
  DS4_INLINE float *result(Out out, u32 q) const {
    if constexpr (kIsSplit)
      return out[row(q)] + Split::offset(head(q), split);
    return out[row(q)] + column(q);
  }
  static DS4_INLINE float factor(float total) { return kIsSplit ? 1 : 1 / total; }

  /// Completes a query's partial result. One thread calls this for each query that has one.
  template <class Out>
  DS4_INLINE void storeSoftmax(Out out, u32 q, float peak, float total) const {
    if constexpr (kIsSplit)
      Split::storeSoftmax(result(out, q), peak, total, (end(q) - 1) / length);
  }

private:
  /// Returns the index after that of the query's last key, among the keys that are divided.
  DS4_INLINE u32 end(u32 q) const {
    return Context::kListPerRow ? keys : keys - (lastRow - row(q));
  }
  DS4_INLINE bool reachesSplit(u32 q) const { return !kIsSplit || split * length < end(q); }
};

} // namespace ds4

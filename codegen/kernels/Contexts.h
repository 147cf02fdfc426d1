// What queries attend to. A *context* opens a numbered list of keys for some rows of one sequence:
//
//   count           its length, which is never 0
//   key(i), value(i)
//   sees(position, i)   whether the row at that position attends to key i, which may be past the
//   end
#pragma once

#include "codegen/kernels/Splits.h"
#include "codegen/kernels/States.h"

namespace ds4 {

template <class Keys, class Values>
struct Cached {
  static constexpr u32 kHeads = Keys::kHeads, kHeadSize = Keys::kHeadSize;
  /// Whether rows cannot share a list.
  static constexpr bool kListPerRow = false;

  struct List {
    const typename Keys::Row *keys;
    const typename Values::Row *values;
    u32 first, count;

    DS4_INLINE const auto &key(u32 i) const { return keys[Keys::slot(first + i)]; }
    DS4_INLINE const auto &value(u32 i) const { return values[Keys::slot(first + i)]; }
    DS4_INLINE bool sees(u32 position, u32 i) const {
      u32 oldest = Keys::oldest(position);
      return first + i - oldest <= position - oldest;
    }
  };

  Keys keys;
  Values values;

  template <class Rows>
  DS4_INLINE List open(Rows rows, u32 firstRow, u32 lastRow, u32 head) const {
    u32 sequence = rows.sequence(firstRow), end = rows.position(firstRow) + 1;
    u32 first = Keys::oldest(end - 1);
    return {keys.head(sequence, head), values.head(sequence, head), first,
            end + (lastRow - firstRow) - first};
  }
};

struct AllSummaries {
  static constexpr u32 kWidth = ~0u;

  DS4_INLINE u32 at(u32, u32 i) const { return i; }
};

/// The cache's keys and then the summaries. Each is its own value.
template <class Keys, class Summaries, class Selection>
struct Summarized {
  static constexpr u32 kHeads = Keys::kHeads, kHeadSize = Keys::kHeadSize;
  static constexpr bool kListPerRow = true;

  struct List {
    typename Cached<Keys, Keys>::List cached;
    const typename Keys::Row *summaries;
    Selection selection;
    u32 row, count;

    DS4_INLINE const auto &key(u32 i) const {
      u32 summary = selection.at(row, larger(i, cached.count) - cached.count);
      // Selected, not branched on, so that the loads of several keys can be under way at once.
      const auto *near = &cached.key(i), *far = summaries + summary;
      return *(i < cached.count ? near : far);
    }
    DS4_INLINE const auto &value(u32 i) const { return key(i); }
    DS4_INLINE bool sees(u32, u32 i) const { return i < count; }
  };

  Keys keys;
  Summaries summaries;
  Selection selection;

  template <class Rows>
  DS4_INLINE List open(Rows rows, u32 row, u32, u32 head) const {
    auto cached = Cached<Keys, Keys>{keys, keys}.open(rows, row, row, head);
    u32 blocks = (rows.position(row) + 1) / Summaries::kStride;
    return {cached, summaries.head(rows.sequence(row), head), selection, row,
            cached.count + smaller(blocks, Selection::kWidth)};
  }
};

template <class Keys, class Values>
DS4_INLINE Cached<Keys, Values> cached(Keys keys, Values values) {
  return {keys, values};
}

template <class Keys, class Summaries, class Selection = AllSummaries>
DS4_INLINE Summarized<Keys, Summaries, Selection> summarized(Keys keys, Summaries summaries,
                                                             Selection selection = {}) {
  return {keys, summaries, selection};
}

/// Stands for the sinks of attention that has none. A sink is a score with no value.
struct NoSinks {};

/// The peak and the total with which a softmax starts.
struct SoftmaxStart {
  float peak = kNoScore, total = 0;
};

template <class Sinks>
DS4_INLINE SoftmaxStart startSoftmax(Sinks sinks, u32 head) {
  if constexpr (kSame<Sinks, NoSinks>)
    return {};
  else
    return {Max()(sinks.at(head) * kLog2E, kNoScore), 1};
}

/// A block's share of a chunk: `Size` *queries*, each one head of one row, that share a cache head
/// and a list of keys. Those that do not exist repeat one that does.
template <u32 Size, class Rows, class Query, class Context>
struct QueryBlock {
  static constexpr u32 kGroup = Query::kWidth / Context::kHeadSize / Context::kHeads;
  static constexpr u32 kRowQueries = Context::kListPerRow ? roundUp(kGroup, Size) : kGroup;
  static constexpr u32 kBlocks = divideUp(Rows::kBound * kRowQueries, Size);

  u32 cacheHead, first, lastRow;

  /// The last queries see the most keys, so they start first.
  DS4_INLINE QueryBlock(Rows rows, u32 block)
      : cacheHead(block % Context::kHeads), first((kBlocks - 1 - block / Context::kHeads) * Size),
        lastRow(rows.count() - 1) {}

  DS4_INLINE bool exists(u32 q) const {
    return (first + q) / kRowQueries <= lastRow && (first + q) % kRowQueries < kGroup;
  }
  DS4_INLINE u32 row(u32 q) const { return smaller((first + q) / kRowQueries, lastRow); }
  DS4_INLINE u32 head(u32 q) const {
    return cacheHead * kGroup + smaller((first + q) % kRowQueries, kGroup - 1);
  }
  DS4_INLINE u32 column(u32 q) const { return head(q) * Context::kHeadSize; }
  DS4_INLINE auto open(Rows rows, Context context) const {
    return context.open(rows, row(0), row(Size - 1), cacheHead);
  }
};

} // namespace ds4

// What queries attend to. A *context* hides the kind of cache from the attention kernels. Its
// `open(rows, firstRow, lastRow, head)` returns the list of the keys that those consecutive rows of
// one sequence may see in one cache head. A list has these members:
//
//   count               the number of keys, which is never 0
//   key(i), value(i)    the cache rows of entry i
//   sees(position, i)   whether the row at `position` attends to entry i; i may be past the end
#pragma once

#include "codegen/kernels/Splits.h"
#include "codegen/kernels/States.h"

namespace ds4 {

/// The usual context: a cache of keys and a cache of values, with or without a sliding window.
template <class Keys, class Values>
struct Cached {
  static constexpr u32 kHeads = Keys::kHeads, kHeadSize = Keys::kHeadSize;
  /// Whether each row needs a list of its own.
  static constexpr bool kListPerRow = false;
  /// Whether every row's list starts at position 0.
  static constexpr bool kStartsAtZero = Keys::kWindow == 0;
  static constexpr bool kKeysAreValues = false;

  struct List {
    const typename Keys::Row *keys;
    const typename Values::Row *values;
    u32 first, count;

    DS4_INLINE const auto &key(u32 i) const { return keys[Keys::slot(first + i)]; }
    DS4_INLINE const auto &value(u32 i) const { return values[Keys::slot(first + i)]; }
    DS4_INLINE bool sees(u32 position, u32 i) const {
      u32 oldest = Keys::oldest(position);
      // Unsigned wraparound makes this one comparison test `oldest <= first + i <= position`.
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

/// The `Selection` of a `Summarized` context that takes every summary, in order.
struct AllSummaries {
  static constexpr u32 kWidth = ~0u;

  DS4_INLINE u32 at(u32, u32 i) const { return i; }
};

/// A context that lists a cache's keys, and then the *summaries* that `Selection` picks for the
/// row. A summary is a cache row that represents a whole block of positions. Every key is its own
/// value.
template <class Keys, class Summaries, class Selection>
struct Summarized {
  static constexpr u32 kHeads = Keys::kHeads, kHeadSize = Keys::kHeadSize;
  static constexpr bool kListPerRow = true, kStartsAtZero = false, kKeysAreValues = true;

  struct List {
    typename Cached<Keys, Keys>::List cached;
    const typename Keys::Row *summaries;
    Selection selection;
    u32 row, count;

    DS4_INLINE const auto &key(u32 i) const {
      u32 summary = selection.at(row, larger(i, cached.count) - cached.count);
      // A select, unlike a branch, lets the loads of several keys be in flight at once.
      const auto *inCache = &cached.key(i), *inSummaries = summaries + summary;
      return *(i < cached.count ? inCache : inSummaries);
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

/// The `count` entries of a list from entry `begin` on, which are a list too.
template <class List>
struct Slice {
  List list;
  u32 begin, count;

  DS4_INLINE const auto &key(u32 i) const { return list.key(begin + i); }
  DS4_INLINE const auto &value(u32 i) const { return list.value(begin + i); }
  DS4_INLINE bool sees(u32 position, u32 i) const {
    return i < count && list.sees(position, begin + i);
  }
};

/// The `Sinks` argument of attention that has none. An attention sink is one more score for each
/// head, which takes part in the softmax but has no value.
struct NoSinks {};

/// The peak and the total with which a running softmax starts (see Splits.h).
struct SoftmaxStart {
  float peak = kNoScore, total = 0;
};

/// Returns the state of a softmax that has seen only the head's sink, if there is one.
template <class Sinks>
DS4_INLINE SoftmaxStart startSoftmax(Sinks sinks, u32 head) {
  if constexpr (kSame<Sinks, NoSinks>)
    return {};
  else
    return {Max()(sinks.at(head) * kLog2E, kNoScore), 1};
}

} // namespace ds4

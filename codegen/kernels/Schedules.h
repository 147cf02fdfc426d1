// How a product's work is cut into *tasks*. An *item* is one slot of one row, numbered
// `row * slots + slot`; a task is up to `Size` items that take the same matrix. A schedule has
// `kTasks` and `task(index)`, and a task has `matrix`, `count` and `item(i)`.
#pragma once

namespace ds4 {

/// Consecutive rows, with a fixed matrix for each slot.
template <u32 Size, u32 Slots, class Rows>
struct ByRows {
  static constexpr u32 kSize = Size, kRowTasks = divideUp(Rows::kBound, Size);
  static constexpr u32 kTasks = Slots * kRowTasks;

  struct Task {
    u32 matrix, count, firstRow;

    DS4_INLINE u32 item(u32 i) const { return (firstRow + i) * Slots + matrix; }
  };

  Rows rows;

  DS4_INLINE Task task(u32 index) const {
    u32 first = index % kRowTasks * Size, end = smaller(rows.count(), first + Size);
    return {index / kRowTasks % Slots, larger(end, first) - first, first};
  }
};

/// One item at a time, with the matrix that it chose.
template <class Rows, class Choices>
struct ByChoices {
  static constexpr u32 kSize = 1, kTasks = Rows::kBound * Choices::kWidth;

  struct Task {
    u32 matrix, count, index;

    DS4_INLINE u32 item(u32) const { return index; }
  };

  Rows rows;
  Choices choices;

  DS4_INLINE Task task(u32 index) const {
    bool exists = index < rows.count() * Choices::kWidth;
    return {u32(choices.data[exists ? index : 0]), exists, index};
  }
};

/// What SortChoices.h writes.
template <u32 Size>
struct SortedTask {
  u32 matrix, count;
  u32 items[Size];
};

template <u32 Size, u32 Tasks>
struct ByExperts {
  static constexpr u32 kSize = Size, kTasks = Tasks;

  struct Task {
    u32 matrix, count;
    const u32 *items;

    DS4_INLINE u32 item(u32 i) const { return items[i]; }
  };

  const SortedTask<Size> *tasks;

  DS4_INLINE Task task(u32 index) const {
    return {tasks[index].matrix, tasks[index].count, tasks[index].items};
  }
};

/// A block's task and the first of its `BlockStrips` strips.
template <class Schedule, u32 Strips, u32 BlockStrips, bool OneMatrix>
struct BlockWork {
  static constexpr u32 kStripBlocks = divideUp(Strips, BlockStrips);

  typename Schedule::Task task;
  u32 firstStrip;

  // Neighbouring blocks take the same weights if there is one matrix, and else the same inputs.
  // Those then come from memory once.
  DS4_INLINE BlockWork(Schedule schedule, u32 block)
      : task(schedule.task(OneMatrix ? block % Schedule::kTasks : block / kStripBlocks)),
        firstStrip((OneMatrix ? block / Schedule::kTasks : block % kStripBlocks) * BlockStrips) {}
};

} // namespace ds4

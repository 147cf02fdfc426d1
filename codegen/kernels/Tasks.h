// Task lists, which cut a matmul's work into *tasks*.
//
// A row has one *slot* for each matrix that it is multiplied by: one for a dense layer, and one for
// each chosen expert in a mixture. An *item* is one slot of one row, numbered `row * slots + slot`.
// A task is up to `kSize` items that use the same matrix.
//
// A task list has `kSize`, `kTasks` and `task(index)`. A task has `matrix`, `item(i)` and `count`,
// which is 0 if the step has no work for it. If `kSize` is over 1, it also has `readableItem(i)`.
// That is `item(i)` or, from `count` on, any item whose input may be read.
#pragma once

namespace ds4 {

/// The task list of a matmul that does not choose among experts. Slot `s` uses matrix `s`, and a
/// task is up to `Shape.size` consecutive rows.
template <RowTasksShape Shape, class Rows>
struct ByRows {
  static constexpr u32 kSlots = Shape.slots;
  static constexpr u32 kSize = Shape.size, kRowTasks = divideUp(Rows::kBound, kSize);
  static constexpr u32 kTasks = kSlots * kRowTasks;

  struct Task {
    u32 matrix, count, firstRow;

    DS4_INLINE u32 item(u32 i) const { return (firstRow + i) * kSlots + matrix; }
    DS4_INLINE u32 readableItem(u32 i) const {
      // Buffers have room for the bound's rows, and without a clamp the items are evenly spaced.
      return item(Rows::kBound % kSize == 0 ? i : smaller(i, count - 1));
    }
  };

  Rows rows;

  DS4_INLINE Task task(u32 index) const {
    u32 first = index % kRowTasks * kSize, end = smaller(rows.count(), first + kSize);
    return {index / kRowTasks % kSlots, larger(end, first) - first, first};
  }
};

/// The task list of a routed matmul of few rows. Each item is a task, with the expert that it
/// chose.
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

/// One task as SortChoices.h stores it.
template <u32 Size>
struct SortedTask {
  u32 matrix, count;
  u32 items[Size];
};

/// The task list of a routed matmul of many rows. It reads the tasks that SortChoices.h has made.
template <ExpertTasksShape Shape>
struct ByExperts {
  static constexpr u32 kSize = Shape.size, kTasks = Shape.tasks;

  static_assert(sizeof(SortedTask<kSize>) == layout::taskWords(kSize) * sizeof(u32));

  struct Task {
    u32 matrix, count;
    const u32 *items;

    DS4_INLINE u32 item(u32 i) const { return items[i]; }
    DS4_INLINE u32 readableItem(u32 i) const { return items[smaller(i, count - 1)]; }
  };

  const SortedTask<kSize> *tasks;

  DS4_INLINE Task task(u32 index) const {
    return {tasks[index].matrix, tasks[index].count, tasks[index].items};
  }
};

/// One thread block's share of a matmul: a task, and `BlockStrips` of the matrix's `Strips` strips.
/// `OneMatrix` says that all tasks use the same weights.
template <class TaskList, u32 Strips, u32 BlockStrips, bool OneMatrix>
struct BlockWork {
  static constexpr u32 kStripBlocks = divideUp(Strips, BlockStrips);

  typename TaskList::Task task;
  u32 firstStrip;

  // Neighbouring blocks take the same weights if there is one matrix, and otherwise the same
  // inputs, so that the operand that they share comes from memory once.
  DS4_INLINE BlockWork(TaskList tasks, u32 block)
      : task(tasks.task(OneMatrix ? block % TaskList::kTasks : block / kStripBlocks)),
        firstStrip((OneMatrix ? block / TaskList::kTasks : block % kStripBlocks) * BlockStrips) {}
};

} // namespace ds4

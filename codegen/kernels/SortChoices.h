// Sorts a step's choices of experts into tasks, each for one expert. Tasks.h defines tasks
// and their items.
#pragma once

#include "codegen/kernels/Tasks.h"
#include "codegen/kernels/Team.h"

namespace ds4 {

/// One thread block writes the tasks of one of the `Shape.experts` experts, with up to `Size` items
/// in each. Blocks cannot communicate, so each counts the choices of all experts to find where its
/// tasks start. `Shape.tasks` is the length of `tasks`.
template <BlockTile Config, SortShape Shape, class Rows, class Choices, u32 Size>
DS4_INLINE void sortChoices(u32 expert, Rows rows, Choices choices, SortedTask<Size> *tasks) {
  constexpr u32 kThreads = Config.threads, kExperts = Shape.experts, kTasks = Shape.tasks;
  using Lanes = Team<kThreads>;
  DS4_SHARED u32 counts[kExperts];
  for (u32 i = threadIndex(); i < kExperts; i += kThreads)
    counts[i] = 0;
  ldsBarrier();

  u32 items = rows.count() * Choices::kWidth, share = divideUp(items, kThreads);
  u32 begin = smaller(threadIndex() * share, items), end = smaller(begin + share, items), own = 0;
  for (u32 i = begin; i < end; ++i) {
    sharedAdd(counts + choices.data[i], 1u);
    own += u32(choices.data[i]) == expert;
  }
  ldsBarrier();

  // These count the tasks of the experts before this one, and of all experts.
  u32 earlier = 0, used = 0;
  for (u32 i = threadIndex(); i < kExperts; i += kThreads) {
    used += divideUp(counts[i], Size);
    earlier += i < expert ? divideUp(counts[i], Size) : 0;
  }
  earlier = Lanes::reduce(earlier, Plus());
  used = Lanes::reduce(used, Plus());

  u32 place = Lanes::sumBefore(own), count = counts[expert];
  for (u32 i = begin; own > 0 && i < end; ++i) {
    if (u32(choices.data[i]) == expert) {
      tasks[earlier + place / Size].items[place % Size] = i;
      ++place;
    }
  }
  for (u32 i = threadIndex(); i * Size < count; i += kThreads) {
    tasks[earlier + i].matrix = expert;
    tasks[earlier + i].count = smaller(Size, count - i * Size);
  }
  // All blocks share the work of marking the unused tasks as empty.
  for (u32 i = used + expert * kThreads + threadIndex(); i < kTasks; i += kExperts * kThreads)
    tasks[i].matrix = tasks[i].count = 0;
}

} // namespace ds4

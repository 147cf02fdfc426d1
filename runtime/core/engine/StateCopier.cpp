#include "runtime/core/engine/StateCopier.h"

#include "runtime/support/Hash.h"
#include "runtime/support/Size.h"

#include <algorithm>

namespace ds4 {

uint64_t StateCopier::State::savedSlots() const {
  return layout->saved_slots > 0 ? std::min(layout->saved_slots, layout->slots) : layout->slots;
}

std::pair<uint64_t, uint64_t> StateCopier::State::slotsOf(const StatePart &part) const {
  // A growing cache has one cache row for each complete block of `stride` positions.
  if (layout->slots == 0)
    return {part.begin / layout->stride, part.end / layout->stride - part.begin / layout->stride};
  if (!part.furthest)
    return {0, 0};
  return {0, layout->is_ring ? std::min<uint64_t>(savedSlots(), *part.furthest) : slots};
}

std::vector<StateCopier::State::ByteRun> StateCopier::State::runsOf(const StatePart &part) const {
  auto [first, count] = slotsOf(part);
  if (!layout->is_ring || count == 0)
    return {{first, 0, count}};
  // The snapshot's ring may have fewer slots than the device's, so the two may wrap around at
  // different positions, and the copy is split wherever either one wraps.
  std::vector<ByteRun> runs;
  uint64_t furthest = part.furthest.value_or(0), end = std::min<uint64_t>(part.end, furthest);
  for (uint64_t position = furthest - count; position < end; position += runs.back().count) {
    uint64_t slot = position % slots, savedSlot = position % savedSlots();
    runs.push_back(
        {slot, savedSlot, std::min({end - position, slots - slot, savedSlots() - savedSlot})});
  }
  return runs;
}

Status StateCopier::add(uint32_t index, const fb::ArgumentT &layout) {
  const fb::BufferT &buffer = *runner->plan().buffers[index];
  const fb::ProgramT &program = runner->program();
  uint64_t slots =
      layout.slots > 0 ? layout.slots : divideUp(program.context, std::max(layout.stride, 1U));
  State &state = states.try_emplace(buffer.name, State{&layout, slots}).first->second;
  uint64_t heads = uint64_t{program.sequences} * state.layout->heads;
  if (heads == 0 || layout.slots + layout.stride == 0 ||
      buffer.size / heads / state.slots < state.layout->row_bytes)
    return fail("the artifact is damaged: its state '{}' does not have the size that its kernels "
                "expect; compile it again",
                buffer.name);
  if (std::ranges::find(state.buffers, index) == state.buffers.end())
    state.buffers.push_back(index);
  return {};
}

Result<StateCopier> StateCopier::create(PlanRunner &runner) {
  StateCopier copier(runner);
  const fb::PlanT &plan = runner.plan();
  for (const auto &entry : plan.entries)
    for (const auto &stage : entry->stages)
      for (const auto &launch : stage->launches) {
        const auto &arguments = plan.kernels[launch->kernel]->arguments;
        for (size_t i = 0; i < std::min(arguments.size(), launch->buffers.size()); ++i)
          if (plan.buffers[launch->buffers[i]]->kind == fb::BufferKind::State)
            DS4_TRY(copier.add(launch->buffers[i], *arguments[i]));
      }
  const fb::ProgramT &program = runner.program();
  copier.slackPositions = static_cast<int>(std::min(program.rewind_limit, program.context));
  for (const auto &[name, state] : copier.states) {
    copier.hasOverwrittenState |= state.layout->slots > 0;
    if (state.layout->slots > 0 && !state.layout->is_ring)
      copier.slackPositions = 0;
  }
  return copier;
}

int StateCopier::furthestWithSlack(int end, int furthest) const {
  // Until a ring wraps around, steps overwrite nothing in it, and the part can stay short.
  bool wraps = std::ranges::any_of(states, [&](const auto &named) {
    const State &state = named.second;
    return state.layout->is_ring && std::cmp_greater(end + slack(), state.savedSlots());
  });
  return wraps ? std::max(furthest, end + slack()) : furthest;
}

bool StateCopier::overwrites(const StatePart &written, const StatePart &read) const {
  if (written.begin < read.end && read.begin < written.end)
    return true;
  return overwritesState() && read.furthest &&
         (written.furthest || written.begin < read.end || written.end > read.end + slack());
}

uint64_t StateCopier::fingerprint() const {
  const fb::ProgramT &program = runner->program();
  std::string text = fmt::format("{} {}", runner->weightsHash(), program.precision);
  // Model settings, such as the rope's, affect the state too. A file's `fingerprint` covers those
  // in a GGUF header, and `settings_hash` those in a Hugging Face config.json.
  for (const auto &file : program.files) {
    text += fmt::format(" {}", file->fingerprint);
    if (file->settings_hash != 0)
      text += fmt::format("/{}", file->settings_hash);
  }
  if (program.edits_hash != 0)
    text += fmt::format(" edited {}", program.edits_hash);
  for (const auto &[name, state] : states)
    text += fmt::format("\n{} {} {} {} {} {}", name, fb::EnumNameEncoding(state.layout->encoding),
                        state.layout->heads, state.layout->row_bytes, state.savedSlots(),
                        state.layout->stride);
  return hashText(text);
}

uint64_t StateCopier::sizeOf(const StatePart &part) const {
  uint64_t bytes = 0;
  for (const auto &[name, state] : states)
    bytes += state.layout->heads * state.slotsOf(part).second * state.layout->row_bytes;
  return bytes;
}

Result<std::vector<BufferRange>> StateCopier::rangesOf(int sequence, const StatePart &part,
                                                       bool withMirrors) const {
  const fb::ProgramT &program = runner->program();
  if (sequence < 0 || std::cmp_greater_equal(sequence, program.sequences) || part.begin < 0 ||
      part.begin > part.end || std::cmp_greater(part.end, program.context) ||
      part.furthest.value_or(0) < 0)
    return fail("positions {} to {} of sequence {} are outside the state", part.begin, part.end,
                sequence);

  std::vector<BufferRange> ranges;
  for (uint64_t offset = 0; const auto &[name, state] : states) {
    uint64_t count = state.slotsOf(part).second;
    uint64_t heads = state.layout->heads, rowBytes = state.layout->row_bytes;
    std::vector<State::ByteRun> runs = state.runsOf(part);
    // Heads are adjacent in memory, so one range covers them all if a run has every slot.
    uint64_t headsAtOnce = runs.size() == 1 && runs.front().count == state.slots ? heads : 1;
    uint64_t size = headsAtOnce * count * rowBytes;
    for (uint64_t head = 0; head < heads; head += headsAtOnce, offset += size) {
      uint64_t start = (sequence * heads + head) * state.slots;
      for (uint32_t buffer : std::span(state.buffers).first(withMirrors ? state.buffers.size() : 1))
        for (const State::ByteRun &run : runs)
          if (run.count > 0)
            ranges.push_back({buffer, (start + run.slot) * rowBytes,
                              headsAtOnce * run.count * rowBytes,
                              offset + run.savedSlot * rowBytes});
    }
  }
  return ranges;
}

Status StateCopier::checkSize(const StatePart &part, uint64_t bytes) const {
  if (bytes != sizeOf(part))
    return fail("positions {} to {} take {} bytes, not {}", part.begin, part.end, sizeOf(part),
                bytes);
  return {};
}

Status StateCopier::save(int sequence, const StatePart &part, std::span<uint8_t> bytes) {
  DS4_ASSIGN(auto ranges, rangesToSave(sequence, part));
  DS4_TRY(checkSize(part, bytes.size()));
  return runner->gather(ranges, bytes);
}

Status StateCopier::restore(int sequence, const StatePart &part, std::span<const uint8_t> bytes) {
  DS4_ASSIGN(auto ranges, rangesToRestore(sequence, part));
  DS4_TRY(checkSize(part, bytes.size()));
  return runner->scatter(ranges, bytes);
}

Status StateCopier::copy(int source, int destination, const StatePart &part) {
  DS4_ASSIGN(auto sources, rangesToRestore(source, part));
  DS4_ASSIGN(auto ranges, rangesToRestore(destination, part));
  for (size_t i = 0; i < ranges.size(); ++i)
    ranges[i].offset = sources[i].start;
  return runner->copyWithin(ranges);
}

Status StateCopier::clear(int sequence) {
  std::vector<BufferRange> ranges;
  for (const auto &[name, state] : states) {
    uint64_t size = state.layout->heads * state.slots * state.layout->row_bytes;
    for (uint32_t buffer : state.buffers)
      ranges.push_back({buffer, sequence * size, size});
  }
  return runner->clear(ranges);
}

} // namespace ds4

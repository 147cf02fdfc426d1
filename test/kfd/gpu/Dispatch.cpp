#include "test/kfd/gpu/Dispatch.h"

#include <algorithm>
#include <cstring>

namespace ds4::kfd {
namespace {

/// The arguments of HIP's `__amd_rocclr_copyBuffer`.
struct CopyArguments {
  uint64_t from, to;
  uint64_t size; ///< This is of no use, since its unit differs between releases.
  uint32_t remainder, alignment;
  uint64_t alignedEnd;
};

/// The arguments of HIP's `__amd_rocclr_fillBufferAligned`.
struct FillArguments {
  uint64_t to;
  const uint8_t *pattern;
  uint32_t patternWords, wordBytes;
  uint64_t end;
};

struct CopyCursor {
  uint64_t from, to;
};

} // namespace

static Outcome fill(Memory &memory, int gpu, uint64_t to, uint64_t end,
                    std::span<const uint8_t> pattern) {
  // The pattern is doubled to fill the range, since a loop over bytes would be slow.
  std::string bytes(pattern.begin(), pattern.end());
  while (bytes.size() < end - to)
    bytes += bytes;
  return memory.write(gpu, to, asBytes(bytes).first(end - to));
}

static Outcome runHipKernel(Memory &memory, int gpu, std::string_view name, const void *arguments) {
  if (name == "__amd_rocclr_copyBuffer") {
    const auto &copy = *static_cast<const CopyArguments *>(arguments);
    return memory.copy(gpu, copy.to, copy.from, copy.alignedEnd - copy.to + copy.remainder);
  }
  if (name == "__amd_rocclr_fillBufferAligned") {
    const auto &range = *static_cast<const FillArguments *>(arguments);
    return fill(memory, gpu, range.to, range.end,
                {range.pattern, range.patternWords * range.wordBytes});
  }
  // This one prepares the heap for `malloc` in kernels, which ds4 does not use.
  if (name != "__amd_rocclr_initHeap")
    giveUp("HIP's kernel {} is not modelled", name);
  return Outcome::Done;
}

/// ROCr's three kernels have no names, so their arguments tell them apart. A copy has the cursors
/// at which its phases start and end: five if the two ends are aligned alike, and otherwise three.
/// A fill has three addresses and a word.
static Outcome runRocrKernel(Memory &memory, int gpu, const void *arguments) {
  const auto *cursors = static_cast<const CopyCursor *>(arguments);
  auto [from, to] = cursors[0];
  std::span phases(cursors, from % 4 == to % 4 ? 5 : 3);
  if (std::ranges::all_of(phases, [&](CopyCursor at) { return at.from - from == at.to - to; }))
    return memory.copy(gpu, to, from, phases.back().to - to);
  const auto *words = static_cast<const uint64_t *>(arguments);
  return fill(memory, gpu, words[0], words[2], {reinterpret_cast<const uint8_t *>(&words[3]), 4});
}

Outcome dispatch(Hardware &hardware, int gpu, const DispatchPacket &packet) {
  auto found = hardware.kernels.find(packet.descriptor);
  if (found == hardware.kernels.end())
    return runRocrKernel(hardware.memory, gpu, packet.arguments);
  Kernel &kernel = found->second;
  if (kernel.name.starts_with("__amd_rocclr_"))
    return runHipKernel(hardware.memory, gpu, kernel.name, packet.arguments);

  Simulator::Extent blocks, threads;
  for (size_t axis = 0; axis < 3; ++axis) {
    threads[axis] = packet.blockThreads[axis];
    blocks[axis] = packet.gridThreads[axis] / threads[axis];
  }
  // Every argument of ds4's kernels is a word of 8 bytes, and none of their buffers holds pointers.
  std::vector<uint64_t> arguments(kernel.argumentBytes / sizeof(uint64_t));
  std::memcpy(arguments.data(), packet.arguments, std::span(arguments).size_bytes());
  for (uint64_t &argument : arguments)
    argument = hardware.memory.translate(argument);
  return hardware.simulator.launch(gpu, kernel, blocks, threads, arguments);
}

} // namespace ds4::kfd

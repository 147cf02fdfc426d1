#include "test/sim/device/Launch.h"

#include "runtime/support/Size.h"

#include <algorithm>

namespace ds4::sim {
namespace {

/// The initial value of registers. It is a NaN as an f32 and as two f16, and as an address it is
/// outside every allocation.
constexpr Word kPoison = 0x7fc07fc1;
constexpr uint32_t kMaxBranchesPerWave = 1 << 26;

/// The start of `hsa_kernel_dispatch_packet_t`, which is all that compiled code reads.
struct alignas(64) DispatchPacket {
  uint16_t header, dimensions;
  std::array<uint16_t, 3> block;
  uint16_t reserved;
  std::array<uint32_t, 3> threads;
};

/// Returns the dispatch packet followed by the kernel's arguments, with the hidden ones filled in.
std::vector<uint8_t> makeArgumentSegment(const Launch &launch) {
  DispatchPacket packet = {.dimensions = 3};
  std::map<std::string, uint64_t> hidden = {{"hidden_grid_dims", 3},
                                            {"hidden_dynamic_lds_size", launch.dynamicLdsBytes}};
  for (unsigned axis = 0; axis < 3; ++axis) {
    packet.block[axis] = launch.block[axis];
    packet.threads[axis] = launch.grid[axis] * launch.block[axis];
    std::string name(1, "xyz"[axis]);
    hidden["hidden_block_count_" + name] = launch.grid[axis];
    hidden["hidden_group_size_" + name] = launch.block[axis];
    hidden["hidden_remainder_" + name] = hidden["hidden_global_offset_" + name] = 0;
  }
  // The size is rounded up, because compilers widen loads of arguments to the segment's alignment.
  std::vector<uint8_t> segment(sizeof packet + roundUp(launch.arguments.size(), 16), 0xff);
  std::memcpy(segment.data(), &packet, sizeof packet);
  std::ranges::copy(launch.arguments, segment.begin() + sizeof packet);
  for (const Argument &argument : launch.kernel->arguments)
    if (auto found = hidden.find(argument.kind); found != hidden.end())
      std::memcpy(&segment[sizeof packet + argument.offset], &found->second, argument.size);
  return segment;
}

/// Runs a wave until it reaches a barrier, ends or faults. Returns its count of vector
/// instructions.
uint64_t runUntilStopped(Wave &wave) {
  uint64_t vectorInstructions = 0;
  wave.state = Wave::State::Running;
  while (wave.state == Wave::State::Running) {
    const Instruction &instruction = *wave.next++;
    vectorInstructions += instruction.startsVectorInstruction;
    instruction.execute(wave, instruction);
  }
  return vectorInstructions;
}

} // namespace

Processor::Processor(AddressSpace &memory) : memory(memory), block(std::make_unique<Block>()) {
  block->memory = &memory;
}

bool Processor::tagPointers(const Launch &launch, std::span<uint8_t> arguments) {
  if (!bufferSizes)
    bufferSizes = findBufferSizes();
  const std::vector<uint64_t> &sizes = (*bufferSizes)[launch.kernel->name];
  const std::vector<Argument> &parameters = launch.kernel->arguments;
  std::vector<uint64_t> addresses(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i)
    if (parameters[i].isPointer())
      std::memcpy(&addresses[i], &arguments[parameters[i].offset], sizeof addresses[i]);

  block->buffers.clear();
  for (unsigned i = 0; i < parameters.size(); ++i) {
    uint64_t address = addresses[i];
    Allocation *allocation = memory.find(launch.module->memory->device, address, 0);
    if (!allocation)
      continue;
    if (parameters[i].mayBeWritten)
      allocation->watch();
    uint64_t bytes = allocation->base + allocation->size - address;
    if (i < sizes.size())
      bytes = std::min(bytes, sizes[i]);
    // Buffers of one launch do not overlap. This bound holds without an artifact, and for the
    // self-test's states, which are smaller than the plan's.
    for (uint64_t other : addresses)
      if (other > address)
        bytes = std::min(bytes, other - address);
    uint64_t pointer = block->buffers.add(
        {.allocation = allocation, .address = address, .bytes = bytes, .argument = i});
    std::memcpy(&arguments[parameters[i].offset], &pointer, sizeof pointer);
  }
  return !sizes.empty();
}

void Processor::startWave(Wave &wave, const Launch &launch, Extent blockIndex,
                          unsigned firstThread) const {
  const Program &program = *block->program;
  const Isa &isa = launch.module->object.isa;
  const InitialState &initial = launch.kernel->initial;
  wave.block = block.get();
  wave.lanes = isa.lanes;
  wave.state = Wave::State::AtBarrier;
  wave.next = &program.instructions[program.indexAt.at(launch.kernel->entry)];
  wave.branchesLeft = kMaxBranchesPerWave;
  wave.scratchPerLane = launch.kernel->scratchBytes;
  wave.scratch.assign(size_t(wave.scratchPerLane) * wave.lanes, 0);

  auto poison = [&](unsigned first, unsigned count) {
    for (Vgpr &reg : std::span(wave.v).subspan(first, count))
      forEachLane(wave.lanes, [&](size_t i) { reg[i] = kPoison; });
  };
  poison(0, program.vectorRegisters);
  poison(kAccumulator, program.accumulators);
  wave.s.fill(kPoison);
  wave.s[kScc] = 1;

  if (initial.dispatchPacket)
    wave.write(Operand::scalar(*initial.dispatchPacket, 2), packetAddress);
  if (initial.arguments)
    wave.write(Operand::scalar(*initial.arguments, 2), packetAddress + sizeof(DispatchPacket));
  // gfx12 passes the block's index in the trap handler's temporary registers.
  if (isa.generation >= 12) {
    wave.s[kTrapTemporary + 9] = blockIndex[0];
    wave.s[kTrapTemporary + 7] = blockIndex[1] | blockIndex[2] << 16;
  } else {
    for (unsigned axis = 0; axis < 3; ++axis)
      if (initial.blockIndex[axis])
        wave.s[*initial.blockIndex[axis]] = blockIndex[axis];
  }

  // These targets pack the thread's index into v0, with 10 bits for each axis.
  bool packsIndex = isa.generation >= 11 || isa.target.starts_with("gfx90a") ||
                    isa.target.starts_with("gfx94") || isa.target.starts_with("gfx95");
  unsigned threads = std::min<uint64_t>(wave.lanes, launch.block.volume() - firstThread);
  wave.write(Operand::scalar(kExec, 2), ~uint64_t(0) >> (kMaxLanes - threads));
  bool isFlat = launch.block[0] == launch.block.volume();
  for (unsigned lane = 0; lane < threads; ++lane) {
    Extent index =
        isFlat ? Extent{{firstThread + lane}} : launch.block.position(firstThread + lane);
    wave.v[kLaneNumber][lane] = lane;
    wave.v[0][lane] = index[0];
    for (unsigned axis = 1; axis < initial.threadIndexDimensions; ++axis) {
      if (packsIndex)
        wave.v[0][lane] |= index[axis] << 10 * axis;
      else
        wave.v[axis][lane] = index[axis];
    }
  }
}

Status Processor::runBlock(const Launch &launch, Extent index, Work &work) {
  unsigned lanes = launch.module->object.isa.lanes;
  size_t count = divideUp(launch.block.volume(), lanes);
  if (waves.size() < count)
    waves.resize(count);
  block->globalTurn.startBlock();
  block->lds.assign(launch.kernel->ldsBytes + launch.dynamicLdsBytes, 0);
  for (size_t i = 0; i < count; ++i)
    startWave(waves[i], launch, index, i * lanes);

  // Each round takes every wave to its next barrier.
  for (bool atBarrier = true; atBarrier;) {
    atBarrier = false;
    // The race detector's history of LDS is cleared at a barrier, before its turn numbers overflow.
    if (block->ldsTurn.current + count >= std::numeric_limits<uint16_t>::max()) {
      block->ldsHistory.forget();
      block->ldsTurn.current = 0;
    }
    block->ldsTurn.passBarrier();
    block->globalTurn.passBarrier();
    for (size_t i = 0; i < count; ++i) {
      Wave &wave = waves[i];
      if (wave.state == Wave::State::Ended)
        continue;
      ++block->ldsTurn.current;
      ++block->globalTurn.current;
      work.vectorInstructions += runUntilStopped(wave);
      atBarrier |= wave.state == Wave::State::AtBarrier;
      if (wave.state != Wave::State::Faulted)
        continue;
      uint32_t address = wave.next[-1].address;
      std::span<const uint8_t> image = launch.module->object.image;
      return fail("wave {} of block ({}, {}, {}) {}, in '{}' at {:#x}", i, index[0], index[1],
                  index[2], wave.fault,
                  Disassembler(launch.module->object.isa).read(image.subspan(address)).text,
                  address);
    }
  }
  return {};
}

Status Processor::run(const Launch &launch, Corruption corruption, Work &work) {
  Module &module = *launch.module;
  if (!module.program) {
    const CodeObject &object = module.object;
    DS4_ASSIGN(module.program, decode(object.isa, object.image, object.functions));
  }
  if (!module.program->indexAt.contains(launch.kernel->entry))
    return fail("its descriptor points to no instruction");

  // The race detector's history of global memory is cleared between launches, long before its turn
  // numbers can overflow.
  if (block->globalTurn.current > std::numeric_limits<uint32_t>::max() / 2) {
    memory.forgetAccesses();
    block->globalTurn.current = 0;
  }

  std::vector<uint8_t> segment = makeArgumentSegment(launch);
  work.hasSizes = tagPointers(launch, std::span(segment).subspan(sizeof(DispatchPacket)));
  Allocation *arguments = memory.allocate(module.memory->device, segment.size());
  if (!arguments)
    return fail("the host is out of memory");
  arguments->write(arguments->base, segment);
  arguments->readOnly = true;
  packetAddress = arguments->base;

  block->program = &*module.program;
  block->codeBase = module.memory->base;
  block->device = module.memory->device;
  block->corruption = corruption;
  block->globalTurn.startLaunch();
  block->bytesFetched = 0;
  if (block->lines)
    block->ldsCounter.emplace(module.object.isa, work.lds);
  Status status;
  for (uint64_t i = 0; status && i < launch.grid.volume(); ++i)
    status = runBlock(launch, launch.grid.position(i), work);
  ++work.launches;
  work.bytesFetched += block->bytesFetched;
  if (block->lines)
    work.distinctBytes += kLineBytes * std::exchange(*block->lines, {}).size();
  memory.freeLatest(*arguments);
  return status;
}

} // namespace ds4::sim

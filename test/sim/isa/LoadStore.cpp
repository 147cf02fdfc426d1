// Loads, stores and atomics on global memory, LDS and scratch, with their bounds and race checks.
//
// An instruction's `sources` are the vector part of the address, its scalar part, and the data to
// store.
#include "test/sim/isa/Units.h"
#include "test/sim/isa/Wave.h"

#include <algorithm>
#include <charconv>

namespace ds4::sim {
namespace {

using Kind = Operand::Kind;

std::string_view verb(Access access) { return access == Access::Read ? "reads" : "writes"; }

[[gnu::cold, gnu::noinline]] uint8_t *stopOutsideGlobal(Wave &wave, Access access, uint64_t address,
                                                        unsigned bytes) {
  const Block &block = *wave.block;
  const Buffer *buffer = block.buffers.find(address);
  if (buffer && !buffer->contains(address, bytes))
    wave.stop(fmt::format("{} {} bytes at offset {}, outside the {} bytes of argument {}",
                          verb(access), bytes, int64_t(address - buffer->pointer), buffer->bytes,
                          buffer->argument));
  else if (buffer || block.memory->find(block.device, address, bytes))
    wave.stop("writes to its code or its arguments");
  else
    wave.stop(fmt::format("{} {}", verb(access),
                          block.memory->describeMiss(block.device, address, bytes)));
  return nullptr;
}

[[gnu::cold, gnu::noinline]] uint8_t *stopOutside(Wave &wave, Access access, std::string_view space,
                                                  Word offset, unsigned bytes, size_t size) {
  wave.stop(fmt::format("{} {} bytes at offset {}, outside its {} bytes of {}", verb(access), bytes,
                        int32_t(offset), size, space));
  return nullptr;
}

[[gnu::cold, gnu::noinline]] uint8_t *stopAtRace(Wave &wave, Access access, std::string_view space,
                                                 uint64_t offset, Race race) {
  std::string_view did = access == Access::Read ? "wrote" : "read or wrote";
  wave.stop(fmt::format("{} offset {} of {}, which another {}", verb(access), offset, space,
                        race == Race::WithBlock
                            ? fmt::format("block of the launch {}", did)
                            : fmt::format("wave {} with no barrier in between", did)));
  return nullptr;
}

// `Global`, `Lds` and `Scratch` are the address spaces. An object of each serves one instruction.
// Its `locate` checks one lane's access and returns the bytes, or stops the wave and returns null.

class Global {
public:
  static constexpr bool kIsGlobal = true;

  Global(Wave &wave, const Instruction &instruction)
      : wave(wave), block(*wave.block), registers(&wave.v[instruction.sources[0].reg]),
        hasHighWord(instruction.sources[0].count == 2),
        base(wave.read(instruction.sources[1]) + instruction.immediate) {}

  template <Access How, unsigned Bytes>
  uint8_t *locate(unsigned lane) {
    return at<How, Bytes>(base + registers[0][lane] +
                          (hasHighWord ? uint64_t(registers[1][lane]) << 32 : 0));
  }

  template <Access How, unsigned Bytes>
  uint8_t *at(uint64_t pointer) {
    if (!buffer.contains(pointer, Bytes)) {
      if (const Buffer *tagged = block.buffers.find(pointer))
        buffer = *tagged;
      else if (Allocation *found = block.memory->find(block.device, pointer, Bytes))
        buffer = Buffer::whole(*found);
      if (!buffer.contains(pointer, Bytes) ||
          (How != Access::Read && buffer.allocation->readOnly)) {
        buffer = {};
        return stopOutsideGlobal(wave, How, pointer, Bytes);
      }
      if (How != Access::Read)
        buffer.allocation->watch();
    }
    Allocation *allocation = buffer.allocation;
    uint64_t address = buffer.untag(pointer);
    if (allocation->isWatched() && address != checked)
      if (Race race = allocation->record<How, Bytes>(address, block.globalTurn); race != Race::None)
        return stopAtRace(wave, How, "an allocation", address - allocation->base, race);
    if (How == Access::Read && block.lines && address / kLineBytes != checked / kLineBytes)
      block.lines->insert(address / kLineBytes);
    checked = address;
    return allocation->at(address);
  }

private:
  Wave &wave;
  Block &block;
  const Vgpr *registers;
  bool hasHighWord;
  uint64_t base;
  Buffer buffer;        ///< The buffer of the last access.
  uint64_t checked = 0; ///< The last address checked, which the next lane often shares.
};

class Lds {
public:
  static constexpr bool kIsGlobal = false;

  Lds(Wave &wave, const Instruction &instruction)
      : wave(wave), block(*wave.block), bytes(block.lds),
        addresses(wave.v[instruction.sources[0].reg]), offset(instruction.immediate) {}

  void countCycles(Access access, unsigned size) const {
    if (block.ldsCounter)
      block.ldsCounter->add(access, size, addresses, offset, wave.exec());
  }

  template <Access How, unsigned Bytes>
  uint8_t *locate(unsigned lane) {
    Word address = addresses[lane] + offset;
    if (address == checked)
      return &bytes[address];
    if (uint64_t(address) + Bytes > bytes.size())
      return stopOutside(wave, How, "LDS", address, Bytes, bytes.size());
    if (Race race = block.ldsHistory.record<How, Bytes>(address, block.ldsTurn); race != Race::None)
      return stopAtRace(wave, How, "LDS", address, race);
    checked = address;
    return &bytes[address];
  }

private:
  Wave &wave;
  Block &block;
  std::span<uint8_t> bytes;
  const Vgpr &addresses;
  Word offset;
  uint64_t checked = ~uint64_t(0);
};

/// A lane's private memory. The scalar part of the address is divided by `sources[3]`, because
/// `buffer_*` instructions count it in bytes of the whole wave.
class Scratch {
public:
  static constexpr bool kIsGlobal = false;

  Scratch(Wave &wave, const Instruction &instruction)
      : wave(wave), address(instruction.sources[0]),
        base(wave.read(instruction.sources[1]) / instruction.sources[3].value +
             instruction.immediate) {}

  template <Access How, unsigned Bytes>
  uint8_t *locate(unsigned lane) {
    Word offset = base + (address.kind == Kind::Vector ? wave.v[address.reg][lane] : 0);
    if (uint64_t(offset) + Bytes > wave.scratchPerLane)
      return stopOutside(wave, How, "scratch", offset, Bytes, wave.scratchPerLane);
    return &wave.scratch[lane * wave.scratchPerLane + offset];
  }

private:
  Wave &wave;
  const Operand &address;
  Word base;
};

template <unsigned Bytes>
using Words = std::array<Word, (Bytes + 3) / 4>;

/// `readBytes` and `writeBytes` undo and apply the complement in which memory is stored (Memory.h).
template <unsigned Bytes>
Words<Bytes> readBytes(const uint8_t *bytes) {
  Words<Bytes> words;
  for (unsigned i = 0; i < words.size(); ++i) {
    Word stored = ~Word(0);
    std::memcpy(&stored, bytes + 4 * i, std::min(Bytes, 4U));
    words[i] = ~stored;
  }
  return words;
}

template <unsigned Bytes>
void writeBytes(uint8_t *bytes, Words<Bytes> words) {
  for (Word &word : words)
    word = ~word;
  std::memcpy(bytes, words.data(), Bytes);
}

template <class Space, unsigned Bytes>
void load(Wave &wave, const Instruction &instruction) {
  const Operand &result = instruction.result;
  Space space(wave, instruction);
  if constexpr (std::is_same_v<Space, Lds>)
    space.countCycles(Access::Read, Bytes);
  uint64_t exec = wave.exec();
  Vgpr narrow;
  Vgpr *registers = Bytes < 4 ? &narrow : &wave.v[result.reg];
  forEachActive(exec, [&](unsigned lane) {
    if (const uint8_t *bytes = space.template locate<Access::Read, Bytes>(lane))
      for (unsigned i = 0; Word word : readBytes<Bytes>(bytes))
        registers[i++][lane] = word;
  });
  if constexpr (Bytes < 4) {
    constexpr unsigned kUnused = 32 - 8 * Bytes;
    if (result.signExtends)
      forEachLane(wave.lanes,
                  [&](size_t i) { narrow[i] = int32_t(narrow[i] << kUnused) >> kUnused; });
    writeLanes(wave, result, &narrow, exec);
  }
  if (Space::kIsGlobal)
    wave.block->bytesFetched += Bytes * std::popcount(exec);
}

template <class Space, unsigned Bytes>
void store(Wave &wave, const Instruction &instruction) {
  const Operand &data = instruction.sources[2];
  Corruption corruption = Space::kIsGlobal ? wave.block->corruption : Corruption::None;
  Word set = corruption == Corruption::Nan ? ~Word(0) : 0;
  constexpr Word kSignBits = Bytes == 1 ? 0x80 : 0x80008000;
  Word flipped = corruption == Corruption::WrongValue ? kSignBits : 0;
  Space space(wave, instruction);
  if constexpr (std::is_same_v<Space, Lds>)
    space.countCycles(Access::Write, Bytes);
  forEachActive(wave.exec(), [&](unsigned lane) {
    Words<Bytes> words;
    for (unsigned i = 0; i < words.size(); ++i)
      words[i] = (wave.v[data.reg + i][lane] >> data.shift | set) ^ flipped;
    if (uint8_t *bytes = space.template locate<Access::Write, Bytes>(lane))
      writeBytes<Bytes>(bytes, words);
  });
}

template <class T, class Combine>
void ldsAtomic(Wave &wave, const Instruction &instruction) {
  Lds space(wave, instruction);
  space.countCycles(Access::Atomic, sizeof(T));
  forEachActive(wave.exec(), [&](unsigned lane) {
    uint8_t *bytes = space.locate<Access::Atomic, sizeof(T)>(lane);
    if (!bytes)
      return;
    Words<sizeof(T)> old = readBytes<sizeof(T)>(bytes), operand;
    for (unsigned i = 0; i < operand.size(); ++i)
      operand[i] = wave.v[instruction.sources[2].reg + i][lane];
    T combined = Combine()(std::bit_cast<T>(old), std::bit_cast<T>(operand));
    writeBytes<sizeof(T)>(bytes, std::bit_cast<Words<sizeof(T)>>(combined));
    if (instruction.result.isRegister())
      for (unsigned i = 0; i < old.size(); ++i)
        wave.v[instruction.result.reg + i][lane] = old[i];
  });
}

/// Executes a scalar load, whose size in bytes is `sources[3]`.
void loadScalars(Wave &wave, const Instruction &instruction) {
  const Operand &result = instruction.result;
  uint64_t address = wave.read(instruction.sources[1]) + Word(wave.read(instruction.sources[2])) +
                     instruction.immediate;
  unsigned size = instruction.sources[3].value;
  if (address % std::min(size, 4U) != 0)
    return wave.stop("makes a scalar load from an unaligned address");
  Global space(wave, instruction);
  wave.block->bytesFetched += size;
  if (size < 4) {
    const uint8_t *bytes =
        size == 1 ? space.at<Access::Read, 1>(address) : space.at<Access::Read, 2>(address);
    if (!bytes)
      return;
    Word top = size == 1 ? readBytes<1>(bytes)[0] << 24 : readBytes<2>(bytes)[0] << 16;
    unsigned unused = 32 - 8 * size;
    wave.s[result.reg] = result.signExtends ? int32_t(top) >> unused : top >> unused;
  }
  for (unsigned i = 0; i < size / 4; ++i)
    if (const uint8_t *bytes = space.at<Access::Read, 4>(address + 4 * i))
      wave.s[result.reg + i] = readBytes<4>(bytes)[0];
}

/// Returns the function that loads or stores `bytes` bytes in each lane, or null if there is none.
template <class Space>
Execute findTransfer(bool isLoad, unsigned bytes) {
  switch (bytes) {
  case 1:
    return isLoad ? load<Space, 1> : store<Space, 1>;
  case 2:
    return isLoad ? load<Space, 2> : store<Space, 2>;
  case 4:
    return isLoad ? load<Space, 4> : store<Space, 4>;
  case 8:
    return isLoad ? load<Space, 8> : store<Space, 8>;
  case 12:
    return isLoad ? load<Space, 12> : store<Space, 12>;
  case 16:
    return isLoad ? load<Space, 16> : store<Space, 16>;
  default:
    return nullptr;
  }
}

/// The part of an opcode after "load_" or "store_", such as "b128", "d16_hi_u8" or
/// "2addr_stride64_b32".
struct Form {
  unsigned bytes = 0;
  bool isSigned = false, isHalf = false, isHigh = false, isPair = false, isStrided = false;

  static std::optional<Form> parse(std::string_view text) {
    Form form;
    form.isPair = removePrefix(text, "2addr_");
    form.isStrided = removePrefix(text, "stride64_");
    form.isHigh = removePrefix(text, "d16_hi_") || removeSuffix(text, "_d16_hi");
    form.isHalf = form.isHigh || removePrefix(text, "d16_") || removeSuffix(text, "_d16");
    form.isSigned = removePrefix(text, "i");
    unsigned bits = 0;
    if (!(form.isSigned || removePrefix(text, "u") || removePrefix(text, "b")) ||
        std::from_chars(text.begin(), text.end(), bits).ptr != text.end())
      return std::nullopt;
    form.bytes = bits / 8;
    return form;
  }

  Operand applyTo(Operand data) const {
    data.signExtends = isSigned;
    data.shift = isHigh ? 16 : data.shift;
    data.bits = isHalf ? 16 : 32;
    data.keepsRest = true;
    return data;
  }
};

Steps decodeAtomic(std::string name, Statement &statement) {
  using Smaller = decltype([](auto a, auto b) { return std::min(a, b); });
  using Larger = decltype([](auto a, auto b) { return std::max(a, b); });
  static const std::map<std::string_view, Execute> atomics = {
      {"ds_add_u32", ldsAtomic<uint32_t, std::plus<>>},
      {"ds_add_u64", ldsAtomic<uint64_t, std::plus<>>},
      {"ds_sub_u32", ldsAtomic<uint32_t, std::minus<>>},
      {"ds_or_b32", ldsAtomic<uint32_t, std::bit_or<>>},
      {"ds_and_b32", ldsAtomic<uint32_t, std::bit_and<>>},
      {"ds_min_u32", ldsAtomic<uint32_t, Smaller>},
      {"ds_max_u32", ldsAtomic<uint32_t, Larger>},
      {"ds_min_i32", ldsAtomic<int32_t, Smaller>},
      {"ds_max_i32", ldsAtomic<int32_t, Larger>},
  };
  std::vector<Operand> operands = statement.operands;
  if (size_t at = name.find("_rtn"); at != std::string::npos)
    name.erase(at, 4);
  else
    operands.insert(operands.begin(), Operand());
  auto found = atomics.find(name);
  if (found == atomics.end())
    return {};
  return {{.execute = found->second,
           .immediate = statement.takeNumber("offset"),
           .result = operands[0],
           .sources = {operands[1], Operand(), operands[2]}}};
}

/// Splits an LDS instruction with two addresses into two steps with one address each.
Steps splitPair(const Instruction &whole, Form form, Statement &statement) {
  Steps steps = {whole, whole};
  for (int i : {0, 1}) {
    Instruction &step = steps[i];
    step.immediate = statement.takeNumber(i ? "offset1" : "offset0") *
                     static_cast<int>(form.bytes) * (form.isStrided ? 64 : 1);
    step.sources[1] = {};
    if (step.result.isRegister())
      step.result = Operand::vector(whole.result.reg + i * form.bytes / 4, form.bytes / 4);
    else
      step.sources[2] = statement.operands[1 + i];
  }
  return steps;
}

} // namespace

Result<Steps> decodeMemory(Statement &statement, const Isa &isa) {
  std::string_view name = statement.name, space = name.substr(0, name.find('_'));
  name.remove_prefix(space.size());
  bool isLoad = removePrefix(name, "_load_");
  if (!isLoad && !removePrefix(name, "_store_"))
    return decodeAtomic(statement.name, statement);
  std::optional<Form> form = Form::parse(name);
  if (!form)
    return Steps();
  for (std::string_view cachePolicy : {"glc", "slc", "dlc", "nt", "sc0", "sc1", "th", "scope"})
    statement.take(cachePolicy);

  std::vector<Operand> operands = statement.operands;
  operands.resize(4);
  bool dataFirst = isLoad || space == "buffer";
  Operand address = operands[dataFirst ? 1 : 0];
  Operand data = form->applyTo(operands[dataFirst ? 0 : 1]);
  Instruction step{.immediate = statement.takeNumber("offset"),
                   .sources = {address, operands[2], {}, Operand::constant(1)}};
  if (isLoad)
    step.result = data;
  else
    step.sources[2] = data;
  if (space == "global") {
    step.execute = findTransfer<Global>(isLoad, form->bytes);
  } else if (space == "ds") {
    step.execute = findTransfer<Lds>(isLoad, form->bytes);
  } else if (space == "scratch") {
    step.execute = findTransfer<Scratch>(isLoad, form->bytes);
  } else if (space == "buffer") { // Compilers use buffer instructions only for scratch.
    statement.take("offen");
    step.execute = findTransfer<Scratch>(isLoad, form->bytes);
    step.sources[1] = operands[3];
    step.sources[3].value = isa.lanes;
  } else if (space == "s" && isLoad) {
    step.execute = loadScalars;
    if (operands[2].kind == Kind::Constant)
      step.immediate += static_cast<int32_t>(std::exchange(operands[2].value, 0));
    step.sources = {Operand(), operands[1], operands[2], Operand::constant(form->bytes)};
  }
  if (!step.execute)
    return Steps();
  return form->isPair ? splitPair(step, *form, statement) : Steps{step};
}

} // namespace ds4::sim

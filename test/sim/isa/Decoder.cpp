#include "test/sim/isa/Decoder.h"

#include "test/sim/isa/Units.h"

#include <llvm-c/Disassembler.h>
#include <llvm-c/Target.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>

namespace ds4::sim {

static void *createContext(const Isa &isa) {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUDisassembler();
  return LLVMCreateDisasmCPUFeatures("amdgcn-amd-amdhsa", isa.target.c_str(),
                                     isa.lanes == 32 ? "+wavefrontsize32" : "+wavefrontsize64",
                                     nullptr, 0, nullptr, nullptr);
}

Disassembler::Disassembler(const Isa &isa) : context(createContext(isa), &LLVMDisasmDispose) {}

Disassembler::Line Disassembler::read(std::span<const uint8_t> code) const {
  std::array<char, 512> text = {};
  size_t bytes = LLVMDisasmInstruction(context.get(), const_cast<uint8_t *>(code.data()),
                                       code.size(), 0, text.data(), text.size());
  return {text.data() + std::strspn(text.data(), " \t"), bytes};
}

/// Whether the simulator ignores this instruction. Waits, hints and cache controls have no effect
/// here, because each instruction completes before the next starts.
static bool hasNoEffect(std::string_view text) {
  // clang-format off
  static constexpr std::string_view kPrefixes[] = {
      "s_nop", "v_nop", "s_wait", "s_delay_alu", "s_clause", "s_setprio", "s_inst_prefetch",
      "s_set_inst_prefetch_distance", "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)", "s_barrier_signal -1",
      "buffer_gl0_inv", "buffer_gl1_inv", "buffer_wbinvl1", "buffer_inv", "global_inv", "global_wb",
      "s_setreg_b32 hwreg(HW_REG_FLAT_SCR_",
  };
  // clang-format on
  return std::ranges::any_of(kPrefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

static bool feeds(const Instruction &writer, const Instruction &reader) {
  return std::ranges::any_of(reader.sources,
                             [&](const Operand &source) { return source.overlaps(writer.result); });
}

/// Makes two steps safe to run in sequence, so that the second does not read the first's result. If
/// swapping them is not enough, the first writes to a spare register, which is copied at the end.
static void serialize(Steps &steps) {
  if (steps.size() != 2 || !feeds(steps[0], steps[1]))
    return;
  if (!feeds(steps[1], steps[0])) {
    std::swap(steps[0], steps[1]);
    return;
  }
  Operand result = steps[0].result;
  steps[0].result.reg = kSpare;
  steps.push_back(makeMove(result, steps[0].result));
}

namespace {

/// Remembers the text of each encoding for the life of the process. LLVM's disassembler is slow,
/// and a model's kernels have most of their instructions in common. Only one launch decodes at a
/// time.
class CachingDisassembler {
public:
  explicit CachingDisassembler(const Isa &isa) : disassembler(isa) {}

  static CachingDisassembler &of(const Isa &isa) {
    // It is never destroyed, since a launch may still run while the process exits.
    static auto &all = *new std::map<std::pair<std::string, unsigned>, CachingDisassembler>();
    return all.try_emplace({isa.target, isa.lanes}, isa).first->second;
  }

  /// Returns the text and the length of the instruction at the start of `code`.
  std::pair<std::string_view, size_t> read(std::span<const uint8_t> code) {
    constexpr size_t kMaxBytes = 12;
    std::string_view bytes(reinterpret_cast<const char *>(code.data()), code.size());
    // No encoding starts with another, so at most one length matches.
    for (size_t length = sizeof(Word); length <= kMaxBytes; length += sizeof(Word))
      if (auto found = texts.find(std::string(bytes.substr(0, length))); found != texts.end())
        return {found->second, found->first.size()};
    auto [text, length] = disassembler.read(code);
    return {texts[std::string(bytes.substr(0, length))] = std::move(text), length};
  }

private:
  Disassembler disassembler;
  std::unordered_map<std::string, std::string> texts;
};

class Decoder {
public:
  explicit Decoder(const Isa &isa) : isa(isa), disassembler(CachingDisassembler::of(isa)) {}

  Status decodeFunction(std::span<const uint8_t> image, CodeRange range) {
    for (uint32_t address = range.address, end = address + range.bytes; address < end;) {
      auto [text, bytes] = disassembler.read(image.subspan(address, end - address));
      if (bytes == 0)
        return fail("no instruction of {} at {:#x}", isa.target, address);
      program.indexAt[address] = program.instructions.size();
      Word encoding = 0;
      std::memcpy(&encoding, &image[address], sizeof encoding);
      if (!hasNoEffect(text))
        if (Status added = add(text, encoding, address, address + bytes); !added)
          return fail("{} in '{}' at {:#x}", added.error().message, text, address);
      address += bytes;
    }
    // A wave that runs past the end of the function hits this trap.
    return add("s_code_end", 0, range.address, range.address);
  }

  /// Resolves the targets of branches, and returns the program.
  Result<Program> finish() {
    for (Instruction &instruction : program.instructions) {
      if (!isBranch(instruction))
        continue;
      auto target = program.indexAt.find(instruction.immediate);
      if (target == program.indexAt.end())
        return fail("the branch at {:#x} leads to no instruction", instruction.address);
      instruction.immediate = static_cast<int32_t>(target->second);
    }
    return std::move(program);
  }

private:
  Status add(std::string_view text, Word encoding, uint32_t address, uint32_t nextAddress) {
    Steps steps;
    // A dual instruction (VOPD) is printed as "first :: second".
    for (std::string_view rest = text; !rest.empty(); removePrefix(rest, "::")) {
      std::string_view part = rest.substr(0, rest.find("::"));
      rest.remove_prefix(part.size());
      DS4_ASSIGN(Statement statement, Statement::parse(part));
      statement.encoding = encoding;
      statement.nextAddress = nextAddress;
      DS4_ASSIGN(Steps more, decodeStatement(statement));
      steps.insert(steps.end(), more.begin(), more.end());
    }
    serialize(steps);
    steps.front().startsVectorInstruction = text.starts_with("v_");
    for (Instruction &step : steps) {
      step.address = address;
      program.instructions.push_back(step);
    }
    return {};
  }

  Result<Steps> decodeStatement(Statement &statement) {
    for (const Operand &operand : statement.operands)
      countRegisters(operand);
    std::optional<LanePattern> pattern = takeLanePattern(statement);
    for (auto unit :
         {decodeVector, decodeScalar, decodeMemory, decodeControl, decodeCrossLane, decodeMatrix}) {
      DS4_ASSIGN(Steps steps, unit(statement, isa));
      if (steps.empty())
        continue;
      if (!statement.modifiers.empty())
        return fail("unknown modifier or operand '{}'", statement.modifiers.begin()->first);
      if (pattern && (unit != decodeVector || isWide(steps.front().sources[0].type)))
        return fail("unknown use of DPP");
      if (pattern)
        for (Instruction &step : steps)
          step.pattern = &program.patterns.emplace_back(*pattern);
      return steps;
    }
    return fail("unknown opcode");
  }

  void countRegisters(const Operand &operand) {
    if (operand.kind != Operand::Kind::Vector)
      return;
    unsigned &count = operand.reg < kAccumulator ? program.vectorRegisters : program.accumulators;
    count = std::max<unsigned>(count, operand.reg % kAccumulator + operand.count);
  }

  const Isa &isa;
  CachingDisassembler &disassembler;
  Program program;
};

} // namespace

Result<Program> decode(const Isa &isa, std::span<const uint8_t> image,
                       std::span<const CodeRange> functions) {
  Decoder decoder(isa);
  for (CodeRange function : functions)
    DS4_TRY(decoder.decodeFunction(image, function));
  return decoder.finish();
}

} // namespace ds4::sim

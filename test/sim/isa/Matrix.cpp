// The matrix instructions WMMA and MFMA on 16x16 tiles. They compute D = A * B + C, summed in the
// precision of D in order of k.
//
// In every form, lane `l` holds elements of row `l % 16` of A and of column `l % 16` of B, C and D.
// A and B assign k to lanes and registers in the same way, so that assignment need not be modelled.
#include "test/sim/isa/Units.h"
#include "test/sim/isa/Wave.h"

#include <algorithm>

namespace ds4::sim {
namespace {

constexpr unsigned kSide = 16, kMaxDepth = 64;

// These flags are the bits of `Instruction::immediate`.
constexpr int kSignedA = 1, kSignedB = 2, kGfx11Layout = 4;

// Each element type has `get(word, e, isSigned)`, which returns element `e` of a register's word.
struct Halves {
  using Sum = float;
  static constexpr unsigned kPerWord = 2;
  static Sum get(Word word, unsigned e, bool) { return halfToFloat(word >> 16 * e); }
};

struct Bfloats {
  using Sum = float;
  static constexpr unsigned kPerWord = 2;
  static Sum get(Word word, unsigned e, bool) { return std::bit_cast<Sum>(word >> 16 * e << 16); }
};

struct FlushedHalves : Halves {
  static Sum get(Word word, unsigned e, bool) { return Halves::get(flushHalves(word), e, true); }
};

struct FlushedBfloats : Bfloats {
  static Sum get(Word word, unsigned e, bool) { return flush(Bfloats::get(word, e, true)); }
};

struct Floats {
  using Sum = float;
  static constexpr unsigned kPerWord = 1;
  static Sum get(Word word, unsigned, bool) { return std::bit_cast<Sum>(word); }
};

struct Bytes {
  using Sum = Word;
  static constexpr unsigned kPerWord = 4;
  static Sum get(Word word, unsigned e, bool isSigned) {
    Word top = word << (24 - 8 * e);
    return isSigned ? int32_t(top) >> 24 : top >> 24;
  }
};

/// Copies an operand to `out[k][lane % 16]` from `groups` runs of 16 lanes. Returns the depth,
/// which is the number of values of k.
template <class Element>
unsigned unpack(const Wave &wave, const Operand &operand, unsigned groups, bool isSigned,
                typename Element::Sum (*out)[kSide]) {
  unsigned k = 0;
  for (unsigned group = 0; group < groups; ++group)
    for (unsigned r = 0; r < operand.count; ++r)
      for (unsigned e = 0; e < Element::kPerWord; ++e, ++k) {
        const Word *words = &wave.v[operand.reg + r][group * kSide];
#pragma clang loop vectorize(assume_safety) vectorize_width(8) unroll(disable)
        for (unsigned i = 0; i < kSide; ++i)
          out[k][i] = Element::get(words[i], e, isSigned);
      }
  return k;
}

/// Whether lanes 16 to 31 hold the same operand as lanes 0 to 15, which gfx11 requires.
bool halvesAgree(const Wave &wave, const Operand &operand) {
  return std::all_of(&wave.v[operand.reg], &wave.v[operand.reg + operand.count],
                     [](const Vgpr &reg) { return std::equal(&reg[0], &reg[kSide], &reg[kSide]); });
}

/// With `FlushesSums`, the subnormals of C and D become zero.
template <class Element, bool FlushesSums = false>
void multiply(Wave &wave, const Instruction &instruction) {
  using Sum = Element::Sum;
  using Sums = Sum __attribute__((ext_vector_type(kSide)));
  const auto &[a, b, c, unused] = instruction.sources;
  bool isGfx11 = instruction.immediate & kGfx11Layout;
  if (wave.exec() != wave.allLanes())
    return wave.stop("multiplies matrices while some lanes are inactive");
  if (isGfx11 && !(halvesAgree(wave, a) && halvesAgree(wave, b)))
    return wave.stop("gives WMMA operands that differ between the halves of the wave");

  unsigned groups = wave.lanes / kSide, perLane = kSide / groups;
  alignas(Sums) Sum left[kMaxDepth][kSide], right[kMaxDepth][kSide];
  unpack<Element>(wave, a, isGfx11 ? 1 : groups, instruction.immediate & kSignedA, left);
  unsigned depth =
      unpack<Element>(wave, b, isGfx11 ? 1 : groups, instruction.immediate & kSignedB, right);

  Sums sums[kSide];
  // This returns the 16 lanes of the register that hold row `m` of C or D.
  auto place = [&](const Operand &operand, unsigned m) {
    unsigned e = isGfx11 ? m % kSide / 2 : m & (perLane - 1);
    unsigned group = isGfx11 ? m % 2 : m >> std::countr_zero(perLane);
    return &wave.v[operand.reg + e][group * kSide];
  };
  auto flushed = [](Sums row) {
    if constexpr (FlushesSums)
      for (unsigned i = 0; i < kSide; ++i)
        row[i] = flush(row[i]);
    return row;
  };
  for (unsigned m = 0; m < kSide; ++m) {
    sums[m] = std::bit_cast<Sum>(Word(c.value));
    if (c.kind == Operand::Kind::Vector)
      std::memcpy(&sums[m], place(c, m), sizeof(Sums));
    sums[m] = flushed(sums[m]);
  }
  // Four rows at a time keep the host's FMA units busy.
  for (unsigned m = 0; m < kSide; m += 4) {
    Sums rows[] = {sums[m], sums[m + 1], sums[m + 2], sums[m + 3]};
    for (unsigned k = 0; k < depth; ++k) {
#pragma clang fp contract(fast)
      Sums column;
      std::memcpy(&column, right[k], sizeof column);
      for (unsigned i = 0; i < 4; ++i)
        rows[i] += left[k][m + i] * column;
    }
    for (unsigned i = 0; i < 4; ++i) {
      rows[i] = flushed(rows[i]);
      std::memcpy(place(instruction.result, m + i), &rows[i], sizeof(Sums));
    }
  }
}

} // namespace

Result<Steps> decodeMatrix(Statement &statement, const Isa &isa) {
  std::string_view name = statement.name;
  bool isWmma = removePrefix(name, "v_wmma_");
  if (!(isWmma ? isa.lanes == 32 : removePrefix(name, "v_mfma_")) ||
      !(removePrefix(name, "f32_16x16x") || removePrefix(name, "i32_16x16x")))
    return Steps();
  const std::vector<Operand> &operands = statement.operands;
  name.remove_prefix(std::min(name.find_first_not_of("0123456789_"), name.size()));
  Instruction step{.immediate = isa.generation == 11 ? kGfx11Layout : 0,
                   .result = operands[0],
                   .sources = {operands[1], operands[2], withType(operands[3], Type::U32)}};
  if (name == "f16") {
    step.execute = isa.flushesInProducts() ? multiply<FlushedHalves, true> : multiply<Halves>;
  } else if (name == "bf16" || name == "bf16_1k") {
    step.execute = isa.flushesInProducts() ? multiply<FlushedBfloats, true> : multiply<Bfloats>;
  } else if (name == "f32") {
    step.execute = multiply<Floats>;
  } else if (name == "i8" || name == "iu8") {
    std::vector<int> isSigned = statement.takeList("neg_lo", {!isWmma, !isWmma});
    step.execute = multiply<Bytes>;
    step.immediate |= isSigned[0] * kSignedA | isSigned[1] * kSignedB;
  }
  // Forms that multiply several tiles at once are not simulated. They have more result registers.
  bool isOneTile = operands[0].count * isa.lanes == kSide * kSide;
  return step.execute && isOneTile ? Steps{step} : Steps();
}

} // namespace ds4::sim

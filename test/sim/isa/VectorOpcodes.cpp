// The table of what each vector opcode computes in one lane, for gfx9 to gfx12.
#include "test/sim/isa/Units.h"
#include "test/sim/isa/Wave.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace ds4::sim {
namespace {

using U = uint32_t;
using I = int32_t;
using F = float;
using UL = uint64_t;
using L = int64_t;
using D = double;

template <class T>
T load(const Vgpr *registers, size_t lane) {
  if constexpr (sizeof(T) == 8)
    return std::bit_cast<T>(registers[0][lane] | UL(registers[1][lane]) << 32);
  else
    return std::bit_cast<T>(registers[0][lane]);
}

template <class T>
void store(Vgpr *registers, size_t lane, T value) {
  if constexpr (std::is_same_v<T, bool>) {
    registers[0][lane] = -U(value);
  } else if constexpr (sizeof(T) == 8) {
    registers[0][lane] = U(std::bit_cast<UL>(value));
    registers[1][lane] = U(std::bit_cast<UL>(value) >> 32);
  } else {
    registers[0][lane] = std::bit_cast<U>(value);
  }
}

/// Turns a lambda on one lane's values into a function on whole registers.
template <class Function, class R, class... Arguments, size_t... Index>
Compute lanewise(R (Function::*)(Arguments...) const, std::index_sequence<Index...>) {
  return [](Vgpr *result, const Vgpr *const *sources, unsigned lanes) {
    const Vgpr *registers[] = {sources[Index]...};
    forEachLane(lanes, [&](size_t lane) {
      store(result, lane, Function()(load<Arguments>(registers[Index], lane)...));
    });
  };
}

template <class Function, class R, class... Arguments>
Compute lanewise(R (Function::*call)(Arguments...) const) {
  return lanewise(call, std::index_sequence_for<Arguments...>());
}

class Table {
public:
  /// Adds the opcodes that `Function` computes. `forms` lists them as "name:types", where the types
  /// are the letters of `typeOf`, with the result's first.
  template <class Function>
  void add(std::string_view forms, Function) {
    addForms(forms, lanewise(&Function::operator()));
  }

  const VectorOpcode *find(std::string_view name) const {
    auto found = opcodes.find(name);
    return found == opcodes.end() ? nullptr : &found->second;
  }

private:
  [[gnu::noinline]] void addForms(std::string_view forms, Compute compute) {
    for (; !forms.empty(); removePrefix(forms, " ")) {
      std::string_view form = forms.substr(0, forms.find(' '));
      forms.remove_prefix(form.size());
      size_t colon = form.find(':');
      opcodes[form.substr(0, colon)] = {form.substr(colon + 1), compute};
    }
  }

  std::map<std::string_view, VectorOpcode> opcodes;
};

I signedField(U a, U offset, U width) { return I(a << (32 - offset - width)) >> (32 - width); }
U u24(U a) { return a & 0xffffff; }
I i24(U a) { return signedField(a, 0, 24); }

template <class T>
T median(T a, T b, T c) {
  return std::max(std::min(a, b), std::min(std::max(a, b), c));
}

/// The hardware's minimum and maximum ignore a NaN, and order -0 below +0.
F smaller(F a, F b) { return a < b || std::isnan(b) || (a == b && std::signbit(a)) ? a : b; }
F larger(F a, F b) { return a > b || std::isnan(b) || (a == b && std::signbit(b)) ? a : b; }

template <class To, class From>
To saturate(From a) {
  constexpr To kLow = std::numeric_limits<To>::min(), kHigh = std::numeric_limits<To>::max();
  if (std::isnan(a))
    return 0;
  if (a <= From(kLow))
    return kLow;
  return a >= From(kHigh) ? kHigh : To(a);
}

/// Returns `a * b + c` rounded to odd, so that rounding it again to f16 equals rounding only once.
F fmaOfHalves(F a, F b, F c) {
  F product = a * b, sum = product + c, part = sum - product;
  F error = (product - (sum - part)) + (c - part);
  U bits = std::bit_cast<U>(sum);
  bool inexact = error < 0 || error > 0;
  return std::bit_cast<F>(inexact ? (bits - (std::signbit(error) != std::signbit(sum))) | 1 : bits);
}

U halfTowardZero(F a) {
  U half = floatToHalf(a);
  return half - (std::abs(halfToFloat(half)) > std::abs(a));
}

U roundToBfloat(F a) {
  U bits = std::bit_cast<U>(a);
  return std::isnan(a) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/// Returns one byte of `v_perm_b32`. Selectors 0 to 7 pick a byte, 8 to 11 repeat the sign of a
/// 16-bit half, 12 gives 0, and the rest give 0xff.
U permuteByte(U high, U low, U selector) {
  U byte = (selector & 4 ? high : low) >> 8 * (selector & 3) & 0xff;
  U sign = (selector & 2 ? high : low) >> (selector & 1 ? 31 : 15) & 1;
  if (selector < 8)
    return byte;
  if (selector < 12)
    return sign * 0xff;
  return selector == 12 ? 0 : 0xff;
}

F dot2(U a, U b, F sum) {
  return halfToFloat(a) * halfToFloat(b) + halfToFloat(a >> 16) * halfToFloat(b >> 16) + sum;
}

template <bool SignedA, bool SignedB>
U dot4(U a, U b, U sum) {
  auto term = [&](U at) {
    return (SignedA ? signedField(a, at, 8) : a >> at & 0xff) *
           (SignedB ? signedField(b, at, 8) : b >> at & 0xff);
  };
  return sum + term(0) + term(8) + term(16) + term(24);
}

/// Implements `v_cmp_class`. Bits 0 and 1 of `classes` are the NaNs. Bits 2 to 9 run from minus
/// infinity through normals, denormals and the two zeros to plus infinity.
template <class T>
bool isInClass(T a, U classes, T smallestNormal) {
  constexpr U kNan = 3, kPositiveZero = 6, kNegativeZero = 5;
  T size = std::abs(a);
  U rank = (size > 0) + (size >= smallestNormal) + std::isinf(a);
  return classes &
         (std::isnan(a) ? kNan
                        : 1U << (std::signbit(a) ? kNegativeZero - rank : kPositiveZero + rank));
}

template <class T>
void addComparison(Table &t, std::string_view forms) {
  t.add(forms, [](T a, T b, U relations) { return (relations & relationOf(a, b)) != 0; });
}

void addBitOpcodes(Table &t) {
  t.add("mov_b32:uu mov_b16:ww cvt_f32_f16:fh cvt_f16_f32:hf cvt_u32_u16:uw cvt_i32_i16:is",
        [](U a) { return a; });
  t.add("mov_b64:UU", [](UL a) { return a; });
  t.add("cndmask_b32:uuum cndmask_b16:wwwm", [](U a, U b, U m) { return (a & ~m) | (b & m); });
  t.add("not_b32:uu not_b16:ww", [](U a) { return ~a; });
  t.add("and_b32:uuu and_b16:www", [](U a, U b) { return a & b; });
  t.add("or_b32:uuu or_b16:www", [](U a, U b) { return a | b; });
  t.add("xor_b32:uuu xor_b16:www", [](U a, U b) { return a ^ b; });
  t.add("xnor_b32:uuu", [](U a, U b) { return ~(a ^ b); });
  t.add("or3_b32:uuuu", [](U a, U b, U c) { return a | b | c; });
  t.add("xor3_b32:uuuu", [](U a, U b, U c) { return a ^ b ^ c; });
  t.add("and_or_b32:uuuu", [](U a, U b, U c) { return (a & b) | c; });
  t.add("bfi_b32:uuuu", [](U m, U a, U b) { return (a & m) | (b & ~m); });
  t.add("bitop3_b32:uuuuu bitop3_b16:wwwwu", [](U a, U b, U c, U truth) {
    auto term = [&](U i) {
      return -(truth >> i & 1) & (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
    };
    return term(0) | term(1) | term(2) | term(3) | term(4) | term(5) | term(6) | term(7);
  });
  t.add("lshlrev_b32:uuu", [](U n, U a) { return a << n % 32; });
  t.add("lshrrev_b32:uuu", [](U n, U a) { return a >> n % 32; });
  t.add("ashrrev_i32:iui", [](U n, I a) { return a >> n % 32; });
  t.add("lshlrev_b16:www", [](U n, U a) { return a << n % 16; });
  t.add("lshrrev_b16:www ashrrev_i16:sws", [](U n, I a) { return a >> n % 16; });
  t.add("lshlrev_b64:UuU", [](U n, UL a) { return a << n % 64; });
  t.add("lshrrev_b64:UuU", [](U n, UL a) { return a >> n % 64; });
  t.add("ashrrev_i64:IuI", [](U n, L a) { return a >> n % 64; });
  t.add("lshl_or_b32:uuuu", [](U a, U n, U c) { return a << n % 32 | c; });
  t.add("alignbit_b32:uuuu", [](U a, U b, U n) { return U((UL(a) << 32 | b) >> n % 32); });
  t.add("alignbyte_b32:uuuu", [](U a, U b, U n) { return U((UL(a) << 32 | b) >> n % 4 * 8); });
  t.add("bfm_b32:uuu", [](U n, U at) { return ((1U << n % 32) - 1) << at % 32; });
  t.add("bfe_u32:uuuu", [](U a, U at, U n) { return a >> at % 32 & ((1U << n % 32) - 1); });
  t.add("bfe_i32:iiuu",
        [](I a, U at, U n) { return n % 32 ? signedField(a >> at % 32, 0, n % 32) : 0; });
  t.add("bfrev_b32:uu", [](U a) { return __builtin_bitreverse32(a); });
  t.add("bcnt_u32_b32:uuu", [](U a, U b) { return std::popcount(a) + b; });
  t.add("clz_i32_u32:uu", [](U a) { return a ? std::countl_zero(a) : -1; });
  t.add("ctz_i32_b32:uu", [](U a) { return a ? std::countr_zero(a) : -1; });
  t.add("cls_i32:ii", [](I a) { return a ^ a >> 31 ? std::countl_zero(U(a ^ a >> 31)) : -1; });
  t.add("mbcnt_lo_u32_b32:uuuu",
        [](U a, U b, U lane) { return std::popcount(a & U((UL(1) << lane) - 1)) + b; });
  t.add("mbcnt_hi_u32_b32:uuuu",
        [](U a, U b, U lane) { return std::popcount(a & U(((UL(1) << lane) - 1) >> 32)) + b; });
  t.add("perm_b32:uuuu", [](U a, U b, U s) {
    auto byte = [&](U at) { return permuteByte(a, b, s >> at & 0xff) << at; };
    return byte(0) | byte(8) | byte(16) | byte(24);
  });
}

void addIntegerOpcodes(Table &t) {
  t.add("add_u32:uuu add_i32:iii add_u16:www add_i16:sss", [](U a, U b) { return a + b; });
  t.add("sub_u32:uuu sub_i32:iii sub_u16:www sub_i16:sss", [](U a, U b) { return a - b; });
  t.add("subrev_u32:uuu subrev_u16:www", [](U a, U b) { return b - a; });
  t.add("add_u32_clamp:uuu", [](U a, U b) { return a + std::min(b, ~a); });
  t.add("sub_u32_clamp:uuu sub_u16_clamp:www", [](U a, U b) { return a - std::min(a, b); });
  t.add("subrev_u32_clamp:uuu", [](U a, U b) { return b - std::min(a, b); });
  t.add("add3_u32:uuuu", [](U a, U b, U c) { return a + b + c; });
  t.add("xad_u32:uuuu", [](U a, U b, U c) { return (a ^ b) + c; });
  t.add("lshl_add_u32:uuuu", [](U a, U n, U c) { return (a << n % 32) + c; });
  t.add("add_lshl_u32:uuuu", [](U a, U b, U n) { return (a + b) << n % 32; });
  t.add("lshl_add_u64:UUuU", [](UL a, U n, UL c) { return (a << n % 8) + c; });
  t.add("mul_lo_u32:uuu mul_lo_u16:www", [](U a, U b) { return a * b; });
  t.add("mul_hi_u32:uuu", [](U a, U b) { return U(UL(a) * b >> 32); });
  t.add("mul_hi_i32:iii", [](I a, I b) { return I(L(a) * b >> 32); });
  t.add("mul_u32_u24:uuu", [](U a, U b) { return u24(a) * u24(b); });
  t.add("mul_i32_i24:iii", [](U a, U b) { return U(i24(a)) * i24(b); });
  t.add("mul_hi_u32_u24:uuu", [](U a, U b) { return U(UL(u24(a)) * u24(b) >> 32); });
  t.add("mul_hi_i32_i24:iii", [](U a, U b) { return I(L(i24(a)) * i24(b) >> 32); });
  t.add("mad_u32_u24:uuuu", [](U a, U b, U c) { return u24(a) * u24(b) + c; });
  t.add("mad_i32_i24:iiii", [](U a, U b, U c) { return U(i24(a)) * i24(b) + c; });
  t.add("mad_u16:wwww mad_legacy_u16:wwww mad_i16:ssss mad_u32_u16:uwwu mad_i32_i16:issi",
        [](U a, U b, U c) { return a * b + c; });
  t.add("min_u32:uuu min_u16:www", [](U a, U b) { return std::min(a, b); });
  t.add("max_u32:uuu max_u16:www", [](U a, U b) { return std::max(a, b); });
  t.add("min_i32:iii min_i16:sss", [](I a, I b) { return std::min(a, b); });
  t.add("max_i32:iii max_i16:sss", [](I a, I b) { return std::max(a, b); });
  t.add("min3_u32:uuuu", [](U a, U b, U c) { return std::min(std::min(a, b), c); });
  t.add("max3_u32:uuuu", [](U a, U b, U c) { return std::max(std::max(a, b), c); });
  t.add("min3_i32:iiii", [](I a, I b, I c) { return std::min(std::min(a, b), c); });
  t.add("max3_i32:iiii", [](I a, I b, I c) { return std::max(std::max(a, b), c); });
  t.add("minmax_u32:uuuu", [](U a, U b, U c) { return std::max(std::min(a, b), c); });
  t.add("maxmin_u32:uuuu", [](U a, U b, U c) { return std::min(std::max(a, b), c); });
  t.add("minmax_i32:iiii", [](I a, I b, I c) { return std::max(std::min(a, b), c); });
  t.add("maxmin_i32:iiii", [](I a, I b, I c) { return std::min(std::max(a, b), c); });
  t.add("med3_u32:uuuu med3_u16:wwww", [](U a, U b, U c) { return median(a, b, c); });
  t.add("med3_i32:iiii med3_i16:ssss", [](I a, I b, I c) { return median(a, b, c); });
  t.add("dot4_i32_i8:iuui", [](U a, U b, U c) { return dot4<true, true>(a, b, c); });
  t.add("dot4_u32_u8:uuuu", [](U a, U b, U c) { return dot4<false, false>(a, b, c); });
  t.add("dot4_i32_u8_i8:iuui", [](U a, U b, U c) { return dot4<false, true>(a, b, c); });
  t.add("dot4_i32_i8_u8:iuui", [](U a, U b, U c) { return dot4<true, false>(a, b, c); });

  addComparison<U>(t, "cmp_u32:muuu cmp_u16:mwwu");
  addComparison<I>(t, "cmp_i32:miiu cmp_i16:mssu");
  addComparison<UL>(t, "cmp_u64:mUUu");
  addComparison<L>(t, "cmp_i64:mIIu");
}

/// Adds the opcodes that have a lane mask as a second result, which the entry "NAME_carry"
/// computes. A set bit of a mask that is a source reads as -1.
void addCarryOpcodes(Table &t) {
  t.add("add_co_u32:uuu", [](U a, U b) { return a + b; });
  t.add("add_co_u32_carry:muu", [](U a, U b) { return a + b < a; });
  t.add("sub_co_u32:uuu", [](U a, U b) { return a - b; });
  t.add("sub_co_u32_carry:muu", [](U a, U b) { return a < b; });
  t.add("subrev_co_u32:uuu", [](U a, U b) { return b - a; });
  t.add("subrev_co_u32_carry:muu", [](U a, U b) { return b < a; });
  t.add("addc_co_u32:uuum", [](U a, U b, U m) { return a + b - m; });
  t.add("addc_co_u32_carry:muum", [](U a, U b, U m) { return m ? a >= ~b : a > ~b; });
  t.add("subb_co_u32:uuum", [](U a, U b, U m) { return a - b + m; });
  t.add("subb_co_u32_carry:muum", [](U a, U b, U m) { return m ? a <= b : a < b; });
  t.add("subbrev_co_u32:uuum", [](U a, U b, U m) { return b - a + m; });
  t.add("subbrev_co_u32_carry:muum", [](U a, U b, U m) { return m ? b <= a : b < a; });
  t.add("mad_u64_u32:UuuU", [](U a, U b, UL c) { return UL(a) * b + c; });
  t.add("mad_u64_u32_carry:muuU", [](U a, U b, UL c) { return UL(a) * b + c < c; });
  t.add("mad_i64_i32:IiiI", [](I a, I b, UL c) { return L(a) * b + c; });
  t.add("mad_i64_i32_carry:miiI", [](I a, I b, L c) { return __int128(a) * b + c < 0; });

  // Compilers use these opcodes only in the division sequence. Its steps are not modelled:
  // `div_fixup` returns the correctly rounded quotient directly.
  t.add("div_scale_f32:ffff", [](F a, F, F) { return a; });
  t.add("div_scale_f64:FFFF", [](D a, D, D) { return a; });
  t.add("div_scale_f32_carry:mfff div_scale_f64_carry:mFFF", [](U, U, U) { return false; });
  t.add("div_fixup_f32:ffff div_fixup_f16:hhhh", [](F, F d, F n) { return n / d; });
  t.add("div_fixup_f64:FFFF", [](D, D d, D n) { return n / d; });
}

void addFloatOpcodes(Table &t) {
  t.add("add_f32:fff add_f16:hhh", [](F a, F b) { return a + b; });
  t.add("sub_f32:fff sub_f16:hhh", [](F a, F b) { return a - b; });
  t.add("subrev_f32:fff subrev_f16:hhh", [](F a, F b) { return b - a; });
  t.add("mul_f32:fff mul_f16:hhh", [](F a, F b) { return a * b; });
  t.add("fma_f32:ffff div_fmas_f32:ffff", [](F a, F b, F c) { return std::fma(a, b, c); });
  t.add("mad_f32:ffff", [](F a, F b, F c) { return flush(flush(flush(a) * flush(b)) + flush(c)); });
  t.add("fma_f16:hhhh", [](F a, F b, F c) { return fmaOfHalves(a, b, c); });
  t.add("min_f32:fff min_f16:hhh", [](F a, F b) { return smaller(a, b); });
  t.add("max_f32:fff max_f16:hhh", [](F a, F b) { return larger(a, b); });
  t.add("min3_f32:ffff min3_f16:hhhh", [](F a, F b, F c) { return smaller(smaller(a, b), c); });
  t.add("max3_f32:ffff max3_f16:hhhh", [](F a, F b, F c) { return larger(larger(a, b), c); });
  t.add("minmax_f32:ffff", [](F a, F b, F c) { return larger(smaller(a, b), c); });
  t.add("maxmin_f32:ffff", [](F a, F b, F c) { return smaller(larger(a, b), c); });
  t.add("med3_f32:ffff", [](F a, F b, F c) {
    return std::isnan(a) || std::isnan(b) || std::isnan(c) ? smaller(smaller(a, b), c)
                                                           : median(a, b, c);
  });
  t.add("floor_f32:ff floor_f16:hh", [](F a) { return std::floor(a); });
  t.add("ceil_f32:ff ceil_f16:hh", [](F a) { return std::ceil(a); });
  t.add("trunc_f32:ff trunc_f16:hh", [](F a) { return std::trunc(a); });
  t.add("rndne_f32:ff rndne_f16:hh", [](F a) { return std::nearbyint(a); });
  t.add("fract_f32:ff", [](F a) { return std::min(a - std::floor(a), 0x1.fffffep-1F); });
  t.add("ldexp_f32:ffi", [](F a, I n) {
    return F(a * std::bit_cast<D>(UL(std::clamp(n, -500, 500) + 1023) << 52));
  });
  t.add("frexp_mant_f32:ff", [](F a) {
    int exponent = 0;
    return std::frexp(a, &exponent);
  });
  t.add("frexp_exp_i32_f32:if",
        [](F a) { return std::isfinite(a) && a != 0 ? std::ilogb(a) + 1 : 0; });
  t.add("rcp_f32:ff rcp_iflag_f32:ff rcp_f16:hh", [](F a) { return flush(1 / flush(a)); });
  t.add("sqrt_f32:ff sqrt_f16:hh", [](F a) { return std::sqrt(flush(a)); });
  t.add("rsq_f32:ff rsq_f16:hh", [](F a) { return F(1 / std::sqrt(D(flush(a)))); });
  t.add("exp_f32:ff exp_f16:hh", [](F a) { return flush(std::exp2(a)); });
  t.add("log_f32:ff log_f16:hh", [](F a) { return std::log2(flush(a)); });
  t.add("sin_f32:ff", [](F turns) { return F(std::sin(2 * std::numbers::pi * turns)); });
  t.add("cos_f32:ff", [](F turns) { return F(std::cos(2 * std::numbers::pi * turns)); });
  t.add("dot2_f32_f16:fppf", [](U a, U b, F c) { return dot2(a, b, c); });
  t.add("dot2_f32_f16_select:fppfu", [](U a, U b, F c, U halves) {
    auto select = [](U word, U bits) {
      return (word >> (bits & 1) * 16 & 0xffff) | word >> (bits & 2) * 8 << 16;
    };
    return dot2(select(a, halves), select(b, halves >> 2), c);
  });
  t.add("dot2_f32_f16_flush:fppf",
        [](U a, U b, F c) { return flush(dot2(flushHalves(a), flushHalves(b), flush(c))); });

  t.add("add_f64:FFF", [](D a, D b) { return a + b; });
  t.add("mul_f64:FFF", [](D a, D b) { return a * b; });
  t.add("fma_f64:FFFF div_fmas_f64:FFFF", [](D a, D b, D c) { return std::fma(a, b, c); });
  t.add("min_f64:FFF", [](D a, D b) { return std::fmin(a, b); });
  t.add("max_f64:FFF", [](D a, D b) { return std::fmax(a, b); });
  t.add("floor_f64:FF", [](D a) { return std::floor(a); });
  t.add("ceil_f64:FF", [](D a) { return std::ceil(a); });
  t.add("trunc_f64:FF", [](D a) { return std::trunc(a); });
  t.add("rndne_f64:FF", [](D a) { return std::nearbyint(a); });
  t.add("fract_f64:FF", [](D a) { return std::min(a - std::floor(a), 0x1.fffffffffffffp-1); });
  t.add("ldexp_f64:FFi", [](D a, I n) { return std::ldexp(a, n); });
  t.add("rcp_f64:FF", [](D a) { return 1 / a; });
  t.add("rsq_f64:FF", [](D a) { return 1 / std::sqrt(a); });

  addComparison<F>(t, "cmp_f32:mffu cmp_f16:mhhu");
  addComparison<D>(t, "cmp_f64:mFFu");
  t.add("cmp_class_f16:mhw", [](F a, U classes) { return isInClass(a, classes, 0x1p-14F); });
  t.add("cmp_class_f32:mfu", [](F a, U classes) { return isInClass(a, classes, 0x1p-126F); });
  t.add("cmp_class_f64:mFu", [](D a, U classes) { return isInClass(a, classes, 0x1p-1022); });
}

void addConversions(Table &t) {
  t.add("cvt_f32_i32:fi cvt_f16_i16:hs cvt_f16_u16:hw", [](I a) { return F(a); });
  t.add("cvt_f32_u32:fu", [](U a) { return F(a); });
  t.add("cvt_f32_ubyte0:fu", [](I a) { return F(a & 0xff); });
  t.add("cvt_f32_ubyte1:fu", [](I a) { return F(a >> 8 & 0xff); });
  t.add("cvt_f32_ubyte2:fu", [](I a) { return F(a >> 16 & 0xff); });
  t.add("cvt_f32_ubyte3:fu", [](I a) { return F(a >> 24 & 0xff); });
  t.add("cvt_hi_f32_f16:fu", [](U a) { return halfToFloat(a >> 16); });
  t.add("cvt_f32_bf16:fw", [](U a) { return a << 16; });
  t.add("cvt_i32_f32:if", [](F a) { return saturate<I>(a); });
  t.add("cvt_u32_f32:uf", [](F a) { return saturate<U>(a); });
  t.add("cvt_i16_f16:sh", [](F a) { return I(saturate<int16_t>(a)); });
  t.add("cvt_u16_f16:wh", [](F a) { return U(saturate<uint16_t>(a)); });
  t.add("cvt_f32_f64:fF", [](D a) { return F(a); });
  t.add("cvt_f64_f32:Ff", [](F a) { return D(a); });
  t.add("cvt_f64_i32:Fi", [](I a) { return D(a); });
  t.add("cvt_f64_u32:Fu", [](U a) { return D(a); });
  t.add("cvt_i32_f64:iF", [](D a) { return saturate<I>(a); });
  t.add("cvt_u32_f64:uF", [](D a) { return saturate<U>(a); });
  t.add("pack_b32_f16:uhh cvt_pk_f16_f32:uff",
        [](F a, F b) { return floatToHalf(a) | floatToHalf(b) << 16; });
  t.add("cvt_pk_rtz_f16_f32:uff",
        [](F a, F b) { return halfTowardZero(a) | halfTowardZero(b) << 16; });
  t.add("cvt_pk_bf16_f32:uff", [](F a, F b) { return roundToBfloat(a) | roundToBfloat(b) << 16; });
}

Table makeTable() {
  Table table;
  addBitOpcodes(table);
  addIntegerOpcodes(table);
  addCarryOpcodes(table);
  addFloatOpcodes(table);
  addConversions(table);
  return table;
}

} // namespace

const VectorOpcode *findVectorOpcode(std::string_view name) {
  static const Table table = makeTable();
  return table.find(name);
}

} // namespace ds4::sim

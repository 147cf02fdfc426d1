// Tests how the self-test decodes and compares rows in each encoding.
#include "runtime/selftest/RowError.h"
#include "runtime/core/executor/PlanRunner.h"

#include <gmock/gmock.h>

#include <cmath>

namespace ds4 {
namespace {

using fb::Encoding;

template <class T>
RowError compare(Encoding encoding, uint32_t width, uint64_t rowBytes, const std::vector<T> &actual,
                 const std::vector<T> &expected, uint32_t halves = 0) {
  fb::ArgumentT argument;
  argument.encoding = encoding;
  argument.width = width;
  argument.row_bytes = rowBytes;
  argument.halves = halves;
  return compareRows(argument, bytesToWrite(std::span(actual)), bytesToWrite(std::span(expected)));
}

RowError compareFloats(const std::vector<float> &actual, const std::vector<float> &expected) {
  return compare(Encoding::F32, 2, 8, actual, expected);
}

TEST(RowError, ALargeRowDoesNotHideASmallOne) {
  RowError error = compareFloats({3000, 4001, 3, 5}, {3000, 4000, 3, 4});
  EXPECT_DOUBLE_EQ(error.worst, 0.2);
  EXPECT_EQ(error.row, 1);
  EXPECT_FALSE(error.isBlank || error.hasNan);
}

TEST(RowError, NanAndStrayValuesAreInfinitelyWrong) {
  EXPECT_EQ(compareFloats({NAN, 1}, {1, 1}).worst, INFINITY);
  EXPECT_EQ(compareFloats({1, 1}, {-INFINITY, 1}).worst, INFINITY);
  EXPECT_EQ(compareFloats({0, 1e-30F}, {0, 0}).worst, INFINITY);
  EXPECT_EQ(compareFloats({-INFINITY, 3}, {-INFINITY, 2}).worst, 0.5);
  EXPECT_EQ(compare<int>(Encoding::I32, 1, 4, {100'001}, {100'000}).worst, INFINITY);
}

TEST(RowError, ZerosAndNanTellNothing) {
  EXPECT_TRUE(compareFloats({0, 0}, {0, 0}).isBlank);
  EXPECT_TRUE(compareFloats({1, 1}, {1, NAN}).hasNan);
  EXPECT_FALSE(compare<int>(Encoding::I32, 1, 4, {0}, {0}).isBlank);
}

TEST(RowError, HalvesAreDecoded) {
  // The actual and expected values are -3 and 4, and then the subnormals 3 * 2^-24 and 2 * 2^-24.
  EXPECT_EQ(compare<uint16_t>(Encoding::F16, 1, 2, {0xc200}, {0x4400}).worst, 1.75);
  EXPECT_EQ(compare<uint16_t>(Encoding::F16, 1, 2, {3}, {2}).worst, 0.5);
}

TEST(RowError, AHalfRowIsScaled) {
  struct HalfRow {
    uint16_t values[64];
    float scale;
    char unused[124];
  };
  auto error = [](HalfRow actual) {
    return compare<HalfRow>(Encoding::HalfRow, 40, 256, {actual}, {{{0x3c00}, 4}}).worst;
  };
  EXPECT_EQ(error({{0x4000}, 2, "anything"}), 0);
  EXPECT_EQ(error({{0x3c00}, 5}), 0.25);
  EXPECT_EQ(error({{0xbc00}, -4}), INFINITY);
}

TEST(RowError, AByteRowIsScaledAndItsSumsCount) {
  struct Group {
    int8_t codes[32];
    float scale, sums[3];
  };
  auto error = [](Group actual) {
    return compare<Group>(Encoding::ByteRow, 32, 48, {actual}, {{{-2, 2}, 1, {0, 2, -2}}}).worst;
  };
  EXPECT_EQ(error({{-4, 4}, 0.5, {0, 2, -2}}), 0);
  EXPECT_EQ(error({{-2, 2}, 1, {0, 2, -1}}), 0.25);
}

TEST(RowError, InterleavedRowsAreSeparated) {
  // Sixteen rows have two groups each. A group of 8 rows is 8 x 32 codes, then 8 x 16 bytes of
  // floats.
  std::vector<uint8_t> bytes(16 * 2 * 48);
  constexpr size_t kSecondGroupOfRow8 = 3 * 384;
  bytes[kSecondGroupOfRow8 + 32 + 5] = 7;
  bytes[kSecondGroupOfRow8 + 256 + 16 + 2] = 9;
  std::vector<uint8_t> expected(10 * 2 * 48);
  expected[9 * 96 + 48 + 5] = 7;
  expected[9 * 96 + 48 + 32 + 2] = 9;
  EXPECT_EQ(separateRows({.width = 64, .row_bytes = 96}, bytes, 10), expected);
}

// The 8-bit and 4-bit floats below are the OCP Microscaling Formats' E4M3 and E2M1, and an exponent
// of 127 is a scale of 1.

/// A row of 128 values, of which the last 16 are f16.
struct alignas(16) Fp8Row {
  uint8_t firstSpan[64], secondSpan[48];
  uint16_t halves[16];
  uint8_t exponents[2] = {127, 127};
};

double fp8Error(const Fp8Row &actual, const Fp8Row &expected) {
  return compare<Fp8Row>(Encoding::Fp8Row, 128, 160, {{}, actual}, {{}, expected}, 16).worst;
}

TEST(RowError, Fp8CodesAreDecoded) {
  // The actual and expected values are -3 and 4, 448 and 1, and the subnormal 2^-9 and 2^-6.
  EXPECT_EQ(fp8Error({{0xc4}}, {{0x48}}), 1.75);
  EXPECT_EQ(fp8Error({{0x7e}}, {{0x38}}), 447);
  EXPECT_EQ(fp8Error({{0x01}}, {{0x08}}), 0.875);
}

TEST(RowError, AnFp8RowHasAScaleForEachSpanAndNoneForItsHalves) {
  // The row holds 1, 2 and an f16 of 2, so its L2 norm is 3.
  Fp8Row expected = {{0x38}, {0x40}, {0x4000}};
  EXPECT_EQ(fp8Error({{0x40}, {0x38}, {0x4000}, {126, 128}}, expected), 0);
  EXPECT_EQ(fp8Error({{0x38}, {0x40}, {0x4500}}, expected), 1);
  EXPECT_EQ(fp8Error({{0x38}, {0x40}, {0x4000}, {127, 255}}, expected), INFINITY);
}

struct Fp4Row {
  uint32_t firstSpan[4], secondSpan[4];
  uint8_t exponents[4] = {127, 127};
};

double fp4Error(const Fp4Row &actual, const Fp4Row &expected) {
  return compare<Fp4Row>(Encoding::Fp4Row, 64, 36, {actual}, {expected}).worst;
}

TEST(RowError, Fp4CodesAreDecodedAndScaled) {
  // The actual and expected values are -6 and 2, and then 0.5 and 4 in a byte's upper four bits.
  EXPECT_EQ(fp4Error({{0xf}}, {{0x4}}), 4);
  EXPECT_EQ(fp4Error({{0x10}}, {{0x60}}), 0.875);
  // The actual values 1 and 1.5 * 4 equal the expected 1 and 6.
  EXPECT_EQ(fp4Error({{0x2}, {0x3}, {127, 129}}, {{0x2}, {0x7}}), 0);
}

TEST(RowError, QuantizedCodesAreBiasedAndScaledByHalves) {
  struct Q4Row {
    uint32_t firstSpan[4], secondSpan[4];
    uint16_t scales[2];
  };
  constexpr uint32_t kZeros = 0x88888888;
  auto row = [](uint32_t word, uint16_t scale) {
    return Q4Row{{kZeros, kZeros, kZeros, kZeros}, {word, kZeros, kZeros, kZeros}, {0x3c00, scale}};
  };
  auto error = [](const Q4Row &actual, const Q4Row &expected) {
    return compare<Q4Row>(Encoding::Q4Row, 64, 36, {actual}, {expected}).worst;
  };
  // The actual value is -8 * -0.5. The expected one is 2 * 2, and then 7 * 2.
  EXPECT_EQ(error(row(0x88888808, 0xb800), row(0x888888a8, 0x4000)), 0);
  EXPECT_DOUBLE_EQ(error(row(0x88888808, 0xb800), row(0x888888f8, 0x4000)), 10.0 / 14);
}

TEST(RowError, OneValueOfAScaledRowMayRoundTheOtherWay) {
  // The row holds four values of 4, whose neighbouring codes are 3 and 6.
  Fp4Row fours = {{0x6666}};
  EXPECT_EQ(fp4Error({{0x6766}}, fours), 0);
  EXPECT_EQ(fp4Error({{0x6566}}, fours), 0);
  EXPECT_EQ(fp4Error({{0x6776}}, fours), 0.25);
  EXPECT_EQ(fp4Error({{0x6466}}, fours), 0.25);
  EXPECT_EQ(fp8Error({{0x39}}, {{0x38}}), 0);
}

} // namespace
} // namespace ds4

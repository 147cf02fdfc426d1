#include "runtime/engine/RowError.h"
#include "runtime/engine/Executor.h"

#include <gmock/gmock.h>

#include <cmath>

namespace ds4 {
namespace {

using fb::Encoding;

template <class T>
RowError compare(Encoding encoding, uint32_t width, uint64_t rowBytes, const std::vector<T> &actual,
                 const std::vector<T> &expected) {
  fb::ArgumentT argument;
  argument.encoding = encoding;
  argument.width = width;
  argument.row_bytes = rowBytes;
  return compareRows(argument, bytesToWrite(std::span(actual)), bytesToWrite(std::span(expected)));
}

RowError compareFloats(const std::vector<float> &actual, const std::vector<float> &expected) {
  return compare(Encoding::F32, 2, 8, actual, expected);
}

TEST(RowError, ALargeRowDoesNotHideASmallOne) {
  RowError error = compareFloats({3000, 4001, 3, 5}, {3000, 4000, 3, 4});
  EXPECT_DOUBLE_EQ(error.worst, 0.2);
  EXPECT_EQ(error.row, 1);
  EXPECT_TRUE(error.isTelling);
}

TEST(RowError, NanAndStrayValuesAreInfinitelyWrong) {
  EXPECT_EQ(compareFloats({NAN, 1}, {1, 1}).worst, INFINITY);
  EXPECT_EQ(compareFloats({1, 1}, {-INFINITY, 1}).worst, INFINITY);
  EXPECT_EQ(compareFloats({0, 1e-30F}, {0, 0}).worst, INFINITY);
  EXPECT_EQ(compareFloats({-INFINITY, 3}, {-INFINITY, 2}).worst, 0.5);
  EXPECT_EQ(compare<int>(Encoding::I32, 1, 4, {100'001}, {100'000}).worst, INFINITY);
}

TEST(RowError, ZerosAndNanTellNothing) {
  EXPECT_FALSE(compareFloats({0, 0}, {0, 0}).isTelling);
  EXPECT_FALSE(compareFloats({1, 1}, {1, NAN}).isTelling);
  EXPECT_TRUE(compare<int>(Encoding::I32, 1, 4, {0}, {0}).isTelling);
}

TEST(RowError, HalvesAreDecoded) {
  // -3 against 4, and the subnormals 3 and 2 times 2^-24.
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

} // namespace
} // namespace ds4

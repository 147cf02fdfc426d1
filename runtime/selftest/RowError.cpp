#include "runtime/selftest/RowError.h"

#include "runtime/support/Size.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace ds4 {
namespace {

using layout::ByteGroup;
using layout::kPackedPadding;
using layout::ScaledRow;

template <class T>
T load(const uint8_t *bytes, uint64_t index = 0) {
  T value;
  std::memcpy(&value, bytes + index * sizeof value, sizeof value);
  return value;
}

double fromHalf(uint16_t bits) {
  int exponent = bits >> 10 & 31;
  int fraction = bits & 1023;
  double magnitude = std::ldexp(exponent ? fraction + 1024 : fraction, std::max(exponent, 1) - 25);
  if (exponent == 31)
    magnitude = fraction ? NAN : INFINITY;
  return bits >> 15 ? -magnitude : magnitude;
}

struct DecodedValue {
  double value;
  /// The distance to the next representable value away from zero.
  double step;
};

/// Decodes the value at `index` of a `ScaledRow`, whose codes are integers, 8-bit floats (E4M3) or
/// 4-bit floats (E2M1).
DecodedValue codeAt(const ScaledRow &layout, const uint8_t *row, uint64_t index) {
  auto [fractionBits, bias] = layout.codeBits == 8 ? std::pair(3, 7) : std::pair(1, 1);
  uint64_t bit = index * layout.codeBits;
  int code = row[bit / 8] >> bit % 8;
  int signBit = 1 << (layout.codeBits - 1);
  if (layout.hasIntegers) {
    double scale = fromHalf(load<uint16_t>(row + layout.scalesOffset(), index / layout.span()));
    return {(code % (2 * signBit) - signBit) * scale, std::abs(scale)};
  }
  // The scale is an E8M0 number: a biased exponent, with one code for NaN.
  constexpr int kScaleBias = 127, kScaleNan = 255;
  int scale = row[layout.scalesOffset() + index / layout.span()];
  int leadingOne = 1 << fractionBits;
  int exponent = code % signBit / leadingOne;
  int significand = code % leadingOne + (exponent ? leadingOne : 0);
  int stepExponent = std::max(exponent, 1) - bias - fractionBits + scale - kScaleBias;
  double step = scale == kScaleNan ? NAN : std::ldexp(1.0, stepExponent);
  return {significand * (code & signBit ? -step : step), step};
}

/// Returns the number of values in a row. It includes the padding, since matmuls read that too.
uint64_t valueCount(const fb::ArgumentT &argument) {
  bool isPadded =
      argument.encoding == fb::Encoding::FloatRow || argument.encoding == fb::Encoding::HalfRow;
  return roundUp<uint64_t>(argument.width, isPadded ? kPackedPadding : 1);
}

void decode(const fb::ArgumentT &argument, const uint8_t *row, std::vector<double> &values) {
  uint64_t count = valueCount(argument);
  auto each = [&](auto valueAt) {
    for (uint64_t i = 0; i < count; ++i)
      values.push_back(valueAt(i));
  };
  values.clear();
  switch (argument.encoding) {
  case fb::Encoding::Opaque:
    return;
  case fb::Encoding::F32:
  case fb::Encoding::FloatRow:
    return each([&](uint64_t i) { return load<float>(row, i); });
  case fb::Encoding::I32:
    return each([&](uint64_t i) { return load<int32_t>(row, i); });
  case fb::Encoding::F16:
    return each([&](uint64_t i) { return fromHalf(load<uint16_t>(row, i)); });
  case fb::Encoding::HalfRow:
    return each([&, scale = load<float>(row + count * sizeof(uint16_t))](uint64_t i) {
      // No correct kernel writes a negative scale, even with negated values, so it counts as NaN.
      return scale < 0 ? NAN : fromHalf(load<uint16_t>(row, i)) * scale;
    });
  case fb::Encoding::Fp8Row:
  case fb::Encoding::Fp4Row:
  case fb::Encoding::Q8Row:
  case fb::Encoding::Q4Row:
    return each([&, layout = scaledRowOf(argument)](uint64_t i) {
      return i < layout.codes()
                 ? codeAt(layout, row, i).value
                 : fromHalf(load<uint16_t>(row + layout.halvesOffset(), i - layout.codes()));
    });
  case fb::Encoding::ByteRow:
  case fb::Encoding::InterleavedByteRow:
    for (uint64_t i = 0; i < count / ByteGroup::kValues; ++i) {
      auto group = load<ByteGroup>(row, i);
      for (int8_t code : std::bit_cast<std::array<int8_t, ByteGroup::kValues>>(group.codes))
        values.push_back(double{group.scale} * code);
      values.insert(values.end(), {group.sum, group.halfSums[0], group.halfSums[1]});
    }
  }
}

/// Replaces the row's first value that is one code away from the expected value with the expected
/// value. The last bit of an f32 can tip a value to the next code, which is up to 1.5 times as
/// large. A general tolerance that wide would also pass a kernel that rounds every value wrongly.
void forgiveOneRounding(const ScaledRow &layout, const uint8_t *actual, const uint8_t *expected,
                        std::span<double> values) {
  for (uint64_t i = 0; i < layout.codes(); ++i) {
    DecodedValue got = codeAt(layout, actual, i), wanted = codeAt(layout, expected, i);
    if (std::abs(got.value - wanted.value) == std::min(got.step, wanted.step)) {
      values[i] = wanted.value;
      return;
    }
  }
}

double relativeError(std::span<const double> actual, std::span<const double> expected) {
  double difference = 0;
  double magnitude = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    // Equal infinities agree. They are skipped, since they would hide errors in the rest of the
    // row.
    if (actual[i] == expected[i] && std::isinf(expected[i]))
      continue;
    difference += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    magnitude += expected[i] * expected[i];
  }
  double error = difference == 0 ? 0 : std::sqrt(difference / magnitude);
  return std::isnan(error) ? INFINITY : error;
}

} // namespace

layout::ScaledRow scaledRowOf(const fb::ArgumentT &argument) {
  bool hasBytes =
      argument.encoding == fb::Encoding::Fp8Row || argument.encoding == fb::Encoding::Q8Row;
  return {.hasIntegers = isQuantized(argument),
          .codeBits = hasBytes ? 8U : 4U,
          .width = argument.width,
          .halves = argument.halves};
}

uint64_t encodedBytes(const fb::ArgumentT &argument) {
  uint64_t count = valueCount(argument);
  switch (argument.encoding) {
  case fb::Encoding::Opaque:
    break;
  case fb::Encoding::F32:
  case fb::Encoding::FloatRow:
  case fb::Encoding::I32:
    return count * sizeof(float);
  case fb::Encoding::F16:
    return count * sizeof(uint16_t);
  case fb::Encoding::HalfRow:
    return count * sizeof(uint16_t) + sizeof(float);
  case fb::Encoding::ByteRow:
  case fb::Encoding::InterleavedByteRow:
    return count / ByteGroup::kValues * sizeof(ByteGroup);
  case fb::Encoding::Fp8Row:
  case fb::Encoding::Fp4Row:
  case fb::Encoding::Q8Row:
  case fb::Encoding::Q4Row:
    return scaledRowOf(argument).usedBytes();
  }
  return 0;
}

std::vector<uint8_t> separateRows(const fb::ArgumentT &argument, std::span<const uint8_t> bytes,
                                  uint64_t rows) {
  using layout::InterleavedGroups;
  constexpr uint64_t kRows = InterleavedGroups::kRows;
  uint64_t groups = argument.row_bytes / sizeof(ByteGroup);
  rows = std::min(rows, bytes.size() / argument.row_bytes / kRows * kRows);
  std::vector<uint8_t> separate(rows * argument.row_bytes);
  for (uint64_t row = 0; row < rows; ++row) {
    for (uint64_t group = 0; group < groups; ++group) {
      auto together = load<InterleavedGroups>(bytes.data(), row / kRows * groups + group);
      uint8_t *to = &separate[row * argument.row_bytes + group * sizeof(ByteGroup)];
      std::memcpy(to, together.codes[row % kRows], sizeof together.codes[0]);
      std::memcpy(to + offsetof(ByteGroup, scale), together.factors[row % kRows],
                  sizeof together.factors[0]);
    }
  }
  return separate;
}

RowError compareRows(const fb::ArgumentT &argument, std::span<const uint8_t> actual,
                     std::span<const uint8_t> expected) {
  bool isInteger = argument.encoding == fb::Encoding::I32;
  RowError result = {.isBlank = !isInteger};
  std::vector<double> got, wanted;
  uint64_t stride = argument.row_bytes;
  for (uint64_t row = 0; row < expected.size() / stride; ++row) {
    decode(argument, &actual[row * stride], got);
    decode(argument, &expected[row * stride], wanted);
    if (isScaled(argument))
      forgiveOneRounding(scaledRowOf(argument), &actual[row * stride], &expected[row * stride],
                         got);
    result.hasNan |= std::ranges::any_of(wanted, [](double value) { return std::isnan(value); });
    result.isBlank &= std::ranges::all_of(wanted, [](double value) { return value == 0; });
    double error = isInteger && got != wanted ? INFINITY : relativeError(got, wanted);
    if (error > result.worst) {
      result.worst = error;
      result.row = row;
    }
  }
  return result;
}

} // namespace ds4

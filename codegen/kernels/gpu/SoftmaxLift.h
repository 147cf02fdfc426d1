// Softmax weights are at most 1, and those of a long context are mostly far smaller. As f16, one
// below 2^-14 would be subnormal: it would lose bits, and gfx90a's matrix unit would take it for
// zero. So every attention kernel *lifts* its weights by a power of two before it rounds them to
// f16, and divides its sums by that at the end.
#pragma once

namespace ds4 {

constexpr float kLiftBits = 14;

/// The factor for weights that become `Element`s.
template <class Element>
constexpr float kLift = kSame<Element, f16> ? 1 << u32(kLiftBits) : 1;

} // namespace ds4

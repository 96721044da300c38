// Compares two values element by element. The constants follow from one requirement: a fault of 0.1%, about 2^-10, must
// show in any element.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "interpreter/verify/compare/comparand.h"

namespace spmdrun::verification {

// The largest relative error, by norm, of a verified output, whatever explains it. This is a policy, not a bound.
constexpr double kMaxError = 0.1;
// A tolerance is this many times the most that noise moved a value, since a few samples underestimate the extreme. It
// is empirical; tools/soundness measures the false alarms and missed faults that result.
constexpr double kNoiseMargin = 4;
// Noise is 512 times f64's rounding, so it moves a value that cancels to zero much further than the two sides differ.
// Under chaos both saturate, and the ratio is about 1. This lies between the two.
constexpr double kNoisePerCancelledGap = 8;

// Evaluations of one side with noise in place of rounding.
struct NoiseSamples {
  Comparand exact;
  std::vector<Comparand> copies;
  double weight = 1;  // multiplies their movement; under 1 where the noise was amplified
};

// Like allclose(), with an absolute tolerance that mostly comes from the data. An element may be off by the sum of
// `relative` times itself, `absolute`, `typical` times the lower quartile of its cluster of magnitudes, and
// kNoiseMargin times the most that noise moved it. Integers get only the last.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  double typical = 0;
  double max_typical = INFINITY;  // caps the `typical` term, relative to the element
  int digits = 0;                 // if the wanted values were rounded to so many, half of the last is allowed too
  bool nan_equals_nan = false;
  std::vector<NoiseSamples> noise;
};

// What two evaluations in f64 may differ by with no noise to justify it: 8,192 roundoffs, and never much more than a
// thousandth of the fault that must show.
inline Tolerance tight_in_f64() { return {.relative = 0x1p-40, .typical = 0x1p-40, .max_typical = 0x1p-20}; }
// Likewise for a run in f32: 512 roundoffs, or 1/32 of that fault.
inline Tolerance tight_in_f32() { return {.relative = 0x1p-15, .typical = 0x1p-15}; }

struct Disagreement {
  bool shapes_differ = false;
  size_t replica = 0;  // of the worst element
  int64_t element = 0;
  // For each replica, which elements are off; empty if none is.
  std::vector<std::vector<bool>> off;
};

std::optional<Disagreement> disagreement(const Comparand& got, const Comparand& want, const Tolerance& tolerance);

// Whether two evaluations in f64 of the same shape are far closer than f32 can tell by norm, and so close in each
// element that no fault of 0.1% could hide there. Among millions of sums, some cancel too much to be tightly equal.
bool is_resolved(const Comparand& got, const Comparand& want);

// Differences that noise explains, but behind which a fault of 0.1% could hide.
struct Unresolved {
  Disagreement elements;
  bool are_near_ties = false;  // all of them are, but they make up too much of the tensor
};

// For two evaluations in f64 that have no disagreement. An element is resolved if it is much closer than 0.1%, if it
// cancels to about zero and noise moves it by at most `max_cancellation_noise`, or if it is at a near-tie: a noisy copy
// of one side has the other side's value.
std::optional<Unresolved> unresolved(const Comparand& got, const Comparand& want, const Tolerance& tolerance,
                                     double max_cancellation_noise);

// Masks are huge elements that stand apart from the rest, such as an attention mask of -1e30. They would swamp a norm.
bool has_masks(const Comparand& side);
// `side`, with zeros where `want` has masks. The two have the same shapes.
Comparand without_masks(const Comparand& side, const Comparand& want);

}  // namespace spmdrun::verification

// Compares two sides element by element.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "interpreter/verify/compare/side.h"

namespace spmdrun::verification {

// How far a run's output may be from what it should be, by norm, whatever explains the difference.
constexpr double kMaxError = 0.1;

// Evaluations of one side with noise in place of rounding.
struct NoiseSamples {
  Side exact;
  std::vector<Side> copies;
  double weight = 1;  // of their movement; under 1 where the noise was amplified
};

// An element may be off by `relative` of itself, by `typical` of the small elements in its cluster of magnitudes, and
// by a few times the most that noise moved it. Integers get only the last.
struct Tolerance {
  double relative = 0;
  double typical = 0;
  double max_typical = INFINITY;  // what `typical` may come to, relative to the element
  int digits = 0;                 // if the wanted values were rounded to so many, half of the last is allowed too
  bool nan_equals_nan = false;
  std::vector<NoiseSamples> wobbles;
};

// What two evaluations in f64 may differ by without further ado.
inline Tolerance tight_in_f64() { return {.relative = 0x1p-40, .typical = 0x1p-40, .max_typical = 0x1p-20}; }
// Likewise for a run in f32. A large one that is this close to the reference needs no audit.
inline Tolerance tight_in_f32() { return {.relative = 0x1p-15, .typical = 0x1p-15}; }

struct Disagreement {
  bool shapes_differ = false;
  size_t replica = 0;  // the worst
  int64_t element = 0;
  // For each replica, which elements are off; empty if none is.
  std::vector<std::vector<bool>> off;
};

std::optional<Disagreement> disagreement(const Side& got, const Side& want, const Tolerance& tolerance);

// Differences that noise explains, but behind which a fault of 0.1% could hide.
struct Unresolved {
  Disagreement elements;
  bool are_near_ties = false;  // all of them are, but they make up too much of the tensor
};

// For two evaluations in f64 that have no disagreement. An element is resolved if it is much closer than 0.1%, if it
// cancels to about zero and noise moves it by at most `max_residue`, or if it is at a near-tie: a noisy copy of one
// side has the other side's value.
std::optional<Unresolved> unresolved(const Side& got, const Side& want, const Tolerance& tolerance, double max_residue);

}  // namespace spmdrun::verification

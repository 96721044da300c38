// Compares two sides element by element.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "interpreter/verify/compare/side.h"

namespace spmdrun::verification {

// Evaluations of one side with noise in place of rounding.
struct Wobble {
  Side exact;
  std::vector<Side> copies;
  double weight = 1;  // of their movement; under 1 where the noise was amplified
};

// An element may be off by `relative` of itself, by `typical` of the tensor's small elements, and by a few times the
// most that noise moved it. Integers get only the last.
struct Leeway {
  double relative = 0;
  double typical = 0;
  bool nan_equals_nan = false;
  std::vector<Wobble> wobbles;
};

// What two evaluations in f64 may differ by without further ado.
inline Leeway tight_in_f64() { return {0x1p-40, 0x1p-40}; }
// Likewise for a run in f32. A large one that is this close to the reference needs no audit.
inline Leeway tight_in_f32() { return {0x1p-15, 0x1p-15}; }

struct Disagreement {
  bool shapes_differ = false;
  size_t replica = 0;  // the worst
  int64_t element = 0;
  // For each replica, which elements are off; empty if none is.
  std::vector<std::vector<bool>> off;
};

std::optional<Disagreement> disagreement(const Side& got, const Side& want, const Leeway& leeway);

}  // namespace spmdrun::verification

// What a slice `start:stop:step` takes.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/ir/builder.h"

namespace spmdrun {

struct SliceRange {
  int64_t first = 0;
  int64_t count = 0;
};

// Python's slice.indices(size). The step is not 0.
SliceRange clamp_slice(std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step, int64_t size);

// stop - start, for bounds that depend on the indices of loops, if that is the same in every iteration and both bounds
// provably stay within 0 and `size`, so that nothing is clamped.
std::optional<Extent> constant_length(const ValueRef& start, const ValueRef& stop, const Extent& size);

}  // namespace spmdrun

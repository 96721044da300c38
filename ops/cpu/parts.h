// Many kernels are a row of equal parts that do not depend on one another. A part gives the same bits alone as in the
// whole.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/ir/kernels.h"

namespace spmdrun::cpu {

// 1 for a kernel that is not to be cut. That includes any which may fault.
int64_t part_count(const Kernel& kernel);

// The kernel that computes parts [first, first + count).
Kernel some_parts(const Kernel& kernel, int64_t first, int64_t count);

// Part j reads, or writes, within the `extent` bytes from start + j * step.
struct Reach {
  int64_t start = 0;
  int64_t step = 0;
  int64_t extent = 0;
  bool writes = false;

  int64_t end(int64_t parts) const { return start + (parts - 1) * step + extent; }
  // If `parts` neighbours count as one.
  Reach by(int64_t parts) const { return {start, step * parts, end(parts) - start, writes}; }
};
std::vector<Reach> reaches_of(const Kernel& kernel);

}  // namespace spmdrun::cpu

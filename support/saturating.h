// Arithmetic on counts that stops at the largest, so that an absurd program reads as too big and never as small.
#pragma once

#include <cstdint>
#include <vector>

namespace spmdrun {

constexpr int64_t kSaturated = INT64_MAX;

inline int64_t saturating_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? kSaturated : sum;
}

inline int64_t saturating_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kSaturated : product;
}

inline int64_t saturating_count(const std::vector<int64_t>& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count = saturating_multiply(count, size);
  return count;
}

}  // namespace spmdrun

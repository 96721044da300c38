#pragma once

#include <cstdint>
#include <string_view>

namespace spmdrun {

// Random numbers that can be had in any order: each is a hash of the stream's key and its own index.
class RandomStream {
 public:
  RandomStream(uint64_t seed, std::string_view name, int draw);

  // In [0, 1).
  double uniform(int64_t index) const;
  // In [0, bound).
  uint64_t below(int64_t index, uint64_t bound) const;
  // Standard normals, for `count` indices from `first`.
  void normals(int64_t first, int64_t count, double* values) const;

 private:
  uint64_t bits(int64_t index) const;

  uint64_t key_;
};

}  // namespace spmdrun

// SplitMix64 (Steele, Lea and Flood, "Fast splittable pseudorandom number generators", 2014).
#pragma once

#include <cstdint>

namespace spmdrun {

// A generator adds this to its state, and returns splitmix64() of the sum.
constexpr uint64_t kSplitMix64Gamma = 0x9e3779b97f4a7c15;

constexpr uint64_t splitmix64(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace spmdrun

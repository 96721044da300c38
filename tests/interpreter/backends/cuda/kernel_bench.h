#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "tests/interpreter/backends/cuda/one_gpu.h"

namespace spmdrun {

// Runs a kernel on the CUDA back end and on the CPU, each in a copy of the same memory, and compares all of it.
class KernelBench {
 public:
  // A tensor's place in that memory. It has its element's alignment and no more.
  struct Region {
    DType dtype = DType::kF32;
    size_t offset = 0;
    int64_t count = 0;
  };
  // Where the memory starts.
  struct Base {
    std::byte* start = nullptr;
    void* operator()(const Region& region) const { return start + region.offset; }
    int64_t* integers(const Region& region) const { return static_cast<int64_t*>((*this)(region)); }
  };

  explicit KernelBench(size_t scratch_bytes = cuda::kScratchBytes) : gpu_(scratch_bytes) {}

  Region tensor(DType dtype, const std::vector<double>& values);
  // Whole numbers in [low, high), each divided by `divisor`.
  Region random(DType dtype, int64_t count, int low, int high, double divisor = 1);
  Region result(DType dtype, int64_t count);

  // Floats in `out` may differ by `roundings` of their arithmetic, relative to their size or to `floor`, and then by
  // one of their own type. A second run must give the same bits. Afterwards all regions are forgotten.
  void compare(const std::function<Kernel(Base)>& make, const Region& out, double roundings = 0, double floor = 0);

  // What the last comparison's kernel reported, on both sides.
  KernelFault::Kind fault() const { return fault_; }

 private:
  OneGpu gpu_;
  std::vector<std::byte> memory_;
  std::mt19937 generator_;
  KernelFault::Kind fault_ = KernelFault::kNone;
};

}  // namespace spmdrun

// Writes a FusedComputation as CUDA C++, for NVRTC.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ops/cuda/launches.h"
#include "ops/ir/kernels.h"

namespace spmdrun::cuda {

constexpr const char* kGeneratedKernelName = "fused";

// The value of each parameter of a generated kernel, in the low bytes.
using GeneratedArguments = std::vector<uint64_t>;

struct FusedSource {
  struct Number {
    int argument = 0;
    DType arithmetic = DType::kF32;
  };

  std::string text;
  Grid grid;
  // Whether it calls the maths library, whose last bits may differ between versions of CUDA.
  bool uses_maths_library = false;
  // The kernel's parameters are the inputs, the outputs and these numbers.
  std::vector<Number> numbers;
  std::vector<int> input_alignments;  // in bytes
  std::vector<int> output_alignments;

  // Whether the kernel's tensors are as aligned as the text takes them to be.
  bool suits(const FusedKernel& kernel) const;
  GeneratedArguments arguments_for(const FusedKernel& kernel) const;
};

// `wide` allows wide loads and stores, which change no result. `shared_bytes` is the most that a block may have.
FusedSource generate_source(const FusedComputation& computation, bool wide, int shared_bytes);

// The path and the text of each of the project's headers that a source includes.
std::vector<std::pair<std::string_view, std::string_view>> nvrtc_headers();
// Those include these, which can be empty, since nvrtc_prelude.cuh stands for them.
inline constexpr std::array kStandardHeaders = {"array",   "bit",      "cfloat",      "cmath", "cstdint",
                                                "cstring", "optional", "string_view", "tuple", "type_traits"};

}  // namespace spmdrun::cuda

// Tests that include this are linked twice: with the stand-in, and for tools/gpu_check with the real libraries.
#pragma once

#include <chrono>
#include <cstdlib>
#include <functional>
#include <initializer_list>

#include "interpreter/backends/cuda/cuda_backend.h"

namespace spmdrun {

// Runs `test` with each number of pretend GPUs, then checks that it misused and leaked nothing. With the real
// libraries, runs it once on the GPUs that there are.
void on_each_machine(std::initializer_list<int> pretend_gpus, const std::function<void()>& test);

// Sets SPMDRUN_GPU_OFF for the back ends that are opened while it lasts.
struct FeaturesOff {
  explicit FeaturesOff(const char* names) { setenv("SPMDRUN_GPU_OFF", names, 1); }
  ~FeaturesOff() { unsetenv("SPMDRUN_GPU_OFF"); }
  FeaturesOff(const FeaturesOff&) = delete;
  FeaturesOff& operator=(const FeaturesOff&) = delete;
};

inline std::unique_ptr<Backend> open_cuda_backend(const Mesh& mesh) { return CudaContext().open(mesh); }
inline Mesh line_of(int ranks) { return Mesh({{"world", ranks}}); }
inline Deadline in_a_minute() { return Deadline::clock::now() + std::chrono::minutes(1); }

}  // namespace spmdrun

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

// Sets a variable of the environment for the back ends that are opened while it lasts.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  ~ScopedVariable() { unsetenv(name_); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
};

struct FeaturesOff : ScopedVariable {
  explicit FeaturesOff(const char* names) : ScopedVariable("SPMDRUN_GPU_OFF", names) {}
};

struct AlwaysGenerating : ScopedVariable {
  AlwaysGenerating() : ScopedVariable("SPMDRUN_GPU_GENERATE", "always") {}
};

inline std::unique_ptr<Backend> open_cuda_backend(const Mesh& mesh) { return CudaContext().open(mesh); }
inline Mesh line_of(int ranks) { return Mesh({{"world", ranks}}); }
inline Deadline in_a_minute() { return Deadline::clock::now() + std::chrono::minutes(1); }

}  // namespace spmdrun

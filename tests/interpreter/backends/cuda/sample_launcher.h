#pragma once

#include <array>
#include <type_traits>
#include <vector>

#include "interpreter/backends/cuda/memory.h"
#include "interpreter/backends/cuda/stream.h"
#include "tests/interpreter/backends/cuda/machines.h"

namespace spmdrun {

// Runs the kernels of sample_kernels.h on GPU 0.
class SampleLauncher {
 public:
  struct Shape {
    dim3 grid;
    dim3 block;
    size_t shared_bytes = 0;
  };

  template <class T>
  T* upload(const std::vector<T>& values) {
    std::byte* memory = memory_.allocate(values.size() * sizeof(T));
    stream_.transfer(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice, in_a_minute());
    return reinterpret_cast<T*>(memory);
  }

  template <class T>
  std::vector<T> download(const T* memory, size_t count) {
    std::vector<T> values(count);
    stream_.transfer(values.data(), memory, count * sizeof(T), cudaMemcpyDeviceToHost, in_a_minute());
    return values;
  }

  // Waits for it, and throws a Failure if it faults.
  template <class... Parameters>
  void run(void (*kernel)(Parameters...), const Shape& shape, std::type_identity_t<Parameters>... arguments) {
    std::array<void*, sizeof...(Parameters)> pointers = {&arguments...};
    stream_.throttle();
    stream_.check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), shape.grid, shape.block, pointers.data(),
                                   shape.shared_bytes, stream_.handle()),
                  "launching a sample");
    stream_.wait(in_a_minute());
  }

 private:
  cuda::Stream stream_{0, false};
  cuda::Memory memory_{stream_};
};

}  // namespace spmdrun

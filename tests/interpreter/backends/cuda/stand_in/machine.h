// The state that the stand-in's three libraries share. One thread at a time may call them.
#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "tests/interpreter/backends/cuda/stand_in/device_memory.h"
#include "tests/interpreter/backends/cuda/stand_in/stand_in.h"

namespace spmdrun::stand_in {

// It runs once it is at the front of all its streams.
struct Work {
  std::vector<cudaStream_t> streams;
  std::function<void()> run;
  const void* communicator = nullptr;  // of NCCL's work
  bool hangs = false;
  std::function<bool()> is_ready;       // of work that waits for other processes
  std::shared_ptr<const Work> follows;  // an event's record on another stream, which must have run first
  bool has_run = false;
};

constexpr size_t kMaxSharedBytes = size_t{227} << 10;  // of a block, as on an H100

struct PretendGpu {
  explicit PretendGpu(size_t bytes) : memory(bytes) {}

  DeviceMemory memory;
  std::set<const void*> loaded_kernels;
  std::map<const void*, size_t> shared_limits;     // by kernel
  std::set<std::vector<int64_t>> loaded_products;  // as if each kind of product had a kernel of its own
  int frees = 0;
  cudaError_t fault = cudaSuccess;  // as on a card, it stays
};

struct Machine {
  Settings settings;
  std::deque<PretendGpu> gpus;
  std::vector<std::unique_ptr<CUstream_st>> streams;
  int handles = 0;  // events, graphs, libraries, cuBLAS handles and communicators
  int kernels_run = 0;
  int collectives_queued = 0;
  int groups_ended = 0;
  int products_run = 0;
  std::vector<std::string> violations;
  std::map<std::string, int> calls;
  Launches launches;
  cudaStream_t capturing = nullptr;
};

Machine& machine();
// The calling thread's. Unlike CUDA, the stand-in has no default.
int& current_gpu();

struct Violation : std::exception {};
// Otherwise, notes a violation and throws it.
[[noreturn]] void violate(const char* violation);
inline void require(bool condition, const char* violation) {
  if (!condition) violate(violation);
}
const char* last_violation();

// Runs the body of a library call, and turns a violation into that library's status.
template <class Status, class Body>
Status guarded(Status on_violation, Body body) {
  try {
    return body();
  } catch (const Violation&) {
    return on_violation;
  }
}

// Runs a call of the CUDA runtime on the current GPU, unless that has faulted.
template <class Body>
cudaError_t on_gpu_even_in_capture(Body body) {
  return guarded(cudaErrorInvalidValue, [&] {
    require(current_gpu() >= 0, "a call before cudaSetDevice");
    PretendGpu& gpu = machine().gpus[current_gpu()];
    return gpu.fault != cudaSuccess ? gpu.fault : body(gpu);
  });
}

void require_stream(cudaStream_t stream, int gpu);
// Of a call that is unsafe during a capture, or that a graph could not hold.
void require_no_capture();
void require_device_range(int gpu, const void* memory, size_t bytes, size_t alignment = 1);
bool has_collective(int gpu);
void require_no_collective();

template <class Body>
cudaError_t on_gpu(Body body) {
  return on_gpu_even_in_capture([&](PretendGpu& gpu) {
    require_no_capture();
    return body(gpu);
  });
}

bool overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes);

void enqueue(const std::shared_ptr<Work>& work);
void enqueue(cudaStream_t stream, std::function<void()> run);
// Or captures it. `function` is null for a library's kernel.
void enqueue_kernel(cudaStream_t stream, std::function<void()> run, const void* function = nullptr);
// Runs the stream's work until `is_enough`, and of other streams' only what that needs. False if it is stuck before.
bool advance(cudaStream_t stream, const std::function<bool()>& is_enough);

// Checks a launch, and copies its arguments.
std::function<void()> bind_kernel(int gpu, const cudaKernelNodeParams& call);

void* find_cublas_symbol(const std::string& name);
void* find_nccl_symbol(const std::string& name);
// Null if NVRTC does not load.
void* find_nvrtc_symbol(const std::string& name);
#define SPMDRUN_EXPORT(function) \
  { #function, reinterpret_cast < void*>(&(function)) }

}  // namespace spmdrun::stand_in

struct CUstream_st {
  int gpu = 0;
  std::deque<std::shared_ptr<spmdrun::stand_in::Work>> queue;
  bool was_asked = false;  // the first query after new work only says "not ready"
};

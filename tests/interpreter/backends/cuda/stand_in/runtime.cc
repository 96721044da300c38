// The CUDA runtime's calls. Those that wait with no deadline, or let a kernel reach the host's memory, are left out, so
// that using one does not link.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <optional>
#include <utility>

#include "tests/interpreter/backends/cuda/stand_in/machine.h"

using namespace spmdrun::stand_in;

struct CUevent_st {
  int gpu = 0;
  bool keeps_time = true;
  cudaStream_t stream = nullptr;
  int unreached = 0;
  std::shared_ptr<const Work> record;  // the latest
  std::optional<std::chrono::steady_clock::time_point> time;
};

namespace {

constexpr int kGreatestPriority = -5;

template <class Body>
cudaError_t on_stream(cudaStream_t stream, Body body) {
  return on_gpu([&](PretendGpu& /*gpu*/) {
    require_stream(stream, current_gpu());
    body();
    return cudaSuccess;
  });
}

cudaError_t query(cudaStream_t stream, const std::function<bool()>& is_done) {
  return on_gpu([&](PretendGpu& gpu) {
    require_stream(stream, current_gpu());
    if (is_done() || (std::exchange(stream->was_asked, true) && advance(stream, is_done))) return cudaSuccess;
    return gpu.fault != cudaSuccess ? gpu.fault : cudaErrorNotReady;
  });
}

void require_host(const void* memory) {
  for (const PretendGpu& gpu : machine().gpus) {
    require(memory != nullptr && !gpu.memory.is_own_address(memory), "a host pointer that is not the host's");
  }
}

}  // namespace

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = machine().settings.driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (machine().settings.driver_version < CUDART_VERSION) return cudaErrorInsufficientDriver;
  if (machine().settings.devices == 0) return cudaErrorNoDevice;
  *count = machine().settings.devices;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  if (device < 0 || device >= machine().settings.devices) return cudaErrorInvalidDevice;
  *prop = {};
  std::snprintf(prop->name, sizeof prop->name, "test stand-in, not a GPU");
  prop->totalGlobalMem = machine().settings.memory_bytes;
  prop->sharedMemPerBlockOptin = kMaxSharedBytes;
  prop->major = machine().settings.compute_major;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= machine().settings.devices) return cudaErrorInvalidDevice;
  current_gpu() = device;
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return current_gpu() < 0 ? cudaSuccess : machine().gpus[current_gpu()].fault; }

const char* cudaGetErrorName(cudaError_t error) {
  return error == cudaErrorIllegalAddress ? "cudaErrorIllegalAddress" : "from the stand-in";
}

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorInvalidValue || error == cudaErrorLaunchFailure ? last_violation() : "a pretend fault";
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return on_gpu([&](PretendGpu& gpu) {
    require_no_collective();
    require(size > 0, "allocating nothing");
    *devPtr = gpu.memory.allocate(size);
    return *devPtr == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
  });
}

cudaError_t cudaFree(void* devPtr) {
  return on_gpu([&](PretendGpu& gpu) {
    require_no_collective();
    for (const auto& stream : machine().streams) {
      require(stream->gpu != current_gpu() || stream->queue.empty(), "freeing would wait for work, with no deadline");
    }
    ++gpu.frees;
    gpu.memory.free(devPtr);
    return cudaSuccess;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return on_gpu([&](PretendGpu& gpu) {
    *free = gpu.memory.free_bytes();
    *total = machine().settings.memory_bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned int flags) {
  return on_gpu([&](PretendGpu& /*gpu*/) {
    require(flags == cudaStreamNonBlocking, "a stream that waits for the default one");
    *pStream = machine().streams.emplace_back(std::make_unique<CUstream_st>(CUstream_st{current_gpu()})).get();
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  return on_gpu([&](PretendGpu& /*gpu*/) {
    *leastPriority = 0;
    *greatestPriority = kGreatestPriority;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned int flags, int priority) {
  return on_gpu([&](PretendGpu& /*gpu*/) {
    require(priority >= kGreatestPriority && priority <= 0, "a priority out of range");
    return cudaStreamCreateWithFlags(pStream, flags);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags) {
  return on_stream(stream, [&] {
    require(event->gpu == stream->gpu && flags == cudaEventWaitDefault, "an event of another GPU, or an external one");
    require(event->record != nullptr, "waiting for an event that was never recorded, which orders nothing");
    enqueue(stream, [] {});
    stream->queue.back()->follows = event->record;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return on_stream(stream, [&] {
    require(stream->queue.empty(), "destroying a stream that has work");
    std::erase_if(machine().streams, [&](const auto& known) { return known.get() == stream; });
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return query(stream, [&] { return stream->queue.empty(); });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
  return on_stream(stream, [&] {
    require(kind != cudaMemcpyDefault && kind != cudaMemcpyHostToHost, "a copy with no stated device side");
    kind == cudaMemcpyHostToDevice ? require_host(src) : require_device_range(stream->gpu, src, count);
    kind == cudaMemcpyDeviceToHost ? require_host(dst) : require_device_range(stream->gpu, dst, count);
    require(kind == cudaMemcpyDeviceToDevice || stream->queue.empty(),
            "a host copy would wait for work, with no deadline");
    require(!overlap(dst, count, src, count), "a copy onto itself");
    enqueue(stream, [=] { std::memcpy(dst, src, count); });
  });
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return on_stream(stream, [&] {
    require_device_range(stream->gpu, devPtr, count);
    enqueue(stream, [=] { std::memset(devPtr, value, count); });
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* func) {
  return on_gpu([&](PretendGpu& gpu) {
    require_no_collective();
    gpu.loaded_kernels.insert(func);
    *attr = {};
    return cudaSuccess;
  });
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  return on_gpu([&](PretendGpu& gpu) {
    require(attr == cudaFuncAttributeMaxDynamicSharedMemorySize && static_cast<size_t>(value) <= kMaxSharedBytes,
            "an unknown attribute, or more shared memory than there is");
    gpu.shared_limits[func] = value;
    return cudaSuccess;
  });
}

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args, size_t sharedMem,
                             cudaStream_t stream) {
  return on_gpu_even_in_capture([&](PretendGpu& gpu) {
    require_stream(stream, current_gpu());
    if (gpu.loaded_kernels.insert(func).second) {
      require(!has_collective(stream->gpu), "a kernel's first launch behind a collective");
      require_no_capture();
    }
    const cudaKernelNodeParams call{const_cast<void*>(func), gridDim, blockDim, static_cast<unsigned>(sharedMem), args};
    enqueue_kernel(stream, bind_kernel(stream->gpu, call), func);
    if (machine().capturing == nullptr) ++machine().launches.kernels;
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned int flags) {
  return on_gpu([&](PretendGpu& /*gpu*/) {
    *event = new CUevent_st{current_gpu(), (flags & cudaEventDisableTiming) == 0};
    ++machine().handles;
    return cudaSuccess;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return on_gpu([&](PretendGpu& /*gpu*/) {
    require(event->unreached == 0, "destroying an event that is still queued");
    delete event;
    --machine().handles;
    return cudaSuccess;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return on_stream(stream, [&] {
    require(event->gpu == stream->gpu, "an event of another GPU");
    enqueue(stream, [event] {
      event->time = std::chrono::steady_clock::now();
      --event->unreached;
    });
    event->stream = stream;
    event->record = stream->queue.back();
    ++event->unreached;
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return query(event->stream, [&] { return event->unreached == 0; });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return on_gpu([&](PretendGpu& /*gpu*/) {
    require(start->gpu == end->gpu, "timing between two GPUs");
    require(start->keeps_time && end->keeps_time, "timing with an event that keeps no time");
    const auto from = start->time;
    const auto to = end->time;
    if (start->unreached > 0 || end->unreached > 0 || !from || !to) return cudaErrorNotReady;
    *ms = std::chrono::duration<float, std::milli>(*to - *from).count();
    return cudaSuccess;
  });
}

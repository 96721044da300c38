// Launches run the translation of a kernel's PTX. nvcc's own object file says which: its host code registers each
// kernel with the runtime as the process starts, by the calls below. A library's PTX is translated when it is loaded.
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "tests/interpreter/backends/cuda/ptx/emulator.h"
#include "tests/interpreter/backends/cuda/ptx/jit.h"
#include "tests/interpreter/backends/cuda/stand_in/machine.h"

struct CUlib_st {
  std::string ptx;
};

namespace spmdrun::stand_in {
namespace {

constexpr size_t kMaxParameterBytes = 4096;
constexpr uint64_t kMaxBlockThreads = 1024;
constexpr size_t kDefaultSharedBytes = size_t{48} << 10;

std::map<const void*, std::string>& kernel_names() {
  static std::map<const void*, std::string> by_host_function;
  return by_host_function;
}

// By their handles, which are those of their libraries.
std::map<const void*, const PtxKernel*>& library_kernels() {
  static std::map<const void*, const PtxKernel*> loaded;
  return loaded;
}

const PtxKernel* kernel_of(const void* function) {
  if (library_kernels().contains(function)) return library_kernels().at(function);
  const auto name = kernel_names().find(function);
  return name == kernel_names().end() ? nullptr : ptx::find_kernel(name->second);
}

uint64_t volume(dim3 size) { return uint64_t{size.x} * size.y * size.z; }

PtxRange allocation_of(int gpu, const void* address) {
  const std::span<const std::byte> found = machine().gpus[gpu].memory.block_at(address);
  return {reinterpret_cast<const uint8_t*>(found.data()), found.size()};
}

void run_kernel(int gpu, const ptx::Launch& launch, bool is_generated) {
  cudaError_t& fault = machine().gpus[gpu].fault;
  if (++machine().kernels_run == machine().settings.faulty_kernel) fault = cudaErrorIllegalAddress;
  try {
    const ptx::Profile profile = ptx::run(launch, [gpu](const void* address) { return allocation_of(gpu, address); });
    Launches& tally = machine().launches;
    tally.wide += profile.moved_vectors ? 1 : 0;
    tally.generated += is_generated ? 1 : 0;
    tally.threads +=
        int64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2] * launch.block[0] * launch.block[1] * launch.block[2];
    tally.bytes += profile.bytes;
  } catch (const ptx::Fault& mistake) {
    machine().violations.emplace_back(mistake.what());
    fault = cudaErrorLaunchFailure;
  }
}

cudaError_t refuse_chevrons() {
  machine().violations.emplace_back("a launch with <<<>>>, which the stand-in does not have");
  return cudaErrorNotSupported;
}

}  // namespace

std::function<void()> bind_kernel(int gpu, const cudaKernelNodeParams& call) {
  const PtxKernel* kernel = kernel_of(call.func);
  require(kernel != nullptr, "a function that is no kernel, or whose PTX was not translated");
  const dim3 grid = call.gridDim;
  const dim3 block = call.blockDim;
  require(volume(grid) > 0 && volume(block) > 0 &&
              volume(block) <= (kernel->max_threads > 0 ? kernel->max_threads : kMaxBlockThreads),
          "a bad grid");
  const size_t shared_limit =
      machine().gpus[gpu].shared_limits.try_emplace(call.func, kDefaultSharedBytes).first->second;
  require(call.sharedMemBytes <= shared_limit && call.extra == nullptr,
          "a launch with too much shared memory, or with packed arguments");
  const auto launch =
      std::make_shared<const ptx::Launch>(ptx::Launch{kernel,
                                                      {grid.x, grid.y, grid.z},
                                                      {block.x, block.y, block.z},
                                                      call.sharedMemBytes,
                                                      ptx::pack_parameters(*kernel, call.kernelParams)});
  require(launch->parameters.size() <= kMaxParameterBytes, "more parameters than a kernel can take");
  return
      [gpu, launch, is_generated = library_kernels().contains(call.func)] { run_kernel(gpu, *launch, is_generated); };
}

extern "C" {

#if CUDART_VERSION >= 12080
cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption* /*jit_options*/,
                                void** /*jit_values*/, unsigned /*jit_count*/, cudaLibraryOption* /*options*/,
                                void** /*values*/, unsigned /*count*/) {
  return on_gpu([&](PretendGpu& /*gpu*/) {
    require_no_collective();
    require(std::string_view(static_cast<const char*>(code)).find(".entry") != std::string_view::npos,
            "a library that is not PTX");
    *library = new CUlib_st{static_cast<const char*>(code)};
    ++machine().handles;
    return cudaSuccess;
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  return on_gpu([&](PretendGpu& /*gpu*/) {
    static std::map<std::string, const PtxKernel*> translated;  // by PTX
    const PtxKernel*& found = translated[library->ptx];
    require(library->ptx.find(std::string(".entry ") + name + "(") != std::string::npos,
            "a kernel that its library lacks");
    try {
      if (found == nullptr) ptx::load_module(library->ptx);
    } catch (const ptx::Fault& fault) {
      violate(fault.what());
    }
    if (found == nullptr) found = ptx::find_kernel(name);
    library_kernels()[library] = found;
    *kernel = reinterpret_cast<cudaKernel_t>(library);
    return cudaSuccess;
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return on_gpu([&](PretendGpu& gpu) {
    require_no_collective();
    ++gpu.frees;
    gpu.loaded_kernels.erase(library);
    gpu.shared_limits.erase(library);
    library_kernels().erase(library);
    delete library;
    --machine().handles;
    return cudaSuccess;
  });
}
#endif

void** __cudaRegisterFatBinary(void* binary) { return static_cast<void**>(binary); }
void __cudaRegisterFatBinaryEnd(void** /*binary*/) {}
void __cudaUnregisterFatBinary(void** /*binary*/) {}

void __cudaRegisterFunction(void** /*binary*/, const char* host_function, char* /*device_function*/, const char* name,
                            int /*thread_limit*/, uint3* /*tid*/, uint3* /*bid*/, dim3* /*block*/, dim3* /*grid*/,
                            int* /*warp_size*/) {
  kernel_names()[host_function] = name;
}

// CUB's headers define some empty variables.
void __cudaRegisterVar() {}

// Each kernel's host function refers to these, and nothing calls that function.
cudaError_t __cudaPopCallConfiguration() { return refuse_chevrons(); }
cudaError_t __cudaGetKernel() { return refuse_chevrons(); }
cudaError_t __cudaLaunchKernel() { return refuse_chevrons(); }

}  // extern "C"

}  // namespace spmdrun::stand_in

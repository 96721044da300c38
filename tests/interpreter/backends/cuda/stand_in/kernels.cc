// Launches run the translation of a kernel's PTX. nvcc's own object file says which: its host code registers each
// kernel with the runtime as the process starts, by the calls below.
#include <map>
#include <memory>
#include <string>

#include "tests/interpreter/backends/cuda/ptx/emulator.h"
#include "tests/interpreter/backends/cuda/stand_in/machine.h"

namespace spmdrun::stand_in {
namespace {

constexpr size_t kMaxParameterBytes = 4096;
constexpr uint64_t kMaxBlockThreads = 1024;
constexpr size_t kMaxDynamicSharedBytes = size_t{48} << 10;

std::map<const void*, std::string>& kernel_names() {
  static std::map<const void*, std::string> by_host_function;
  return by_host_function;
}

uint64_t volume(dim3 size) { return uint64_t{size.x} * size.y * size.z; }

PtxRange allocation_of(int gpu, const void* address) {
  std::span<const std::byte> found = machine().gpus[gpu].memory.block_at(address);
  for (const auto& [start, bytes] : machine().mapped) {
    if (overlap(start, bytes.size(), address, 1)) found = bytes;
  }
  return {reinterpret_cast<const uint8_t*>(found.data()), found.size()};
}

void run_kernel(int gpu, const ptx::Launch& launch) {
  cudaError_t& fault = machine().gpus[gpu].fault;
  if (++machine().kernels_run == machine().settings.faulty_kernel) fault = cudaErrorIllegalAddress;
  try {
    const ptx::Profile profile = ptx::run(launch, [gpu](const void* address) { return allocation_of(gpu, address); });
    if (profile.moved_vectors) ++machine().launches.wide;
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
  const auto name = kernel_names().find(call.func);
  const PtxKernel* kernel = name == kernel_names().end() ? nullptr : ptx::find_kernel(name->second);
  require(kernel != nullptr, "a function that is no kernel, or whose PTX was not translated");
  const dim3 grid = call.gridDim;
  const dim3 block = call.blockDim;
  require(volume(grid) > 0 && volume(block) > 0 &&
              volume(block) <= (kernel->max_threads > 0 ? kernel->max_threads : kMaxBlockThreads),
          "a bad grid");
  require(call.sharedMemBytes <= kMaxDynamicSharedBytes && call.extra == nullptr,
          "a launch with too much shared memory, or with packed arguments");
  const auto launch =
      std::make_shared<const ptx::Launch>(ptx::Launch{kernel,
                                                      {grid.x, grid.y, grid.z},
                                                      {block.x, block.y, block.z},
                                                      call.sharedMemBytes,
                                                      ptx::pack_parameters(*kernel, call.kernelParams)});
  require(launch->parameters.size() <= kMaxParameterBytes, "more parameters than a kernel can take");
  return [gpu, launch] { run_kernel(gpu, *launch); };
}

extern "C" {

void** __cudaRegisterFatBinary(void* binary) { return static_cast<void**>(binary); }
void __cudaRegisterFatBinaryEnd(void** /*binary*/) {}
void __cudaUnregisterFatBinary(void** /*binary*/) {}

void __cudaRegisterFunction(void** /*binary*/, const char* host_function, char* /*device_function*/, const char* name,
                            int /*thread_limit*/, uint3* /*tid*/, uint3* /*bid*/, dim3* /*block*/, dim3* /*grid*/,
                            int* /*warp_size*/) {
  kernel_names()[host_function] = name;
}

// Each kernel's host function refers to these, and nothing calls that function.
cudaError_t __cudaPopCallConfiguration() { return refuse_chevrons(); }
cudaError_t __cudaGetKernel() { return refuse_chevrons(); }
cudaError_t __cudaLaunchKernel() { return refuse_chevrons(); }

}  // extern "C"

}  // namespace spmdrun::stand_in

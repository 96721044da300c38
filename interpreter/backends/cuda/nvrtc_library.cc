#include "interpreter/backends/cuda/nvrtc_library.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <nvrtc.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "interpreter/backends/cuda/kernel_cache.h"
#include "interpreter/backends/cuda/nvidia_library.h"
#include "ops/cuda/fused_source.h"
#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

constexpr const char* kWithoutNvrtc = "run the plain kernels with SPMDRUN_GPU_OFF=fusion";

struct Nvrtc {
  NvidiaLibrary library{fmt::format("libnvrtc.so.{}", CUDART_VERSION / 1000), "SPMDRUN_NVRTC", kWithoutNvrtc};
  SPMDRUN_IMPORT(nvrtcVersion);
  SPMDRUN_IMPORT(nvrtcGetErrorString);
  SPMDRUN_IMPORT(nvrtcCreateProgram);
  SPMDRUN_IMPORT(nvrtcDestroyProgram);
  SPMDRUN_IMPORT(nvrtcCompileProgram);
  SPMDRUN_IMPORT(nvrtcGetProgramLogSize);
  SPMDRUN_IMPORT(nvrtcGetProgramLog);
  SPMDRUN_IMPORT(nvrtcGetCUBINSize);
  SPMDRUN_IMPORT(nvrtcGetCUBIN);
  SPMDRUN_IMPORT(nvrtcGetPTXSize);
  SPMDRUN_IMPORT(nvrtcGetPTX);
  int major = 0;
  int minor = 0;

  // NVRTC opens a second library by name alone, which fails in a wheel's folder unless that is already loaded.
  Nvrtc() {
    nvrtcVersion(&major, &minor);
    Dl_info own{};
    if (dladdr(reinterpret_cast<void*>(nvrtcCreateProgram), &own) == 0) return;
    const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
    DynamicLibrary({std::filesystem::path(own.dli_fname).replace_filename(builtins).string()});
  }
};

const Nvrtc& nvrtc() {
  static const Nvrtc loaded;
  return loaded;
}

struct Headers {
  std::vector<std::string> names{kStandardHeaders.begin(), kStandardHeaders.end()};
  std::vector<std::string> texts{names.size()};

  Headers() {
    for (const auto& [name, text] : nvrtc_headers()) {
      names.emplace_back(name);
      texts.emplace_back(text);
    }
  }
};

std::vector<const char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  for (const std::string& text : strings) pointers.push_back(text.c_str());
  return pointers;
}

void check_nvrtc(nvrtcResult status, const std::string& log = "") {
  if (status == NVRTC_SUCCESS) return;
  fail(ErrorCode::kDeviceError, {},
       fmt::format("NVRTC failed to compile a fused kernel: {} {}", nvrtc().nvrtcGetErrorString(status), log),
       kWithoutNvrtc);
}

std::string fetch(nvrtcProgram program, decltype(&::nvrtcGetPTXSize) get_size, decltype(&::nvrtcGetPTX) get) {
  size_t size = 0;
  check_nvrtc(get_size(program, &size));
  std::string bytes(size, '\0');
  check_nvrtc(get(program, bytes.data()));
  return bytes;
}

}  // namespace

std::string nvrtc_version() { return fmt::format("{}.{}", nvrtc().major, nvrtc().minor); }

bool nvrtc_matches_build() { return nvrtc().major * 1000 + nvrtc().minor * 10 == CUDART_VERSION; }

std::string compile_for(const cudaDeviceProp& gpu, const std::string& source) {
  static const Headers headers;
  static const uint64_t headers_checksum = checksum_of(fmt::format("{}", fmt::join(headers.texts, "")));
  // As with the plain kernels, a later GPU gets PTX for sm_80, which its driver compiles.
  const bool gets_machine_code = gpu.major <= 9;
  const std::vector<std::string> options = {gets_machine_code
                                                ? fmt::format("--gpu-architecture=sm_{}{}", gpu.major, gpu.minor)
                                                : "--gpu-architecture=compute_80",
                                            "--std=c++20", "--fmad=false", "--device-as-default-execution-space"};
  const std::string key = fmt::format("NVRTC {} for {}: {}\nheaders {:016x}\n{}", nvrtc_version(), gpu.name,
                                      fmt::join(options, " "), headers_checksum, source);
  const KernelCache cache;
  if (std::optional<std::string> image = cache.find(key)) return *std::move(image);

  const Nvrtc& api = nvrtc();
  nvrtcProgram program = nullptr;
  check_nvrtc(api.nvrtcCreateProgram(&program, source.c_str(), "fused.cu", static_cast<int>(headers.names.size()),
                                     pointers_to(headers.texts).data(), pointers_to(headers.names).data()));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(&program, api.nvrtcDestroyProgram);
  const nvrtcResult status =
      api.nvrtcCompileProgram(program, static_cast<int>(options.size()), pointers_to(options).data());
  const std::string log = fetch(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
  check_nvrtc(status, log.substr(0, log.find('\0')));
  std::string image = gets_machine_code ? fetch(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)
                                        : fetch(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX);
  cache.store(key, image);
  return image;
}

}  // namespace spmdrun::cuda

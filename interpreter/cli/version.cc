#include "interpreter/cli/version.h"

#include <cblas.h>
#include <fmt/core.h>

#include <CLI/Version.hpp>
#include <nlohmann/json_fwd.hpp>

#include "interpreter/api/free_memory.h"
#include "interpreter/api/local_executor.h"
#include "interpreter/cli/console.h"
#include "interpreter/report/plain_text.h"
#include "ops/cpu/onednn.h"
#include "support/thread_pool.h"

namespace spmdrun {
namespace {

std::string cuda_text() {
  const CudaProperties cuda = query_cuda();
  if (cuda.runtime_version.empty()) return "not built in";
  const auto loaded = [](const std::string& version) { return version.empty() ? "not loaded" : version; };
  return fmt::format("CUDA {}; cuBLAS {}; NCCL {}", cuda.runtime_version, loaded(cuda.cublas_version),
                     loaded(cuda.nccl_version));
}

}  // namespace

std::string version_text() {
  const std::string text = fmt::format(
      "{}back ends:\n"
      "  cpu:   {}; {}\n"
      "  cuda:  {}\n"
      "  mpi:   Open MPI or MPICH, loaded under a launcher\n"
      "libraries: yaml-cpp, CLI11 {}, fmt {}.{}.{}, nlohmann-json {}.{}.{}\n",
      kVersion, openblas_get_config(), cpu::has_onednn() ? "oneDNN for large matrix products" : "no oneDNN in use",
      cuda_text(), CLI11_VERSION, FMT_VERSION / 10000, FMT_VERSION / 100 % 100, FMT_VERSION % 100,
      NLOHMANN_JSON_VERSION_MAJOR, NLOHMANN_JSON_VERSION_MINOR, NLOHMANN_JSON_VERSION_PATCH);
  return wrapped(text, Console::style(Console::kOut).width, 9);
}

std::string devices_text() {
  const FreeMemory free = free_memory();
  const CudaProperties cuda = query_cuda();
  std::string text =
      fmt::format("cpu:   {}; {} is free {}\n", counted(available_cores(), "core"), bytes_text(free.bytes), free.limit);
  text += cuda.gpus.empty() ? fmt::format("cuda:  none: {}\n", visible(cuda.reason_for_none))
                            : fmt::format("cuda:  {}\n", counted(static_cast<int64_t>(cuda.gpus.size()), "GPU"));
  for (const GpuInfo& gpu : cuda.gpus) {
    text += fmt::format("       {}: {}, {}, compute capability {}.{}\n", gpu.index, visible(gpu.name),
                        bytes_text(static_cast<double>(gpu.memory_bytes)), gpu.compute_major, gpu.compute_minor);
  }
  const auto add_version = [&](std::string_view part, const std::string& version) {
    if (!version.empty() || !cuda.gpus.empty())
      text += fmt::format("       {}: {}\n", part, version.empty() ? "none that can be used" : version);
  };
  add_version("built with CUDA", cuda.runtime_version);
  add_version("driver for CUDA", cuda.driver_version);
  add_version("cuBLAS", cuda.cublas_version);
  add_version("NCCL", cuda.nccl_version);
  add_version("NVRTC", cuda.nvrtc_version);
  LocalExecutor automatic("auto");
  const std::string name = automatic.backend_name();
  const std::string note = name == "cuda" ? note_on_nccl(static_cast<int>(cuda.gpus.size())) : automatic.note();
  text += fmt::format("auto:  {}\n", name);
  if (!note.empty()) text += fmt::format("       {}\n", visible(note));
  return wrapped(text, Console::style(Console::kOut).width, 7);
}

}  // namespace spmdrun

#include "interpreter/cli/version.h"

#include <cblas.h>
#include <fmt/core.h>

#include <CLI/Version.hpp>
#include <nlohmann/json_fwd.hpp>

#include "interpreter/backends/cuda/cuda_backend.h"
#include "ops/cpu/onednn.h"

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
  return fmt::format(
      "{}back ends:\n"
      "  cpu:   {}; {}\n"
      "  cuda:  {}\n"
      "  mpi:   Open MPI or MPICH, loaded under a launcher\n"
      "libraries: yaml-cpp, CLI11 {}, fmt {}.{}.{}, nlohmann-json {}.{}.{}\n",
      kVersion, openblas_get_config(), cpu::has_onednn() ? "oneDNN for large products" : "no oneDNN in use",
      cuda_text(), CLI11_VERSION, FMT_VERSION / 10000, FMT_VERSION / 100 % 100, FMT_VERSION % 100,
      NLOHMANN_JSON_VERSION_MAJOR, NLOHMANN_JSON_VERSION_MINOR, NLOHMANN_JSON_VERSION_PATCH);
}

}  // namespace spmdrun

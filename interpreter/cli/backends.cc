#include "interpreter/cli/backends.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>

#include "interpreter/api/free_memory.h"
#include "interpreter/backends/cpu/cpu_backend.h"
#include "interpreter/report/plain_text.h"

namespace spmdrun {

namespace {

BackendChoice cpu_because(const std::string& reason, const char* remedy) {
  return {"cpu", fmt::format("the back end is the CPU, because {}. To use the GPUs, {}", reason, remedy)};
}

constexpr const char* kToFindCublas = "set SPMDRUN_CUBLAS to the file of a cuBLAS that works";
constexpr const char* kToFindNccl = "set SPMDRUN_NCCL to the file of an NCCL that works";

// Empty if `auto` can use all the GPUs.
std::string note_on_nccl(int gpus) {
  const std::string reason = gpus > 1 ? why_no_nccl() : "";
  if (reason.empty()) return "";
  return fmt::format("the ranks share one of the {} GPUs, because {}. To use them all, {}", gpus, reason, kToFindNccl);
}

}  // namespace

BackendChoice choose_backend(const std::string& asked, bool needs_nccl) {
  if (asked != "auto") return {asked};
  if (usable_gpu_count() == 0) return {"cpu"};
  if (const std::string reason = why_no_cublas(); !reason.empty()) return cpu_because(reason, kToFindCublas);
  if (const std::string reason = needs_nccl ? why_no_nccl() : ""; !reason.empty()) {
    return cpu_because(reason, kToFindNccl);
  }
  return {"cuda"};
}

const BackendChoice& LocalBackends::choice() {
  if (choice_) return *choice_;
  choice_ = choose_backend(asked_, /*needs_nccl=*/false);
  try {
    // A cuBLAS that loads may still fail to start. The GPU stays open for the first program.
    if (asked_ == "auto" && choice_->name == "cuda") cuda_.open(Mesh({{"world", 1}}));
  } catch (const Failure& failure) {
    choice_ =
        cpu_because(failure.what(), "see their state with nvidia-smi, and their libraries with `spmdrun devices`");
  }
  return *choice_;
}

std::unique_ptr<Backend> LocalBackends::open(const Mesh& mesh, int runs) {
  if (choice().name == "cpu") {
    return runs == 1 ? open_cpu_backend(mesh) : open_cpu_backend_on(mesh, std::max(1, usable_cores() / runs));
  }
  if (asked_ != "auto" || mesh.ranks() == 1) return cuda_.open(mesh);
  if (!gpus_are_usable_together_) {
    choice_->note = note_on_nccl(usable_gpu_count());
    gpus_are_usable_together_ = choice_->note.empty();
  }
  return *gpus_are_usable_together_ ? cuda_.open(mesh) : cuda_.open(mesh, /*max_gpus=*/1);
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

std::string devices_text() {
  const FreeMemory free = free_memory();
  const CudaProperties cuda = query_cuda();
  std::string text =
      fmt::format("cpu:   {}; {} is free {}\n", counted(usable_cores(), "core"), bytes_text(free.bytes), free.limit);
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
  BackendChoice choice = LocalBackends("auto").choice();
  if (choice.name == "cuda") choice.note = note_on_nccl(static_cast<int>(cuda.gpus.size()));
  text += fmt::format("auto:  {}\n", choice.name);
  return choice.note.empty() ? text : text + fmt::format("       {}\n", visible(choice.note));
}

}  // namespace spmdrun
